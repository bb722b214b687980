// SPDX-License-Identifier: MIT
/* Getting a file that is in the page cache into pinned memory. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"
#include "cli.h"

#define RESTART_MAX (512 * MIB)

static struct pinpool_opts load_opts = { .sz = sizeof(load_opts) };
static char kept_path[32], fresh_path[32];
static const char *path_to_load;
static size_t file_size;
static int file;

/* A file without a name, so that nothing is left if the run is killed. */
static int make_file(void)
{
	int fd = open(config.dir, O_TMPFILE | O_RDWR, 0600);
	static char block[MIB];
	size_t at;

	fill(block, sizeof(block));
	for (at = 0; fd >= 0 && at < file_size; at += sizeof(block))
		if (write(fd, block, sizeof(block)) != sizeof(block))
			break;
	/* Writeback would otherwise run during the samples. */
	if (at < file_size || fsync(fd))
		die("cannot write a file in %s: %m", config.dir);
	return fd;
}

static const char *load_setup(void)
{
	const char *why = need_memory(2 * config.size);

	file_size = config.size;
	if (!why)
		file = make_file();
	return why;
}

static double load_by_read(void)
{
	double start = start_warm(file_size), time;
	char *data = map_populated(file_size);
	ssize_t got;
	size_t at;

	/* Linux cuts a read just short of 2 GiB. */
	for (at = 0; at < file_size; at += got) {
		got = pread(file, data + at, file_size - at, (off_t)at);
		if (got <= 0)
			err(EXIT_FAILURE, "read");
	}
	time = now() - start;
	consume(data, file_size);
	munmap(data, file_size);
	return time;
}

static double load_pinpool(void)
{
	uint64_t pinned = system_now().user_bytes;
	double start = start_warm(file_size), time;
	struct pinpool_buf *buf = checked(pinpool_alloc_big(file_size, NULL));

	check(pinpool_read(buf, 0, file_size, file, 0, NULL));
	time = now() - start;
	consume(pinpool_data(buf), file_size);
	pinpool_release(buf);
	wait_until_freed(pinned);
	return time;
}

static const char *tuned_setup(void)
{
	const char *why = load_setup() ?: prepare_huge_by_hand();

	snprintf(fresh_path, sizeof(fresh_path), "/proc/self/fd/%d", file);
	return why;
}

static const char *limit_setup(void)
{
	return tuned_setup() ?: prepare_seeding();
}

static double load_by_hand(void)
{
	double start = start_warm(file_size), time;
	void *data = read_huge_by_hand(file_size, file);

	time = now() - start;
	if (!data)
		errx(EXIT_FAILURE, "the baseline did not get its huge pages");
	consume(data, file_size);
	munmap(data, file_size);
	return time;
}

/* The copy is removed each time, so that the next sample cannot find it. */
static double load_new_copy(void)
{
	uint64_t pinned = system_now().user_bytes;
	double start = start_warm(file_size), time;
	struct pinpool_buf *buf = checked(pinpool_load(fresh_path, NULL));

	time = now() - start;
	consume(pinpool_data(buf), file_size);
	check(pinpool_unload(fresh_path, NULL));
	pinpool_release(buf);
	pinpool_flush();
	wait_until_freed(pinned);
	return time;
}

static void load_once(int link)
{
	double start = now(), time;
	struct pinpool_buf *buf;

	buf = checked(pinpool_load(path_to_load, &load_opts));
	time = now() - start;
	consume(pinpool_data(buf), file_size);
	put_time(link, time);
}

static double load_in_new_process(const char *path, unsigned int flags)
{
	double time;
	int link;

	path_to_load = path;
	load_opts.flags = flags;
	/* So that even a run that is killed gives the copy back. */
	load_opts.idle_limit_ms = flags ? 60000 : 0;
	link = start_peer(load_once);
	time = get_time(link);
	end_peer(link);
	return time;
}

static double restart_fresh(void)
{
	uint64_t pinned = system_now().user_bytes;
	double time;

	warm_memory(file_size);
	time = load_in_new_process(fresh_path, 0);
	wait_until_freed(pinned);
	return time;
}

static double restart_kept(void)
{
	return load_in_new_process(kept_path, PINPOOL_PERSISTENT);
}

static const char *restart_setup(void)
{
	file_size = config.size < RESTART_MAX ? config.size : RESTART_MAX;
	if (!config.module)
		return "keeping a file needs the module";
	if (need_memory(4 * file_size))
		return need_memory(4 * file_size);
	snprintf(kept_path, sizeof(kept_path), "/proc/self/fd/%d", make_file());
	snprintf(fresh_path, sizeof(fresh_path), "/proc/self/fd/%d",
		 make_file());
	restart_kept();
	return NULL;
}

static void restart_teardown(void)
{
	check(pinpool_unload(kept_path, NULL));
	pinpool_unload(fresh_path, NULL);
}

const struct row load_rows[] = {
	{
		.name = "load",
		.work = "a cached file of SIZE into new pinned memory",
		.peer = "MAP_POPULATE, then one read",
		.memfd_target = 3,
		.max_rounds = 3,
		.setup = load_setup,
		.baseline = load_by_read,
		.pinpool = load_pinpool,
	},
	{
		.name = "load-tuned",
		.work = "a cached file of SIZE into new memory, by pinpool_load()",
		.peer = "threads that fault and read each huge page in turn",
		.memfd_target = 1.1,
		.setup = tuned_setup,
		.baseline = load_by_hand,
		.pinpool = load_new_copy,
	},
	{
		.name = "load-limit",
		.work = "a cached file of SIZE into new memory, by pinpool_load()",
		.peer = "pinpool's own system calls, with nothing counted",
		.setup = limit_setup,
		.baseline = load_by_hand,
		.pinpool = load_new_copy,
	},
	{
		.name = "restart",
		.work = "a new process gets a kept file of SIZE, up to 512 MiB",
		.peer = "pinpool loading it again, from the page cache",
		.module_target = 30,
		.max_rounds = 5,
		.setup = restart_setup,
		.baseline = restart_fresh,
		.pinpool = restart_kept,
		.teardown = restart_teardown,
	},
	{},
};
