// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

/*
 * An inode does not always identify an open file: every epoll instance has the
 * same one, and the program may open the same path. So each of our open files is
 * also marked, by naming the signal that O_ASYNC would send in any case.
 */
#define MARK SIGIO

/* Guards the table of owners, which is indexed by descriptor. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pp_fd **owners;
static size_t room;

static void lock_owners(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_owners(void)
{
	pthread_mutex_unlock(&lock);
}

void pp_fd_watch_forks(void)
{
	pthread_atfork(lock_owners, unlock_owners, unlock_owners);
}

static int make_room(size_t fd)
{
	size_t wanted = 2 * fd + 64;
	struct pp_fd **larger;

	if (fd < room)
		return 0;
	larger = reallocarray(owners, wanted, sizeof(void *));
	if (!larger)
		return -ENOMEM;
	memset(larger + room, 0, (wanted - room) * sizeof(void *));
	owners = larger;
	room = wanted;
	return 0;
}

/* If the number has an owner already, the program has closed that one's file. */
static int enter(struct pp_fd *kept, int fd)
{
	int err;

	lock_owners();
	err = make_room(fd);
	if (!err && owners[fd])
		*owners[fd]->number = -1;
	if (!err)
		owners[fd] = kept;
	unlock_owners();
	return err;
}

/* On a closed standard stream's number, a printf() would write to our file. */
static int avoid_standard_streams(int *number)
{
	int moved;

	if (*number > STDERR_FILENO)
		return 0;
	moved = fcntl(*number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (moved < 0)
		return -errno;
	close(*number);
	*number = moved;
	return 0;
}

int pp_fd_keep(struct pp_fd *kept, int *number)
{
	int err = avoid_standard_streams(number);
	struct stat st = { 0 };

	if (!err && (fstat(*number, &st) || fcntl(*number, F_SETSIG, MARK)))
		err = -errno;
	*kept = (struct pp_fd){ number, st.st_dev, st.st_ino };
	if (!err)
		err = enter(kept, *number);
	if (err) {
		close(*number);
		*number = -1;
		errno = -err;
	}
	return err;
}

bool pp_fd_is_ours(const struct pp_fd *kept)
{
	int fd = kept->number ? *kept->number : -1;
	int saved = errno;
	struct stat st;
	bool ours;

	ours = fd >= 0 && fcntl(fd, F_GETSIG) == MARK && !fstat(fd, &st) &&
	       st.st_dev == kept->device && st.st_ino == kept->inode;
	errno = saved;
	return ours;
}

/* Returns the number that @kept was guarding, or -1. */
static int leave(struct pp_fd *kept)
{
	int fd;

	if (!kept->number)
		return -1;
	lock_owners();
	fd = *kept->number;
	if ((size_t)fd < room && owners[fd] == kept) {
		owners[fd] = NULL;
		*kept->number = -1;
	} else {
		fd = -1;
	}
	unlock_owners();
	return fd;
}

void pp_fd_forget(struct pp_fd *kept)
{
	leave(kept);
}

void pp_fd_close(struct pp_fd *kept)
{
	bool ours = pp_fd_is_ours(kept);
	int fd = leave(kept);
	int saved = errno;

	if (ours && fd >= 0)
		close(fd);
	errno = saved;
}
