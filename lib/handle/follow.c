// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/wait.h"
#include "handle/follow.h"
#include "handle/registration.h"

/* What one call needs of the pool. */
struct need {
	uint64_t start, end; /* nothing stale may stay registered here */
	bool cuda; /* register the segments that start below @end */
	bool optional; /* do not wait for a stopped process */
};

static bool registers_whole(const struct pinpool *pool, bool cuda)
{
	return cuda && !((struct pp_cuda *)pool->cuda)->by_hand;
}

/* On memfd, the records come from tables that any member can overwrite. */
static int check_bounds(const struct pinpool *pool, uint64_t start,
			uint64_t bytes)
{
	if (start <= pool->max_size && bytes <= pool->max_size - start &&
	    !((start | bytes) & (pool->page_size - 1)))
		return 0;
	return pp_fail(
		EUCLEAN,
		"cannot map the pool: its tables are corrupt; make a new one");
}

/* Lists the segments, and sets *@size to where they end. */
static int list_segments(struct pinpool *pool, struct pp_records *all,
			 uint64_t *size)
{
	const struct pinpool_segment_rec *segment;
	int err = pp_conn_list(pool->conn, pool->id, PINPOOL_LIST_SEGMENTS, 0,
			       sizeof(*segment), all);

	if (err)
		return pp_fail_call(err, "inspect the pool");
	*size = 0;
	pp_for_each_segment(segment, all) {
		if (check_bounds(pool, segment->id, segment->bytes))
			return -EUCLEAN;
		*size = pp_max(*size, segment->id + segment->bytes);
	}
	return 0;
}

/* The kernel has unmapped what was freed, so new pages only need faulting in. */
static void map_again(struct pinpool *pool, const struct pp_records *segments)
{
	const struct pinpool_segment_rec *segment;

	pool->ready = 0;
	pp_for_each_segment(segment, segments)
		if (segment->serial > pool->layout)
			pp_map_prefault(pool, segment->id,
					pp_min(segment->id + segment->bytes,
					       pool->mapped));
}

/*
 * Brings the mapping up to date, and marks the stale registrations. It fills in
 * @segments if they have changed, or if @always is set.
 *
 * The layout is read before the list. So a change that comes during the listing
 * is noticed again by the first buffer that it concerns.
 */
static int look(struct pinpool *pool, struct pp_records *segments, bool always)
{
	struct pinpool_pool_rec rec;
	int err = pp_conn_query(pool->conn, pool->id, &rec);
	bool changed = rec.layout != pool->layout;
	uint64_t size = rec.size;

	if (err)
		return pp_fail_call(err, "inspect the pool");
	if (changed || always)
		err = list_segments(pool, segments, &size);
	else
		err = check_bounds(pool, 0, size);
	if (err)
		return err;

	/*
	 * The part past the end stays accessible, because another thread may be
	 * growing the pool through it.
	 */
	pool->mapped = pp_min(pool->mapped, size);
	if (changed)
		map_again(pool, segments);
	if (pool->cuda && (changed || always))
		pp_cuda_mark_stale(pool, segments, rec.layout, changed);
	pool->layout = rec.layout;
	return pp_map_extend(pool, size);
}

/* A segment is registered as a whole, so all of it has to be clear. */
static void widen(struct need *need, const struct pp_records *segments)
{
	const struct pinpool_segment_rec *segment;

	pp_for_each_segment(segment, segments) {
		uint64_t end = segment->id + segment->bytes;

		if (segment->id < need->end && end > need->start) {
			need->start = pp_min(need->start, segment->id);
			need->end = pp_max(need->end, end);
		}
	}
}

/*
 * The driver pins pages for writing even if the program only reads them, so a
 * write-protected mapping is made writable meanwhile.
 */
static int register_below(struct pinpool *pool,
			  const struct pp_records *segments, uint64_t end)
{
	const struct pinpool_segment_rec *segment;
	int err = pp_map_lift(pool, true);

	pp_for_each_segment(segment, segments)
		if (!err && segment->id < end)
			err = pp_cuda_register(pool, segment, UINT64_MAX);
	return pp_map_lift(pool, false) ?: err;
}

/* Returns @err, or 0 or -EAGAIN if the failure to register does not count. */
static int excuse(struct pinpool *pool, int err, uint64_t layout)
{
	struct pp_cuda *cuda = pool->cuda;
	struct pinpool_pool_rec rec;

	/* An empty segment can be freed while the driver is pinning it. */
	if (!pp_conn_query(pool->conn, pool->id, &rec) && rec.layout != layout)
		return -EAGAIN;
	/* A GPU may report support for read-only memory, yet refuse this. */
	if (pool->read_only && err != -ENOMEM && err != -EEXIST) {
		cuda->by_hand = true;
		return 0;
	}
	errno = -err;
	return err;
}

static void update_ready(struct pinpool *pool, bool cuda)
{
	uint64_t sound = UINT64_MAX;

	if (pool->cuda)
		sound = pp_cuda_sound(pool,
				      registers_whole(pool,
						      cuda || pool->use_cuda));
	pool->ready = pp_min(pool->mapped, sound);
}

/* Returns -EAGAIN if the pool may have changed meanwhile. */
static int attempt(struct pinpool *pool, struct need need,
		   struct pp_records *segments)
{
	bool whole = registers_whole(pool, need.cuda);
	int err = pp_hurried(look(pool, segments, whole));
	uint64_t layout = pool->layout;

	/* Buffers elsewhere need not wait for the GPU with this thread. */
	update_ready(pool, need.cuda);
	if (err || !pool->cuda)
		return err;
	if (whole)
		widen(&need, segments);
	if (pp_cuda_has_stale(pool, need.start, need.end)) {
		pp_cuda_remove(pool, need.start, need.end, PP_STALE);
		return -EAGAIN;
	}
	if (!whole)
		return 0;

	err = register_below(pool, segments, need.end);
	if (err)
		err = excuse(pool, err, layout);
	update_ready(pool, need.cuda);
	return err;
}

/* Waits, without pool->lock, for a stopped process that holds a memfd pool. */
static int await_back_end(struct pinpool *pool)
{
	struct pinpool_pool_rec rec;
	int err;

	pthread_mutex_unlock(&pool->lock);
	err = pp_conn_query(pool->conn, pool->id, &rec);
	pthread_mutex_lock(&pool->lock);
	return err ? pp_fail_call(err, "inspect the pool") : -EAGAIN;
}

/* Needs pool->lock, and releases it while it waits. */
static int follow(struct pinpool *pool, struct need need)
{
	int err;

	do {
		struct pp_records segments = { 0 };

		err = attempt(pool, need, &segments);
		free(segments.items);
		if (pp_is_held_up(err))
			err = need.optional ? 0 : await_back_end(pool);
	} while (err == -EAGAIN);
	return err;
}

static int follow_below(struct pinpool *pool, uint64_t end, bool may_register)
{
	struct need need = { .end = end };
	int err = pp_pool_ready(pool);

	if (err)
		return err;
	pthread_mutex_lock(&pool->lock);
	need.cuda = may_register && pool->use_cuda;
	err = follow(pool, need);
	pthread_mutex_unlock(&pool->lock);
	return err;
}

int pp_pool_map(struct pinpool *pool)
{
	return follow_below(pool, UINT64_MAX, true);
}

int pp_pool_map_for_cpu(struct pinpool *pool)
{
	return follow_below(pool, 0, false);
}

int pp_pool_map_for_cuda(struct pinpool *pool)
{
	return follow(pool, (struct need){ .end = UINT64_MAX, .cuda = true });
}

int pp_pool_let_go(struct pinpool *pool)
{
	return follow_below(pool, UINT64_MAX, false);
}

int pp_pool_catch_up(struct pinpool *pool, const struct pinpool_extent *extent)
{
	struct need need = { .start = extent->offset,
			     .end = extent->offset + extent->length };
	int err = check_bounds(pool, 0, extent->segment_end);

	if (err)
		return err;
	pthread_mutex_lock(&pool->lock);
	need.cuda = pool->use_cuda;
	/* Without CUDA, all that the rest does is to save page faults. */
	need.optional = !pool->cuda;
	err = pp_map_extend(pool, extent->segment_end) ?: follow(pool, need);
	pthread_mutex_unlock(&pool->lock);
	return err;
}

bool pp_pool_is_usable(struct pinpool *pool,
		       const struct pinpool_extent *extent, uint64_t layout)
{
	uint64_t end = extent->offset + extent->length;
	bool usable;

	pthread_mutex_lock(&pool->lock);
	usable = layout <= pool->layout && end <= pool->mapped &&
		 !(pool->cuda && pp_cuda_has_stale(pool, extent->offset, end));
	pthread_mutex_unlock(&pool->lock);
	return usable;
}
