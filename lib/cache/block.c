// SPDX-License-Identifier: MIT
/*
 * The handles of blocks, and the way from a reservation to a published block.
 *
 * A block is published when its writer has asked for that, and each handle from
 * pinpool_cache_hold() has been released. Whichever of those comes last does the
 * work, so it may be the thread that waits for a CUDA stream.
 */
#include <stdlib.h>
#include <string.h>

#include "cache/block.h"
#include "cache/put.h"
#include "cuda/fence.h"

/* A reservation. It is the private data of each handle with PP_BUF_DRAFT. */
struct draft {
	atomic_uint handles; /* the last one frees it */
	/* one until the writer asks to publish, and one for each extra hold */
	atomic_uint awaited;
	atomic_bool closed; /* the writer has published or cancelled it */
	unsigned int generation; /* pp_generation of the writer */
	size_t key_len;
	char key[];
};

static struct draft *draft_of(const struct pinpool_buf *block)
{
	return block->flags & PP_BUF_DRAFT ? block->private : NULL;
}

static void put_draft(struct pinpool_buf *block)
{
	struct draft *draft = block->private;

	if (!--draft->handles)
		free(draft);
}

/* Runs @op on the one reserved @block, and returns its result. */
static int run_on(const struct pinpool_buf *block, enum pinpool_keys_op op)
{
	struct pinpool_keys_entry entry = { .extent.buffer = block->id };
	struct pp_keys batch = { .cache = block->pool,
				 .entries = &entry,
				 .count = 1 };

	return pp_keys_run(&batch, op, 0) ?: entry.result;
}

/* Leaves @block to those who can still write to it, and publishes a copy. */
static int publish_copy(const struct pinpool_buf *block)
{
	const struct draft *draft = block->private;
	int ret = run_on(block, PINPOOL_KEYS_CANCEL);

	/* The key was deleted while the block was being filled. */
	if (ret == -ESTALE)
		return 0;
	if (!ret)
		ret = pinpool_cache_put(block->pool, draft->key, draft->key_len,
					pp_buf_data(block), block->length);
	if (ret != -ENOSPC)
		return ret < 0 ? ret : 0;
	return pp_fail(
		ret,
		"cannot publish the block: a view, a ticket or a forked child could still change it, so drop those first, or leave room for a copy: %s",
		pinpool_last_error());
}

/* The release of an extra hold on a reservation. */
static void end_hold(struct pinpool_buf *block)
{
	struct draft *draft = block->private;

	if (draft->generation == pp_generation) {
		/* Work that has failed may have left the block half filled. */
		if (block->flags & PP_BUF_STREAM_FAILED)
			run_on(block, PINPOOL_KEYS_CANCEL);
		if (!--draft->awaited &&
		    run_on(block, PINPOOL_KEYS_PUBLISH) == -EBUSY)
			publish_copy(block);
	}
	put_draft(block);
}

/* Makes @stream hold @block until the copy that was just queued has run. */
static void hold_for_copy(struct pinpool_buf *block,
			  const struct pp_stream *stream)
{
	struct pinpool_buf *hold = pinpool_cache_hold(block);
	int err = hold ? pinpool_release_after(hold, stream->handle) : -errno;

	/* EBUSY means a graph, which can be replayed at any time: keep the hold. */
	if (err && err != -EBUSY) {
		pp_stream_drain(stream);
		pinpool_release(hold);
	}
}

struct pinpool_buf *pinpool_cache_hold(struct pinpool_buf *block)
{
	struct pinpool_buf *hold;
	struct draft *draft;

	if (pp_buf_check(block))
		return NULL;
	hold = pinpool_hold(block->pool, block->id, 0);
	if (!hold)
		return NULL;
	hold->flags |= block->flags & (PINPOOL_READ_ONLY | PP_BUF_DRAFT);
	hold->on_copy = block->on_copy;
	draft = draft_of(block);
	if (draft) {
		draft->handles++;
		draft->awaited++;
		hold->private = draft;
		hold->on_release = end_hold;
	}
	return hold;
}

int pp_blocks_wrap(struct pp_keys *batch, unsigned int flags,
		   struct pinpool_buf **blocks)
{
	struct pinpool_keys_entry *entry = batch->entries;
	int made = 0;
	size_t i;

	for (i = 0; i < batch->count; i++, entry++) {
		blocks[i] = NULL;
		if (entry->result)
			continue;
		/* From here on, the reference is not the batch's to drop. */
		entry->result = -EALREADY;
		blocks[i] = pp_buf_new(batch->cache, &entry->extent,
				       batch->layout, flags);
		if (!blocks[i])
			goto undo;
		blocks[i]->on_copy = hold_for_copy;
		made++;
	}
	return made;

undo:
	pinpool_release_many(blocks, i);
	pp_keys_release(batch);
	memset(blocks, 0, batch->count * sizeof(void *));
	return pp_negative(-errno);
}

static int add_draft(struct pinpool_buf *block, const struct pinpool_key *key)
{
	struct draft *draft = malloc(sizeof(*draft) + key->len);

	if (!draft)
		return pp_fail_no_memory();
	*draft = (struct draft){ .handles = 1,
				 .awaited = 1,
				 .generation = pp_generation,
				 .key_len = key->len };
	memcpy(draft->key, key->data, key->len);
	block->private = draft;
	block->on_release = put_draft;
	block->flags |= PP_BUF_DRAFT;
	return 0;
}

static int reserve(struct pp_keys *batch, const size_t *lens,
		   unsigned int flags, struct pinpool_buf **blocks)
{
	size_t i;
	int err;

	for (i = 0; i < batch->count; i++)
		batch->entries[i].extent.length = lens[i];
	err = pp_keys_run(batch, PINPOOL_KEYS_RESERVE, 0);
	for (i = 0; !err && i < batch->count; i++)
		err = pp_reserve_error(batch->cache, &batch->entries[i]);
	if (!err)
		return pp_blocks_wrap(batch, flags, blocks);
	pp_keys_release(batch);
	return err;
}

int pinpool_cache_reserve_many(struct pinpool *cache,
			       const struct pinpool_key *keys,
			       const size_t *lens, size_t count,
			       unsigned int flags, struct pinpool_buf **blocks)
{
	struct pp_keys batch;
	size_t i;
	int ret;

	if (pp_check_flags(flags, PINPOOL_INHERIT, __func__) ||
	    pp_check_many(lens, blocks, count, __func__) ||
	    pp_keys_check(cache, keys, count, __func__) ||
	    pp_keys_begin(&batch, cache, keys, count))
		return pp_negative(-errno);
	ret = reserve(&batch, lens, flags, blocks);
	pp_keys_end(&batch);
	for (i = 0; ret > 0 && i < count; i++)
		if (blocks[i] && add_draft(blocks[i], &keys[i])) {
			pinpool_release_many(blocks, count);
			memset(blocks, 0, count * sizeof(void *));
			return -ENOMEM;
		}
	return ret;
}

static bool is_open(const struct pinpool_buf *block)
{
	const struct draft *draft = draft_of(block);

	return draft && block->on_release == put_draft && !draft->closed;
}

void pinpool_cache_cancel(struct pinpool_buf *block)
{
	struct draft *draft = block ? draft_of(block) : NULL;
	int saved = errno;

	if (!draft || !is_open(block) || draft->generation != pp_generation)
		return;
	draft->closed = true;
	run_on(block, PINPOOL_KEYS_CANCEL);
	errno = saved;
}

static int check_open(const struct pinpool_buf *block, size_t index)
{
	if (!is_open(block))
		return pp_fail(
			EINVAL,
			"cannot publish the block at index %zu: it is not a reservation, or has been published or cancelled",
			index);
	if (draft_of(block)->generation != pp_generation)
		return pp_fail(
			ENOTCONN,
			"cannot publish the block at index %zu: this process inherited it through fork(), and only the one that reserved it may",
			index);
	return 0;
}

/*
 * Publishes @blocks[0] and those of the same cache that directly follow it, in
 * one batch. Returns how many entries it consumed. Sets *@err if a block fails.
 */
static size_t publish_run(struct pinpool_buf *const *blocks, size_t count,
			  bool keep, int *err)
{
	struct pinpool_buf *ready[PP_KEYS_SMALL];
	struct pp_keys batch = { .cache = blocks[0]->pool };
	size_t taken, due, i;
	int ret;

	batch.entries = batch.small;
	for (taken = 0; taken < count && batch.count < PP_KEYS_SMALL; taken++) {
		struct pinpool_buf *block = blocks[taken];

		if (block && block->pool != batch.cache)
			break;
		if (!block || atomic_exchange(&draft_of(block)->closed, true) ||
		    --draft_of(block)->awaited)
			continue;
		ready[batch.count] = block;
		batch.entries[batch.count++] = (struct pinpool_keys_entry){
			.result = -EBUSY,
			.extent.buffer = block->id,
		};
	}
	due = batch.count;
	/* The back end cannot know that a handle will be kept. */
	if (!keep)
		*err = pp_keys_run(&batch, PINPOOL_KEYS_PUBLISH, 0) ?: *err;
	for (i = 0; i < due; i++) {
		ret = batch.entries[i].result;
		if (ret == -EBUSY)
			*err = publish_copy(ready[i]) ?: *err;
		else if (ret && ret != -ESTALE && ret != -ECANCELED)
			*err = pp_fail_cache(ret, "publish a block in");
	}
	return taken;
}

int pinpool_cache_publish(struct pinpool_buf *const *blocks, size_t count,
			  unsigned int flags)
{
	bool keep = flags & PINPOOL_KEEP;
	size_t i;
	int err;

	err = pp_check_flags(flags, PINPOOL_KEEP, __func__) ?:
		      pp_check_many(blocks, blocks, count, __func__);
	if (err)
		return err;
	for (i = 0; !err && i < count; i++)
		err = blocks[i] ? check_open(blocks[i], i) : 0;
	/* A child that is forked from now on must not get a writable handle. */
	for (i = 0; !keep && i < count; i++)
		if (blocks[i])
			pp_buf_disinherit(blocks[i]);
	for (i = err ? count : 0; i < count;)
		i += blocks[i] ?
			     publish_run(blocks + i, count - i, keep, &err) :
			     1;
	if (!keep)
		pinpool_release_many(blocks, count);
	if (err)
		errno = -err;
	return err;
}
