// SPDX-License-Identifier: MIT
/*
 * Growable buffers. A piece is the part that one pinpool_extend() adds. Each
 * piece is registered separately, exact to the byte, so that any CUDA call can
 * copy it whole.
 */
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "gpu/range.h"
#include "growable/worker.h"
#include "handle/options.h"
#include "handle/registration.h"
#include "pool/verbs.h"

#define PIECE_FLAGS (PINPOOL_CUDA | PINPOOL_ZERO)
#define CREATE_FLAGS                                               \
	(PINPOOL_CUDA | PINPOOL_REQUIRE_PAGES | PINPOOL_NEAR_GPU | \
	 PINPOOL_INHERIT)

struct growable {
	struct pinpool_opts opts;
	uint64_t max_size, prewarm;
	unsigned int generation; /* pp_generation of its creator */
	struct pp_worker worker;

	pthread_mutex_t lock; /* held across each call; guards the rest */
	uint64_t *starts; /* the offset of each piece */
	size_t count, capacity;
	uint64_t dirty; /* committed memory past this offset is still zero */
};

static void destroy(struct pinpool_buf *buf)
{
	struct growable *g = buf->private;

	/* A forked child has no worker thread, and may inherit held mutexes. */
	if (g->generation == pp_generation) {
		pp_worker_destroy(&g->worker);
		pthread_mutex_destroy(&g->lock);
	}
	free(g->starts);
	free(g);
	pinpool_close(buf->pool);
}

static int check_sizes(const struct pinpool_opts *opts, size_t max_size)
{
	if (opts->size || opts->max_size)
		return pp_fail(
			EINVAL,
			"cannot make a growable buffer: its options have a size; pass the maximum as the argument");
	if (!max_size)
		return pp_fail(
			EINVAL,
			"cannot make a growable buffer: its maximum is 0 bytes");
	return 0;
}

static struct pinpool_buf *alloc_empty(const struct growable *g)
{
	struct pinpool_ioc_alloc arg = { .size = sizeof(arg) };
	struct pinpool_opts opts = g->opts;
	struct pinpool_buf *buf = NULL;
	struct pinpool *pool;
	int err;

	opts.flags &= ~PINPOOL_CUDA;
	/* Only the worker may change how much is committed. */
	opts.flags |= PINPOOL_FIXED_SEGMENTS;
	opts.trim_after_ms = 0;
	opts.max_size = g->max_size;
	pool = pp_pool_create(&opts);
	if (!pool)
		return NULL;
	if (!pp_cuda_only_by_hand(pool)) {
		err = pp_call(pool, PINPOOL_IOC_ALLOC, &arg);
		if (err)
			pp_fail_call(err, "make a growable buffer");
		else
			buf = pp_buf_new(pool, &arg.extent, arg.layout,
					 PP_BUF_WHOLE_PAGES |
						 (opts.flags &
						  PINPOOL_INHERIT));
	}
	/* On success the pool stays open, to keep its progress callback. */
	if (!buf)
		pinpool_close(pool);
	return buf;
}

struct pinpool_buf *pinpool_alloc_growable(size_t max_size, size_t prewarm,
					   const struct pinpool_opts *from)
{
	struct CUctx_st *context;
	struct pinpool_opts opts;
	struct pinpool_buf *buf;
	struct growable *g;

	if (pp_opts_load(&opts, from, CREATE_FLAGS, __func__) ||
	    check_sizes(&opts, max_size))
		return NULL;
	if ((opts.flags & PINPOOL_CUDA) &&
	    pp_cuda_home(opts.cuda_device, &context))
		return NULL;

	g = calloc(1, sizeof(*g));
	if (!g) {
		pp_fail(ENOMEM, "cannot make a growable buffer: %m");
		return NULL;
	}
	g->opts = opts;
	g->max_size = max_size;
	g->prewarm = pp_min(prewarm, max_size);
	g->generation = pp_generation;
	buf = alloc_empty(g);
	if (!buf) {
		free(g);
		return NULL;
	}
	pthread_mutex_init(&g->lock, NULL);
	pp_worker_init(&g->worker, buf);
	buf->private = g;
	buf->on_release = destroy;
	return buf;
}

static struct growable *lock_growable(struct pinpool_buf *buf)
{
	struct growable *g;

	if (pp_buf_check(buf))
		return NULL;
	if (buf->on_release != destroy) {
		pp_fail(EINVAL,
			"cannot resize the buffer: this handle is not from pinpool_alloc_growable()");
		return NULL;
	}
	g = buf->private;
	if (g->generation != pp_generation) {
		pp_fail(EPERM,
			"cannot resize the buffer: only the process that made it can, not a forked child");
		return NULL;
	}
	pthread_mutex_lock(&g->lock);
	return g;
}

/*
 * Resizes the buffer to @end. The part from @start becomes one registration if
 * @cuda is set, and is unregistered otherwise. On failure it restores the old
 * state.
 *
 * A buffer that others hold can be lengthened but not shortened, so shortening
 * may fail and lengthening cannot be undone. That is why shortening is the
 * first step, and lengthening the last.
 */
static int reshape(struct pinpool_buf *buf, uint64_t start, uint64_t end,
		   bool cuda)
{
	const struct growable *g = buf->private;
	uint64_t old_end = buf->length;
	struct pp_error error;
	bool was_registered;
	int err = 0;

	was_registered = start < old_end &&
			 pp_cuda_covers(buf->pool, start, old_end - start);
	if (end < old_end)
		err = pp_buf_resize(buf, end);
	if (err)
		return err;
	err = pp_range_cut(buf, start);
	if (err)
		goto restore_length;

	pp_range_drop(buf, start);
	if (cuda)
		err = pp_range_register(buf, start, end - start, &g->opts);
	if (!err && end > old_end)
		err = pp_buf_resize(buf, end);
	if (!err)
		return 0;

	pp_error_save(&error);
	pp_range_drop(buf, start);
	if (was_registered)
		pp_range_register(buf, start, old_end - start, &g->opts);
	pp_error_restore(&error);
restore_length:
	pp_error_save(&error);
	if (end < old_end)
		pp_buf_resize(buf, old_end);
	return pp_error_restore(&error);
}

/* Makes @len bytes from @start the last piece. */
static int place(struct pinpool_buf *buf, uint64_t start, uint64_t len,
		 unsigned int flags)
{
	struct growable *g = buf->private;
	uint64_t old_end = buf->length, end = start + len, committed, ahead;
	struct pp_error error;
	int err;

	if (len > g->max_size - start)
		return pp_fail(
			EFBIG,
			"cannot add a piece of %s after %s: the buffer's maximum is %s; make it with a larger one, which costs nothing until it is used",
			PP_BYTES(len), PP_BYTES(start), PP_BYTES(g->max_size));

	committed = pp_worker_committed(&g->worker);
	g->dirty = pp_min(g->dirty, committed);
	err = pp_worker_commit(&g->worker, end);
	if (err)
		return err;
	err = reshape(buf, start, end, (flags | g->opts.flags) & PINPOOL_CUDA);
	if (err) {
		pp_error_save(&error);
		if (end > committed) {
			pp_worker_trim(&g->worker, old_end, committed);
			pp_worker_committed(&g->worker);
		}
		return pp_error_restore(&error);
	}

	if (flags & PINPOOL_ZERO)
		memset(pp_buf_data(buf) + old_end, 0,
		       pp_excess(pp_min(end, g->dirty), old_end));
	g->dirty = pp_max(g->dirty, end);

	ahead = pp_min(end + g->prewarm, g->max_size);
	if (end < old_end)
		pp_worker_trim(&g->worker, end, ahead);
	pp_worker_prewarm(&g->worker, ahead);
	return 0;
}

static void *add_piece(struct pinpool_buf *buf, size_t len, unsigned int flags,
		       bool replace)
{
	struct growable *g = lock_growable(buf);
	uint64_t start;
	int err;

	if (!g)
		return NULL;
	replace = replace && g->count;
	start = replace ? g->starts[g->count - 1] : buf->length;
	if (!pp_array_reserve(&g->starts, &g->capacity, g->count,
			      sizeof(start)))
		err = pp_fail(ENOMEM, "cannot keep track of a piece: %m");
	else
		err = place(buf, start, len, flags);
	if (!err && !replace)
		g->starts[g->count++] = start;
	pthread_mutex_unlock(&g->lock);
	return err ? NULL : pp_buf_data(buf) + start;
}

void *pinpool_extend(struct pinpool_buf *buf, size_t len, unsigned int flags)
{
	if (pp_check_flags(flags, PIECE_FLAGS, __func__))
		return NULL;
	return add_piece(buf, len, flags, false);
}

void *pinpool_replace_last(struct pinpool_buf *buf, size_t len,
			   unsigned int flags)
{
	if (pp_check_flags(flags, PIECE_FLAGS, __func__))
		return NULL;
	return add_piece(buf, len, flags, true);
}

static int shorten(struct pinpool_buf *buf, uint64_t size)
{
	struct growable *g = buf->private;
	uint64_t old_size = buf->length;
	struct pp_error error;
	int err;

	if (size > old_size)
		return pp_fail(
			ERANGE,
			"cannot truncate the buffer to %llu bytes: it has only %llu; extend it instead",
			(unsigned long long)size, (unsigned long long)old_size);
	if (size == old_size)
		return 0;
	/*
	 * Wait for any trim: it may be cutting the segment that a resize maps.
	 */
	pp_worker_committed(&g->worker);
	err = pp_buf_resize(buf, size);
	if (err)
		return err;

	/*
	 * Do this now, not in the worker: the rest must be registered on
	 * return.
	 */
	if (!pp_range_cut(buf, size))
		return 0;
	pp_error_save(&error);
	pp_buf_resize(buf, old_size);
	return pp_error_restore(&error);
}

int pinpool_truncate(struct pinpool_buf *buf, size_t size)
{
	struct growable *g = lock_growable(buf);
	int err;

	if (!g)
		return -errno;
	err = shorten(buf, size);
	if (!err) {
		while (g->count && g->starts[g->count - 1] >= size)
			g->count--;
		pp_worker_trim(&g->worker, size, size);
	}
	pthread_mutex_unlock(&g->lock);
	return err;
}

int pinpool_settle(struct pinpool_buf *buf)
{
	struct growable *g = lock_growable(buf);
	int err;

	if (!g)
		return -errno;
	err = pp_worker_settle(&g->worker);
	pthread_mutex_unlock(&g->lock);
	return err;
}
