// SPDX-License-Identifier: MIT
#include "base/util.h"
#include "file/prefill.h"

/* A smaller pool is still in the CPU's cache when it has been made. */
#define MIN_PREFILL (8 * PP_MIB)

static void fill(struct pp_filler *filler, char *data, uint64_t offset,
		 size_t len)
{
	struct pp_prefill *prefill = (struct pp_prefill *)filler;

	len = pp_min(len, pp_excess(prefill->slice.len, offset));
	if (prefill->failed ||
	    pp_slice_read(&prefill->slice, data, len, offset))
		prefill->failed = true;
	else
		filler->done += len;
}

struct pp_filler *pp_prefill_open(struct pp_prefill *prefill, int fd,
				  uint64_t len,
				  const struct pinpool_read_opts *opts)
{
	struct pinpool_read_opts buffered = *opts;

	/* Other growths count on this one to take its memory without delay. */
	buffered.io = PINPOOL_IO_BUFFERED;
	if (len < MIN_PREFILL || !pp_file_is_cached(fd, 0, len) ||
	    pp_slice_open(&prefill->slice, fd, 0, len, &buffered))
		return NULL;
	prefill->filler.fill = fill;
	prefill->failed = false;
	return &prefill->filler;
}

void pp_prefill_close(struct pp_prefill *prefill)
{
	pp_slice_close(&prefill->slice);
}
