// SPDX-License-Identifier: MIT
/* The daemon's side of a request. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/args.h"
#include "base/util.h"
#include "rpc/rpc.h"

/*
 * The most clients that may be connected without having sent a request. One
 * more disconnects the oldest.
 */
#define SILENT_MAX 256
/*
 * pinpool_receive() checks its deadline after this many steps with no request.
 */
#define STEPS_MAX 1024

struct pinpool_request {
	TAILQ_ENTRY(pinpool_request) silent;
	struct pp_clofork *link;
};

TAILQ_HEAD(requests, pinpool_request);

struct pinpool_server {
	struct pp_name socket;
	struct pp_name claim; /* an empty file, locked while the daemon lives */
	struct pp_clofork *listener;
	struct pp_clofork *epoll; /* watches the listener and @silent */
	unsigned int generation; /* of the process that serves */
	bool published;

	pthread_mutex_t lock; /* guards the rest; never held while waiting */
	struct requests silent;
	unsigned int silent_count;
};

static int fail_serve(const struct pinpool_server *server)
{
	return pp_fail(errno, "cannot serve at %s: %m", server->socket.shown);
}

static int fail_in_use(const struct pinpool_server *server)
{
	return pp_fail(
		EADDRINUSE,
		"cannot serve at %s: a running daemon has that name; stop it, or choose another",
		server->socket.shown);
}

static int claim_name(struct pinpool_server *server)
{
	struct pp_clofork *probe;
	int err;

	err = pp_name_acquire(&server->claim,
			      PP_NAME_CREATE | PP_NAME_NOWAIT | PP_NAME_MINE,
			      PP_NAME_DEFAULT_MODE);
	if (err)
		return err == -EWOULDBLOCK ? fail_in_use(server) : err;
	if (!pp_name_is_empty(&server->claim)) {
		pp_name_release(&server->claim);
		return pp_fail(
			EEXIST,
			"cannot serve at %s: %s is the name of a pool; choose another",
			server->socket.shown, server->claim.shown);
	}

	/*
	 * Replace only a dead socket, never a live one or another kind of file.
	 */
	probe = pp_rpc_connect(&server->socket, PP_NAME_MINE, 0);
	pp_clofork_close(probe);
	if (probe || errno == ETIMEDOUT || errno == EPROTO)
		return fail_in_use(server);
	return errno == ECONNREFUSED ? 0 : -errno;
}

/*
 * Binds @fd to @name. sun_path holds only 107 bytes, so a longer path is
 * reached through a descriptor of its folder.
 */
static int bind_to(int fd, const struct pp_name *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t len = strlen(name->path);
	int ret, folder = -1;
	char path[PATH_MAX];

	if (len < sizeof(address.sun_path)) {
		memcpy(address.sun_path, name->path, len);
	} else {
		snprintf(path, sizeof(path), "%.*s", (int)name->base,
			 name->path);
		folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (folder < 0)
			return -1;
		snprintf(address.sun_path, sizeof(address.sun_path),
			 "/proc/thread-self/fd/%d/%.64s", folder,
			 name->path + name->base);
	}
	ret = bind(fd, (struct sockaddr *)&address, sizeof(address));
	if (folder >= 0)
		close(folder);
	return ret;
}

/*
 * Binds the socket under a temporary name, and renames it only once it has its
 * mode and is listening. The temporary name comes from the claim file's inode,
 * so if this daemon is killed, the next one finds and deletes it.
 */
static int publish(struct pinpool_server *server, mode_t mode)
{
	int err, fd = server->listener->fd;
	struct pp_name draft;
	char base[32];

	snprintf(base, sizeof(base), ".socket-%llx",
		 (unsigned long long)server->claim.st.st_ino);
	err = pp_name_sibling(&draft, &server->socket, base, "");
	if (err)
		return err;
	unlink(draft.path);
	if (bind_to(fd, &draft))
		return fail_serve(server);
	if (chmod(draft.path, mode) || listen(fd, SOMAXCONN) ||
	    rename(draft.path, server->socket.path)) {
		err = fail_serve(server);
		unlink(draft.path);
		return err;
	}
	server->published = true;
	return 0;
}

static int watch(struct pinpool_server *server, int fd,
		 struct pinpool_request *request)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = request };

	return epoll_ctl(server->epoll->fd, EPOLL_CTL_ADD, fd, &event);
}

static int start(struct pinpool_server *server, const char *text, mode_t mode)
{
	int type = SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK;
	int err;

	err = pp_name_locate(&server->socket, text, PP_RPC_SUFFIX);
	if (err)
		return err;
	pp_name_anchor(&server->socket);
	err = pp_name_sibling(&server->claim, &server->socket,
			      server->socket.path + server->socket.base,
			      ".lock");
	if (!err)
		err = claim_name(server);
	if (err)
		return err;
	server->listener = pp_clofork(socket(AF_UNIX, type, 0));
	if (!server->listener)
		return fail_serve(server);
	server->epoll = pp_clofork(epoll_create1(EPOLL_CLOEXEC));
	if (!server->epoll || watch(server, server->listener->fd, NULL))
		return fail_serve(server);
	return publish(server, mode);
}

struct pinpool_server *pinpool_serve(const char *name, unsigned int mode)
{
	struct pinpool_server *server;
	int err;

	if (pp_check_mode(mode))
		return NULL;
	server = calloc(1, sizeof(*server));
	if (!server) {
		pp_fail_no_memory();
		return NULL;
	}
	server->generation = pp_generation;
	pthread_mutex_init(&server->lock, NULL);
	TAILQ_INIT(&server->silent);
	err = start(server, name, mode ?: PP_NAME_DEFAULT_MODE);
	if (err) {
		pinpool_server_close(server);
		errno = -err;
		return NULL;
	}
	return server;
}

static bool has_files(const struct pinpool_server *server)
{
	return pp_clofork_fd(server->listener) >= 0 &&
	       pp_clofork_fd(server->epoll) >= 0 &&
	       pp_clofork_fd(server->claim.file) >= 0;
}

static int check_server(const struct pinpool_server *server)
{
	if (!server)
		return pp_fail(EINVAL, "the server is NULL");
	if (server->generation != pp_generation)
		return pp_fail(
			EBADF,
			"cannot serve at %s: that is the parent's name; call pinpool_serve() after fork()",
			server->socket.shown);
	if (!has_files(server))
		return pp_fail(
			EBADF,
			"cannot serve at %s: this process has closed the server's descriptors; close the server, and call pinpool_serve() again",
			server->socket.shown);
	return 0;
}

int pinpool_server_fd(const struct pinpool_server *server)
{
	return check_server(server) ?: server->epoll->fd;
}

static void free_request(struct pinpool_request *request)
{
	pp_clofork_close(request->link);
	free(request);
}

static void unwatch(struct pinpool_server *server,
		    struct pinpool_request *request)
{
	epoll_ctl(pp_clofork_fd(server->epoll), EPOLL_CTL_DEL,
		  pp_clofork_fd(request->link), NULL);
	TAILQ_REMOVE(&server->silent, request, silent);
	server->silent_count--;
}

static void drop_oldest(struct pinpool_server *server)
{
	struct pinpool_request *oldest = TAILQ_FIRST(&server->silent);

	/* The analyser does not see that TAILQ_REMOVE() moves the head on. */
	unwatch(server, oldest); /* NOLINT(clang-analyzer-unix.Malloc) */
	free_request(oldest);
}

void pinpool_server_close(struct pinpool_server *server)
{
	if (!server)
		return;
	/*
	 * A forked child must leave the parent's files alone, and its copy of
	 * @silent may be half updated.
	 */
	if (server->generation == pp_generation) {
		if (server->published && pp_name_is_linked(&server->claim))
			unlink(server->socket.path);
		pp_name_discard(&server->claim);
		while (server->silent_count)
			drop_oldest(server);
	}
	pp_clofork_close(server->epoll);
	pp_clofork_close(server->listener);
	pp_name_release(&server->claim);
	free(server);
}

static int accept_caller(struct pinpool_server *server)
{
	struct pinpool_request *request = malloc(sizeof(*request));
	int err;

	if (!request)
		return -ENOMEM;
	if (server->silent_count == SILENT_MAX)
		drop_oldest(server);
	request->link = pp_clofork(
		accept4(server->listener->fd, NULL, NULL, SOCK_CLOEXEC));
	if (request->link && !watch(server, request->link->fd, request)) {
		TAILQ_INSERT_TAIL(&server->silent, request, silent);
		server->silent_count++;
		return 0;
	}

	err = -errno;
	free_request(request);
	if ((err == -EMFILE || err == -ENFILE) && server->silent_count) {
		drop_oldest(server);
		return 0;
	}
	return err == -EAGAIN || err == -ECONNABORTED ? 0 : err;
}

/*
 * Handles one epoll event without waiting, and sets *@found if that completes a
 * request. Needs server->lock. Returns -EAGAIN if there was no event.
 */
static int step(struct pinpool_server *server, struct pinpool_message *message,
		struct pinpool_request **found)
{
	struct pinpool_request *request;
	struct epoll_event event;
	int err;

	err = epoll_wait(server->epoll->fd, &event, 1, 0);
	if (err <= 0)
		return err ? -errno : -EAGAIN;
	request = event.data.ptr;
	if (!request)
		return accept_caller(server);

	unwatch(server, request);
	/* Discard the request of a client that has died or given up. */
	if (!(event.events & EPOLLHUP)) {
		int fd = pp_clofork_fd(request->link);

		err = pp_rpc_receive(fd, message, MSG_DONTWAIT);
		if (!err) {
			*found = request;
			return 0;
		}
		pp_rpc_send(fd, NULL, -err);
	}
	free_request(request);
	return 0;
}

struct pinpool_request *pinpool_receive(struct pinpool_server *server,
					int timeout_ms,
					struct pinpool_message *message)
{
	uint64_t deadline = pp_deadline(timeout_ms);
	struct pinpool_request *request = NULL;
	struct pinpool_message in;
	unsigned int steps = 0;
	int err;

	if (check_server(server) || pp_rpc_load(&in, message, false, __func__))
		return NULL;
	do {
		pthread_mutex_lock(&server->lock);
		err = step(server, &in, &request);
		pthread_mutex_unlock(&server->lock);
		if (request) {
			pp_sized_return(message, &in);
			return request;
		}
		if (err == -EAGAIN)
			err = pp_rpc_wait(server->epoll->fd, deadline);
		if (!err && ++steps > STEPS_MAX && pp_now() >= deadline)
			err = -ETIMEDOUT;
	} while (!err);
	pp_fail_call(err, "receive a request at %s", server->socket.shown);
	return NULL;
}

int pinpool_reply(struct pinpool_request *request,
		  const struct pinpool_message *reply)
{
	struct pinpool_message out;
	int err;

	if (!request)
		return pp_fail(EINVAL, "cannot reply: the request is NULL");
	err = pp_rpc_load(&out, reply, true, __func__);
	if (!err) {
		err = pp_rpc_send(pp_clofork_fd(request->link), &out, 0);
		if (err == -EPIPE || err == -ECONNRESET)
			err = pp_fail(
				EPIPE,
				"cannot reply: the caller has died or given up");
		else if (err)
			pp_fail_call(err, "reply");
	}
	if (err == -EMSGSIZE)
		pp_rpc_send(pp_clofork_fd(request->link), NULL, EMSGSIZE);
	free_request(request);
	if (err)
		errno = -err;
	return err;
}
