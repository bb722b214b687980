// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fork.h"

unsigned int pp_generation;

/* Guards @files, and is held across fork(). Take no other lock under it. */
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
	LIST_FOREACH(file, &files, link) {
		close(file->fd);
		file->fd = -1;
	}
	LIST_INIT(&files);
	unlock_files();
}

/*
 * These handlers are registered before any others of the library, so that
 * fork() takes @lock last and releases it first.
 */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(lock_files, unlock_files, in_child);
}

void pp_clofork_begin(void)
{
	lock_files();
}

struct pp_clofork *pp_clofork_end(int fd)
{
	struct pp_clofork *file = NULL;

	if (fd >= 0) {
		file = malloc(sizeof(*file));
		if (file) {
			file->fd = fd;
			LIST_INSERT_HEAD(&files, file, link);
		} else {
			close(fd);
			errno = ENOMEM;
		}
	}
	unlock_files();
	return file;
}

void pp_clofork_close(struct pp_clofork *file)
{
	int saved = errno;

	if (file && file->fd >= 0) {
		lock_files();
		LIST_REMOVE(file, link);
		close(file->fd);
		unlock_files();
	}
	free(file);
	errno = saved;
}
