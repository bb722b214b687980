// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/args.h"
#include "base/util.h"
#include "file/slice.h"

#define CALL "pinpool_read"
#define MAX_THREADS 1024
#define MIN_DIRECT (8 * PP_MIB) /* smaller reads go through the page cache */
#define BOUNCE_SIZE (2 * PP_MIB)
#define SAMPLE_PAGES 256

static int load_opts(struct pinpool_read_opts *opts,
		     const struct pinpool_read_opts *from)
{
	int err = pp_sized_load(opts, from, sizeof(*opts), CALL);

	if (err)
		return err;
	if (opts->io > PINPOOL_IO_DIRECT || opts->reserved)
		return pp_fail(
			EINVAL,
			"cannot read the file: io is %u and reserved %u; give an enum pinpool_io and 0",
			opts->io, opts->reserved);
	if (opts->threads > MAX_THREADS)
		return pp_fail(
			EINVAL,
			"cannot read the file with %u threads: the limit is %d",
			opts->threads, MAX_THREADS);
	return pp_check_flags(opts->flags, PINPOOL_DROP_CACHE, CALL);
}

static int fail_short(const struct pp_slice *slice, uint64_t size)
{
	return pp_fail(
		ENODATA,
		"cannot read %llu bytes from position %llu: the file ends at %llu or before; it is cut short, or another file",
		(unsigned long long)slice->len,
		(unsigned long long)slice->position, (unsigned long long)size);
}

static int check_file(struct pp_slice *slice)
{
	int fd = slice->fd, flags = fcntl(fd, F_GETFL);
	struct stat status;
	uint64_t size;

	if (flags < 0 || (flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY)
		return pp_fail(EBADF, "cannot read descriptor %d: it is not %s",
			       fd, flags < 0 ? "open" : "open for reading");
	slice->only_direct = flags & O_DIRECT;

	if (fstat(fd, &status))
		return pp_fail(errno, "cannot read descriptor %d: %m", fd);
	size = status.st_size;
	if (!S_ISREG(status.st_mode) &&
	    (!S_ISBLK(status.st_mode) || ioctl(fd, BLKGETSIZE64, &size)))
		return pp_fail(
			ESPIPE,
			"cannot read a slice of descriptor %d: it is neither a regular file nor a block device",
			fd);
	if (slice->position > size || slice->len > size - slice->position)
		return fail_short(slice, size);
	return 0;
}

/*
 * Returns whether at least half of the range seems to be in the page cache, by
 * sampling both ends and the middle. Returns true if it cannot tell. That
 * includes a file that the caller neither owns nor may write, for which
 * mincore() reports every page as cached.
 */
bool pp_file_is_cached(int fd, uint64_t position, uint64_t len)
{
	size_t page = getpagesize(), span = pp_min(len, SAMPLE_PAGES * page);
	size_t i, pages = (span + page - 1) / page, present = 0;
	unsigned char vector[SAMPLE_PAGES];
	unsigned int sample;
	uint64_t at;
	void *map;
	int err;

	for (sample = 0; sample < 3; sample++) {
		at = position + (len - span) / 2 * sample;
		map = mmap(NULL, span, PROT_NONE, MAP_SHARED, fd,
			   (off_t)(at - at % page));
		if (map == MAP_FAILED)
			return true;
		err = mincore(map, span, vector);
		munmap(map, span);
		if (err)
			return true;
		for (i = 0; i < pages; i++)
			present += vector[i] & 1;
	}
	return present >= 3 * pages / 2;
}

/*
 * On tmpfs and network file systems, direct I/O would only lose the readahead.
 */
static bool on_local_disk(int fd)
{
	static const uint32_t others[] = {
		TMPFS_MAGIC, NFS_SUPER_MAGIC, V9FS_MAGIC, 0x65735546, /* FUSE */
		0xff534d42, /* CIFS */
		0xfe534d42, /* SMB2 */
		0x00c36400, /* Ceph */
	};
	struct statfs status;
	size_t i;

	if (fstatfs(fd, &status))
		return false;
	for (i = 0; i < PP_ARRAY_SIZE(others); i++)
		if ((uint32_t)status.f_type == others[i])
			return false;
	return true;
}

static bool wants_direct(const struct pp_slice *slice)
{
	if (slice->opts.io != PINPOOL_IO_AUTO)
		return slice->opts.io == PINPOOL_IO_DIRECT;
	return slice->len >= MIN_DIRECT && on_local_disk(slice->fd) &&
	       !pp_file_is_cached(slice->fd, slice->position, slice->len);
}

static void find_alignment(struct pp_slice *slice)
{
#ifdef STATX_DIOALIGN
	struct statx status;
#endif

	slice->file_align = slice->memory_align = getpagesize();
#ifdef STATX_DIOALIGN
	if (!statx(slice->fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) &&
	    (status.stx_mask & STATX_DIOALIGN) && status.stx_dio_mem_align &&
	    status.stx_dio_offset_align <= BOUNCE_SIZE) {
		slice->file_align = pp_max(slice->file_align,
					   status.stx_dio_offset_align);
		slice->memory_align = status.stx_dio_mem_align;
	}
#endif
}

int pp_slice_open(struct pp_slice *slice, int fd, uint64_t position,
		  uint64_t len, const struct pinpool_read_opts *opts)
{
	char path[48];
	int err;

	*slice = (struct pp_slice){
		.fd = fd, .position = position, .len = len, .direct_fd = -1
	};
	err = load_opts(&slice->opts, opts);
	if (!err)
		err = check_file(slice);
	if (err)
		return err;

	if (slice->only_direct) {
		slice->direct_fd = fd;
	} else if (wants_direct(slice)) {
		/*
		 * Reopen it, as F_SETFL would affect the descriptor's other
		 * users.
		 */
		snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
		slice->direct_fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
	}
	if (slice->direct_fd >= 0)
		find_alignment(slice);
	return 0;
}

/* Rounds the range outwards, because the kernel drops only whole pages. */
static void drop_cache(const struct pp_slice *slice, uint64_t position,
		       uint64_t len)
{
	uint64_t page = getpagesize(), start = position - position % page;

	if (len && (slice->opts.flags & PINPOOL_DROP_CACHE))
		posix_fadvise(slice->fd, (off_t)start,
			      (off_t)(pp_round_up(position + len, page) -
				      start),
			      POSIX_FADV_DONTNEED);
}

void pp_slice_close(struct pp_slice *slice)
{
	int saved = errno;

	/* Drop it again, for the large folios that straddled two windows. */
	drop_cache(slice, slice->position, slice->len);
	if (slice->direct_fd >= 0 && !slice->only_direct)
		close(slice->direct_fd);
	errno = saved;
}

/*
 * Reads at least @least and at most @len bytes. Returns 0 or a positive errno,
 * which is ENODATA at the end of the file. Sets no error message.
 */
static int read_fully(int fd, char *to, size_t len, size_t least,
		      uint64_t position)
{
	size_t done = 0;
	ssize_t got;

	while (done < least) {
		got = pread(fd, to + done, len - done,
			    (off_t)(position + done));
		if (got < 0 && errno != EINTR)
			return errno;
		if (!got)
			return ENODATA;
		if (got > 0)
			done += got;
	}
	return 0;
}

/*
 * Reads with O_DIRECT, and returns as read_fully() does. Whole blocks go
 * straight to @to, if its alignment matches the file position's. Everything
 * else goes through a bounce buffer, so that no byte outside the range is
 * written.
 */
static int read_direct(const struct pp_slice *slice, char *to, size_t len,
		       uint64_t position)
{
	bool aligned = !(((uintptr_t)to - position) % slice->memory_align);
	size_t block = slice->file_align, skip, part;
	size_t room = aligned ? block : BOUNCE_SIZE;
	int fd = slice->direct_fd, err = 0;
	char *bounce = NULL;

	for (; len && !err; to += part, position += part, len -= part) {
		skip = position % block;
		if (aligned && !skip && len >= block) {
			part = len - len % block;
			err = read_fully(fd, to, part, part, position);
			continue;
		}
		if (!bounce)
			bounce = aligned_alloc(block, room);
		if (!bounce)
			return ENOMEM;
		part = pp_min(len, room - skip);
		err = read_fully(fd, bounce, pp_round_up(skip + part, block),
				 skip + part, position - skip);
		if (!err)
			memcpy(to, bounce + skip, part);
	}
	free(bounce);
	return err;
}

static bool try_direct(const struct pp_slice *slice, uint64_t position,
		       size_t len)
{
	if (slice->direct_fd < 0 || slice->direct_failed)
		return false;
	return slice->only_direct || slice->opts.io == PINPOOL_IO_DIRECT ||
	       !pp_file_is_cached(slice->fd, position, len);
}

int pp_slice_read(struct pp_slice *slice, char *to, size_t len,
		  uint64_t position)
{
	bool direct = try_direct(slice, position, len);
	int err = direct ? read_direct(slice, to, len, position) : 0;

	/* Some file systems accept O_DIRECT and then refuse the reads. */
	if (err && !slice->only_direct) {
		slice->direct_failed = true;
		direct = false;
	}
	if (!direct)
		err = read_fully(slice->fd, to, len, len, position);
	drop_cache(slice, position, len);

	if (err == ENODATA)
		return fail_short(slice, position + len - 1);
	if (err)
		return pp_fail(
			err,
			"cannot read %s from position %llu of the file: %m",
			PP_BYTES(len), (unsigned long long)position);
	return 0;
}
