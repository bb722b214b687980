// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/named.h"
#include "backend/memfd/proc.h"

/* The two bytes of a name file that belong to a pool. */
#define MEMBERS_BYTE(pool) (2 * (pool))
#define KEEPER_BYTE(pool) (2 * (pool) + 1)

/* The byte of the control file that a keeper tethers. No member has the id 0. */
#define KEPT_BYTE 0

/* Freeing the memory of a large process takes seconds. */
#define EXIT_WAIT_NS (10 * PP_NS_PER_S)
#define EXIT_POLL_NS (5 * PP_NS_PER_MS)

#define FIELD(kept, name) \
	((off_t)((kept)->tables_at + offsetof(struct pp_control, name)))

static void tether_name(struct pp_memfd *m, const char *path)
{
	uint64_t byte = MEMBERS_BYTE(m->ctl->id);
	struct pp_tether tether;
	struct stat st;
	int fd;

	/* Only O_PATH opens a device or a FIFO without side effects. */
	fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return;
	if (!fstat(fd, &st) && S_ISREG(st.st_mode) &&
	    !(pp_tether_is_tied(&m->name) && st.st_dev == m->name_device &&
	      st.st_ino == m->name_inode) &&
	    !pp_tether_tie(&tether, fd, &byte, 1, true)) {
		pp_tether_cut(&m->name);
		m->name = tether;
		m->name_device = st.st_dev;
		m->name_inode = st.st_ino;
	}
	close(fd);
}

/* Tethers the name that the pool's creator recorded, if there is one. */
void pp_memfd_follow_name(struct pp_memfd *m)
{
	char path[sizeof(m->ctl->name_path)];

	if (!*m->ctl->name_path || pp_tether_is_tied(&m->name))
		return;
	memcpy(path, m->ctl->name_path, sizeof(path));
	path[sizeof(path) - 1] = '\0';
	tether_name(m, path);
}

void pp_memfd_bear_name(struct pp_conn *conn, const char *path)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;
	size_t size = strlen(path) + 1;

	/* The creator comes first, before anybody else has a ticket. */
	if (!*m->ctl->name_path && size <= sizeof(m->ctl->name_path))
		memcpy(m->ctl->name_path, path, size);
	pthread_mutex_lock(&m->self->files_mutex);
	tether_name(m, path);
	pthread_mutex_unlock(&m->self->files_mutex);
}

int pp_memfd_lend(struct pp_conn *conn, struct pp_memfd_files *files)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;

	if (!pp_memfd_has_files(m))
		return -ENOTCONN;
	*files = (struct pp_memfd_files){ m->control_fd, m->data_fd };
	return 0;
}

bool pp_memfd_is_kept(struct pp_conn *conn)
{
	const struct pp_memfd *m = (struct pp_memfd *)conn;

	return pp_tether_find(m->control_fd, KEPT_BYTE, 1) > 0;
}

bool pp_memfd_wants_keeping(struct pp_conn *conn)
{
	return ((struct pp_memfd *)conn)->ctl->keep_ms;
}

/* This only records the wish. The caller has seen to it that there is a keeper. */
int pp_memfd_persist(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_persist *persist = arg;

	if (geteuid() && geteuid() != m->ctl->uid)
		return -EPERM;
	m->ctl->keep_ms = persist->idle_limit_ms ?: PP_KEEP_FOR_EVER;
	m->ctl->evictable = persist->flags & PINPOOL_PERSIST_EVICTABLE;
	return 0;
}

/*
 * Only PINPOOL_REMOVE_EVICT is offered, to an observer, and it only closes the
 * pool to new members. The caller then has the keeper let go of it.
 */
int pp_memfd_remove(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_remove *request = arg;
	struct pp_control *ctl = m->ctl;
	int err;

	if (!ctl || request->pool != ctl->id ||
	    request->flags != PINPOOL_REMOVE_EVICT)
		return -EOPNOTSUPP;
	err = pp_members_sweep(m) ?: pp_memfd_lock(m);
	if (err)
		return err;
	if (!ctl->evictable || ctl->nr_members || ctl->nr_tickets)
		err = -EBUSY;
	else
		pp_set(ctl, ctl->evicted, 1);
	pp_control_unlock(ctl);
	return err;
}

bool pp_memfd_is_alive(int name_fd, uint64_t pool)
{
	return pp_tether_find(name_fd, MEMBERS_BYTE(pool), 2) > 0;
}

struct vigil {
	int name_fd;
	uint64_t pool, deadline;
};

/* Sleeps a little, and returns whether there is reason to wait any longer. */
static bool goes_on(void *arg)
{
	const struct vigil *vigil = arg;

	pp_sleep_until(pp_now() + EXIT_POLL_NS);
	return pp_now() < vigil->deadline &&
	       pp_memfd_is_alive(vigil->name_fd, vigil->pool);
}

bool pp_memfd_stays_alive(int name_fd, uint64_t pool)
{
	struct vigil vigil = { name_fd, pool, pp_now() + EXIT_WAIT_NS };

	if (!pp_memfd_is_alive(name_fd, pool))
		return false;
	if (goes_on(&vigil))
		pp_proc_await_exits(goes_on, &vigil);
	return pp_memfd_is_alive(name_fd, pool);
}

uint64_t pp_memfd_hint(const struct pp_memfd_files *files)
{
	char comm[16];

	return pp_proc_describe(files->control, comm);
}

void pp_memfd_close_files(struct pp_memfd_files *files)
{
	if (files->control >= 0)
		close(files->control);
	if (files->data >= 0 && files->data != files->control)
		close(files->data);
	*files = (struct pp_memfd_files){ -1, -1 };
}

int pp_memfd_find(const struct pp_ticket *ticket, struct pp_memfd_files *files)
{
	struct pp_memfd found = { .control_fd = -1, .data_fd = -1 };
	int err = pp_proc_find(&found, ticket->pool, ticket->hint);

	if (!err)
		*files = (struct pp_memfd_files){ found.control_fd,
						  found.data_fd };
	return err;
}

/* Returns a field of the control file, or 0 if the file is too short. */
static uint64_t read_field(const struct pp_memfd_kept *kept, off_t offset)
{
	uint64_t value;

	if (pread(kept->files.control, &value, sizeof(value), offset) !=
	    sizeof(value))
		return 0;
	return value;
}

static int check_files(const struct pp_memfd_kept *kept,
		       const struct pp_ticket *ticket)
{
	uint8_t secret[PINPOOL_SECRET_SIZE];

	/* Only a file in memory has seals, and reading one cannot hang. */
	if (fcntl(kept->files.control, F_GET_SEALS) < 0 ||
	    fcntl(kept->files.data, F_GET_SEALS) < 0)
		return -ESTALE;
	if (read_field(kept, FIELD(kept, magic)) != PP_CONTROL_MAGIC)
		return -EPROTO;
	if (read_field(kept, FIELD(kept, id)) != ticket->pool ||
	    pread(kept->files.control, secret, sizeof(secret),
		  FIELD(kept, secret_rw)) != sizeof(secret) ||
	    memcmp(secret, ticket->secret, sizeof(secret)) != 0)
		return -ESTALE;
	return 0;
}

int pp_memfd_keep(struct pp_memfd_kept *kept, const struct pp_ticket *ticket,
		  int name_fd, uint64_t keep_ms, bool evictable)
{
	const uint64_t of_name = KEEPER_BYTE(ticket->pool);
	const uint64_t of_control = KEPT_BYTE;
	int fd = kept->files.control, err;
	struct stat st;

	*kept = (struct pp_memfd_kept){ .files = kept->files };
	if (pp_proc_is_one_file(fd) && !fstat(fd, &st))
		kept->tables_at = pp_excess(st.st_size, PP_TAIL_TABLES);
	err = check_files(kept, ticket);
	if (!err && keep_ms && !pp_memfd_keep_ms(kept) &&
	    (pwrite(fd, &evictable, 1, FIELD(kept, evictable)) < 0 ||
	     pwrite(fd, &keep_ms, sizeof(keep_ms), FIELD(kept, keep_ms)) < 0))
		err = -errno;
	if (!err)
		err = pp_tether_tie(&kept->name, name_fd, &of_name, 1, false);
	if (!err)
		err = pp_tether_tie(&kept->control, fd, &of_control, 1, false);
	if (err)
		pp_memfd_let_go(kept);
	return err;
}

bool pp_memfd_is_used(struct pp_memfd_kept *kept, int name_fd, uint64_t pool)
{
	uint64_t before = kept->last_member, now = pp_now();

	kept->last_member = read_field(kept, FIELD(kept, last_member));
	if (!pp_tether_find(name_fd, MEMBERS_BYTE(pool), 1))
		return kept->last_member != before;
	/* A member that is killed cannot note the time itself. It is a hint. */
	(void)!pwrite(kept->files.control, &now, sizeof(now),
		      FIELD(kept, used_ns));
	return true;
}

uint64_t pp_memfd_keep_ms(const struct pp_memfd_kept *kept)
{
	return read_field(kept, FIELD(kept, keep_ms));
}

void pp_memfd_let_go(struct pp_memfd_kept *kept)
{
	pp_tether_cut(&kept->control);
	pp_tether_cut(&kept->name);
	pp_memfd_close_files(&kept->files);
}
