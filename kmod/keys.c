// SPDX-License-Identifier: GPL-2.0
/*
 * The KEYS ioctl. Each entry runs like an ioctl of its own: it is copied in
 * without pool->lock, and a handler that succeeds has written the entry back
 * with pinpool_reply(), before the step that cannot be undone.
 */

#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "cache.h"

/* Returns the block of a present key, or an ERR_PTR() that says why not. */
static struct pinpool_block *find_present(struct pinpool_call *call)
{
	struct pinpool_block *block;

	block = pinpool_block_find(call->pool, &call->arg.step.key);
	if (!block)
		return ERR_PTR(-ENOENT);
	return block->writer ? ERR_PTR(-EINPROGRESS) : block;
}

static int op_peek(struct pinpool_call *call)
{
	return PTR_ERR_OR_ZERO(find_present(call)) ?: pinpool_reply(call);
}

static int op_touch(struct pinpool_call *call)
{
	struct pinpool_block *block = find_present(call);
	int ret = PTR_ERR_OR_ZERO(block) ?: pinpool_reply(call);

	if (!ret)
		pinpool_block_touch(call->pool, block);
	return ret;
}

static int op_get(struct pinpool_call *call)
{
	struct pinpool_block *block = find_present(call);
	int ret;

	if (IS_ERR(block)) {
		call->pool->cache->misses++;
		return PTR_ERR(block);
	}
	ret = pinpool_hold_and_reply(call, &block->buffer,
				     &call->arg.step.entry.extent);
	if (!ret)
		call->pool->cache->hits++;
	return ret;
}

/*
 * A search that fails may have visited every block, so a batch does not repeat
 * it, unless the holds of a departed member may have been in the way.
 */
static int place(struct pinpool_call *call, struct pinpool_range *range)
{
	struct pinpool_keys_step *step = &call->arg.step;
	u64 size = ALIGN(step->entry.extent.length, PINPOOL_MIN_ALIGN);
	struct pinpool_pool *pool = call->pool;
	bool departing = !list_empty(&pool->departed);
	bool may_evict = size < step->refused;
	int ret;

	if (step->flags & PINPOOL_KEYS_AT_MAX)
		may_evict &= pool->space.size == pool->max_size;
	ret = pinpool_evict_and_place(call, range, size, may_evict);
	/* The last of those holds may have gone behind a search that paused. */
	if (ret == -ENOSPC && departing && list_empty(&pool->departed))
		ret = pinpool_evict_and_place(call, range, size, may_evict);
	if (ret == -ENOSPC && may_evict && list_empty(&pool->departed))
		step->refused = size;
	return ret;
}

/* Reserves an absent key. What can fail comes before the first eviction. */
static int reserve_absent(struct pinpool_call *call)
{
	struct pinpool_keys_step *step = &call->arg.step;
	struct pinpool_extent *extent = &step->entry.extent;
	struct pinpool_block *block;
	struct pinpool_hold *hold;
	int ret;

	ret = pinpool_reply(call);
	if (ret)
		return ret;
	block = pinpool_block_new(call->member, &step->key);
	if (IS_ERR(block))
		return PTR_ERR(block);
	hold = pinpool_hold_new(call->member);
	ret = PTR_ERR_OR_ZERO(hold);
	if (ret)
		goto err_block;

	ret = place(call, &block->buffer.range);
	if (ret)
		goto err_hold;
	ret = pinpool_buffer_add(call, &block->buffer, extent->length, hold,
				 extent);
	if (ret)
		goto err_hold;
	pinpool_block_reserve(block, &step->key, call->member);
	return 0;

err_hold:
	pinpool_object_free(hold);
err_block:
	pinpool_object_free(block);
	return ret;
}

static int try_reserve(struct pinpool_call *call)
{
	struct pinpool_block *block;
	int ret;

	ret = pinpool_evict_wait(call);
	if (ret)
		return ret;

	block = pinpool_block_find(call->pool, &call->arg.step.key);
	if (!block)
		return reserve_absent(call);
	if (block->writer)
		return -EINPROGRESS;
	pinpool_block_touch(call->pool, block);
	return -EEXIST;
}

static int op_reserve(struct pinpool_call *call)
{
	int ret;

	if (call->arg.step.entry.extent.length > call->pool->max_size)
		return -EFBIG;
	do {
		ret = try_reserve(call);
		if (ret != -ENOBUFS)
			break;
		ret = pinpool_evict_for_memory(call);
	} while (!ret);
	return ret;
}

/* Returns the caller's hold on the block that it has reserved, or an ERR_PTR(). */
static struct pinpool_hold *find_reserved(struct pinpool_call *call)
{
	struct pinpool_block *block;
	struct pinpool_hold *hold;

	hold = pinpool_hold_find(call->member,
				 call->arg.step.entry.extent.buffer);
	if (!hold)
		return ERR_PTR(-EPERM);
	block = pinpool_block_of(hold->buffer);
	return block && block->writer == call->member ? hold : ERR_PTR(-ESTALE);
}

static int op_publish(struct pinpool_call *call)
{
	struct pinpool_hold *hold = find_reserved(call);
	int ret;

	if (IS_ERR(hold))
		return PTR_ERR(hold);
	if (hold->count > 1 || hold->buffer->refs > 1)
		return -EBUSY;
	ret = pinpool_reply(call);
	if (ret)
		return ret;

	pinpool_block_publish(call->pool, pinpool_block_of(hold->buffer));
	if (call->arg.step.flags & PINPOOL_KEYS_RELEASE)
		pinpool_hold_put(call->member, hold);
	return 0;
}

static int op_cancel(struct pinpool_call *call)
{
	struct pinpool_hold *hold = find_reserved(call);
	int ret = PTR_ERR_OR_ZERO(hold) ?: pinpool_reply(call);

	if (!ret)
		pinpool_block_delete(call->pool,
				     pinpool_block_of(hold->buffer));
	return ret;
}

static int op_delete(struct pinpool_call *call)
{
	struct pinpool_block *block;
	int ret;

	block = pinpool_block_find(call->pool, &call->arg.step.key);
	ret = block ? pinpool_reply(call) : -ENOENT;
	if (!ret)
		pinpool_block_delete(call->pool, block);
	return ret;
}

struct key_op {
	int (*run)(struct pinpool_call *call);
	u32 flags; /* besides PINPOOL_KEYS_STOP */
	bool writes;
	bool by_buffer; /* the entry has no key */
};

static const struct key_op key_ops[] = {
	[PINPOOL_KEYS_PEEK] = { .run = op_peek },
	[PINPOOL_KEYS_TOUCH] = { .run = op_touch },
	[PINPOOL_KEYS_GET] = { .run = op_get },
	[PINPOOL_KEYS_RESERVE] = {
		.run = op_reserve,
		.flags = PINPOOL_KEYS_AT_MAX,
		.writes = true,
	},
	[PINPOOL_KEYS_PUBLISH] = {
		.run = op_publish,
		.flags = PINPOOL_KEYS_RELEASE,
		.writes = true,
		.by_buffer = true,
	},
	[PINPOOL_KEYS_DELETE] = { .run = op_delete, .writes = true },
	[PINPOOL_KEYS_CANCEL] = {
		.run = op_cancel,
		.writes = true,
		.by_buffer = true,
	},
};

static int read_key(struct pinpool_call *call)
{
	const struct pinpool_keys_entry *entry = &call->arg.step.entry;
	struct pinpool_key *key = &call->arg.step.key;

	if (!entry->key_size || entry->key_size > PINPOOL_KEY_MAX)
		return -EINVAL;
	key->size = array_index_nospec(entry->key_size, PINPOOL_KEY_MAX + 1);
	if (copy_from_user(key->bytes, u64_to_user_ptr(entry->key), key->size))
		return -EFAULT;
	key->hash = siphash(key->bytes, key->size,
			    &call->pool->cache->hash_key);
	return 0;
}

/* These errors end the call. Any other is the result of one entry. */
static bool ends_call(int error)
{
	return error == -EFAULT || error == -EINTR || error == -ENOTCONN;
}

/* Returns the result of the entry at @user, or an error that ends the call. */
static int run_entry(struct pinpool_call *call, const struct key_op *op,
		     struct pinpool_keys_entry __user *user)
{
	struct pinpool_keys_entry entry;
	int ret;

	if (copy_from_user(&entry, user, sizeof(entry)))
		return -EFAULT;
	entry.result = 0;
	call->arg.step.entry = entry;
	call->user = user;
	call->user_size = sizeof(entry);

	ret = op->by_buffer ? 0 : read_key(call);
	if (!ret)
		ret = pinpool_run_locked(call, op->run, true);
	if (!ret || ends_call(ret))
		return ret;
	entry.result = ret;
	return copy_to_user(user, &entry, sizeof(entry)) ? -EFAULT : ret;
}

/* Runs without pool->lock, and reuses @call for each entry. */
static int run_entries(struct pinpool_call *call, const struct key_op *op)
{
	const struct pinpool_ioc_keys arg = call->arg.keys;
	struct pinpool_keys_entry __user *entries =
		u64_to_user_ptr(arg.entries);
	unsigned int done = 0;
	int ret;

	call->arg.step.flags = arg.flags;
	call->arg.step.refused = U64_MAX;
	do {
		ret = run_entry(call, op, entries + done);
		if (ends_call(ret))
			return done ? (int)done : ret;
		cond_resched();
	} while (++done < arg.count && !(ret && arg.flags & PINPOOL_KEYS_STOP));
	return done;
}

int pinpool_ioctl_keys(struct pinpool_call *call)
{
	struct pinpool_ioc_keys __user *user = call->user;
	struct pinpool_ioc_keys *arg = &call->arg.keys;
	struct pinpool_pool *pool = call->pool;
	const struct key_op *op;
	u64 layout;
	int ret;

	if (arg->op >= ARRAY_SIZE(key_ops) || !arg->count ||
	    arg->count > PINPOOL_BATCH_MAX)
		return -EINVAL;
	op = &key_ops[array_index_nospec(arg->op, ARRAY_SIZE(key_ops))];
	if (arg->flags & ~(op->flags | PINPOOL_KEYS_STOP))
		return -EINVAL;
	if (op->writes && call->member->read_only)
		return -EROFS;
	if (!pool->cache)
		return -ENODATA;
	layout = pool->layout;
	arg->layout = layout;
	ret = pinpool_reply(call);
	if (ret)
		return ret;

	/* The caller's open file keeps the pool and its cache alive. */
	mutex_unlock(&pool->lock);
	ret = run_entries(call, op);
	/* Each entry has held the lock, so this is at least what it saw. */
	if (READ_ONCE(pool->layout) != layout &&
	    put_user(READ_ONCE(pool->layout), &user->layout))
		ret = -EFAULT;
	pinpool_pool_lock(pool);
	return ret;
}
