/* SPDX-License-Identifier: MIT */
/*
 * How the library reaches a pool. The interface is the ioctl contract of
 * <linux/pinpool.h>: the module back end passes each call to the kernel, and
 * the memfd back end carries it out in the process.
 *
 * Everything here returns a negative errno on failure. Only open() and join()
 * word the error; the callers of call() do so themselves.
 */
#ifndef PP_BACKEND_H
#define PP_BACKEND_H

#include <linux/pinpool.h>
#include <pinpool/base.h>

/* What one open of /dev/pinpool is. A back end embeds it in its own state. */
struct pp_conn {
	const struct pp_backend *backend;
	int poll_fd; /* readable while an event waits, or -1 */
	uint64_t hint; /* tells another process where to find this member */
};

struct pp_backend {
	enum pinpool_backend id;
	const char *name;

	/* A connection that is not yet a member of anything. */
	int (*open)(struct pp_conn **conn);

	/*
	 * Any ioctl but JOIN and REJOIN, from any thread. EOPNOTSUPP if it
	 * needs the module.
	 */
	int (*call)(struct pp_conn *conn, unsigned int command, void *arg);

	/* @hint comes from the ticket, whose maker took it from its connection. */
	int (*join)(struct pp_conn *conn, struct pinpool_ioc_join *arg,
		    uint64_t hint);

	/*
	 * In a forked child, makes the inherited @conn a member of the child's
	 * own. @flags are PINPOOL_JOIN_*.
	 */
	int (*rejoin)(struct pp_conn *conn, unsigned int flags);

	/* Leaves, unless @conn is an inherited one, and frees it. */
	void (*close)(struct pp_conn *conn);
};

extern const struct pp_backend pp_module_backend;
extern const struct pp_backend pp_memfd_backend;

/*
 * Explains an errno from opening /dev/pinpool, and says what to do about it.
 * Returns NULL unless the errno means that the module cannot be used here.
 */
const char *pp_module_trouble(int err);

#endif /* PP_BACKEND_H */
