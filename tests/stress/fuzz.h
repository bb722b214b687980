/* SPDX-License-Identifier: MIT */
/* The ioctl fuzzer: fuzz.c supervises, and fuzz_*.c do the rest. */
#ifndef TESTS_STRESS_FUZZ_H
#define TESTS_STRESS_FUZZ_H

#include <stdatomic.h>

#include "ioctl/commands.h"

#define SLOTS 6 /* descriptors of a process, which its threads fight over */
#define RECENT 8
#define WINDOW (2 * HUGE_PAGE) /* where a slot's pool is mapped */
#define SCRATCH (16 * KIB)
#define KEY_OPS (PINPOOL_KEYS_CANCEL + 1)

/* What has lately been seen of a pool. It is racy on purpose. */
struct rumours {
	struct pinpool_ioc_self self;
	__u64 members[RECENT];
	__u64 buffers[RECENT];
	struct pinpool_ioc_send tickets[RECENT];
};

/* Shared by all processes. */
struct board {
	struct rumours pools[RECENT]; /* by id, modulo RECENT */
	atomic_ullong calls;
	atomic_ullong successes[COMMANDS_MAX];
	atomic_ullong failures[COMMANDS_MAX];
	atomic_ullong forks;
	atomic_ullong execs;
	atomic_ullong trims; /* those that freed something */
	atomic_ullong entries[KEY_OPS]; /* of KEYS, with a result of 0 */
};

/* One thread. */
struct fuzzer {
	unsigned short seed[3];
	struct board *board;
	struct rumours *rumours; /* of the pool of the present call */
	char *window; /* of its slot */
	char *anchor; /* of any slot, which may have none */
	char *scratch; /* the only memory that a call's pointers may write */
};

static inline __u64 below(struct fuzzer *f, __u64 limit)
{
	return nrand48(f->seed) % limit;
}

static inline bool one_in(struct fuzzer *f, __u64 odds)
{
	return !below(f, odds);
}

/* fuzz_args.c */
void invent_argument(struct fuzzer *f, const struct command *command,
		     union argument *arg);
void learn_from_reply(struct fuzzer *f, const struct command *command,
		      const union argument *arg, long result);
/* Whether @error is in the list at the top of the contract. */
bool is_documented(long error);

/*
 * fuzz_audit.c: returns NULL, or what does not add up in some pool. It adds the
 * evictions of the caches that it meets to *@evictions.
 */
const char *audit_pools(__u64 *evictions);

/* fuzz_worker.c */
_Noreturn void run_worker(struct board *board, __u64 seed);

#endif
