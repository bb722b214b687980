// SPDX-License-Identifier: MIT
/*
 * Growing. The grower marks the pool, its threads take chunks
 * from a cursor, and the last of them publishes a segment or cuts the file
 * back. If the grower dies, whoever reaps it does the cutting.
 *
 * Nothing here waits for another process. Every growth behaves as it does with
 * PINPOOL_GROW_NOWAIT, and also gives EBUSY if a stopped process has the mutex.
 */
#include <stdlib.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/tables.h"
#include "base/wait.h"

/* Large chunks cost less, but small ones keep every thread busy to the end. */
#define CHUNK_MIN (4 * PP_MIB)
#define CHUNK_MAX (32 * PP_MIB)
#define CHUNKS_LEFT 16

/* Guarded by pp_self.mutex. */
struct pp_growth {
	char *base;
	uint64_t start, target;
	uint64_t cursor;
	uint64_t huge_bytes;
	struct worker *workers; /* the threads that are working on a chunk */
	unsigned int users; /* the threads that have yet to read the result */
	bool started; /* ctl->grower is set, and chunks can be taken */
	bool ended;
	bool locked;
	int err;
	struct pinpool_shortage shortage;
	struct pp_grant grant; /* has a lock of its own */
};

struct worker {
	struct worker *next;
	uint64_t chunk;
};

/*
 * Takes the pool's mutex, unless another member's growth is in the way of
 * @target. Then it returns -EBUSY, and sets *@pid to that member's.
 */
static int lock_if_still(struct pp_memfd *m, uint64_t target, __u64 *pid)
{
	struct pp_control *ctl = m->ctl;
	const struct pp_process *process;
	uint64_t grower;
	int err;

	do {
		err = pp_memfd_lock_member(m);
		if (err)
			return err;
		grower = ctl->grower;
		if (!grower || grower == m->self->id || ctl->size >= target)
			return 0;
		process = pp_cell(ctl, pp_member_find(ctl, grower)->process);
		*pid = process->pid_namespace == m->pid_namespace ?
			       process->pid :
			       0;
		pp_control_unlock(ctl);
		err = pp_member_is_alive(m, grower) ? -EBUSY :
						      pp_member_reap(m, grower);
	} while (!err);
	return err;
}

/*
 * Records this member as the pool's grower, unless the pool has already reached
 * @target. Sets *@start to the offset to grow from. Takes the pool's mutex
 * itself.
 */
static int mark(struct pp_memfd *m, uint64_t target, uint64_t *start)
{
	struct pp_control *ctl = m->ctl;
	__u64 pid;
	int err = pp_hurried(lock_if_still(m, target, &pid));

	if (err)
		return pp_is_held_up(err) ? -EBUSY : err;
	*start = pp_min(ctl->size, target);
	if (*start < target && ctl->nr_segments == PP_MAX_SEGMENTS) {
		err = -ENOBUFS;
	} else if (*start < target) {
		pp_set(ctl, ctl->grower, m->self->id);
		pp_set(ctl, ctl->growth_target, target);
		ctl->growth_done = *start;
	}
	pp_control_unlock(ctl);
	return err;
}

static void fail(struct pp_growth *growth, int err,
		 const struct pinpool_shortage *shortage)
{
	if (growth->err || !err)
		return;
	growth->err = err;
	growth->shortage = *shortage;
	growth->grant.cancelled = true;
}

/*
 * Starts @growth. Needs pp_self.mutex, and releases it while it works, so that
 * another thread can cancel the growth.
 */
static void begin(struct pp_memfd *m, struct pp_growth *growth)
{
	struct pinpool_shortage shortage = { 0 };
	uint64_t start = growth->target;
	bool locked = false;
	int err;

	pthread_mutex_unlock(&m->self->mutex);
	err = mark(m, growth->target, &start);
	if (err)
		start = growth->target;
	else if (start < growth->target)
		err = pp_pages_reserve(m, &growth->grant, growth->base, start,
				       growth->target, &shortage);
	/*
	 * This locks each page as it is faulted in, or fails now if it may not.
	 */
	if (!err && start < growth->target)
		locked = !mlock2(growth->base + start, growth->target - start,
				 MLOCK_ONFAULT);
	pthread_mutex_lock(&m->self->mutex);

	fail(growth, err, &shortage);
	growth->start = start;
	growth->cursor = start;
	growth->locked = locked;
	growth->started = true;
	pthread_cond_broadcast(&m->self->progress);
}

static void retire(struct pp_memfd *m, struct pp_growth *growth,
		   const struct worker *worker)
{
	struct worker **link = &growth->workers;
	uint64_t done = growth->cursor;

	while (*link) {
		if (*link == worker) {
			*link = worker->next;
			continue;
		}
		done = pp_min(done, (*link)->chunk);
		link = &(*link)->next;
	}
	if (!growth->err)
		m->ctl->growth_done = done;
}

static uint64_t chunk_length(const struct pp_control *ctl, uint64_t left)
{
	return pp_round_up(pp_min(left / CHUNKS_LEFT + 1, CHUNK_MAX),
			   pp_max(CHUNK_MIN, pp_page_size(ctl)));
}

/*
 * Commits the next chunk. Needs pp_self.mutex, and releases it while it works.
 */
static void commit_chunk(struct pp_memfd *m, struct pp_growth *growth)
{
	uint64_t start = growth->cursor, target = growth->target;
	uint64_t length = chunk_length(m->ctl, target - start);
	struct worker worker = { growth->workers, start };
	uint64_t end = pp_min(start + length, target);
	struct pinpool_shortage shortage = { 0 };
	int64_t huge;

	growth->cursor = end;
	growth->grant.unassigned = target - end;
	growth->workers = &worker;
	pthread_mutex_unlock(&m->self->mutex);
	huge = pp_pages_commit(m, &growth->grant, growth->base, start, end,
			       &shortage);
	pp_grant_spend(&growth->grant, end - start);
	pthread_mutex_lock(&m->self->mutex);

	if (huge < 0)
		fail(growth, (int)huge, &shortage);
	else
		growth->huge_bytes += huge;
	retire(m, growth, &worker);
}

/* Unmarks the pool, and adds the segment in m->self->outcome if there is one. */
static int publish(struct pp_memfd *m, uint64_t unused)
{
	const struct pp_outcome *outcome = &m->self->outcome;
	struct pp_control *ctl = m->ctl;
	int err = outcome->target ? pp_cells_reserve(m) : 0;

	(void)unused;
	if (err || !outcome->target) {
		pp_growth_discard(m);
		return err;
	}
	pp_segments_add(ctl, outcome->target, outcome->huge_bytes,
			outcome->locked ? ctl->grower : 0);
	pp_set(ctl, ctl->grower, 0);
	pp_set(ctl, ctl->growth_target, 0);
	return 0;
}

static int conclude(struct pp_memfd *m, struct pp_growth *growth)
{
	int err;

	if (!growth->err)
		growth->err = pp_pages_check_node(m, growth->start,
						  growth->target,
						  &growth->shortage);
	/*
	 * A large truncation is slow, so do it before taking the pool's mutex.
	 */
	if (growth->err)
		pp_pages_cut(m, growth->start);
	m->self->outcome = (struct pp_outcome){
		.target = growth->err ? 0 : growth->target,
		.huge_bytes = growth->huge_bytes,
		.locked = growth->locked,
	};
	err = pp_memfd_finish(m, publish, 0);
	err = growth->err ?: err;

	if (growth->locked && err < 0)
		munlock(growth->base + growth->start,
			growth->target - growth->start);
	else if (growth->locked)
		m->self->locked_base = growth->base;
	return err == PP_DEFERRED ? -EBUSY : err;
}

static void take_part(struct pp_memfd *m, struct pp_growth *growth)
{
	struct pp_self *self = m->self;

	while (!growth->started)
		pthread_cond_wait(&self->progress, &self->mutex);
	while (!growth->err && growth->cursor < growth->target)
		commit_chunk(m, growth);
	if (!growth->workers && !growth->ended) {
		pp_grant_end(&growth->grant);
		if (growth->start < growth->target)
			growth->err = conclude(m, growth);
		growth->ended = true;
		self->growth = NULL;
		pthread_cond_broadcast(&self->progress);
	}
	while (!growth->ended)
		pthread_cond_wait(&self->progress, &self->mutex);
}

/* Needs pp_self.mutex. */
static int grow_to(struct pp_memfd *m, struct pinpool_ioc_grow *grow,
		   uint64_t target)
{
	struct pp_self *self = m->self;
	struct pp_growth *growth;
	int err;

	while (self->growth && self->growth->target != target)
		pthread_cond_wait(&self->progress, &self->mutex);
	growth = self->growth ?: calloc(1, sizeof(*growth));
	if (!growth)
		return -ENOMEM;
	growth->users++;
	if (!self->growth) {
		growth->base = (char *)(uintptr_t)grow->addr;
		growth->target = target;
		growth->grant.contest = &self->contest;
		self->growth = growth;
		begin(m, growth);
	}
	take_part(m, growth);

	err = growth->err;
	grow->shortage = growth->shortage;
	grow->contested = err == -ENOMEM && growth->grant.contested;
	if (grow->contested)
		grow->grower = growth->grant.rival;
	if (!--growth->users)
		free(growth);
	/* Each thread is told why, whichever of them met the limit. */
	if (err == -ENOBUFS)
		return pp_table_full(PP_MAX_SEGMENTS, "segments in a pool",
				     "grow it in larger steps");
	if (err == -EFBIG)
		pp_check_file_size(target);
	return err;
}

int pp_memfd_grow(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_grow *grow = arg;
	uint64_t target = pp_round_up(grow->target, pp_page_size(m->ctl));
	struct pp_self *self = m->self;
	int cancel_state, err = 0;

	grow->shortage = (struct pinpool_shortage){ 0 };
	grow->restarts = 0;
	if (grow->target > m->ctl->made.max_size)
		return -EFBIG;
	if (grow->flags & PINPOOL_GROW_TEST) {
		err = lock_if_still(m, target, &grow->grower);
		if (!err)
			pp_control_unlock(m->ctl);
		return err;
	}

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&self->mutex);
	if (!(grow->flags & PINPOOL_GROW_CANCEL))
		err = grow_to(m, grow, target);
	else if (self->growth && self->growth->target == target)
		fail(self->growth, -ECANCELED, &grow->shortage);
	pthread_mutex_unlock(&self->mutex);
	pthread_setcancelstate(cancel_state, NULL);
	return err;
}
