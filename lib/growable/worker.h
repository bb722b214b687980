/* SPDX-License-Identifier: MIT */
/*
 * The memory behind a growable buffer. A background thread commits memory ahead
 * of need (prewarming), and frees what a truncation left over (trimming).
 */
#ifndef PP_GROWABLE_WORKER_H
#define PP_GROWABLE_WORKER_H

#include "handle/buffer.h"

struct pp_worker {
	struct pinpool_buf *buf;
	pthread_t thread;

	/* Guards the fields below. It is released during a growth or a trim. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t committed;
	uint64_t ahead; /* prewarm up to this offset */
	uint64_t cut; /* if @trim is set, unregister from this offset */
	uint64_t keep; /* and free the memory past this one */
	bool trim;
	bool trimming, warming;
	bool started, stop;
	struct pp_error error; /* the last failure, for pp_worker_settle() */
};

/* The caller must serialise all calls on one worker. */
void pp_worker_init(struct pp_worker *worker, struct pinpool_buf *buf);
void pp_worker_destroy(struct pp_worker *worker);

/* Waits for any pending trim to finish, and returns the bytes committed. */
uint64_t pp_worker_committed(struct pp_worker *worker);

/*
 * Grows the pool to at least @size bytes, on the caller's thread. Call
 * pp_worker_committed() first, so that no trim is pending.
 */
int pp_worker_commit(struct pp_worker *worker, uint64_t size);

/*
 * These two queue work for the thread, and do not wait for it. A trim also
 * cancels any prewarming past @keep.
 */
void pp_worker_prewarm(struct pp_worker *worker, uint64_t size);
void pp_worker_trim(struct pp_worker *worker, uint64_t cut, uint64_t keep);

/* Waits until the thread is idle. Returns and clears its last error, if any. */
int pp_worker_settle(struct pp_worker *worker);

#endif /* PP_GROWABLE_WORKER_H */
