/* SPDX-License-Identifier: MIT */
/*
 * How the library reaches a pool. The interface is the ioctl contract of
 * <linux/pinpool.h>: the module back end passes each call to the kernel, and
 * the memfd back end carries it out in the process.
 *
 * The operations return a negative errno on failure. Only open() and join()
 * also set the message for pinpool_last_error(). For the others, the caller
 * sets it.
 */
#ifndef PP_BACKEND_H
#define PP_BACKEND_H

#include <linux/pinpool.h>
#include <pinpool/base.h>
#include <stdatomic.h>
#include <stdbool.h>

/*
 * Puts the first contents into a new pool's pages. The memfd back end calls
 * @fill from the threads of a growth, once for each range, as soon as the kernel
 * has zeroed that. The module never calls it.
 */
struct pp_filler {
	void (*fill)(struct pp_filler *filler, char *data, uint64_t offset,
		     size_t len);
	/* @fill adds the bytes that it wrote, and each growth starts from 0 */
	atomic_uint_least64_t done;
};

/*
 * A connection: one open of /dev/pinpool, or the memfd equivalent. A back end
 * embeds this struct in its own state.
 */
struct pp_conn {
	const struct pp_backend *backend;
	int poll_fd; /* readable while an event is pending; -1 on memfd */
	uint64_t hint; /* tells another process where to find this member */

	/*
	 * The copy of a file needs few tables, and memfd can keep those in the
	 * file of its data. Set the first before CREATE; the second is the result.
	 */
	bool wants_one_file, one_file;
	bool wants_keys; /* before CREATE: memfd sizes its tables for a cache */
	struct pp_filler *filler; /* only while the pool is being made */
};

struct pp_backend {
	enum pinpool_backend id;
	const char *name;

	/* Opens a connection that has not yet joined or created a pool. */
	int (*open)(struct pp_conn **conn);

	/*
	 * Runs any ioctl except JOIN and REJOIN. It is thread-safe. The memfd
	 * back end returns -EOPNOTSUPP for ioctls that need the module.
	 */
	int (*call)(struct pp_conn *conn, unsigned int command, void *arg);

	/*
	 * Joins the pool that @arg names. @hint comes from the ticket, and is
	 * the conn->hint of the process that made the ticket.
	 */
	int (*join)(struct pp_conn *conn, struct pinpool_ioc_join *arg,
		    uint64_t hint);

	/*
	 * In a forked child, turns the inherited @conn into a new member that
	 * belongs to the child. @flags are PINPOOL_JOIN_*.
	 */
	int (*rejoin)(struct pp_conn *conn, unsigned int flags);

	/*
	 * Leaves the pool and frees @conn. If @conn was inherited through
	 * fork() and has not rejoined, the parent stays a member.
	 */
	void (*close)(struct pp_conn *conn);
};

extern const struct pp_backend pp_module_backend;
extern const struct pp_backend pp_memfd_backend;

/*
 * Returns a message that explains @err, an errno from opening /dev/pinpool, and
 * says how to fix it. Returns NULL if @err does not mean that the module is
 * missing or forbidden (EMFILE, for example).
 */
const char *pp_module_trouble(int err);

/* Notes the limit for which @command got ENOBUFS on @fd. Returns -ENOBUFS. */
int pp_module_blame(int fd, unsigned int command, const void *arg);

#endif /* PP_BACKEND_H */
