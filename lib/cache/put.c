// SPDX-License-Identifier: MIT
/* Copying blocks into a cache. No handle is made, as nobody else sees them. */
#include <string.h>

#include "cache/put.h"
#include "handle/stats.h"
#include "pool/full.h"

static int fail_full(struct pinpool *cache, uint64_t len)
{
	char holders[PP_HOLDERS_SIZE];
	struct pinpool_pool_rec rec;

	if (pp_pool_query(cache, &rec))
		return pp_fail(ENOSPC,
			       "cannot store %s: the cache is full, and %s",
			       PP_BYTES(len), pinpool_last_error());
	return pp_fail(
		ENOSPC,
		"cannot store %s: too few blocks of the %s cache can be evicted%s; release blocks sooner, or make the cache larger",
		PP_BYTES(len), PP_BYTES(rec.size),
		pp_name_holders(cache, &rec, holders));
}

int pp_reserve_error(struct pinpool *cache,
		     const struct pinpool_keys_entry *entry)
{
	switch (entry->result) {
	case 0:
	case -EEXIST:
	case -EINPROGRESS:
		return 0;
	case -ENOSPC:
		return fail_full(cache, entry->extent.length);
	case -EFBIG:
		return pp_fail(
			EFBIG,
			"cannot store %s: the whole cache has %s; make it larger",
			PP_BYTES(entry->extent.length),
			PP_BYTES(cache->max_size));
	default:
		return pp_fail_cache(entry->result, "add a block to");
	}
}

static void gather(char *block, const struct pinpool_value *value)
{
	const struct iovec *part = value->parts;
	size_t i;

	for (i = 0; i < value->count; block += part[i++].iov_len)
		if (part[i].iov_len)
			memcpy(block, part[i].iov_base, part[i].iov_len);
}

/* Publishes and releases the entries that were reserved. It moves them. */
static int publish(struct pp_keys *batch)
{
	struct pinpool_keys_entry *entries = batch->entries;
	size_t i, filled = 0, left = 0;
	int err;

	for (i = 0; i < batch->count; i++)
		if (!entries[i].result)
			entries[filled++] = entries[i];
	batch->count = filled;
	err = pp_keys_run(batch, PINPOOL_KEYS_PUBLISH, PINPOOL_KEYS_RELEASE);

	/* A block whose key was deleted meanwhile is still held. */
	for (i = 0; i < filled; i++)
		if (entries[i].result) {
			entries[left] = entries[i];
			entries[left++].result = 0;
		}
	batch->count = left;
	pp_keys_release(batch);
	return err;
}

/*
 * Stores blocks up to the first that cannot be stored, and adds them to *@total.
 * Returns how many it has dealt with. If that is none, it returns the error.
 */
static int put_step(struct pinpool *cache, const struct pinpool_key *keys,
		    const struct pinpool_value *values, size_t count,
		    uint8_t *stored, int *total)
{
	struct pinpool_keys_entry *entry;
	struct pp_keys batch;
	size_t i, done;
	int err;

	if (pp_keys_begin(&batch, cache, keys, count))
		return pp_negative(-errno);
	for (i = 0; i < count; i++)
		batch.entries[i].extent.length = pp_value_len(&values[i]);
	err = pp_keys_run(&batch, PINPOOL_KEYS_RESERVE, 0);
	for (done = 0; !err && done < count; done++) {
		entry = &batch.entries[done];
		if (!entry->result)
			err = pp_pool_reach(cache, &entry->extent,
					    batch.layout);
		else
			err = pp_reserve_error(cache, entry);
		if (err)
			break;
		if (!entry->result)
			gather(cache->base + entry->extent.offset,
			       &values[done]);
		*total += !entry->result;
		if (stored)
			stored[done] = !entry->result;
	}
	if (err) {
		struct pp_keys rest = { .cache = cache,
					.entries = batch.entries + done,
					.count = count - done };

		pp_keys_release(&rest);
	}
	/* The next step meets the error again, unless this one has made room. */
	batch.count = done;
	if (done)
		err = publish(&batch);
	pp_keys_end(&batch);
	return err ?: (int)done;
}

int pinpool_cache_put_many(struct pinpool *cache,
			   const struct pinpool_key *keys,
			   const struct pinpool_value *values, size_t count,
			   uint8_t *stored)
{
	int ret, total = 0;
	size_t done, step;

	ret = pp_keys_check(cache, keys, count, __func__) ?:
		      pp_values_check(values, count, __func__);
	if (ret)
		return ret;
	if (stored)
		memset(stored, 0, count);
	for (done = 0; done < count; done += ret) {
		step = pp_values_step(cache, values + done, count - done);
		ret = put_step(cache, keys + done, values + done,
			       pp_min(step, count - done),
			       stored ? stored + done : NULL, &total);
		if (ret < 0)
			return ret;
	}
	return total;
}

int pinpool_cache_put(struct pinpool *cache, const void *key, size_t key_len,
		      const void *data, size_t len)
{
	const struct iovec part = { (void *)data, len };

	return pinpool_cache_put_many(cache,
				      &(struct pinpool_key){ key, key_len },
				      &(struct pinpool_value){ &part, 1 }, 1,
				      NULL);
}
