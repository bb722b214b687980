/* SPDX-License-Identifier: MIT */
/* The memory behind a growable buffer, and the thread that tends it. */
#ifndef PP_GROWABLE_WORKER_H
#define PP_GROWABLE_WORKER_H

#include "handle/buffer.h"

struct pp_worker {
	struct pinpool_buf *buf;
	pthread_t thread;

	pthread_mutex_t lock; /* guards the rest; never held across work */
	pthread_cond_t changed;
	uint64_t committed;
	uint64_t ahead; /* commit up to here */
	uint64_t cut; /* with @trim: unregister from here */
	uint64_t keep; /* and give back what lies past here */
	bool trim;
	bool trimming, warming;
	bool started, stop;
	struct pp_error error; /* the last failure, until it is collected */
};

/* The calls on one worker come from one thread at a time. */
void pp_worker_init(struct pp_worker *worker, struct pinpool_buf *buf);
void pp_worker_destroy(struct pp_worker *worker);

/* Waits until no trim is due, and returns how much is committed. */
uint64_t pp_worker_committed(struct pp_worker *worker);

/* Commits at least @size bytes on the caller's thread. No trim may be due. */
int pp_worker_commit(struct pp_worker *worker, uint64_t size);

/* These two return at once. A trim ends the prewarming past @keep. */
void pp_worker_prewarm(struct pp_worker *worker, uint64_t size);
void pp_worker_trim(struct pp_worker *worker, uint64_t cut, uint64_t keep);

int pp_worker_settle(struct pp_worker *worker);

#endif /* PP_GROWABLE_WORKER_H */
