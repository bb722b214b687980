/* SPDX-License-Identifier: MIT */
/* What the storm's supervisor and its workers share. */
#ifndef TESTS_STORM_H
#define TESTS_STORM_H

#include <pinpool.h>
#include <stdatomic.h>
#include <stdbool.h>

#define WORKERS 4
#define LABELS 8
#define LOCKS 2
#define KEYS 512 /* of the cache */
#define LENGTH_MAX (32 << 10) /* no buffer is longer */

/* How long anything may take on a loaded, emulated machine. */
#define PATIENCE_MS 60000

/* Of the worker in one place. */
struct life {
	_Alignas(64) _Atomic uint64_t number; /* counts up before each kill */
	_Atomic uint64_t member;
	_Atomic uint64_t operations;
	_Atomic uint64_t joined; /* @number + 1, once it is a member */
};

/* Written only by whoever holds that lock. */
struct turn {
	_Atomic uint64_t inside; /* the member between its lock and its unlock */
	_Atomic uint64_t sequence;
};

/* Shared memory that no kill can leave half written. */
struct board {
	struct life lives[WORKERS];
	struct turn turns[LOCKS];
	atomic_uint lull; /* a futex: the workers are to rest */
	_Atomic uint64_t verified; /* buffers */
	_Atomic uint64_t traded; /* of those, from another process */
	_Atomic uint64_t copied; /* of those, through a GPU too */
	_Atomic uint64_t trims; /* that freed something */
	_Atomic uint64_t inherited_locks; /* from a holder that died */
	_Atomic uint64_t writers[KEYS]; /* who has reserved each key, or 0 */
	_Atomic uint64_t blocks; /* of the cache, verified */
	_Atomic uint64_t inherited_keys; /* from a writer that died */
	_Atomic uint64_t evictions;
};

struct storm {
	struct board *board;
	bool on_module;
	int mail[2]; /* a pipe that does not block, for tickets */
	struct pinpool_ticket invitation;
	struct pinpool *pool; /* the supervisor's, while it is a member */
	struct pinpool *cache;
	bool deletes; /* keys are deleted, so one may have two writers */
	uint64_t life; /* of the worker being started */
};

/* check.c */
void fail(const char *fmt, ...) __attribute__((noreturn, format(printf, 1, 2)));
uint64_t next_random(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t bound);
void label_name(char name[16], unsigned int number);
void write_pattern(uint64_t *words, size_t size, uint64_t seed, uint64_t owner);
bool has_pattern(const uint64_t *words, size_t size, uint64_t seed,
		 uint64_t owner);
void fill(struct pinpool_buf *buf, uint64_t seed);
uint64_t verify(const struct pinpool_buf *buf, uint64_t seed);

/* Fails with the library's own sentence. */
#define require(condition)                                                  \
	do {                                                                \
		if (!(condition))                                           \
			fail("%s:%d: %s; the last error was: %s", __FILE__, \
			     __LINE__, #condition, pinpool_last_error());   \
	} while (0)

/* cache.c */
void start_cache(struct storm *storm, const char *name);
void use_cache(const struct storm *storm, unsigned int place, uint64_t *random);
void end_cache(struct storm *storm);

/* gpu.c */
void start_gpu(struct pinpool *pool);
void verify_on_gpu(const struct pinpool_buf *buf);

/* worker.c */
void work(const struct storm *storm, unsigned int place, uint64_t seed)
	__attribute__((noreturn));

#endif /* TESTS_STORM_H */
