// SPDX-License-Identifier: MIT
/* Reading a slice of a file into a buffer. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda/seeded.h"

#define FILE_SIZE (9 * MIB + 333)
#define BUF_SIZE (10 * MIB)
#define GUARD (8 * KIB)

static struct pinpool_buf *buf;
static char *data;
static int fd;

static int reopen(int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return open(path, flags);
}

/* Reads the slice to @offset past the guard, which must stay as it is. */
static void assert_slice(int from, size_t offset, size_t len, uint64_t position,
			 const struct pinpool_read_opts *opts)
{
	memset(data + offset, 0xee, len + 2 * GUARD);
	if (pinpool_read(buf, GUARD + offset, len, from, position, opts))
		fail_msg("%s", pinpool_last_error());
	assert_all_bytes(data + offset, GUARD, 0xee);
	assert_seeded(data + offset + GUARD, len, 1, position);
	assert_all_bytes(data + offset + GUARD + len, GUARD, 0xee);
}

static size_t near_a_page_boundary(unsigned int *seed)
{
	static const size_t past[] = { 0, 0, 1, 511, 512, 4095 };

	return rand_r(seed) % 5 * 4096UL +
	       past[rand_r(seed) % ARRAY_SIZE(past)];
}

static void assert_any_slice(int from, enum pinpool_io io)
{
	const struct pinpool_read_opts *opts = READ_OPTS(.io = io,
							 .threads = 3);
	size_t offset, len, position;
	unsigned int seed = 1, i;

	for (i = 0; i < 32; i++) {
		offset = near_a_page_boundary(&seed);
		len = near_a_page_boundary(&seed);
		position = i % 4 ? near_a_page_boundary(&seed) :
				   FILE_SIZE - len;
		assert_slice(from, offset, len, position, opts);
	}
	assert_slice(from, 5, 3 * MIB, 4096 + 5, opts);
	assert_slice(from, 1, 3 * MIB, FILE_SIZE - 3 * MIB, opts);
}

static void any_slice_lands_exactly_where_it_should(void **state)
{
	unsigned int fds = count_fds();

	(void)state;
	assert_int_equal(lseek(fd, 123, SEEK_SET), 123);
	assert_any_slice(fd, PINPOOL_IO_BUFFERED);
	assert_any_slice(fd, PINPOOL_IO_DIRECT);
	assert_slice(fd, 0, FILE_SIZE, 0, NULL);

	assert_int_equal(lseek(fd, 0, SEEK_CUR), 123);
	assert_false(fcntl(fd, F_GETFL) & O_DIRECT);
	assert_int_equal(count_fds(), fds);
}

static void a_descriptor_with_o_direct_takes_any_slice(void **state)
{
	int direct = reopen(O_RDONLY | O_DIRECT);

	(void)state;
	if (direct < 0)
		skip_because("/var/tmp has no direct I/O");
	assert_any_slice(direct, PINPOOL_IO_BUFFERED);
	assert_int_equal(close(direct), 0);
}

static size_t cached_pages(void)
{
	static unsigned char vector[FILE_SIZE / 4096 + 1];
	void *map = mmap(NULL, FILE_SIZE, PROT_NONE, MAP_SHARED, fd, 0);
	size_t i, pages = 0;

	assert_int_equal(mincore(map, FILE_SIZE, vector), 0);
	munmap(map, FILE_SIZE);
	for (i = 0; i < sizeof(vector); i++)
		pages += vector[i] & 1;
	return pages;
}

static void evict(void)
{
	assert_int_equal(fsync(fd), 0);
	assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
	if (cached_pages())
		skip_because("/var/tmp is not on a disk");
}

static void what_was_read_can_be_dropped_from_the_cache(void **state)
{
	(void)state;
	evict();
	assert_slice(fd, 0, FILE_SIZE, 0, READ_OPTS(.io = PINPOOL_IO_BUFFERED));
	assert_true(cached_pages() > 0);
	assert_slice(fd, 0, FILE_SIZE - 2, 1,
		     READ_OPTS(.flags = PINPOOL_DROP_CACHE));
	assert_int_equal(cached_pages(), 0);
}

static void only_a_large_uncached_slice_bypasses_the_cache(void **state)
{
	uint64_t from_disk;

	(void)state;
	evict();
	if (close(reopen(O_RDONLY | O_DIRECT)) || access("/proc/self/io", R_OK))
		skip_because("this needs direct I/O and I/O accounting");
	assert_slice(fd, 3, FILE_SIZE - 9, 9, NULL);
	assert_int_equal(cached_pages(), 0);
	assert_slice(fd, 0, MIB, 0, NULL);
	assert_true(cached_pages() > 0);

	assert_slice(fd, 0, FILE_SIZE, 0, READ_OPTS(.io = PINPOOL_IO_BUFFERED));
	from_disk = file_field("/proc/self/io", "read_bytes");
	assert_slice(fd, 0, FILE_SIZE, 0, NULL);
	assert_true(file_field("/proc/self/io", "read_bytes") <
		    from_disk + FILE_SIZE / 2);
}

struct watch {
	pthread_t caller;
	uint64_t done;
	unsigned int calls;
	int cut; /* a file to cut short at the first call, or 0 */
	bool cancel;
};

static int on_progress(uint64_t done, uint64_t total, void *arg)
{
	struct watch *watch = arg;

	assert_true(pthread_equal(pthread_self(), watch->caller));
	assert_true(done > watch->done && done <= total);
	watch->done = done;
	if (!watch->calls++ && watch->cut)
		assert_int_equal(ftruncate(watch->cut, 2 * MIB + 5), 0);
	return watch->cancel;
}

#define WATCHED(watch, count)                                  \
	READ_OPTS(.threads = (count), .progress = on_progress, \
		  .progress_arg = (watch))

static void progress_rises_to_the_total_on_the_callers_thread(void **state)
{
	struct watch watch = { .caller = pthread_self() };

	(void)state;
	assert_slice(fd, 0, FILE_SIZE, 0, WATCHED(&watch, 4));
	assert_int_equal(watch.done, FILE_SIZE);
}

static void a_read_can_be_cancelled(void **state)
{
	struct watch watch = { .caller = pthread_self(), .cancel = true };

	(void)state;
	data[FILE_SIZE - 1] = data[FILE_SIZE - 2] = 0;
	assert_refused(pinpool_read(buf, 0, FILE_SIZE, fd, 0,
				    WATCHED(&watch, 1)),
		       ECANCELED, "cancelled");
	assert_int_equal(watch.calls, 1);
	assert_all_bytes(data + FILE_SIZE - 2, 2, 0);
}

static void a_file_that_shrinks_meanwhile_is_noticed(void **state)
{
	struct watch watch = { .caller = pthread_self(),
			       .cut = seeded_file(4 * MIB, 1) };

	(void)state;
	assert_refused(pinpool_read(buf, 0, 4 * MIB, watch.cut, 0,
				    WATCHED(&watch, 1)),
		       ENODATA, "cut short");
	close(watch.cut);
}

static void a_read_error_on_any_thread_reaches_the_caller(void **state)
{
	size_t at, page = getpagesize();

	(void)state;
	for (at = 0; at < 4 * MIB; at += MIB) {
		assert_int_equal(mprotect(data + at, page, PROT_NONE), 0);
		assert_refused(pinpool_read(buf, 0, 4 * MIB, fd, 0,
					    READ_OPTS(.threads = 4)),
			       EFAULT, "Bad address");
		assert_int_equal(mprotect(data + at, page,
					  PROT_READ | PROT_WRITE),
				 0);
	}
}

static void each_bad_request_says_what_is_wrong_and_writes_nothing(void **state)
{
	int write_only = reopen(O_WRONLY), path_only = reopen(O_PATH);
	int folder = open("/", O_RDONLY), ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	memset(data, 0xee, BUF_SIZE);

	assert_refused(pinpool_read(buf, 0, 1, -1, 0, NULL), EBADF, "not open");
	assert_refused(pinpool_read(buf, 0, 1, write_only, 0, NULL), EBADF,
		       "for reading");
	assert_refused(pinpool_read(buf, 0, 1, path_only, 0, NULL), EBADF,
		       "for reading");
	assert_refused(pinpool_read(buf, 0, 1, ends[0], 0, NULL), ESPIPE,
		       "regular file");
	assert_refused(pinpool_read(buf, 0, 1, folder, 0, NULL), ESPIPE,
		       "regular file");
	assert_refused(pinpool_read(buf, 0, FILE_SIZE, fd, 1, NULL), ENODATA,
		       "ends at 9437517");
	assert_refused(pinpool_read(buf, 0, 2, fd, UINT64_MAX, NULL), ENODATA,
		       "ends at");
	assert_refused(pinpool_read(buf, BUF_SIZE - 1, 2, fd, 0, NULL), ERANGE,
		       "only");
	assert_refused(pinpool_read(buf, 2, SIZE_MAX, fd, 0, NULL), ERANGE,
		       "only");
	assert_refused(pinpool_read(NULL, 0, 1, fd, 0, NULL), EINVAL, "NULL");
	assert_refused(pinpool_read(buf, 0, 1, fd, 0, READ_OPTS(.io = 3)),
		       EINVAL, "io is 3");
	assert_refused(pinpool_read(buf, 0, 1, fd, 0, READ_OPTS(.flags = 1)),
		       EINVAL, "flag");
	assert_refused(pinpool_read(buf, 0, 1, fd, 0,
				    READ_OPTS(.threads = 1025)),
		       EINVAL, "1024");
	assert_all_bytes(data, BUF_SIZE, 0xee);

	close(write_only);
	close(path_only);
	close(folder);
	close(ends[0]);
	close(ends[1]);
}

static void a_read_only_buffer_is_not_read_into(void **state)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *view;

	(void)state;
	assert_int_equal(pinpool_share(buf, PINPOOL_READ_ONLY, &ticket), 0);
	view = pinpool_claim(&ticket, 0);
	assert_non_null(view);
	assert_refused(pinpool_read(view, 0, 1, fd, 0, NULL), EROFS,
		       "read-only");
	pinpool_release(view);
	pinpool_flush();
}

static int setup(void **state)
{
	(void)state;
	if (in_vm())
		become_tester();
	fd = seeded_file(FILE_SIZE, 1);
	buf = pinpool_alloc_big(BUF_SIZE, OPTS(.pages = PINPOOL_PAGES_THP));
	assert_non_null(buf);
	data = pinpool_data(buf);
	return 0;
}

static int teardown(void **state)
{
	(void)state;
	pinpool_release(buf);
	return close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_slice_lands_exactly_where_it_should),
		cmocka_unit_test(a_descriptor_with_o_direct_takes_any_slice),
		cmocka_unit_test(what_was_read_can_be_dropped_from_the_cache),
		cmocka_unit_test(
			only_a_large_uncached_slice_bypasses_the_cache),
		cmocka_unit_test(
			progress_rises_to_the_total_on_the_callers_thread),
		cmocka_unit_test(a_read_can_be_cancelled),
		cmocka_unit_test(a_file_that_shrinks_meanwhile_is_noticed),
		cmocka_unit_test(a_read_error_on_any_thread_reaches_the_caller),
		cmocka_unit_test(
			each_bad_request_says_what_is_wrong_and_writes_nothing),
		cmocka_unit_test(a_read_only_buffer_is_not_read_into),
	};

	return cmocka_run_group_tests(tests, setup, teardown);
}
