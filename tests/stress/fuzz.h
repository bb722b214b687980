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
		      const union argument *arg);

/* fuzz_audit.c: returns NULL, or what does not add up in some pool. */
const char *audit_pools(void);

/* fuzz_worker.c */
_Noreturn void run_worker(struct board *board, __u64 seed);

#endif
