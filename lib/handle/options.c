// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <string.h>

#include "base/args.h"
#include "base/util.h"
#include "handle/options.h"

#define THREADS_MAX 1024

static int check_ranges(const struct pinpool_opts *opts)
{
	const struct {
		const char *name;
		uint64_t value, max;
	} ranges[] = {
		{ "backend", opts->backend, PINPOOL_BACKEND_MEMFD },
		{ "pages", opts->pages, PINPOOL_PAGES_BASE },
		{ "placement", opts->placement, PINPOOL_PLACE_INTERLEAVE },
		{ "node", opts->node, PP_NODES_MAX - 1 },
		{ "grace_ms", opts->grace_ms, PINPOOL_GRACE_MAX_MS },
		{ "idle_limit_ms", opts->idle_limit_ms, PINPOOL_IDLE_MAX_MS },
		{ "mode", opts->mode, 0777 },
		{ "threads", opts->threads, THREADS_MAX },
		{ "cuda_block", opts->cuda_block, PINPOOL_SIZE_MAX },
		{ "cuda_chunk", opts->cuda_chunk, PINPOOL_SIZE_MAX },
		{ "trim_after_ms", opts->trim_after_ms, PINPOOL_TRIM_MAX_MS },
		{ "reserved", opts->reserved, 0 },
	};
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(ranges); i++)
		if (ranges[i].value > ranges[i].max)
			return pp_fail(EINVAL,
				       "the option %s is %" PRIu64
				       ", and can be at most %" PRIu64,
				       ranges[i].name, ranges[i].value,
				       ranges[i].max);
	return 0;
}

static int check_combination(const struct pinpool_opts *opts)
{
	bool on_node = opts->placement == PINPOOL_PLACE_PREFER ||
		       opts->placement == PINPOOL_PLACE_REQUIRE;

	if (opts->page_size & (opts->page_size - 1))
		return pp_fail(EINVAL,
			       "the option page_size is %" PRIu64
			       ", which is not a power of two",
			       opts->page_size);
	if (opts->page_size && opts->pages != PINPOOL_PAGES_HUGETLB)
		return pp_fail(
			EINVAL,
			"the option page_size is only for hugetlb; set pages to PINPOOL_PAGES_HUGETLB");
	if (opts->node && !on_node)
		return pp_fail(
			EINVAL,
			"the option node needs a placement of PINPOOL_PLACE_PREFER or PINPOOL_PLACE_REQUIRE");
	if ((opts->flags & PINPOOL_NEAR_GPU) &&
	    (opts->node || opts->placement == PINPOOL_PLACE_INTERLEAVE))
		return pp_fail(
			EINVAL,
			"PINPOOL_NEAR_GPU chooses the node; do not also give one, or interleave");
	if (opts->trim_after_ms && (opts->flags & PINPOOL_FIXED_SEGMENTS))
		return pp_fail(
			EINVAL,
			"a pool with fixed segments cannot be trimmed; leave the option trim_after_ms zero");
	if (opts->title &&
	    strnlen(opts->title, PINPOOL_NAME_SIZE) == PINPOOL_NAME_SIZE)
		return pp_fail(ENAMETOOLONG,
			       "a pool's title has at most %d bytes",
			       PINPOOL_NAME_SIZE - 1);
	return 0;
}

int pp_opts_load(struct pinpool_opts *opts, const struct pinpool_opts *from,
		 unsigned int allowed, const char *call)
{
	int err = pp_sized_load(opts, from, sizeof(*opts), call);

	if (!err)
		err = pp_check_flags(opts->flags, allowed, call);
	if (!err)
		err = check_ranges(opts);
	return err ? err : check_combination(opts);
}

void pp_opts_inherit_cuda(struct pinpool_opts *opts,
			  const struct pinpool_opts *pool)
{
	if (!opts->cuda_device)
		opts->cuda_device = pool->cuda_device;
	/*
	 * A block must fit in a chunk. If the caller set only one of the two,
	 * and the pool's value for the other conflicts with it, that other
	 * field stays 0 and gets its default.
	 */
	if (!opts->cuda_chunk &&
	    (!opts->cuda_block || opts->cuda_block <= pool->cuda_chunk))
		opts->cuda_chunk = pool->cuda_chunk;
	else if (opts->cuda_chunk < pool->cuda_block)
		return;
	if (!opts->cuda_block)
		opts->cuda_block = pool->cuda_block;
}
