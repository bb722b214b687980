/* SPDX-License-Identifier: MIT */
/* One round: a job on a host that has been set up in some way, and its ranks. */
#ifndef TESTS_ROOM_ROUND_H
#define TESTS_ROOM_ROUND_H

#include "lib/baseline.h"

#define RANKS_MAX 6
#define JOB "/sys/fs/cgroup/job"
#define OTHER_JOB "/sys/fs/cgroup/other-job"

enum placement {
	ANYWHERE,
	PREFERRED, /* the policies of the ranks' threads */
	INTERLEAVED,
	BOUND,
	BOUND_IN_TURN, /* even ranks to one node, and odd ones to the other */
	REQUIRED, /* by the pool */
	PLACEMENTS,
};

enum stop {
	NO_STOP,
	STOP_BY_SIGNAL,
	STOP_BY_FREEZER,
	STOP_AND_KILL,
	STOPS
};

/* All that the seed decides. Sizes are in bytes, and 0 means none. */
struct plan {
	unsigned int ranks;
	unsigned int fitting; /* the request is sized so that this many fit */
	enum pinpool_pages pages;
	bool one_pool; /* the ranks allocate from one pool, with a timeout */

	unsigned int node;
	bool cpuset; /* of that node */
	enum placement placement;

	uint64_t memory_max, memory_high;
	uint64_t page_cache;

	uint64_t neighbour_bytes;
	bool neighbour_in_job;

	enum stop stop; /* of the first rank */
	unsigned int stop_after_us;
};

struct answer {
	int err;
	char message[512];
};

/* rank.c: the processes of a round. */

/* What their functions are started with. */
struct role {
	const struct plan *plan;
	unsigned int rank;
	struct pinpool *pool; /* with one_pool */
};

/*
 * Writes the free bytes that it sees each time that it reads a size of 0. For any
 * other size it asks for that much, writes a struct answer, and keeps what it got.
 */
void run_rank(struct child *parent, void *role);

/* Takes its memory, steps, and then keeps faulting pages in, as programs do. */
void run_neighbour(struct child *parent, void *role);

/* The one node that @rank may use, or -1. */
int node_of(const struct plan *plan, unsigned int rank);

/* host.c: the cgroups. Each rank has its own, inside JOB. */

void host_set_up(const struct plan *plan);
void host_tear_down(const struct plan *plan);

/* Lowers the job's limits, once its processes have started. */
void host_limit(const struct plan *plan);

/* The size of the zones that are movable or not, on @node or with -1 on all. */
uint64_t zone_bytes(int node, bool movable);

#endif /* TESTS_ROOM_ROUND_H */
