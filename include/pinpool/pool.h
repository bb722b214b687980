/* SPDX-License-Identifier: MIT */
/* Pools: making, joining, growing and inspecting them. */
#ifndef PINPOOL_POOL_H
#define PINPOOL_POOL_H

#include <pinpool/ticket.h>

enum pinpool_pages {
	/*
	 * Reserved huge pages for a pool of fixed size, then transparent ones;
	 * base pages where rounding up would double the size.
	 */
	PINPOOL_PAGES_AUTO,
	PINPOOL_PAGES_THP,
	PINPOOL_PAGES_HUGETLB, /* unless required, falls back to smaller ones */
	PINPOOL_PAGES_BASE,
};

enum pinpool_placement {
	PINPOOL_PLACE_ANY,
	PINPOOL_PLACE_PREFER,
	PINPOOL_PLACE_REQUIRE,
	PINPOOL_PLACE_INTERLEAVE,
};

struct pinpool_opts {
	size_t sz;
	uint32_t flags; /* each call says which */
	uint32_t backend; /* enum pinpool_backend */

	/* What a new pool is made of. */
	uint64_t size; /* committed at once */
	uint64_t max_size; /* it grows on demand up to this; default @size */
	uint64_t page_size; /* for PINPOOL_PAGES_HUGETLB; default the system's */
	uint32_t pages; /* enum pinpool_pages */
	uint32_t placement; /* enum pinpool_placement */
	uint32_t node;
	uint32_t grace_ms; /* how long a ticket outlives its sender; 10 s */
	const char *title; /* pinpool-stat's TITLE; at most 255 bytes */

	/* For named pools. */
	uint64_t idle_limit_ms; /* PERSISTENT ends after so long unjoined */
	uint32_t mode; /* of the name file; default 0600 */

	/* How this process maps, commits and registers it. */
	uint32_t threads; /* default: the CPUs that the caller may use */
	void *address; /* map it exactly here, or fail with EEXIST */
	/*
	 * Called on the caller's thread while memory is committed or a file is
	 * loaded. Nonzero cancels that, with ECANCELED.
	 */
	int (*progress)(uint64_t done, uint64_t total, void *arg);
	void *progress_arg;
	uint64_t cuda_block; /* registrations are cut on multiples of this */
	uint64_t cuda_chunk; /* and are at most this long */
	uint32_t cuda_device;
	uint32_t reserved; /* zero */
};

struct pinpool_stats {
	size_t sz;
	uint64_t id;
	uint64_t member; /* this process's id in the pool */
	uint64_t size, max_size;
	uint64_t used, largest_free;
	uint64_t page_size;
	uint64_t huge_bytes; /* what really lies on huge pages */
	uint32_t backend; /* enum pinpool_backend */
	uint32_t pages; /* enum pinpool_pages, never AUTO */
	uint32_t flags; /* READ_ONLY, CUDA, PERSISTENT, REQUIRE_PAGES */
	uint32_t pinned; /* 0 if memfd could not lock the pages */
	uint32_t members, buffers, tickets, labels;
};

struct pinpool_member_stats {
	uint64_t id;
	uint64_t bytes; /* of the buffers that it holds */
	uint64_t heartbeat_ms; /* since its last one, or since it joined */
	uint32_t pid; /* 0 if it is in another PID namespace */
	uint32_t uid;
	uint32_t flags; /* READ_ONLY */
	uint32_t buffers, tickets, locks;
	char command[16];
	uint32_t has_heartbeat; /* whether it has stamped one */
	uint32_t reserved;
};

/* Flags: CUDA, REQUIRE_PAGES, NEAR_GPU. */
PINPOOL_API struct pinpool *pinpool_create(const struct pinpool_opts *opts);

/*
 * Joins the pool of any ticket, without claiming it. A process that is a
 * member already gets the same handle, to be closed once more.
 * Flags: CUDA, READ_ONLY.
 */
PINPOOL_API struct pinpool *pinpool_join(const struct pinpool_ticket *ticket,
					 const struct pinpool_opts *opts);

/* The process leaves once its buffers are released too. NULL is allowed. */
PINPOOL_API void pinpool_close(struct pinpool *pool);

/* Makes the pool at least @size bytes now, rather than on demand. */
PINPOOL_API int pinpool_grow(struct pinpool *pool, uint64_t size);

/* Where this process maps offset 0. It never moves. */
PINPOOL_API void *pinpool_base(const struct pinpool *pool);

PINPOOL_API int pinpool_get_stats(struct pinpool *pool,
				  struct pinpool_stats *stats);

/* The bytes of the pool on a NUMA node, and on pages of one size. */
PINPOOL_API int64_t pinpool_bytes_on_node(struct pinpool *pool,
					  unsigned int node);
PINPOOL_API int64_t pinpool_bytes_on_pages(struct pinpool *pool,
					   uint64_t page_size);

/*
 * Fills up to @count records of @stride bytes each. Returns how many members
 * there are, which may be more.
 */
PINPOOL_API int pinpool_get_members(struct pinpool *pool,
				    struct pinpool_member_stats *members,
				    size_t count, size_t stride);

#endif /* PINPOOL_POOL_H */
