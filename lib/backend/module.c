// SPDX-License-Identifier: MIT
/*
 * The back end that passes each call to /dev/pinpool.
 *
 * Each member has an anchor, as <linux/pinpool.h> describes. So if the program
 * closes the member's descriptor, the member stays, and the next call gets a new
 * descriptor for it.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/errors.h"
#include "base/fd.h"
#include "base/limits.h"
#include "base/util.h"

#define DEVICE "/dev/pinpool"

struct module_conn {
	struct pp_conn conn; /* its poll_fd is the descriptor of the device */
	struct pp_fd kept;

	/* These are set when it becomes a member. */
	struct pinpool_ioc_self self;
	unsigned int process; /* *@this_process in the member's process */
	atomic_uint *anchor; /* NULL if the module does not offer one */

	pthread_mutex_t lock; /* guards the replacing of the descriptor */
	atomic_uint closes; /* what *@anchor was when that was last checked */
};

/*
 * A number that tells this process from its ancestors, whose anchors it must not
 * read. Its page is wiped in a child, even in one that clone(2) made without
 * running the fork handlers.
 */
static atomic_uint *_Atomic this_process;
static atomic_uint last_process;

const char *pp_module_trouble(int err)
{
	switch (abs(err)) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		if (!access("/sys/module/pinpool", F_OK))
			return "the module is loaded, but " DEVICE
			       " is not here; give it to this container (docker run --device " DEVICE
			       ")";
		return "the module is not loaded, so there is no " DEVICE
		       "; run \"sudo modprobe pinpool\", after \"sudo make install\" in pinpool's source";
	case EACCES:
		return DEVICE
			" exists, but this user may not open it; run \"sudo usermod -aG pinpool $USER\" and log in again";
	case EPERM:
		return DEVICE
			" exists, but this container or service may not open it; allow the device (docker run --device " DEVICE
			", or systemd's DeviceAllow=)";
	default:
		return NULL;
	}
}

static int open_device(void)
{
	int fd = open(DEVICE, O_RDWR | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/*
 * A module without PINPOOL_FEATURE_TRIM refuses a member that offers to follow
 * changes of segments. Takes that offer out of @arg, and returns whether it had one.
 */
static bool withdraw_following(unsigned int command, void *arg)
{
	struct pinpool_ioc_plain *plain = arg;
	uint32_t flag = 0;

	if (command == PINPOOL_IOC_CREATE)
		flag = plain->flags & PINPOOL_CREATE_FOLLOW;
	else if (command == PINPOOL_IOC_JOIN)
		flag = plain->flags & PINPOOL_JOIN_FOLLOW;
	plain->flags &= ~flag;
	return flag;
}

static int control(int fd, unsigned int command, void *arg)
{
	int result = ioctl(fd, command, arg);

	if (result < 0 && errno == EINVAL && withdraw_following(command, arg))
		result = ioctl(fd, command, arg);
	if (result >= 0)
		return result;
	return errno == ENOBUFS ? pp_module_blame(fd, command, arg) : -errno;
}

/* Makes @fd the connection's descriptor, or closes it. */
static int adopt(struct module_conn *m, int fd)
{
	m->conn.poll_fd = fd;
	return pp_fd_keep(&m->kept, &m->conn.poll_fd);
}

static int module_open(struct pp_conn **conn)
{
	int fd = open_device();
	struct module_conn *m;

	if (fd < 0) {
		const char *trouble = pp_module_trouble(fd);

		if (!trouble)
			return pp_fail_call(fd, "open " DEVICE);
		return pp_fail(fd, "cannot use the module: %s", trouble);
	}
	m = calloc(1, sizeof(*m));
	if (!m) {
		close(fd);
		return pp_fail_no_memory();
	}
	if (adopt(m, fd)) {
		free(m);
		return pp_fail_call(errno, "open " DEVICE);
	}
	m->conn.backend = &pp_module_backend;
	pthread_mutex_init(&m->lock, NULL);
	*conn = &m->conn;
	return 0;
}

static int ask_self(int fd, struct pinpool_ioc_self *self)
{
	*self = (struct pinpool_ioc_self){ .size = sizeof(*self) };
	return control(fd, PINPOOL_IOC_SELF, self);
}

static int map_this_process(void)
{
	atomic_uint *none = NULL;
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int err = 0;

	if (page == MAP_FAILED)
		return pp_blame_mapping(getpagesize());
	if (madvise(page, 1, MADV_WIPEONFORK))
		err = -errno;
	if (err || !atomic_compare_exchange_strong(&this_process, &none, page))
		munmap(page, 1);
	return err;
}

static int note_process(struct module_conn *m)
{
	int err = this_process ? 0 : map_this_process();
	unsigned int wiped = 0;

	if (err)
		return err;
	atomic_compare_exchange_strong(this_process, &wiped, ++last_process);
	m->process = *this_process;
	return 0;
}

/*
 * Follows each call that makes a member. The first release of the module has no
 * anchors, and a security module may forbid the mapping. The member works
 * without one, for as long as its descriptor is open.
 */
static int map_anchor(struct module_conn *m)
{
	int err = ask_self(m->conn.poll_fd, &m->self) ?: note_process(m);
	void *page;

	if (err)
		return err;
	m->closes = 0;
	page = mmap(NULL, 1, PROT_READ, MAP_SHARED, m->conn.poll_fd, 0);
	m->anchor = page == MAP_FAILED ? NULL : page;
	if (m->anchor || errno == ENODEV || errno == EACCES)
		return 0;
	return errno == ENOBUFS ? pp_module_blame(m->conn.poll_fd,
						  PINPOOL_IOC_JOIN, NULL) :
				  pp_blame_mapping(getpagesize());
}

static bool is_member(const struct module_conn *m)
{
	return m->process && m->process == *this_process;
}

static bool is_anchored(const struct module_conn *m)
{
	return m->anchor && is_member(m);
}

/* A second copy of the library in this process may have reused the number. */
static bool has_descriptor(const struct module_conn *m)
{
	struct pinpool_ioc_self self;

	return pp_fd_is_ours(&m->kept) && !ask_self(m->conn.poll_fd, &self) &&
	       self.pool == m->self.pool && self.member == m->self.member;
}

static int resume(struct module_conn *m)
{
	struct pinpool_ioc_resume arg = { .size = sizeof(arg),
					  .anchor = (uintptr_t)m->anchor };
	int device, fd;

	pp_fd_forget(&m->kept);
	if (!m->anchor)
		return -ENOTCONN;
	device = open_device();
	if (device < 0)
		return pp_module_trouble(device) ? -ENOTCONN : device;
	fd = control(device, PINPOOL_IOC_RESUME, &arg);
	close(device);
	return fd < 0 ? fd : adopt(m, fd);
}

/* Gets the member a new descriptor if the program has closed its own. */
static PP_COLD int check_descriptor(struct module_conn *m)
{
	unsigned int closes;
	int ret;

	pthread_mutex_lock(&m->lock);
	closes = m->anchor ? *m->anchor : 0;
	ret = has_descriptor(m) ? 0 : resume(m);
	if (!ret)
		m->closes = closes;
	pthread_mutex_unlock(&m->lock);
	return ret;
}

static int module_call(struct pp_conn *conn, unsigned int command, void *arg)
{
	struct module_conn *m = (struct module_conn *)conn;
	int result;

	if (pp_unlikely(is_anchored(m) && *m->anchor != m->closes)) {
		result = check_descriptor(m);
		if (result)
			return result;
	}
	result = control(conn->poll_fd, command, arg);
	if (pp_unlikely(command == PINPOOL_IOC_CREATE))
		return result ?: map_anchor(m);

	/* A close goes uncounted without an anchor, or if it unshares the table. */
	if (pp_unlikely(result == -EBADF || result == -ENOTTY) && is_member(m))
		return check_descriptor(m) ?:
					     control(conn->poll_fd, command, arg);
	return result;
}

static int module_join(struct pp_conn *conn, struct pinpool_ioc_join *arg,
		       uint64_t hint)
{
	int err = control(conn->poll_fd, PINPOOL_IOC_JOIN, arg) ?:
			  map_anchor((struct module_conn *)conn);

	(void)hint;
	return err ? pp_fail_join(err, arg->pool) : 0;
}

/* Returns a new member's descriptor, or -ENOTCONN if the old one is not ours. */
static int rejoin_by_descriptor(struct module_conn *m, unsigned int flags)
{
	struct pinpool_ioc_plain arg = { .size = sizeof(arg), .flags = flags };
	struct pinpool_ioc_self self;
	int fd;

	if (!pp_fd_is_ours(&m->kept))
		return -ENOTCONN;
	fd = control(m->conn.poll_fd, PINPOOL_IOC_REJOIN, &arg);
	if (fd < 0 || (!ask_self(fd, &self) && self.pool == m->self.pool))
		return fd;
	close(fd);
	return -ENOTCONN;
}

static int rejoin_by_secret(struct module_conn *m, unsigned int flags)
{
	bool read_only = m->self.state & PINPOOL_MEMBER_READ_ONLY;
	struct pinpool_ioc_join arg = { .size = sizeof(arg),
					.flags = flags,
					.pool = m->self.pool };
	int err, fd = open_device();

	if (fd < 0)
		return pp_module_trouble(fd) ? -ENOTCONN : fd;
	memcpy(arg.secret, read_only ? m->self.secret_ro : m->self.secret_rw,
	       sizeof(arg.secret));
	err = control(fd, PINPOOL_IOC_JOIN, &arg);
	if (err)
		close(fd);
	return err ?: fd;
}

static int module_rejoin(struct pp_conn *conn, unsigned int flags)
{
	struct module_conn *m = (struct module_conn *)conn;
	int fd = rejoin_by_descriptor(m, flags);

	if (fd == -ENOTCONN) {
		pp_fd_forget(&m->kept);
		fd = rejoin_by_secret(m, flags);
	}
	if (fd < 0)
		return fd;
	/* An earlier attempt may have joined, and then failed further on. */
	if (is_anchored(m))
		munmap(m->anchor, 1);
	m->anchor = NULL;
	pp_fd_close(&m->kept);
	pthread_mutex_init(&m->lock, NULL);
	return adopt(m, fd) ?: map_anchor(m);
}

/*
 * Closing a descriptor makes the member leave at once, even if a child has a
 * copy of it. So one that the program has closed is got back first.
 */
static void module_close(struct pp_conn *conn)
{
	struct module_conn *m = (struct module_conn *)conn;

	if (is_anchored(m)) {
		if (*m->anchor != m->closes)
			check_descriptor(m);
		munmap(m->anchor, 1);
	}
	pp_fd_close(&m->kept);
	free(m);
}

const struct pp_backend pp_module_backend = {
	.id = PINPOOL_BACKEND_MODULE,
	.name = "module",
	.open = module_open,
	.call = module_call,
	.join = module_join,
	.rejoin = module_rejoin,
	.close = module_close,
};
