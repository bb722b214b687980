// SPDX-License-Identifier: MIT
/* Batches of keys, and the calls that need nothing but their results. */
#include <stdlib.h>
#include <string.h>

#include "cache/keys.h"

#define STEP_MAX_BYTES (64 * PP_MIB)
#define STEP_CACHE_DIVISOR 8

_Static_assert(PINPOOL_KEYS_MAX == PP_MANY_MAX, "pp_check_many() checks it");

int pp_keys_check(struct pinpool *cache, const struct pinpool_key *keys,
		  size_t count, const char *call)
{
	size_t i;

	if (!cache)
		return pp_fail(EINVAL, "the cache is NULL");
	if (pp_check_many(keys, keys, count, call))
		return -errno;
	for (i = 0; i < count; i++)
		if (pp_unlikely(!keys[i].data || !keys[i].len ||
				keys[i].len > PINPOOL_KEY_MAX))
			return pp_fail(
				keys[i].len > PINPOOL_KEY_MAX ? ENAMETOOLONG :
								EINVAL,
				"a key has 1 to %d bytes, and the one at index %zu has %zu",
				PINPOOL_KEY_MAX, i,
				keys[i].data ? keys[i].len : 0);
	return pp_pool_ready(cache);
}

int pp_keys_begin(struct pp_keys *batch, struct pinpool *cache,
		  const struct pinpool_key *keys, size_t count)
{
	size_t i;

	batch->cache = cache;
	batch->count = count;
	batch->layout = 0;
	batch->entries = count <= PP_KEYS_SMALL ?
				 batch->small :
				 malloc(count * sizeof(*batch->entries));
	if (!batch->entries)
		return pp_fail_no_memory();
	for (i = 0; i < count; i++)
		batch->entries[i] = (struct pinpool_keys_entry){
			.key = keys ? (uintptr_t)keys[i].data : 0,
			.key_size = keys ? keys[i].len : 0,
		};
	return 0;
}

void pp_keys_end(struct pp_keys *batch)
{
	if (batch->entries != batch->small)
		free(batch->entries);
}

int pp_fail_cache(int err, const char *verb)
{
	if (err == -ENODATA)
		return pp_fail(
			EINVAL,
			"cannot %s the cache: the handle is of an ordinary pool; get one from pinpool_cache_open()",
			verb);
	if (err == -ENOBUFS)
		return pp_fail(
			err,
			"cannot %s the cache: its tables have no room for another block or reference; release blocks, or on the module raise max_buffers or max_user_kernel_bytes with pinpool-ctl limits",
			verb);
	return pp_fail_call(err, "%s the cache", verb);
}

int pp_keys_run(struct pp_keys *batch, enum pinpool_keys_op op,
		unsigned int flags)
{
	size_t done = 0;
	int ret = 0;

	while (done < batch->count) {
		struct pinpool_ioc_keys arg = {
			.size = sizeof(arg),
			.flags = flags,
			.entries = (uintptr_t)(batch->entries + done),
			.op = op,
			.count = pp_min(batch->count - done, PINPOOL_BATCH_MAX),
		};

		ret = pp_call(batch->cache, PINPOOL_IOC_KEYS, &arg);
		if (ret < 0)
			break;
		done += ret;
		batch->layout = pp_max(batch->layout, arg.layout);
		if ((flags & PINPOOL_KEYS_STOP) &&
		    batch->entries[done - 1].result)
			break;
	}
	while (done < batch->count)
		batch->entries[done++].result = -ECANCELED;
	if (ret >= 0)
		return 0;
	return pp_fail_cache(ret, op <= PINPOOL_KEYS_GET ? "read" : "change");
}

void pp_keys_release(struct pp_keys *batch)
{
	struct pinpool_ioc_release args[PP_KEYS_SMALL];
	size_t i = 0, held, done;
	int saved = errno, err;

	while (i < batch->count) {
		for (held = 0; i < batch->count && held < PP_KEYS_SMALL; i++)
			if (!batch->entries[i].result)
				args[held++] = (struct pinpool_ioc_release){
					.size = sizeof(*args),
					.buffer =
						batch->entries[i].extent.buffer,
				};
		/* If one release fails, skip it and go on with the rest. */
		for (done = 0; done < held; done++)
			done += pp_batch(batch->cache, PINPOOL_IOC_RELEASE,
					 args + done, sizeof(*args),
					 held - done, &err);
	}
	pp_released(batch->cache);
	errno = saved;
}

int pp_values_check(const struct pinpool_value *values, size_t count,
		    const char *call)
{
	const struct iovec *part;
	size_t i, j, total;

	if (pp_check_many(values, values, count, call))
		return -errno;
	for (i = 0; i < count; i++) {
		part = values[i].parts;
		if (pp_check_many(part, part, values[i].count, call))
			return -errno;
		for (j = 0, total = 0; j < values[i].count; j++, part++)
			if ((part->iov_len && !part->iov_base) ||
			    __builtin_add_overflow(total, part->iov_len,
						   &total))
				return pp_fail(
					EINVAL,
					"%s() was given NULL, or an impossible length, for the block at index %zu",
					call, i);
	}
	return 0;
}

size_t pp_value_len(const struct pinpool_value *value)
{
	size_t i, len = 0;

	for (i = 0; i < value->count; i++)
		len += value->parts[i].iov_len;
	return len;
}

size_t pp_values_step(const struct pinpool *cache,
		      const struct pinpool_value *values, size_t count)
{
	uint64_t room = pp_min(cache->max_size / STEP_CACHE_DIVISOR,
			       STEP_MAX_BYTES);
	size_t step, len;

	count = pp_min(count, PINPOOL_BATCH_MAX);
	for (step = 0; step < count; step++, room -= len) {
		len = pp_value_len(&values[step]);
		if (len > room)
			break;
	}
	return step ?: 1;
}

/* Returns for how many keys @op has succeeded, and marks those in @found. */
static int tally(struct pinpool *cache, const struct pinpool_key *keys,
		 size_t count, enum pinpool_keys_op op, unsigned int flags,
		 uint8_t *found, const char *call)
{
	struct pp_keys batch;
	int err, total = 0;
	size_t i;

	if (pp_keys_check(cache, keys, count, call) ||
	    pp_keys_begin(&batch, cache, keys, count))
		return pp_negative(-errno);
	err = pp_keys_run(&batch, op, flags);
	for (i = 0; i < count; i++) {
		total += !batch.entries[i].result;
		if (found)
			found[i] = !batch.entries[i].result;
	}
	pp_keys_end(&batch);
	return err ?: total;
}

int pinpool_cache_count_prefix(struct pinpool *cache,
			       const struct pinpool_key *keys, size_t count)
{
	return tally(cache, keys, count, PINPOOL_KEYS_TOUCH, PINPOOL_KEYS_STOP,
		     NULL, __func__);
}

int pinpool_cache_contains_many(struct pinpool *cache,
				const struct pinpool_key *keys, size_t count,
				uint8_t *found)
{
	return tally(cache, keys, count, PINPOOL_KEYS_PEEK, 0, found, __func__);
}

int pinpool_cache_delete_many(struct pinpool *cache,
			      const struct pinpool_key *keys, size_t count,
			      uint8_t *found)
{
	return tally(cache, keys, count, PINPOOL_KEYS_DELETE, 0, found,
		     __func__);
}

int pinpool_cache_clear(struct pinpool *cache)
{
	struct pinpool_ioc_plain arg = { .size = sizeof(arg) };
	int err = pp_keys_check(cache, NULL, 0, __func__);

	if (err)
		return err;
	err = pp_call(cache, PINPOOL_IOC_CLEAR, &arg);
	return err ? pp_fail_cache(err, "clear") : 0;
}
