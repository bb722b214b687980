/* SPDX-License-Identifier: MIT */
/*
 * The control file: a pool's tables, which every member maps.
 *
 * It is a header followed by cells of one size, which refer to each other by
 * index. All of it is guarded by one robust mutex. A holder writes only through
 * pp_set(), which logs the old value first, so whoever inherits the mutex from
 * a dead holder can put back the state of the last commit. Work of unbounded
 * length is cut into steps, each of which commits a valid state.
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
 * which tests/memfd/test_layout.sh checks. They take nothing from other headers
 * but pthread_mutex_t, whose width goes with the word size, and two lengths.
 */
#define PP_LAYOUT 0xe6b569
#define PP_CONTROL_MAGIC \
	(0x70696e70ULL << 32 | PP_LAYOUT * 256ULL | sizeof(long))

#define PP_CELL_SIZE 64
#define PP_CONTROL_MAX (1UL << 30)

#define PP_MAX_MEMBERS 4096
#define PP_MAX_BUFFERS (1U << 22)
#define PP_MAX_TICKETS (1U << 22)
#define PP_MAX_LABELS (1U << 16)
#define PP_MAX_SEGMENTS (1U << 16)

/*
 * An id is a cell's index above a count of that cell's uses. It needs no table
 * to be found, is never reused, and is exact as a JSON number.
 */
#define PP_USES_BITS 29
#define PP_USES_MAX ((1U << PP_USES_BITS) - 1)

/* No step takes more cells, or logs more writes, than these. */
#define PP_STEP_CELLS 8
#define PP_STEP_WRITES 512

enum pp_cell_type {
	PP_CELL_UNUSED,
	PP_CELL_RANGE, /* struct pp_block: free memory */
	PP_CELL_BUFFER, /* struct pp_block */
	PP_CELL_PIECE, /* struct pp_block: a buffer's part of a later segment */
	PP_CELL_SEGMENT,
	PP_CELL_MEMBER,
	PP_CELL_PROCESS,
	PP_CELL_HOLD,
	PP_CELL_TICKET,
	PP_CELL_LABEL,
	PP_CELL_TEXT,
};

/* How every cell starts. Index 0 lies in the header, and means none. */
struct pp_cell {
	uint32_t type;
	uint32_t uses;
	uint32_t prev; /* in a list; in a tree, the smaller child */
	uint32_t next; /* in a list; in a tree, the larger child */
};

struct pp_list {
	uint32_t first;
	uint32_t last;
};

/* How a cell starts that can be in a tree, which is ordered by both keys. */
struct pp_node {
	struct pp_cell cell;
	uint64_t key;
	uint64_t tie;
};

/* Blocks tile the pool, and none crosses a segment. Ranges are in a tree. */
struct pp_block {
	struct pp_cell cell;
	uint64_t span; /* key */
	uint64_t offset; /* tie */
	uint32_t below; /* the neighbours by address */
	uint32_t above;
	uint32_t segment; /* 0 for an empty buffer, which has no place */

	/* Only a buffer has these. */
	uint32_t last; /* its last piece, or itself */
	uint64_t length;
	uint32_t holds;
	uint32_t refs; /* holds, tickets and labels */
};

struct pp_segment {
	struct pp_cell cell;
	uint64_t start; /* key */
	uint64_t tie;
	uint64_t end;
	uint64_t huge_bytes;
	uint64_t locker; /* the member that has it mlocked, or 0 */
};

struct pp_member {
	struct pp_cell cell;
	uint64_t id; /* key; also the byte of the file that it keeps locked */
	uint64_t tie;
	uint64_t bytes;
	struct pp_list holds;
	struct pp_list tickets; /* those that last as long as it does */
	uint32_t nr_holds;
	uint32_t process;
};

/* What does not fit the member's own cell. */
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

/* One member's references on one buffer. It is in the member's list. */
struct pp_hold {
	struct pp_cell cell;
	uint64_t length; /* what it adds to the member's bytes */
	uint32_t member;
	uint32_t buffer;
	uint32_t sibling; /* the next hold on the buffer */
	uint32_t count;
};

/* In its keeper's list, or without one in the pool's list of orphans. */
struct pp_ticket_cell {
	struct pp_cell cell;
	uint64_t sender;
	uint64_t to;
	uint64_t expires_ns;
	uint32_t keeper;
	uint32_t buffer;
	uint32_t has_grace;
};

struct pp_label {
	struct pp_cell cell;
	uint64_t hash; /* key */
	uint64_t self; /* tie: its own index */
	uint32_t buffer;
	uint32_t text;
};

/* Part of a label's name, which goes on in cell.next. */
struct pp_text {
	struct pp_cell cell;
	char chars[PP_CELL_SIZE - sizeof(struct pp_cell)];
};

struct pp_undo {
	uint32_t offset;
	uint32_t width;
	uint64_t value;
};

/* What the pool was asked to be, with the defaults filled in. */
struct pp_made {
	uint64_t max_size;
	uint64_t grace_ms;
	uint32_t flags; /* PINPOOL_CREATE_* */
	uint32_t backing;
	uint32_t page_shift;
	uint32_t numa;
	uint32_t node;
	char name[PINPOOL_NAME_SIZE];
};

struct pp_control {
	/* Constant, once the magic number is there. */
	_Atomic uint64_t magic;
	uint64_t id;
	uint64_t salt;
	uint64_t created_ns;
	uint32_t uid;
	uint8_t secret_ro[PINPOOL_SECRET_SIZE];
	uint8_t secret_rw[PINPOOL_SECRET_SIZE];
	struct pp_made made;

	/* Only for display, so threads of the grower write it unlocked. */
	_Atomic uint64_t growth_done;

	_Alignas(PP_CELL_SIZE) pthread_mutex_t mutex;

	/* Not logged: a wake-up too many or too few is harmless. */
	_Atomic uint32_t wakeups; /* the futex */
	bool sleepers;
	bool changed; /* in a way that a sleeper may be waiting for */

	uint32_t cells_used; /* those from here on have never been */
	uint32_t cells_backed; /* the length of the file */
	uint32_t unused; /* a stack, through cell.next */
	uint32_t nr_unused;

	uint32_t ranges, segments, members, labels; /* trees */
	uint32_t bottom, top; /* the first and the last block, by address */
	uint32_t unsettled; /* a buffer that pp_buffer_settle() must finish */
	struct pp_list orphans; /* tickets, in the order that they expire */

	uint32_t nr_ranges, nr_segments, nr_members, nr_guests;
	uint32_t nr_buffers, nr_tickets, nr_labels;
	uint32_t removed; /* always 0; it keeps the released layout */
	uint64_t size;
	uint64_t used;
	uint64_t last_member; /* id */
	uint64_t grower; /* the member that may have memory past @size */
	uint64_t growth_target;

	uint32_t nr_undo;
	struct pp_undo undo[PP_STEP_WRITES];
};

_Static_assert(PINPOOL_SECRET_SIZE == 16 && PINPOOL_NAME_SIZE == 256,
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

/* A kill lands between two instructions, so only the compiler can reorder. */
static inline void pp_barrier(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline void pp_log(struct pp_control *ctl, const void *field,
			  uint32_t width, uint64_t value)
{
	uint32_t nr = ctl->nr_undo;

	/*
	 * Takes a tree deeper than chance allows. Dying is the one way out
	 * that leaves the other members a valid pool.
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

/* Writes a field of 32 or 64 bits, in a way that can be rolled back. */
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

/* Spreads the bits of @value; distinct values stay distinct. */
static inline uint64_t pp_scramble(const struct pp_control *ctl, uint64_t value)
{
	value = (value ^ ctl->salt) * 0x9e3779b97f4a7c15ULL;
	value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL;
	return value ^ value >> 32;
}

#endif /* PP_MEMFD_CONTROL_H */
