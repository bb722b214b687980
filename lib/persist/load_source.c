// SPDX-License-Identifier: MIT
/* Telling whether a file has changed. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "persist/load.h"

/*
 * The coarsest timestamp resolution among file systems that record fractions of
 * a second (exFAT), and among those that do not (FAT).
 */
#define FINE_TICK_NS (10 * PP_NS_PER_MS)
#define COARSE_TICK_NS (2 * PP_NS_PER_S)

#define COMPARE_CHUNK PP_MIB

static uint64_t to_ns(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * PP_NS_PER_S + time->tv_nsec;
}

static int fail_source(const struct pp_source *source)
{
	return pp_fail(errno, "cannot load %s: %m", PP_QUOTE(source->path));
}

static int check_type(const struct pp_source *source, const struct stat *st)
{
	if (S_ISREG(st->st_mode))
		return 0;
	return pp_fail(S_ISDIR(st->st_mode) ? EISDIR : ESPIPE,
		       "cannot load %s: it is %s", PP_QUOTE(source->path),
		       S_ISDIR(st->st_mode) ? "a folder" :
					      "not a regular file");
}

static int look(struct pp_source *source)
{
	struct stat st;

	if (fstat(source->fd, &st))
		return fail_source(source);
	source->version = (struct pp_file_version){
		.device = st.st_dev,
		.inode = st.st_ino,
		.size = st.st_size,
		.mtime_ns = to_ns(&st.st_mtim),
		.ctime_ns = to_ns(&st.st_ctim),
	};
	return check_type(source, &st);
}

int pp_source_open(struct pp_source *source, const char *path)
{
	struct stat st;
	int err;

	source->path = path;
	/*
	 * Check the type first, as opening a device or a FIFO has side effects.
	 */
	err = stat(path, &st) ? fail_source(source) : check_type(source, &st);
	if (err)
		return err;
	source->fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (source->fd < 0)
		return fail_source(source);
	err = look(source);
	if (err)
		close(source->fd);
	return err;
}

int pp_source_is(struct pp_source *source,
		 const struct pp_file_version *version)
{
	return look(source) ?:
		       !memcmp(&source->version, version, sizeof(*version));
}

/*
 * Two writes within one tick of the file system's clock leave the same
 * timestamps. So wait until the tick of the file's last change has ended. Any
 * later change then gives it a new ctime, which no program can set back.
 */
int pp_source_settle(struct pp_source *source)
{
	uint64_t tick, ctime_ns;
	struct timespec now;
	int64_t left;
	int err;

	err = look(source);
	ctime_ns = source->version.ctime_ns;
	tick = ctime_ns % PP_NS_PER_S ? FINE_TICK_NS : COARSE_TICK_NS;
	while (!err) {
		clock_gettime(CLOCK_REALTIME_COARSE, &now);
		left = (int64_t)(ctime_ns + tick - to_ns(&now));
		/*
		 * A ctime far in the future came from another clock, so do not
		 * wait.
		 */
		if (left < 0 || left > (int64_t)(2 * COARSE_TICK_NS))
			break;
		err = pp_sleep_until(pp_now() + left + PP_NS_PER_MS);
		if (err)
			pp_fail_call(err, "load %s", PP_QUOTE(source->path));
	}

	/*
	 * write(2) updates the timestamps before it copies the data. SEEK_DATA
	 * takes the inode's lock, and so waits for a write in progress.
	 */
	if (!err)
		lseek(source->fd, 0, SEEK_DATA);
	return err;
}

int pp_source_equals(const struct pp_source *source, const char *data,
		     uint64_t size, const struct pinpool_opts *opts)
{
	char *chunk = malloc(COMPARE_CHUNK);
	uint64_t done = 0;
	ssize_t got;
	int ret = 1;

	if (!chunk)
		return pp_fail_no_memory();
	do {
		got = TEMP_FAILURE_RETRY(
			pread(source->fd, chunk, COMPARE_CHUNK, (off_t)done));
		if (got <= 0) {
			ret = got ? fail_source(source) : done == size;
			break;
		}
		if ((uint64_t)got > size - done ||
		    memcmp(chunk, data + done, got) != 0)
			ret = 0;
		done += got;
		if (ret && opts->progress &&
		    opts->progress(done, size, opts->progress_arg))
			ret = pp_fail_call(ECANCELED, "load %s",
					   PP_QUOTE(source->path));
	} while (ret > 0);
	free(chunk);
	if (opts->flags & PINPOOL_DROP_CACHE)
		posix_fadvise(source->fd, 0, 0, POSIX_FADV_DONTNEED);
	return ret;
}
