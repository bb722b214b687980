// SPDX-License-Identifier: GPL-2.0
/* Buffers, and the references that members hold on them. */

#include <linux/log2.h>

#include "pinpool.h"
#include "trace.h"

static struct kmem_cache *buffer_cache, *hold_cache;

void pinpool_buffer_put(struct pinpool_pool *pool,
			struct pinpool_buffer *buffer)
{
	lockdep_assert_held(&pool->lock);
	if (--buffer->refs == 1 && buffer->is_block)
		pinpool_block_note_last(pool, buffer);
	if (buffer->refs)
		return;
	trace_pinpool_free(pool, buffer);
	pinpool_index_del(&pool->buffers, &buffer->node);
	/* A resize is not counted, so this can be more than was added. */
	if (buffer->node.id > pool->queue.epoch)
		pool->queue.overtaken -= min(pool->queue.overtaken,
					     buffer->range.size);
	pinpool_range_free(&pool->space, &buffer->range);
	if (buffer->is_block)
		pinpool_object_free(buffer);
	else
		pinpool_slab_free(&pool->spares.buffer, buffer);
	pinpool_queue_wake(pool);
}

struct pinpool_hold *pinpool_hold_find(struct pinpool_member *member, u64 id)
{
	lockdep_assert_held(&member->pool->lock);
	return pinpool_find(&member->holds, id, struct pinpool_hold);
}

static int reply_extent(struct pinpool_call *call,
			const struct pinpool_buffer *buffer,
			struct pinpool_extent *extent)
{
	const struct pinpool_range *range = &buffer->range;

	*extent = (struct pinpool_extent){
		.buffer = buffer->node.id,
		.offset = range->start,
		.length = buffer->length,
	};
	if (range->size) {
		extent->segment_start = range->span->head.start;
		extent->segment_end = pinpool_range_span_end(range);
	}
	return pinpool_reply(call);
}

/* Returns an unused hold, or an ERR_PTR(). */
struct pinpool_hold *pinpool_hold_new(struct pinpool_member *member)
{
	return pinpool_slab_alloc(member, &member->pool->spares.hold,
				  hold_cache);
}

static void hold_add(struct pinpool_member *member, struct pinpool_hold *hold,
		     struct pinpool_buffer *buffer)
{
	hold->buffer = buffer;
	hold->count = 1;
	pinpool_index_add(&member->holds, &hold->node, buffer->node.id);
	member->bytes += buffer->length;
	buffer->refs++;
	if (buffer->is_block)
		pinpool_block_note_hold(member->pool, buffer);
}

/*
 * Gives the caller a reference to @buffer, and writes the reply with @extent
 * filled in. On failure no reference is taken.
 */
int pinpool_hold_and_reply(struct pinpool_call *call,
			   struct pinpool_buffer *buffer,
			   struct pinpool_extent *extent)
{
	struct pinpool_member *member = call->member;
	struct pinpool_hold *hold = pinpool_hold_find(member, buffer->node.id);
	int ret;

	if (hold && hold->count == INT_MAX)
		return -ENOBUFS;
	ret = reply_extent(call, buffer, extent);
	if (ret)
		return ret;
	if (hold) {
		hold->count++;
		return 0;
	}

	hold = pinpool_hold_new(member);
	if (IS_ERR(hold))
		return PTR_ERR(hold);
	hold_add(member, hold, buffer);
	return 0;
}

static void hold_free(struct pinpool_member *member, struct pinpool_hold *hold)
{
	if (hold->buffer->is_block)
		pinpool_block_note_release(member, hold->buffer);
	pinpool_index_del(&member->holds, &hold->node);
	member->bytes -= hold->buffer->length;
	pinpool_buffer_put(member->pool, hold->buffer);
	pinpool_slab_free(&member->pool->spares.hold, hold);
}

void pinpool_hold_put(struct pinpool_member *member, struct pinpool_hold *hold)
{
	if (!--hold->count)
		hold_free(member, hold);
}

/* Frees one hold of a departed member. Returns false if it has none. */
bool pinpool_holds_drop_one(struct pinpool_member *member)
{
	struct pinpool_hold *hold;

	hold = pinpool_first(&member->holds, struct pinpool_hold);
	if (hold)
		hold_free(member, hold);
	return hold;
}

/*
 * Writes the reply with @extent filled in, and adds the new @buffer to the pool,
 * with @hold as the caller's reference. The buffer's range must have been placed.
 * On failure the range is freed, and the caller frees @buffer and @hold.
 */
int pinpool_buffer_add(struct pinpool_call *call, struct pinpool_buffer *buffer,
		       u64 length, struct pinpool_hold *hold,
		       struct pinpool_extent *extent)
{
	struct pinpool_pool *pool = call->pool;
	int ret;

	buffer->node.id = ++pool->last_id;
	buffer->length = length;
	buffer->refs = 0;
	ret = reply_extent(call, buffer, extent);
	if (ret) {
		pinpool_range_free(&pool->space, &buffer->range);
		pinpool_queue_wake(pool);
		return ret;
	}
	hold_add(call->member, hold, buffer);
	pinpool_index_add(&pool->buffers, &buffer->node, buffer->node.id);
	pool->queue.overtaken += buffer->range.size;
	trace_pinpool_alloc(pool, buffer);
	return 0;
}

int pinpool_ioctl_alloc(struct pinpool_call *call)
{
	struct pinpool_ioc_alloc *arg = &call->arg.alloc;
	struct pinpool_pool *pool = call->pool;
	struct pinpool_buffer *buffer;
	struct pinpool_hold *hold;
	int ret;

	if (arg->align && !is_power_of_2(arg->align))
		return -EINVAL;
	if (arg->length > pool->max_size || arg->total > pool->max_size)
		return -EFBIG;

	buffer = pinpool_slab_alloc(call->member, &pool->spares.buffer,
				    buffer_cache);
	if (IS_ERR(buffer))
		return PTR_ERR(buffer);
	buffer->is_block = false;
	hold = pinpool_hold_new(call->member);
	ret = PTR_ERR_OR_ZERO(hold);
	if (ret)
		goto err_buffer;

	ret = pinpool_place(call, &buffer->range);
	if (ret)
		goto err_hold;
	arg->layout = pool->layout;
	ret = pinpool_buffer_add(call, buffer, arg->length, hold, &arg->extent);
	if (ret)
		goto err_hold;
	return 0;

err_hold:
	pinpool_slab_free(&pool->spares.hold, hold);
err_buffer:
	pinpool_slab_free(&pool->spares.buffer, buffer);
	return ret;
}

int pinpool_ioctl_hold(struct pinpool_call *call)
{
	struct pinpool_ioc_hold *arg = &call->arg.hold;
	struct pinpool_member *member;
	struct pinpool_buffer *buffer;

	/* The buffer may be as good as gone; see OP_BLAMES_DEAD. */
	list_for_each_entry(member, &call->pool->departed, departure)
		if (pinpool_hold_find(member, arg->buffer))
			return -EBUSY;

	buffer = pinpool_find(&call->pool->buffers, arg->buffer,
			      struct pinpool_buffer);
	if (!buffer)
		return -ESTALE;
	arg->layout = call->pool->layout;
	return pinpool_hold_and_reply(call, buffer, &arg->extent);
}

int pinpool_ioctl_release(struct pinpool_call *call)
{
	struct pinpool_hold *hold;

	hold = pinpool_hold_find(call->member, call->arg.release.buffer);
	if (!hold)
		return -EPERM;
	pinpool_hold_put(call->member, hold);
	return 0;
}

static int set_length(struct pinpool_pool *pool, struct pinpool_buffer *buffer,
		      u64 length)
{
	int ret = pinpool_range_resize(&pool->space, &buffer->range,
				       ALIGN(length, PINPOOL_MIN_ALIGN));

	if (!ret)
		buffer->length = length;
	return ret;
}

int pinpool_ioctl_resize(struct pinpool_call *call)
{
	struct pinpool_ioc_resize *arg = &call->arg.resize;
	struct pinpool_pool *pool = call->pool;
	struct pinpool_member *member;
	struct pinpool_buffer *buffer;
	struct pinpool_hold *hold;
	u64 old;
	int ret;

	hold = pinpool_hold_find(call->member, arg->buffer);
	if (!hold || hold->buffer->is_block)
		return -EPERM;
	buffer = hold->buffer;
	old = buffer->length;
	if (arg->length > pool->max_size - buffer->range.start)
		return -EFBIG;
	if (arg->length < old && (buffer->refs > 1 || hold->count > 1))
		return -EBUSY;

	arg->layout = pool->layout;
	if (arg->length) {
		ret = set_length(pool, buffer, arg->length);
		if (ret)
			return ret;
		ret = reply_extent(call, buffer, &arg->extent);
	} else {
		/*
		 * An emptied buffer loses its offset for good, so reply first.
		 */
		arg->extent = (struct pinpool_extent){ .buffer = arg->buffer };
		ret = pinpool_reply(call);
	}
	/*
	 * Apply the new length, or restore the old one if the reply failed.
	 * This cannot fail: the buffer has the space, or had it a moment ago.
	 */
	set_length(pool, buffer, ret ? old : arg->length);
	if (ret)
		return ret;

	pinpool_for_each(member, &pool->members)
		if (pinpool_hold_find(member, arg->buffer))
			member->bytes += arg->length - old;
	if (arg->length < old)
		pinpool_queue_wake(pool);
	return 0;
}

void pinpool_describe_buffer(struct pinpool_node *node, void *record)
{
	struct pinpool_buffer *buffer =
		container_of(node, struct pinpool_buffer, node);
	struct pinpool_buffer_rec *rec = record;

	rec->offset = buffer->range.start;
	rec->length = buffer->length;
	rec->refs = min_t(unsigned long, buffer->refs, U32_MAX);
}

void pinpool_describe_hold(struct pinpool_node *node, void *record)
{
	struct pinpool_hold *hold = container_of(node, struct pinpool_hold,
						 node);
	struct pinpool_buffer_rec *rec = record;

	pinpool_describe_buffer(&hold->buffer->node, rec);
	rec->held = hold->count;
}

int __init pinpool_buffer_init(void)
{
	buffer_cache = pinpool_slab_create("pinpool_buffer",
					   sizeof(struct pinpool_buffer));
	hold_cache = pinpool_slab_create("pinpool_hold",
					 sizeof(struct pinpool_hold));
	if (buffer_cache && hold_cache)
		return 0;
	pinpool_buffer_exit();
	return -ENOMEM;
}

void pinpool_buffer_exit(void)
{
	kmem_cache_destroy(hold_cache);
	kmem_cache_destroy(buffer_cache);
}
