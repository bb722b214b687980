// SPDX-License-Identifier: MIT
/* A connection's two descriptors, the control file's mapping and its undo log. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/control.h"
#include "backend/memfd/pages.h"

static struct pp_inode inode_of(int fd)
{
	struct stat st;

	if (fstat(fd, &st))
		return (struct pp_inode){ 0 };
	return (struct pp_inode){ st.st_dev, st.st_ino };
}

static bool is_open_on(int fd, const struct pp_inode *inode)
{
	struct pp_inode now = inode_of(fd);

	return now.device == inode->device && now.number == inode->number;
}

/*
 * A program may close every descriptor, as a daemon does, and then reuse the
 * numbers. Whatever could do harm to or through a stranger's file asks first.
 */
bool pp_memfd_has_files(const struct pp_memfd *m)
{
	return is_open_on(m->control_fd, &m->control) &&
	       is_open_on(m->data_fd, &m->data);
}

/* On a closed standard stream's number, a printf() would write to the pool. */
static int keep_file(int *fd, struct pp_inode *inode)
{
	int moved;

	if (*fd <= STDERR_FILENO) {
		moved = fcntl(*fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		if (moved < 0)
			return -errno;
		close(*fd);
		*fd = moved;
	}
	*inode = inode_of(*fd);
	return 0;
}

/* The control file starts short and grows into its mapping, which never moves. */
int pp_memfd_take_files(struct pp_memfd *m)
{
	int err = keep_file(&m->control_fd, &m->control);
	void *map;

	if (!err)
		err = keep_file(&m->data_fd, &m->data);
	if (err)
		return err;
	map = mmap(NULL, PP_CONTROL_MAX, PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_NORESERVE, m->control_fd, 0);
	if (map == MAP_FAILED)
		return pp_blame_mapping(PP_CONTROL_MAX);
	madvise(map, PP_CONTROL_MAX, MADV_DONTDUMP);
	madvise(map, PP_CONTROL_MAX, MADV_NOHUGEPAGE);
	m->ctl = map;
	return 0;
}

void pp_memfd_detach(struct pp_memfd *m)
{
	if (m->ctl ? is_open_on(m->control_fd, &m->control) :
		     m->control_fd >= 0)
		close(m->control_fd);
	if (m->ctl ? is_open_on(m->data_fd, &m->data) : m->data_fd >= 0)
		close(m->data_fd);
	if (m->ctl)
		munmap(m->ctl, PP_CONTROL_MAX);
	m->ctl = NULL;
	m->control_fd = -1;
	m->data_fd = -1;
	m->read_only = false;
}

int pp_control_init(struct pp_control *ctl, int fd)
{
	uint64_t length = pp_round_up(sizeof(*ctl), getpagesize());
	pthread_mutexattr_t attr;
	int err;

	err = pp_file_resize(fd, length);
	if (err)
		return err;
	ctl->cells_used = PP_FIRST_CELL;
	ctl->cells_backed = length / PP_CELL_SIZE;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	err = pthread_mutex_init(&ctl->mutex, &attr);
	pthread_mutexattr_destroy(&attr);
	return -err;
}

/* An entry is dropped only once it is applied, so this can be killed too. */
void pp_rollback(struct pp_control *ctl)
{
	while (ctl->nr_undo) {
		const struct pp_undo *undo = &ctl->undo[ctl->nr_undo - 1];
		void *field = (char *)ctl + undo->offset;

		if (undo->width == sizeof(uint32_t))
			*(uint32_t *)field = undo->value;
		else
			*(uint64_t *)field = undo->value;
		pp_barrier();
		ctl->nr_undo--;
		pp_barrier();
	}
}
