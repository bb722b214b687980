// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "clofork.h"

/* Guards @files, and is held across fork(). No lock is taken inside it. */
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

static void close_inherited(void)
{
	struct pp_clofork *file;

	LIST_FOREACH(file, &files, link) {
		close(file->fd);
		file->fd = -1;
	}
	LIST_INIT(&files);
	unlock_files();
}

static void watch_forks(void)
{
	pthread_atfork(lock_files, unlock_files, close_inherited);
}

void pp_clofork_begin(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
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
