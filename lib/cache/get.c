// SPDX-License-Identifier: MIT
/* Reading a cache: holding blocks, and copying them out. */
#include <inttypes.h>
#include <string.h>

#include "cache/block.h"

/* Holds the blocks of the keys that are present. On failure it holds none. */
static int hold(struct pp_keys *batch, unsigned int flags)
{
	int err = pp_keys_run(batch, PINPOOL_KEYS_GET,
			      flags & PINPOOL_PREFIX ? PINPOOL_KEYS_STOP : 0);
	size_t i;

	for (i = 0; !err && i < batch->count; i++) {
		int result = batch->entries[i].result;

		if (pp_unlikely(result && result != -ENOENT &&
				result != -EINPROGRESS && result != -ECANCELED))
			err = pp_fail_cache(result, "hold a block of");
	}
	if (err)
		pp_keys_release(batch);
	return err;
}

int pinpool_cache_get_many(struct pinpool *cache,
			   const struct pinpool_key *keys, size_t count,
			   unsigned int flags, struct pinpool_buf **blocks)
{
	struct pp_keys batch;
	int ret;

	if (pp_check_flags(flags, PINPOOL_PREFIX | PINPOOL_INHERIT, __func__) ||
	    pp_check_many(keys, blocks, count, __func__) ||
	    pp_keys_check(cache, keys, count, __func__) ||
	    pp_keys_begin(&batch, cache, keys, count))
		return pp_negative(-errno);
	ret = hold(&batch, flags);
	if (!ret)
		ret = pp_blocks_wrap(&batch,
				     PINPOOL_READ_ONLY |
					     (flags & PINPOOL_INHERIT),
				     blocks);
	pp_keys_end(&batch);
	return ret;
}

struct pinpool_buf *pinpool_cache_get(struct pinpool *cache, const void *key,
				      size_t key_len, unsigned int flags)
{
	struct pinpool_buf *block = NULL;

	if (!pp_check_flags(flags, PINPOOL_INHERIT, __func__) &&
	    !pinpool_cache_get_many(cache,
				    &(struct pinpool_key){ key, key_len }, 1,
				    flags, &block))
		pp_fail(ENOENT, "the cache has no block with that key");
	return block;
}

static int scatter(struct pp_keys *batch, size_t i,
		   const struct pinpool_value *value)
{
	const struct pinpool_extent *extent = &batch->entries[i].extent;
	const char *block = batch->cache->base + extent->offset;
	const struct iovec *part = value->parts;

	if (extent->length != pp_value_len(value))
		return pp_fail(
			ERANGE,
			"cannot copy a block of %" PRIu64
			" bytes into %zu bytes: the two must be equally long",
			(uint64_t)extent->length, pp_value_len(value));
	if (pp_pool_reach(batch->cache, extent, batch->layout))
		return pp_negative(-errno);
	for (i = 0; i < value->count; block += part[i++].iov_len)
		if (part[i].iov_len)
			memcpy(part[i].iov_base, block, part[i].iov_len);
	return 0;
}

/* Returns how many of the blocks it has copied. */
static int read_step(struct pinpool *cache, const struct pinpool_key *keys,
		     const struct pinpool_value *values, size_t count,
		     unsigned int flags, uint8_t *found)
{
	struct pp_keys batch;
	int err, copied = 0;
	size_t i;

	err = pp_keys_begin(&batch, cache, keys, count);
	if (err)
		return err;
	err = hold(&batch, flags);
	if (err)
		goto end;
	for (i = 0; !err && i < count; i++) {
		if (batch.entries[i].result)
			continue;
		err = scatter(&batch, i, &values[i]);
		copied++;
		if (found)
			found[i] = !err;
	}
	pp_keys_release(&batch);
end:
	pp_keys_end(&batch);
	return err ?: copied;
}

int pinpool_cache_read_many(struct pinpool *cache,
			    const struct pinpool_key *keys,
			    const struct pinpool_value *values, size_t count,
			    unsigned int flags, uint8_t *found)
{
	size_t done, step;
	int ret, total = 0;

	if (pp_check_flags(flags, PINPOOL_PREFIX, __func__) ||
	    pp_keys_check(cache, keys, count, __func__) ||
	    pp_values_check(values, count, __func__))
		return pp_negative(-errno);
	if (found)
		memset(found, 0, count);
	for (done = 0; done < count; done += step) {
		step = pp_values_step(cache, values + done, count - done);
		ret = read_step(cache, keys + done, values + done, step, flags,
				found ? found + done : NULL);
		if (ret < 0)
			return ret;
		total += ret;
		if ((flags & PINPOOL_PREFIX) && (size_t)ret < step)
			break;
	}
	return total;
}
