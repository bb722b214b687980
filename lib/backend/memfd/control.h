/* SPDX-License-Identifier: MIT */
/*
 * The control file holds a pool's tables, and every member maps it.
 *
 * It is a header (struct pp_control) followed by cells of one size, which refer
 * to each other by index. One robust mutex, the "pool's mutex", guards it all.
 *
 * A process can be killed while it holds that mutex. So the holder writes only
 * through pp_set(), which first saves the old value in an undo log, and
 * pp_commit() empties the log whenever the tables are valid again. If the
 * holder dies, the next process to take the mutex rolls back to the last
 * commit. The work between two commits is called a step. The log has a fixed
 * size, so work of unbounded length is split into several steps.
 */
#ifndef PP_MEMFD_CONTROL_H
#define PP_MEMFD_CONTROL_H

#include <linux/pinpool.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * PP_LAYOUT is a digest of the declarations from PP_CELL_SIZE to PP_FIRST_CELL,
 * and tests/memfd/test_layout.sh checks it. Those declarations depend on other
 * headers only for pthread_mutex_t, whose size follows the word size in the
 * magic number, and for the three lengths that are asserted below.
 */
#define PP_LAYOUT 0xc99459
#define PP_CONTROL_MAGIC \
	(0x70696e70ULL << 32 | PP_LAYOUT * 256ULL | sizeof(long))

#define PP_CELL_SIZE 64
#define PP_CONTROL_MAX (1UL << 30)
/* A pool that is made to be a cache may have larger tables. */
#define PP_CACHE_CONTROL_MAX (sizeof(long) > 4 ? 1ULL << 32 : PP_CONTROL_MAX)

/* A pool that is one file has tables of this length, at the end of the file. */
#define PP_TAIL_TABLES (1UL << 20)

#define PP_MAX_MEMBERS 4096
#define PP_MAX_BUFFERS (1U << 22)
#define PP_MAX_TICKETS (1U << 22)
#define PP_MAX_KEYS (1U << 24) /* their blocks do not count as buffers here */
#define PP_MAX_LABELS (1U << 16)
#define PP_MAX_SEGMENTS (1U << 16)

/*
 * The id of a buffer, ticket or label has the cell's index in its high bits,
 * and the number of times that the cell has been reused in the low
 * PP_USES_BITS. So an id leads straight to its cell, is never reused, and is
 * small enough to be exact as a JSON number.
 */
#define PP_USES_BITS 27
#define PP_USES_MAX ((1U << PP_USES_BITS) - 1)

/* The most cells that one step allocates, and the most writes that it logs. */
#define PP_STEP_CELLS 9
#define PP_STEP_WRITES 512

/* Long work releases the pool's mutex after about this many steps. */
#define PP_SLICE 512

enum pp_cell_type {
	PP_CELL_UNUSED,
	PP_CELL_RANGE, /* struct pp_block: free memory */
	PP_CELL_BUFFER, /* struct pp_block */
	PP_CELL_PIECE, /* struct pp_block: a buffer's part of a later segment */
	PP_CELL_SEGMENT,
	PP_CELL_STOCK,
	PP_CELL_MEMBER,
	PP_CELL_PROCESS,
	PP_CELL_HOLD,
	PP_CELL_TICKET,
	PP_CELL_LABEL,
	PP_CELL_WAITER,
	PP_CELL_KEY, /* struct pp_key: a present key */
	PP_CELL_RESERVATION, /* struct pp_key: a reserved key */
	PP_CELL_SLOTS,
	PP_CELL_TEXT,
};

/* The header of every cell. Index 0 is never a cell, so it serves as NULL. */
struct pp_cell {
	uint32_t type;
	uint32_t uses;
	/* the previous cell in a list, or the left child in a tree */
	uint32_t prev;
	/* the next cell in a list, or the right child in a tree */
	uint32_t next;
};

struct pp_list {
	uint32_t first;
	uint32_t last;
};

/*
 * The start of any cell that can be in a tree. Trees sort by @key, then by
 * @tie. The structs below mark the fields that overlay these two.
 */
struct pp_node {
	struct pp_cell cell;
	uint64_t key;
	uint64_t tie;
};

/*
 * A block is a free range, a buffer or a piece of a buffer. The blocks cover
 * the pool without gaps, and none crosses a segment boundary. The free ranges
 * are also in the tree pp_control.ranges. A buffer is in no tree, and its
 * cell.prev is the pp_control.epoch in which it overtook a waiter, or 0. In a
 * cache, a block's cell.next is its key, or PP_KEYLESS once that has gone.
 */
struct pp_block {
	struct pp_cell cell;
	uint64_t span; /* tree key: the size in bytes */
	uint64_t offset; /* tree tie-breaker */
	uint32_t below; /* the neighbours by address */
	uint32_t above;
	uint32_t segment; /* 0 for an empty buffer, which takes no space */

	/* The remaining fields are used only by PP_CELL_BUFFER. */
	uint32_t last; /* its last piece, or itself if it has no pieces */
	uint64_t length;
	uint32_t holds;
	uint32_t refs; /* refcount: its holds, tickets, labels and key */
};

struct pp_segment {
	struct pp_cell cell;
	uint64_t start; /* tree key */
	uint64_t tie;
	uint64_t end;
	uint64_t serial;
};

/*
 * The pages that one member has committed, from @start up to the next stock or
 * to the pool's end. It is in pp_control.stocks.
 */
struct pp_stock {
	struct pp_cell cell;
	uint64_t start;
	uint64_t huge_bytes;
	uint64_t locker; /* the id of the member that mlocked them, or 0 */
};

struct pp_member {
	struct pp_cell cell;
	uint64_t id; /* tree key; it also numbers the bytes of its lifeline */
	uint64_t tie;
	uint64_t bytes;
	struct pp_list holds;
	struct pp_list tickets; /* the tickets whose keeper it is */
	uint32_t nr_holds;
	uint32_t process;
};

/* The fields of a member that do not fit in struct pp_member's cell. */
struct pp_process {
	struct pp_cell cell;
	uint64_t joined_ns;
	uint64_t pid_namespace;
	uint32_t pid;
	uint32_t uid;
	uint32_t state; /* PINPOOL_MEMBER_* */
	uint32_t nr_tickets;
	char comm[16];
};

/* One member's references to one buffer. It is in that member's @holds list. */
struct pp_hold {
	struct pp_cell cell;
	uint64_t length; /* the amount that this hold adds to pp_member.bytes */
	uint32_t member;
	uint32_t buffer;
	uint32_t sibling; /* the next hold on the buffer */
	uint32_t count;
};

/*
 * A send ticket. Its keeper is the member whose departure ends it or starts its
 * grace period: the addressee if it has one, and otherwise the sender. It is in
 * the keeper's @tickets list, or in pp_control.orphans once the keeper has
 * gone.
 */
struct pp_ticket_cell {
	struct pp_cell cell;
	uint64_t sender;
	uint64_t to;
	uint64_t sent_ns;
	uint64_t expires_ns;
	uint32_t keeper;
	uint32_t buffer;
	uint32_t has_grace;
};

struct pp_label {
	struct pp_cell cell;
	uint64_t hash; /* tree key: the hash of the name */
	uint64_t self; /* tree tie-breaker: this cell's index */
	uint32_t buffer;
	uint32_t text;
};

#define PP_KEYLESS 1

/* A key of a cache. While its block is idle, it is in pp_cache.idle. */
struct pp_key {
	struct pp_cell cell;
	uint32_t digest; /* its size in the high 8 bits, and then its hash */
	uint32_t chain; /* the next key in its bucket */
	uint32_t buffer;
	union {
		uint32_t writer; /* while it is reserved: a member */
		uint32_t rested; /* pp_cache.clock when it last became idle */
	};
	union {
		uint8_t whole[32]; /* if it fits */
		struct {
			uint8_t head[28];
			uint32_t text; /* the rest */
		};
	};
};

/* Part of the hash table of a cache; see keys.c. */
struct pp_slots {
	struct pp_cell cell;
	uint32_t slots[12];
};

/* Part of a label's name or of a key. cell.next is the next part, or 0. */
struct pp_text {
	struct pp_cell cell;
	char chars[PP_CELL_SIZE - sizeof(struct pp_cell)];
};

/* What an allocation needs of the free space. */
struct pp_need {
	uint64_t span;
	uint64_t align;
	uint64_t total; /* the free bytes in all; at least @span */
};

/* A thread that waits for room. It is in pp_control.waiters. */
struct pp_waiter {
	struct pp_cell cell;
	struct pp_need need;
	uint32_t member;
	uint32_t favour_ms; /* how long others may next be held back for it */
	atomic_uint woken; /* its futex word, outside the undo log */
};

struct pp_undo {
	uint32_t offset;
	uint32_t width;
	uint64_t value;
};

/* The options that the pool was created with, with the defaults filled in. */
struct pp_made {
	uint64_t max_size;
	uint64_t grace_ms;
	uint64_t trim_ms, trim_keep;
	uint32_t flags; /* PINPOOL_CREATE_* */
	uint32_t backing;
	uint32_t page_shift;
	uint32_t numa;
	uint32_t node;
	char name[PINPOOL_NAME_SIZE];
};

#define PP_SHELF_CELLS 64
#define PP_TOP_SHELVES 29

struct pp_cache {
	struct pp_list idle; /* the least recently used first */
	uint32_t nr_buckets; /* 0 unless the pool is a cache */
	uint32_t nr_present, nr_reserved;
	/* These two are only hints, and bypass the undo log. */
	uint32_t clock;
	uint64_t next_sweep_ns;
	uint64_t bytes; /* of the blocks that are present */
	uint64_t hits, misses, evictions;
	uint32_t shelves[PP_TOP_SHELVES];
	uint64_t version;
	char tag[PINPOOL_TAG_SIZE];
};

/* The padding keeps the mutex apart from the fields that are read without it. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct pp_control {
	/* The fields down to @made are constant once @magic has been set. */
	_Atomic uint64_t magic;
	uint64_t id;
	uint64_t capacity; /* the most bytes that the tables can grow to */
	uint64_t salt;
	uint64_t created_ns;
	uint64_t pid_namespace; /* of its creator */
	uint32_t uid;
	uint8_t secret_ro[PINPOOL_SECRET_SIZE];
	uint8_t secret_rw[PINPOOL_SECRET_SIZE];
	struct pp_made made;

	/*
	 * Used only to show progress, so the growing threads write it without
	 * the pool's mutex.
	 */
	_Atomic uint64_t growth_done;

	/* These are written without the pool's mutex too. */
	_Atomic uint32_t heirs; /* counts the calls of pp_lifeline_extend() */
	_Atomic uint32_t last_heir; /* the PID that made the last of them */
	_Atomic uint32_t visitor_pid; /* the visitor that took the mutex last */

	/*
	 * See named.h. None needs the pool's mutex. @keep_ms is how long a
	 * keeper holds the pool without members, and is 0 unless it is persistent.
	 */
	_Atomic uint64_t keep_ms;
	_Atomic uint64_t used_ns; /* when it was last known to have a member */
	atomic_bool evictable;
	char name_path[512]; /* empty if it has no name, or too long a one */

	_Alignas(PP_CELL_SIZE) pthread_mutex_t mutex;

	/*
	 * The next three fields bypass the undo log. The first two tell those
	 * who wait for the mutex about its holder.
	 */
	_Atomic uint64_t holder_namespace; /* the one that its thread id is in */
	_Atomic uint32_t turns; /* rises each time that the mutex is taken */
	bool changed; /* a waiter may now find room */

	uint32_t cells_used; /* cells from this index on have never been used */
	uint32_t cells_backed; /* the length of the file, in cells */
	uint32_t unused; /* a stack of freed cells, linked by cell.next */
	uint32_t nr_unused;

	uint32_t ranges, segments, members, labels; /* the roots of trees */
	uint32_t bottom, top; /* the first and the last block, by address */
	uint32_t unsettled; /* a buffer that pp_buffer_settle() must finish */
	struct pp_list orphans; /* tickets without a keeper, by expiry time */

	uint32_t nr_ranges, nr_segments, nr_members, nr_guests;
	uint32_t evicted; /* nobody may join any more */
	uint32_t nr_followers, nr_registered; /* of the members */
	uint32_t nr_buffers, nr_tickets, nr_labels;
	struct pp_list stocks; /* by offset */
	uint64_t size;
	uint64_t used;
	uint64_t huge_bytes;
	uint64_t layout;
	/*
	 * When the next idle trim is due, and the highest offset that was used
	 * since the last one. These two are only hints, and bypass the undo log.
	 */
	uint64_t trim_due_ns, reach;
	/*
	 * The id of the member that is growing or shrinking the pool, or 0.
	 * While it is set, the data file may be longer than @size.
	 */
	uint64_t grower;
	uint64_t growth_target;

	/* See queue.c. */
	struct pp_list waiters; /* oldest first */
	uint32_t nr_waiters;
	uint32_t favoured; /* the waiter for which others are held back, or 0 */
	uint64_t phase_end_ns; /* of that favour, or of the calm before one */
	uint64_t overtaken; /* the bytes of live buffers of the current @epoch */
	uint32_t epoch;

	/* These two are written without the pool's mutex. */
	_Atomic uint64_t last_member; /* the id that was given out last */
	_Atomic uint64_t next_patrol_ns; /* when a waiter looks for the dead */

	struct pp_cache cache;

	uint32_t nr_undo;
	struct pp_undo undo[PP_STEP_WRITES];
};

_Static_assert(PINPOOL_SECRET_SIZE == 16 && PINPOOL_NAME_SIZE == 256 &&
		       PINPOOL_TAG_SIZE == 512,
	       "these lengths are part of the layout");

#define PP_FIRST_CELL (sizeof(struct pp_control) / PP_CELL_SIZE)

static inline void *pp_cell(struct pp_control *ctl, uint32_t index)
{
	return (char *)ctl + (size_t)index * PP_CELL_SIZE;
}

static inline uint32_t pp_index(const struct pp_control *ctl, const void *cell)
{
	return ((const char *)cell - (const char *)ctl) / PP_CELL_SIZE;
}

/*
 * Keeps the undo log and the tables in order for a process that is killed. A
 * kill takes effect between two instructions, so a compiler barrier is enough.
 */
static inline void pp_barrier(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline void pp_log(struct pp_control *ctl, const void *field,
			  uint32_t width, uint64_t value)
{
	uint32_t nr = ctl->nr_undo;

	/*
	 * The log can fill only if a tree is improbably deep. Crash in that
	 * case: the next holder of the mutex then rolls the step back, and the
	 * other members keep a valid pool.
	 */
	if (nr == PP_STEP_WRITES)
		__builtin_trap();
	ctl->undo[nr] = (struct pp_undo){
		.offset = (const char *)field - (const char *)ctl,
		.width = width,
		.value = value,
	};
	pp_barrier();
	ctl->nr_undo = nr + 1;
	pp_barrier();
}

/* Writes a 32-bit or 64-bit field, and saves its old value in the undo log. */
#define pp_set(ctl, field, value)                             \
	do {                                                  \
		__typeof__(field) *field_ = &(field);         \
		__typeof__(field) value_ = (value);           \
		pp_log(ctl, field_, sizeof(value_), *field_); \
		*field_ = value_;                             \
		pp_barrier();                                 \
	} while (0)

#define pp_add(ctl, field, amount) pp_set(ctl, field, (field) + (amount))
#define pp_sub(ctl, field, amount) pp_set(ctl, field, (field) - (amount))

static inline void pp_commit(struct pp_control *ctl)
{
	pp_barrier();
	ctl->nr_undo = 0;
	pp_barrier();
}

/* Hashes @value with the pool's salt. Distinct values never collide. */
static inline uint64_t pp_scramble(const struct pp_control *ctl, uint64_t value)
{
	value = (value ^ ctl->salt) * 0x9e3779b97f4a7c15ULL;
	value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL;
	return value ^ value >> 32;
}

#endif /* PP_MEMFD_CONTROL_H */
