// SPDX-License-Identifier: MIT
/* A connection's two descriptors, the control file's mapping and its undo log. */
#include <fcntl.h>
#include <unistd.h>

#include "backend/memfd/control.h"
#include "backend/memfd/proc.h"

/* Guards both descriptors. If that fails, both are closed. */
static int keep_files(struct pp_memfd *m)
{
	int err = pp_fd_keep(&m->control, &m->control_fd);

	if (m->conn.one_file) {
		m->data_fd = m->control_fd;
		return err;
	}
	if (err) {
		close(m->data_fd);
		m->data_fd = -1;
		return err;
	}
	err = pp_fd_keep(&m->data, &m->data_fd);
	if (err)
		pp_fd_close(&m->control);
	return err;
}

static bool has_both(const struct pp_memfd *m)
{
	return pp_fd_is_ours(&m->control) &&
	       (m->conn.one_file || pp_fd_is_ours(&m->data));
}

/* Returns whether another process that has the files gave them back. */
static bool reopen_files(struct pp_memfd *m)
{
	struct pp_memfd found = { .control_fd = -1, .data_fd = -1 };
	int err = pp_proc_find(&found, m->ctl->id, m->conn.hint);
	char comm[16];

	/* Nobody can open a file that nobody has open, so do not look again. */
	m->self->files_lost = err == -ESTALE;
	if (err)
		return false;
	pp_fd_close(&m->control);
	pp_fd_close(&m->data);
	m->control_fd = found.control_fd;
	m->data_fd = found.data_fd;
	if (keep_files(m))
		return false;
	m->conn.hint = pp_proc_describe(m->control_fd, comm);
	return true;
}

/*
 * Must be called before anything that could harm a file of the program's, if
 * that now has the number of one of ours. If the program has closed them, this
 * opens the files again, provided that some other process still has them open.
 */
bool pp_memfd_has_files(struct pp_memfd *m)
{
	bool has = has_both(m);

	if (has)
		return true;
	pthread_mutex_lock(&m->self->files_mutex);
	has = has_both(m) || (!m->self->files_lost && reopen_files(m));
	pthread_mutex_unlock(&m->self->files_mutex);
	return has;
}

/*
 * Adopts @m's two open descriptors and maps the control file. The mapping
 * covers the whole capacity from the start, so it never moves as the file
 * grows. Returns 0 or a negative errno.
 */
int pp_memfd_take_files(struct pp_memfd *m)
{
	int err = keep_files(m);
	void *map;

	if (err)
		return err;
	map = mmap(NULL, m->capacity, PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_NORESERVE, m->control_fd,
		   (off_t)m->tables_at);
	if (map == MAP_FAILED)
		return pp_blame_mapping(m->capacity);
	madvise(map, m->capacity, MADV_DONTDUMP);
	madvise(map, m->capacity, MADV_NOHUGEPAGE);
	m->ctl = map;
	return 0;
}

void pp_memfd_detach(struct pp_memfd *m)
{
	pp_fd_close(&m->control);
	pp_fd_close(&m->data);
	/* A create or a join may have failed before it came to guard them. */
	if (m->control_fd >= 0)
		close(m->control_fd);
	if (m->data_fd >= 0 && !m->conn.one_file)
		close(m->data_fd);
	if (m->ctl)
		munmap(m->ctl, m->capacity);
	m->ctl = NULL;
	m->control_fd = -1;
	m->data_fd = -1;
	m->conn.one_file = false;
	m->read_only = false;
}

/* Asks first, because the kernel's own refusal comes with SIGXFSZ. */
int pp_file_resize(int fd, uint64_t length)
{
	int err = pp_check_file_size(length);

	if (err)
		return err;
	return ftruncate(fd, (off_t)length) ? -errno : 0;
}

/* A pool that is one file has its full length from the start. */
int pp_file_lengthen(const struct pp_memfd *m, int fd, uint64_t length)
{
	return m->conn.one_file ? 0 : pp_file_resize(fd, length);
}

int pp_control_init(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	uint64_t length = pp_round_up(sizeof(*ctl), getpagesize());
	pthread_mutexattr_t attr;
	int err;

	err = pp_file_lengthen(m, m->control_fd, length);
	if (err)
		return err;
	ctl->capacity = m->capacity;
	ctl->cells_used = PP_FIRST_CELL;
	ctl->cells_backed = length / PP_CELL_SIZE;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	err = pthread_mutex_init(&ctl->mutex, &attr);
	pthread_mutexattr_destroy(&attr);
	return -err;
}

/*
 * Undoes every pp_set() since the last commit. Needs the pool's mutex. An entry
 * leaves the log only after it has been applied, so if this process is killed
 * too, the next holder finishes the rollback.
 */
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
