// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fork.h"

unsigned int pp_generation;

/* Guards @files, and is held across fork(). Only fd.c's lock nests inside it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pp_clofork) files = LIST_HEAD_INITIALIZER(files);

static void lock_files(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_files(void)
{
	pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
	struct pp_clofork *file;

	pp_generation++;
	LIST_FOREACH(file, &files, link)
		pp_fd_close(&file->kept);
	unlock_files();
}

/*
 * These handlers are registered before any others of the library, so that
 * fork() takes @lock last and releases it first.
 */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pp_fd_watch_forks();
	pthread_atfork(lock_files, unlock_files, in_child);
}

void pp_clofork_begin(void)
{
	lock_files();
}

static struct pp_clofork *add_file(int fd)
{
	struct pp_clofork *file = malloc(sizeof(*file));

	if (!file) {
		close(fd);
		errno = ENOMEM;
		return NULL;
	}
	file->fd = fd;
	if (pp_fd_keep(&file->kept, &file->fd)) {
		free(file);
		return NULL;
	}
	LIST_INSERT_HEAD(&files, file, link);
	return file;
}

struct pp_clofork *pp_clofork_end(int fd)
{
	struct pp_clofork *file = fd < 0 ? NULL : add_file(fd);

	unlock_files();
	return file;
}

int pp_clofork_fd(const struct pp_clofork *file)
{
	return file && pp_fd_is_ours(&file->kept) ? file->fd : -1;
}

void pp_clofork_close(struct pp_clofork *file)
{
	int saved = errno;

	if (file) {
		lock_files();
		LIST_REMOVE(file, link);
		pp_fd_close(&file->kept);
		unlock_files();
	}
	free(file);
	errno = saved;
}
