// SPDX-License-Identifier: MIT
/* One shared copy of a file. */
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

#define RANKS 8
#define SMALL (100 * KIB + 5)
#define LARGE (4 * MIB + 5)

static const char *file(void)
{
	return names_path("file");
}

static uint64_t bytes_read(void)
{
	return file_field("/proc/self/io", "rchar");
}

/* The path of the only copy's name. */
static void find_copy_name(char path[PATH_MAX])
{
	glob_t found;

	assert_int_equal(glob(names_path(".copy-*"), 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 1);
	snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
	globfree(&found);
}

static void the_copy_is_the_file_whatever_its_size(void **state UNUSED)
{
	static const size_t sizes[] = { 0, 1, 4096, 4097, LARGE };
	unsigned int i, fds = count_fds();

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinpool_buf *buf;

		write_pattern(file(), sizes[i], i + 1);
		buf = must(pinpool_load(file(), NULL));
		assert_pattern(buf, sizes[i], i + 1);
		pinpool_release(buf);
	}
	assert_int_equal(count_fds(), fds);
}

struct rank_report {
	uint64_t pool;
	uint64_t loaded; /* the bytes that it was told of as progress */
};

static int note_progress(uint64_t done, uint64_t total, void *arg)
{
	uint64_t *last = arg;

	assert_int_equal(total, LARGE);
	assert_in_range(done, *last, total);
	*last = done;
	return 0;
}

static void be_rank(struct child *parent, void *path)
{
	struct rank_report report = { 0 };
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.progress = note_progress,
		.progress_arg = &report.loaded,
	};
	struct pinpool_buf *buf;

	child_await(parent);
	buf = must(pinpool_load(path, &opts));
	assert_int_equal(((uint64_t *)pinpool_data(buf))[LARGE / 8 - 1],
			 (LARGE / 8 - 1) << 16 | 1);
	report.pool = copy_id(buf);
	child_write(parent, &report, sizeof(report));
	pause();
}

static void eight_ranks_read_the_file_once_by_any_path(void **state UNUSED)
{
	static const char *const paths[] = { "file", "hard", "soft", "./file" };
	struct rank_report reports[RANKS];
	struct child ranks[RANKS];
	uint64_t loaded = 0;
	int i;

	write_pattern(file(), LARGE, 1);
	assert_int_equal(link(file(), names_path("hard")), 0);
	assert_int_equal(symlink("file", names_path("soft")), 0);
	for (i = 0; i < RANKS; i++)
		child_start(&ranks[i], be_rank,
			    (void *)names_path(paths[i % 4]));
	for (i = 0; i < RANKS; i++)
		child_step(&ranks[i]);
	for (i = 0; i < RANKS; i++) {
		child_read(&ranks[i], &reports[i], sizeof(reports[i]));
		assert_int_equal(reports[i].pool, reports[0].pool);
		loaded += reports[i].loaded;
	}
	assert_int_equal(loaded, LARGE);
	for (i = 0; i < RANKS; i++)
		child_kill(&ranks[i]);
}

static void write_to_a_copy(struct child *parent, void *arg)
{
	struct pinpool_buf *buf = arg ?: must(load_with(file(), 0));

	child_step(parent);
	*(volatile char *)pinpool_data(buf) = 1;
}

/* Of @buf, which is inherited, or else of a copy that the child loads. */
static void assert_write_faults(struct pinpool_buf *buf)
{
	struct child writer;

	child_start(&writer, write_to_a_copy, buf);
	child_await(&writer);
	assert_int_equal(child_wait(&writer) & 0x7f, SIGSEGV);
}

static void a_stray_write_faults_in_the_loader_and_in_the_others(
	void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf, *claimed;

	write_pattern(file(), SMALL, 1);
	assert_write_faults(NULL);
	buf = must(load_with(file(), PINPOOL_INHERIT));
	assert_true(pinpool_flags(buf) & PINPOOL_READ_ONLY);
	assert_write_faults(buf);
	assert_write_faults(NULL);

	must(pinpool_share(buf, 0, &ticket));
	claimed = must(pinpool_claim(&ticket, PINPOOL_INHERIT));
	assert_write_faults(claimed);
	assert_pattern(claimed, SMALL, 1);
	pinpool_release(claimed);
	pinpool_release(buf);
	pinpool_flush();
}

static void writable_and_protected_holders_share_a_process(void **state UNUSED)
{
	struct pinpool_buf *bufs[2];
	int first, i;

	write_pattern(file(), SMALL, 1);
	for (first = 0; first < 2; first++) {
		for (i = first; i < first + 2; i++)
			bufs[i % 2] = must(
				load_with(file(), i % 2 ? PINPOOL_WRITABLE :
							  PINPOOL_INHERIT));
		assert_false(pinpool_flags(bufs[1]) & PINPOOL_READ_ONLY);
		memcpy(pinpool_data(bufs[1]), "seen", 5);
		assert_string_equal(pinpool_data(bufs[0]), "seen");
		assert_write_faults(bufs[0]);
		pinpool_release_many(bufs, 2);
	}
}

static void a_private_view_keeps_its_writes_to_itself(void **state UNUSED)
{
	static const size_t sizes[] = { 0, SMALL, LARGE };
	size_t i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinpool_buf *buf;
		char *view;

		write_pattern(file(), sizes[i], 1);
		buf = must(load_with(file(), 0));
		view = must(pinpool_map_private(buf));
		assert_int_equal(memcmp(view, pinpool_data(buf), sizes[i]), 0);
		assert_int_equal(smaps(view, sizes[i] + 1, "Anonymous"), 0);
		if (sizes[i]) {
			view[sizes[i] - 1] = 'x';
			assert_int_equal(smaps(view, sizes[i], "Anonymous"),
					 getpagesize());
		}
		assert_pattern(buf, sizes[i], 1);
		pinpool_unmap_private(buf, view);
		pinpool_release(buf);
	}
}

static void a_private_view_works_at_any_offset_of_any_pool(void **state UNUSED)
{
	struct pinpool *pool = must(open_small("pool", PINPOOL_CREATE));
	struct pinpool_buf *before = must(pinpool_alloc(pool, 5000));
	struct pinpool_buf *buf = must(pinpool_alloc(pool, 5000));
	char *view;

	memset(pinpool_data(buf), 'a', 5000);
	view = must(pinpool_map_private(buf));
	assert_memory_equal(view, pinpool_data(buf), 5000);
	memset(view, 'b', 5000);
	assert_null(memchr(pinpool_data(buf), 'b', 5000));
	pinpool_unmap_private(buf, view);
	assert_int_equal(smaps(view, 5000, "Size"), 0);
	pinpool_release(before);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void load_and_keep(struct child *parent, void *arg UNUSED)
{
	must(load_with(file(), PINPOOL_PERSISTENT));
	child_step(parent);
	pause();
}

static void a_restarted_engine_finds_a_kept_copy_without_reading(
	void **state UNUSED)
{
	struct pinpool_removal removal = { .sz = sizeof(removal) };
	uint64_t read, before = kept_bytes();
	struct pinpool_buf *buf;
	struct child engine;

	write_pattern(file(), LARGE, 1);
	if (!on_module())
		assert_refused(load_with(file(), PINPOOL_PERSISTENT),
			       EOPNOTSUPP, "install");
	skip_without_module();
	child_start(&engine, load_and_keep, NULL);
	child_await(&engine);
	child_kill(&engine);

	read = bytes_read();
	buf = must(load_with(file(), 0));
	assert_in_range(bytes_read() - read, 1, 8 * KIB);
	assert_pattern(buf, LARGE, 1);
	pinpool_release(buf);

	assert_int_equal(unlink(file()), 0);
	must(pinpool_unload(file(), &removal));
	assert_in_range(removal.freed_bytes, LARGE, 2 * LARGE);
	eventually(kept_bytes() == before);
	assert_fails(pinpool_unload(file(), NULL), ENOENT, "no copy");
}

static void rewrite_keeping_mtime(unsigned int seed)
{
	struct timespec times[2];
	struct stat st;

	assert_return_code(stat(file(), &st), errno);
	times[0] = st.st_atim;
	times[1] = st.st_mtim;
	write_pattern(file(), SMALL, seed);
	assert_return_code(utimensat(AT_FDCWD, file(), times, 0), errno);
}

static void rename_over(unsigned int seed)
{
	write_pattern(names_path("new"), SMALL, seed);
	assert_return_code(rename(names_path("new"), file()), errno);
}

static void point_link_elsewhere(unsigned int seed)
{
	char base[16];

	snprintf(base, sizeof(base), "version-%u", seed);
	write_pattern(names_path(base), SMALL, seed);
	assert_return_code(unlink(file()), errno);
	assert_return_code(symlink(base, file()), errno);
}

/* Each change follows a load at once, and so may fall in the clock's same tick. */
static void a_changed_file_is_loaded_afresh_and_the_old_copy_let_go(
	void **state UNUSED)
{
	static void (*const changes[])(unsigned int) = {
		rewrite_keeping_mtime, rewrite_keeping_mtime, rename_over,
		point_link_elsewhere,  point_link_elsewhere,
	};
	unsigned int i, keep = keep_if_possible();
	struct pinpool_buf *old, *new;
	uint64_t one_copy;

	write_pattern(file(), SMALL, 0);
	old = must(load_with(file(), keep));
	one_copy = kept_bytes();
	for (i = 0; i < ARRAY_SIZE(changes); i++, old = new) {
		changes[i](i + 1);
		new = must(load_with(file(), keep));
		assert_pattern(new, SMALL, i + 1);
		assert_pattern(old, SMALL, i);
		pinpool_release(old);
		assert_int_equal(names_count(".copy"), 1);
		eventually(kept_bytes() == one_copy);
	}
	pinpool_release(old);
}

static void each_back_end_has_a_copy_of_its_own(void **state UNUSED)
{
	struct pinpool_buf *buf;
	uint64_t kept;

	skip_without_module();
	write_pattern(file(), 8, 1);
	pinpool_release(must(load_with(file(), PINPOOL_PERSISTENT)));
	kept = kept_bytes();
	buf = must(
		pinpool_load(file(), OPTS(.backend = PINPOOL_BACKEND_MEMFD)));
	assert_int_equal(names_count(".copy"), 2);
	assert_int_equal(kept_bytes(), kept);
	must(pinpool_unload(file(), NULL));
	assert_int_equal(names_count(".copy"), 0);
	pinpool_release(buf);
}

/* Loads "model/file", as a container would that has @volume mounted there. */
static void load_in_container(struct child *parent, void *volume)
{
	bool mounted = !unshare(CLONE_NEWNS) &&
		       !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
		       !mount(names_path(volume), names_path("model"), NULL,
			      MS_BIND, NULL);

	if (mounted) {
		write_pattern(names_path("model/file"), 8, 1);
		must(load_with(names_path("model/file"), 0));
	}
	child_write(parent, &mounted, sizeof(mounted));
	pause();
}

static void two_containers_files_at_one_path_both_stay(void **state UNUSED)
{
	static const char *const volumes[] = { "a", "b" };
	struct child containers[2];
	bool mounted = false;
	int i;

	assert_return_code(mkdir(names_path("model"), 0700), errno);
	for (i = 0; i < 2; i++) {
		assert_return_code(mkdir(names_path(volumes[i]), 0700), errno);
		child_start(&containers[i], load_in_container,
			    (void *)volumes[i]);
		child_read(&containers[i], &mounted, sizeof(mounted));
	}
	for (i = 0; i < 2; i++)
		child_kill(&containers[i]);
	if (!mounted)
		skip_because("this user cannot make a mount namespace");
	assert_int_equal(names_count(".copy"), 2);
}

static int check_tick_is_over(uint64_t done UNUSED, uint64_t total UNUSED,
			      void *arg)
{
	const struct timespec *changed = arg;
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return now.tv_sec < changed->tv_sec ||
	       (now.tv_sec == changed->tv_sec &&
		now.tv_nsec <= changed->tv_nsec);
}

static void a_file_is_not_read_in_the_tick_that_it_changed_in(
	void **state UNUSED)
{
	struct stat st;
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.progress = check_tick_is_over,
		.progress_arg = &st.st_ctim,
	};
	unsigned int i;

	for (i = 0; i < 5; i++) {
		write_pattern(file(), 8, i);
		assert_return_code(stat(file(), &st), errno);
		pinpool_release(must(pinpool_load(file(), &opts)));
	}
}

/* Stays inside a write(2) of zeros, which has stamped the file, until told. */
static void write_slowly(struct child *parent, void *fd)
{
	int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	char *zeros = mmap(NULL, getpagesize(), PROT_READ,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = {
		.range = { (uintptr_t)zeros, getpagesize() },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	struct pollfd stuck = { .fd = faults, .events = POLLIN };
	bool possible = !ioctl(faults, UFFDIO_API, &api) &&
			!ioctl(faults, UFFDIO_REGISTER, &range);

	if (possible && fork()) {
		close(faults);
		assert_int_equal(pwrite(*(int *)fd, zeros, 8, 0), 8);
		return;
	}
	assert_true(!possible || poll(&stuck, 1, PATIENCE_MS) == 1);
	child_write(parent, &possible, sizeof(possible));
	child_await(parent);
}

static void expect_zeros(struct child *parent UNUSED, void *path)
{
	assert_true(is_all(must(load_with(path, 0)), 0));
}

static bool is_blocked_or_over(pid_t pid)
{
	char path[32], state = 0;
	FILE *stat;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	stat = fopen(path, "re");
	assert_non_null(stat);
	assert_int_equal(fscanf(stat, "%*d %*s %c", &state), 1);
	fclose(stat);
	return state == 'D' || state == 'Z';
}

static void a_write_that_is_under_way_is_waited_for(void **state UNUSED)
{
	int fd = memfd_create("file", MFD_CLOEXEC);
	struct child writer, loader;
	char path[32];
	bool stuck;

	assert_int_equal(write(fd, "old data", 8), 8);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	child_start(&writer, write_slowly, &fd);
	child_read(&writer, &stuck, sizeof(stuck));
	if (stuck) {
		child_start(&loader, expect_zeros, path);
		eventually(is_blocked_or_over(loader.pid));
	}
	child_step(&writer);
	child_finish(&writer);
	close(fd);
	if (!stuck)
		skip_because("userfaultfd is not allowed here");
	child_finish(&loader);
}

struct meddler {
	unsigned int changes_left, seed;
	size_t size;
	bool cancel;
};

/* Changes the file once its memory is committed, just before it is read. */
static int meddle(uint64_t done, uint64_t total, void *arg)
{
	struct meddler *meddler = arg;

	if (done == total / 2 && meddler->changes_left) {
		meddler->changes_left--;
		write_pattern(file(), meddler->size, ++meddler->seed);
	}
	return meddler->cancel && done > total / 2;
}

static void a_change_during_the_read_is_noticed(void **state UNUSED)
{
	static const size_t sizes[] = { SMALL, SMALL / 2, 2 * SMALL };
	struct meddler meddler = { 0 };
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.progress = meddle,
		.progress_arg = &meddler,
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinpool_buf *buf;

		write_pattern(file(), SMALL, 0);
		meddler = (struct meddler){ .changes_left = 1,
					    .size = sizes[i] };
		buf = must(pinpool_load(file(), &opts));
		assert_pattern(buf, sizes[i], 1);
		pinpool_release(buf);
	}
	meddler.changes_left = 100;
	assert_refused(pinpool_load(file(), &opts), EAGAIN, "changed");
	meddler = (struct meddler){ .cancel = true };
	assert_refused(pinpool_load(file(), &opts), ECANCELED, "cancel");
	assert_int_equal(names_count(".copy"), 0);
}

/* Leaves the only copy's name as the first release would have written it. */
static void forget_origin(void)
{
	char name[PATH_MAX], text[4 * KIB] = "";
	FILE *stream;

	find_copy_name(name);
	stream = must(fopen(name, "re"));
	assert_true(fread(text, 1, sizeof(text) - 1, stream));
	fclose(stream);
	assert_return_code(truncate(name, must(strstr(text, "origin ")) - text),
			   errno);
}

static void a_copy_of_unknown_origin_is_compared_once_and_then_shared(
	void **state UNUSED)
{
	struct pinpool_buf *bufs[3];
	uint64_t before;
	int i;

	write_pattern(file(), LARGE, 1);
	bufs[0] = must(load_with(file(), 0));
	forget_origin();
	for (i = 1; i < 3; i++) {
		before = bytes_read();
		bufs[i] = must(load_with(file(), 0));
		assert_int_equal(copy_id(bufs[i]), copy_id(bufs[0]));
		assert_int_equal((bytes_read() - before) / LARGE, i == 1);
	}
	pinpool_release_many(bufs, 3);
}

static void a_copy_of_unknown_origin_that_differs_is_replaced(
	void **state UNUSED)
{
	static const size_t places[] = { 0, MIB, LARGE - 1 };
	struct pinpool_buf *old, *new;
	size_t i;

	write_pattern(file(), LARGE, 1);
	for (i = 0; i < ARRAY_SIZE(places); i++) {
		old = must(load_with(file(),
				     PINPOOL_WRITABLE | keep_if_possible()));
		((char *)pinpool_data(old))[places[i]] ^= 1;
		forget_origin();
		new = must(load_with(file(), 0));
		assert_pattern(new, LARGE, 1);
		pinpool_release(old);
		pinpool_release(new);
		eventually(!kept_bytes());
	}
}

static void what_is_not_a_readable_file_is_refused(void **state UNUSED)
{
	const struct pinpool_opts opts = { .sz = sizeof(opts), .mode = 0660 };

	assert_int_equal(mkfifo(names_path("fifo"), 0600), 0);
	assert_refused(load_with(NULL, 0), EINVAL, "empty");
	assert_refused(load_with(names_path("a\nb"), 0), ENOENT, "a\\x0ab");
	assert_refused(load_with(names_path(""), 0), EISDIR, "folder");
	assert_refused(load_with(names_path("fifo"), 0), ESPIPE, "regular");
	assert_refused(load_with("/proc/self/status", 0), ENODATA, "size");
	assert_refused(load_with(file(), PINPOOL_ANY_OWNER), EINVAL, "flags");
	assert_refused(pinpool_load(file(), &opts), EINVAL, "named pool");
	assert_int_equal(names_count(".copy"), 0);
}

static void load_as_tester(struct child *parent, void *arg UNUSED)
{
	struct pinpool_buf *buf;
	uint64_t id;

	become_tester();
	buf = must(load_with(file(), 0));
	id = copy_id(buf);
	child_write(parent, &id, sizeof(id));
	child_await(parent);
	assert_refused(load_with(file(), 0), EACCES, "denied");
}

static void a_copy_serves_only_its_user_who_may_read_the_file(
	void **state UNUSED)
{
	struct pinpool_buf *buf;
	char name[PATH_MAX];
	struct child tester;
	struct stat st;
	uint64_t id;

	skip_unless_root();
	write_pattern(file(), SMALL, 1);
	assert_return_code(chmod(file(), 0644), errno);
	buf = must(load_with(file(), 0));
	find_copy_name(name);
	assert_return_code(stat(name, &st), errno);
	assert_int_equal(st.st_mode & 0777, 0600);

	child_start(&tester, load_as_tester, NULL);
	child_read(&tester, &id, sizeof(id));
	assert_int_not_equal(id, copy_id(buf));
	assert_return_code(chmod(file(), 0600), errno);
	child_step(&tester);
	child_finish(&tester);

	assert_return_code(chown(name, TESTER_UID, 0), errno);
	pinpool_release(buf);
	buf = must(load_with(file(), 0));
	assert_true(pinpool_flags(buf) & PINPOOL_PRIVATE);
	assert_non_null(strstr(pinpool_last_error(), "user 61000"));
	pinpool_release(buf);
}

static void old_names_of_copies_that_are_gone_are_tidied(void **state UNUSED)
{
	const struct timespec long_ago[2] = { { .tv_sec = 1 },
					      { .tv_sec = 1 } };
	struct pinpool_buf *held;
	char name[PATH_MAX];

	write_pattern(file(), 8, 1);
	write_pattern(names_path("other"), 8, 2);
	held = must(load_with(file(), 0));
	find_copy_name(name);
	assert_return_code(utimensat(AT_FDCWD, name, long_ago, 0), errno);

	pinpool_release(must(load_with(names_path("other"), 0)));
	assert_int_equal(access(name, F_OK), 0);
	pinpool_release(held);
	pinpool_release(must(load_with(names_path("other"), 0)));
	assert_int_equal(access(name, F_OK), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		names_test(the_copy_is_the_file_whatever_its_size),
		names_test(eight_ranks_read_the_file_once_by_any_path),
		names_test(
			a_stray_write_faults_in_the_loader_and_in_the_others),
		names_test(writable_and_protected_holders_share_a_process),
		names_test(a_private_view_keeps_its_writes_to_itself),
		names_test(a_private_view_works_at_any_offset_of_any_pool),
		names_test(
			a_restarted_engine_finds_a_kept_copy_without_reading),
		names_test(
			a_changed_file_is_loaded_afresh_and_the_old_copy_let_go),
		names_test(each_back_end_has_a_copy_of_its_own),
		names_test(two_containers_files_at_one_path_both_stay),
		names_test(a_file_is_not_read_in_the_tick_that_it_changed_in),
		names_test(a_write_that_is_under_way_is_waited_for),
		names_test(a_change_during_the_read_is_noticed),
		names_test(
			a_copy_of_unknown_origin_is_compared_once_and_then_shared),
		names_test(a_copy_of_unknown_origin_that_differs_is_replaced),
		names_test(what_is_not_a_readable_file_is_refused),
		names_test(a_copy_serves_only_its_user_who_may_read_the_file),
		names_test(old_names_of_copies_that_are_gone_are_tidied),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
