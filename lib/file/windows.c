// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/cgroup.h"
#include "base/util.h"
#include "file/windows.h"

#define MIN_WINDOW PP_MIB /* a smaller read is not worth a thread */
#define MAX_WINDOW (8 * PP_MIB)
#define DEFAULT_THREADS 16 /* more would only compete for the memory bus */

struct job {
	const struct pp_windows *windows;
	uint64_t size; /* windows lie on multiples of this in the file */
	/* the next window's file position / @size */
	atomic_uint_least64_t next;
	atomic_uint_least64_t done;
	atomic_bool staged;
	atomic_bool failed; /* whoever sets it writes @error */
	struct pp_error error;
};

static void fail(struct job *job)
{
	if (!atomic_exchange(&job->failed, true))
		pp_error_save(&job->error);
}

/* Handles the next window. Returns false if none is left, or on any failure. */
static bool take_window(struct job *job)
{
	const struct pp_slice *slice = job->windows->slice;
	uint64_t start = atomic_fetch_add(&job->next, 1) * job->size;
	uint64_t end = pp_min(start + job->size, slice->position + slice->len);
	int ret;

	start = pp_max(start, slice->position);
	if (start >= end || job->failed)
		return false;
	ret = job->windows->handle(job->windows->arg, start - slice->position,
				   end - start);
	if (ret < 0) {
		fail(job);
		return false;
	}
	if (ret)
		job->staged = true;
	job->done += end - start;
	return true;
}

static void *help(void *job)
{
	while (take_window(job))
		;
	return NULL;
}

/*
 * Calls the progress callback if the count of bytes done differs from @last.
 * Returns the current count.
 */
static uint64_t report(struct job *job, uint64_t last)
{
	const struct pp_slice *slice = job->windows->slice;
	const struct pinpool_read_opts *opts = &slice->opts;
	uint64_t done = job->done;

	if (opts->progress && done != last && !job->failed &&
	    opts->progress(done, slice->len, opts->progress_arg)) {
		pp_fail(ECANCELED,
			"cannot finish reading the file: the progress callback cancelled it after %s of %s",
			PP_BYTES(done), PP_BYTES(slice->len));
		fail(job);
	}
	return done;
}

static unsigned int count_threads(const struct pp_windows *windows)
{
	const struct pp_slice *slice = windows->slice;
	uint64_t threads = slice->opts.threads;

	/* Each thread has a different per-thread default stream. */
	if (windows->stream &&
	    (uintptr_t)windows->stream->handle == PP_CU_STREAM_PER_THREAD)
		return 1;
	if (slice->len < 2 * MIN_WINDOW)
		return 1;
	if (!threads)
		threads = pp_min(pp_usable_cpus(), DEFAULT_THREADS);
	if (windows->max_threads)
		threads = pp_min(threads, windows->max_threads);
	return pp_min(threads, slice->len / MIN_WINDOW);
}

int pp_windows_run(const struct pp_windows *windows)
{
	unsigned int threads = count_threads(windows), started = 0;
	const struct pp_slice *slice = windows->slice;
	struct job job = { .windows = windows };
	uint64_t reported = 0;
	pthread_t *helpers;

	job.size = pp_round_up(slice->len / threads / 4 + 1, MIN_WINDOW);
	job.size = pp_min(job.size, MAX_WINDOW);
	if (windows->max_size)
		job.size = pp_min(job.size, windows->max_size);
	job.next = slice->position / job.size;

	/* If helpers cannot be started, the read is only slower. */
	helpers = calloc(threads, sizeof(*helpers));
	while (helpers && started + 1 < threads &&
	       !pp_thread_start(&helpers[started], help, &job))
		started++;
	while (take_window(&job))
		reported = report(&job, reported);
	while (started)
		pthread_join(helpers[--started], NULL);
	free(helpers);
	report(&job, reported);

	if (job.failed)
		return pp_error_restore(&job.error);
	return job.staged ? PINPOOL_STAGED : 0;
}
