// SPDX-License-Identifier: MIT
/*
 * On Linux, a tether is a lock of an open file description (an OFD lock) that
 * only a mapping refers to. So it ends with the address space.
 *
 * On overlayfs, where a container has its /tmp, a mapping refers to the file in a
 * lower layer instead. There, the descriptor has to stay open.
 *
 * gVisor may have only the older POSIX locks. Those belong to a descriptor table,
 * and closing any descriptor of the file in that table drops them all. There, a
 * thread with a table of its own takes the lock, and sleeps.
 */
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "backend/memfd/proc.h"
#include "backend/memfd/tether.h"
#include "base/fork.h"

struct locks {
	int fd;
	const uint64_t *bytes;
	int count;
};

struct pp_lock_thread {
	pthread_t id;
	struct locks locks;
	int err;
	sem_t locked, cut;
};

struct pp_lock_file {
	struct pp_fd kept;
	int fd;
};

static struct flock range(short type, uint64_t first, int count)
{
	return (struct flock){
		.l_type = type,
		.l_whence = SEEK_SET,
		.l_start = (off_t)first,
		.l_len = count,
	};
}

static int set_locks(const struct locks *locks, int command)
{
	int i;

	for (i = 0; i < locks->count; i++) {
		struct flock lock = range(F_RDLCK, locks->bytes[i], 1);

		if (fcntl(locks->fd, command, &lock))
			return -errno;
	}
	return 0;
}

/* Gives this thread a descriptor table in which only @kept is open. */
static int keep_only(int kept)
{
	const struct dirent *entry;
	DIR *dir;
	int fd;

	if (unshare(CLONE_FILES))
		return -errno;
	dir = opendir("/proc/thread-self/fd");
	if (!dir)
		return -errno;
	while ((entry = readdir(dir))) {
		fd = (int)strtol(entry->d_name, NULL, 10);
		if (*entry->d_name != '.' && fd != kept && fd != dirfd(dir))
			close(fd);
	}
	closedir(dir);
	return 0;
}

static void *hold_locks(void *arg)
{
	struct pp_lock_thread *thread = arg;
	int err = keep_only(thread->locks.fd);

	thread->err = err ?: set_locks(&thread->locks, F_SETLK);
	sem_post(&thread->locked);
	TEMP_FAILURE_RETRY(sem_wait(&thread->cut));
	/* pthread_join() can return before the kernel has closed the table. */
	if (!err)
		close(thread->locks.fd);
	return NULL;
}

static int tie_by_thread(struct pp_tether *tether, const struct locks *locks)
{
	struct pp_lock_thread *thread = malloc(sizeof(*thread));
	int err;

	if (!thread)
		return -ENOMEM;
	thread->locks = *locks;
	sem_init(&thread->locked, 0, 0);
	sem_init(&thread->cut, 0, 0);
	err = pp_thread_start(&thread->id, hold_locks, thread);
	if (err) {
		free(thread);
		return err;
	}
	TEMP_FAILURE_RETRY(sem_wait(&thread->locked));
	tether->thread = thread;
	tether->generation = pp_generation;
	return thread->err;
}

static int tie_by_descriptor(struct pp_tether *tether, int fd)
{
	struct pp_lock_file *file = calloc(1, sizeof(*file));

	if (!file)
		return -ENOMEM;
	tether->file = file;
	file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return file->fd < 0 ? -errno : pp_fd_keep(&file->kept, &file->fd);
}

static int tie(struct pp_tether *tether, const struct locks *locks,
	       bool inherit)
{
	int err = set_locks(locks, F_OFD_SETLK);
	struct statfs fs;
	void *map;

	if (err)
		return err == -EINVAL ? tie_by_thread(tether, locks) : err;
	if (!fstatfs(locks->fd, &fs) && fs.f_type == OVERLAYFS_SUPER_MAGIC)
		return tie_by_descriptor(tether, locks->fd);
	map = mmap(NULL, 1, PROT_NONE, MAP_SHARED, locks->fd, 0);
	if (map == MAP_FAILED)
		return pp_blame_mapping(getpagesize());
	tether->map = map;
	return !inherit && madvise(map, 1, MADV_DONTFORK) ? -errno : 0;
}

int pp_tether_tie(struct pp_tether *tether, int fd, const uint64_t *bytes,
		  int count, bool inherit)
{
	struct locks locks = { .bytes = bytes, .count = count };
	int err;

	*tether = (struct pp_tether){ 0 };
	/* A child forked now would inherit the descriptor, and the lock. */
	pp_clofork_begin();
	locks.fd = pp_proc_reopen(fd, O_RDONLY);
	err = locks.fd < 0 ? locks.fd : tie(tether, &locks, inherit);
	if (locks.fd >= 0)
		close(locks.fd);
	pp_clofork_end(-1);
	if (err)
		pp_tether_cut(tether);
	return err;
}

bool pp_tether_is_tied(const struct pp_tether *tether)
{
	return tether->map ||
	       (tether->file && pp_fd_is_ours(&tether->file->kept)) ||
	       (tether->thread && tether->generation == pp_generation);
}

void pp_tether_cut(struct pp_tether *tether)
{
	if (tether->map) {
		munmap(tether->map, 1);
	} else if (tether->file) {
		pp_fd_close(&tether->file->kept);
	} else if (pp_tether_is_tied(tether)) {
		sem_post(&tether->thread->cut);
		pthread_join(tether->thread->id, NULL);
	}
	free(tether->file);
	free(tether->thread);
	*tether = (struct pp_tether){ 0 };
}

/* F_GETLK reports locks of both kinds. */
int pp_tether_find(int fd, uint64_t first, int count)
{
	struct flock lock = range(F_WRLCK, first, count);

	return fcntl(fd, F_GETLK, &lock) ? -errno : lock.l_type == F_RDLCK;
}
