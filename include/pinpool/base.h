/* SPDX-License-Identifier: MIT */
/* What every part of libpinpool shares: handles, flags, errors, the system. */
#ifndef PINPOOL_BASE_H
#define PINPOOL_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PINPOOL_API extern "C" __attribute__((visibility("default")))
#else
#define PINPOOL_API __attribute__((visibility("default")))
#endif

struct pinpool; /* this process's membership and mapping of a pool */
struct pinpool_buf; /* one reference on a buffer; keeps its pool mapped */

#define PINPOOL_FOREVER (-1)

/* One set of flags serves all calls. Each says which it takes. */
#define PINPOOL_READ_ONLY (1U << 0)
#define PINPOOL_CUDA (1U << 1) /* register the memory with CUDA */
#define PINPOOL_ZERO (1U << 2) /* a reused buffer otherwise keeps old bytes */
#define PINPOOL_INHERIT (1U << 3) /* a forked child holds the buffer too */
#define PINPOOL_KEEP (1U << 4) /* a sender keeps its handle */
#define PINPOOL_REQUIRE_PAGES (1U << 5) /* fail rather than use smaller ones */
#define PINPOOL_NEAR_GPU (1U << 6) /* the node is that of @cuda_device */
#define PINPOOL_CREATE (1U << 7) /* make the name if it is absent */
#define PINPOOL_EXCLUSIVE (1U << 8) /* fail if the name or label exists */
#define PINPOOL_WRITABLE (1U << 9) /* do not protect a file's shared copy */
#define PINPOOL_DROP_CACHE (1U << 10) /* evict what was read from a file */
#define PINPOOL_NO_GRACE (1U << 11) /* a ticket ends with its sender */
#define PINPOOL_PERSISTENT (1U << 12) /* the pool outlives its members */
#define PINPOOL_ANY_OWNER (1U << 13) /* follow other users' names too */

enum pinpool_backend {
	PINPOOL_BACKEND_AUTO, /* $PINPOOL_BACKEND, else the module if present */
	PINPOOL_BACKEND_MODULE,
	PINPOOL_BACKEND_MEMFD,
};

struct pinpool_system {
	size_t sz;
	uint32_t backend; /* enum pinpool_backend: what new pools would use */
	uint32_t thp; /* whether transparent huge pages can be had */
	uint64_t hugetlb_sizes; /* the sum of the hugetlb page sizes */
	uint64_t free_bytes; /* what limits, cgroup and free memory leave */
	/* The module's limits and their use. On memfd: UINT64_MAX and 0. */
	uint64_t bytes, max_bytes;
	uint64_t user_bytes, max_user_bytes;
	uint64_t persistent_bytes, max_persistent_bytes;
	char reason[256]; /* why that back end, and how to get the other */
};

/* This thread's last failure: cause, numbers and remedy. Never NULL. */
PINPOOL_API const char *pinpool_last_error(void);

PINPOOL_API const char *pinpool_version(void);

PINPOOL_API int pinpool_get_system(struct pinpool_system *system);

/* Reads "4096", "2M", "2MB", "2 MiB" or "1.5g". Every unit is binary. */
PINPOOL_API int pinpool_parse_size(const char *text, uint64_t *bytes);

#endif /* PINPOOL_BASE_H */
