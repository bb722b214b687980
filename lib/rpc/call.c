// SPDX-License-Identifier: MIT
/* The client's side of a request. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/args.h"
#include "base/util.h"
#include "base/wait.h"
#include "rpc/rpc.h"

#define US_PER_S 1000000

static int fail_call(int err, const struct pp_name *name)
{
	const char *cause;

	switch (-err) {
	case ENOENT:
	case ECONNREFUSED:
		err = -ECONNREFUSED;
		cause = "no daemon serves that name; start it, or try again once it has restarted";
		break;
	case EPIPE:
	case ECONNRESET:
		err = -ECONNRESET;
		cause = "it died or stopped before it replied, and may have acted on the request";
		break;
	case EAGAIN:
	case ETIMEDOUT:
		err = -ETIMEDOUT;
		cause = "it did not take the call in time";
		break;
	case EACCES:
		cause = "you may not write to its socket; join its group, or have it serve with a mode such as 0660";
		break;
	case EMSGSIZE:
		cause = "the request or the reply is larger than the room that its receiver gave it";
		break;
	case EMFILE:
		cause = "it or this process is out of file descriptors; raise ulimit -n";
		break;
	case EPROTO:
	case EPROTOTYPE:
		err = -EPROTO;
		cause = "it does not speak this library's protocol";
		break;
	default:
		return pp_fail_call(err, "call the daemon at %s", name->shown);
	}
	return pp_fail(err, "cannot call the daemon at %s: %s", name->shown,
		       cause);
}

/* Applies @deadline to connect(), which waits while the backlog is full. */
static int limit_connect(int fd, uint64_t deadline)
{
	/* Add 1, because a timeout of zero would mean no limit. */
	uint64_t us = pp_excess(deadline, pp_now()) / 1000 + 1;
	const struct timeval limit = {
		.tv_sec = (time_t)(us / US_PER_S),
		.tv_usec = (suseconds_t)(us % US_PER_S),
	};

	if (deadline == PINPOOL_NO_DEADLINE)
		return 0;
	return setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

static int connect_to(int fd, const struct pp_name *name, unsigned int how,
		      uint64_t deadline)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t len = strlen(name->path);
	struct stat st;
	int err, node;

	node = open(name->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (node < 0)
		return fail_call(-errno, name);
	if (len < sizeof(address.sun_path))
		memcpy(address.sun_path, name->path, len);
	else
		snprintf(address.sun_path, sizeof(address.sun_path),
			 "/proc/thread-self/fd/%d", node);

	err = fstat(node, &st) ? fail_call(-errno, name) :
				 pp_name_check_file(name, &st, S_IFSOCK, how);
	if (!err && (limit_connect(fd, deadline) ||
		     connect(fd, (struct sockaddr *)&address, sizeof(address))))
		err = fail_call(-errno, name);
	close(node);
	return err;
}

struct pp_clofork *pp_rpc_connect(const struct pp_name *name, unsigned int how,
				  uint64_t deadline)
{
	struct pp_clofork *link;

	link = pp_clofork(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
	if (!link) {
		fail_call(-errno, name);
		return NULL;
	}
	if (connect_to(link->fd, name, how, deadline)) {
		pp_clofork_close(link);
		return NULL;
	}
	return link;
}

static int fail_late(const struct pp_name *name, pid_t daemon)
{
	return pp_fail(
		ETIMEDOUT,
		"cannot call the daemon at %s: %s did not reply in time, and may yet act on the request",
		name->shown, PP_PROCESS(daemon));
}

/* A daemon that accepts no connection is known by the lock that it holds. */
static pid_t find_daemon(const struct pp_name *name)
{
	struct pp_name claim;
	struct stat st;

	if (pp_name_sibling(&claim, name, name->path + name->base, ".lock") ||
	    lstat(claim.path, &st))
		return 0;
	return pp_name_holder(&st);
}

static int exchange(int fd, const struct pinpool_message *request,
		    struct pinpool_message *reply, uint64_t deadline)
{
	int err = pp_rpc_send(fd, request, 0);

	/* With no deadline, wait in recvmsg(), which honours SA_RESTART. */
	if (!err && deadline != PINPOOL_NO_DEADLINE)
		err = pp_rpc_wait(fd, deadline);
	return err ?: pp_rpc_receive(fd, reply, 0);
}

int pinpool_call(const char *text, const struct pinpool_message *request,
		 unsigned int flags, int timeout_ms,
		 struct pinpool_message *reply)
{
	unsigned int how = flags & PINPOOL_ANY_OWNER ? PP_NAME_ANYONES : 0;
	uint64_t deadline = pp_deadline(timeout_ms);
	struct pinpool_message out, in;
	struct pp_clofork *link;
	struct pp_name name;
	struct ucred daemon;
	int err;

	err = pp_check_flags(flags, PINPOOL_ANY_OWNER, __func__) ?:
		      pp_rpc_load(&out, request, true, __func__) ?:
		      pp_rpc_load(&in, reply, false, __func__)	 ?:
		      pp_name_locate(&name, text, PP_RPC_SUFFIX);
	if (err)
		return err;
	link = pp_rpc_connect(&name, how, deadline);
	if (!link)
		return errno == ETIMEDOUT ?
			       fail_late(&name, find_daemon(&name)) :
			       -errno;

	/*
	 * Check the peer too: the socket may have been replaced since fstat().
	 */
	err = pp_rpc_peer(link->fd, &daemon);
	err = err ? fail_call(err, &name) :
		    pp_name_check_owner(&name, "the daemon at", daemon.uid,
					how);
	if (!err) {
		err = exchange(link->fd, &out, &in, deadline);
		if (err == -ETIMEDOUT)
			fail_late(&name, daemon.pid);
		else if (err)
			err = fail_call(err, &name);
		else
			pp_sized_return(reply, &in);
	}
	pp_clofork_close(link);
	return err;
}
