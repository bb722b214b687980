// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "names.h"
#include "pools.h"

static char folder[32];

int names_setup(void **state UNUSED)
{
	/* The guest's /tmp is an overlay, whose files have no origin on 5.10. */
	snprintf(folder, sizeof(folder), "%s/names-XXXXXX",
		 in_vm() ? "/dev/shm" : "/tmp");
	if (!mkdtemp(folder) || chmod(folder, 03777))
		return -1;
	return setenv("PINPOOL_DIR", folder, 1);
}

static int delete (const char *path, const struct stat *st, int type UNUSED,
		   struct FTW *walk UNUSED)
{
	/*
	 * A failed test may have left a pool kept. Each stale name of a memfd copy
	 * would cost a search of /proc.
	 */
	if (S_ISREG(st->st_mode) && !strstr(path, "-memfd.") &&
	    !pinpool_remove(path, NULL))
		return 0;
	return remove(path);
}

int names_teardown(void **state UNUSED)
{
	return nftw(folder, delete, 8, FTW_DEPTH | FTW_PHYS);
}

const char *names_path(const char *base)
{
	static char paths[4][PATH_MAX];
	static unsigned int next;
	char *path = paths[next++ % ARRAY_SIZE(paths)];

	snprintf(path, PATH_MAX, "%s/%s", folder, base);
	return path;
}

unsigned int names_count(const char *prefix)
{
	DIR *dir = opendir(folder);
	unsigned int count = 0;
	struct dirent *entry;

	assert_non_null(dir);
	while ((entry = readdir(dir)))
		count += entry->d_type != DT_DIR &&
			 !strncmp(entry->d_name, prefix, strlen(prefix));
	closedir(dir);
	return count;
}

void put_file(const char *path, const void *data, size_t size)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	assert_return_code(fd, errno);
	assert_int_equal(write(fd, data, size), size);
	assert_return_code(ftruncate(fd, (off_t)size), errno);
	close(fd);
}

static uint64_t *make_pattern(size_t size, unsigned int seed)
{
	size_t i, count = size / sizeof(uint64_t) + 1;
	uint64_t *words = malloc(count * sizeof(*words));

	assert_non_null(words);
	for (i = 0; i < count; i++)
		words[i] = i << 16 | seed;
	return words;
}

void write_pattern(const char *path, size_t size, unsigned int seed)
{
	uint64_t *words = make_pattern(size, seed);

	put_file(path, words, size);
	free(words);
}

void assert_pattern(const struct pinpool_buf *buf, size_t size,
		    unsigned int seed)
{
	uint64_t *words = make_pattern(size, seed);

	assert_int_equal(pinpool_size(buf), size);
	assert_int_equal(memcmp(pinpool_data(buf), words, size), 0);
	free(words);
}

struct pinpool *open_small(const char *name, unsigned int flags)
{
	return pinpool_open(name, OPTS(.flags = flags, .size = 64 * KIB,
				       .threads = 1));
}

struct pinpool_buf *load_with(const char *path, unsigned int flags)
{
	return pinpool_load(path, OPTS(.flags = flags, .threads = 1));
}

uint64_t copy_id(const struct pinpool_buf *buf)
{
	struct pinpool *pool = must(pinpool_pool_of(buf));
	uint64_t id = stats_of(pool).id;

	pinpool_close(pool);
	return id;
}

uint64_t kept_bytes(void)
{
	return system_now().persistent_bytes;
}

unsigned int keep_if_possible(void)
{
	return on_module() ? PINPOOL_PERSISTENT : 0;
}

void skip_without_module(void)
{
	if (!on_module())
		skip_because("needs the module");
}

void skip_unless_root(void)
{
	if (geteuid())
		skip_because("only root can act as two users");
}

static void do_nothing(int signal UNUSED)
{
}

void catch_interrupts(void)
{
	const struct sigaction action = { .sa_handler = do_nothing };

	assert_return_code(sigaction(SIGUSR1, &action, NULL), errno);
}

void interrupt_until_it_speaks(struct child *child)
{
	struct pollfd wanted = { .fd = child->fd, .events = POLLIN };

	eventually(kill(child->pid, SIGUSR1) || poll(&wanted, 1, 0));
}
