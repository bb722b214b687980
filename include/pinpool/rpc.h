/* SPDX-License-Identifier: MIT */
/*
 * Requests and replies between a process and a daemon that it finds by name.
 * These calls use Unix sockets, and need neither a pool nor the module.
 */
#ifndef PINPOOL_RPC_H
#define PINPOOL_RPC_H

#include <pinpool/named.h>

/* The most bytes in one request or reply. */
#define PINPOOL_MESSAGE_MAX 65536

/* An opaque handle for a daemon's name and listening socket. */
struct pinpool_server;

/* An opaque handle for a request whose sender is waiting for the reply. */
struct pinpool_request;

/**
 * struct pinpool_message - a request or a reply
 * @sz: Set by the caller to the size of this struct.
 * @data: The caller's memory, which holds the bytes to send or receives the
 *     bytes that arrive. It may be NULL if @len is 0.
 * @len: When sending, the length of the message, at most PINPOOL_MESSAGE_MAX.
 *     When receiving, the caller sets it to the room at @data, and the library
 *     changes it to the length that arrived.
 * @fd: NULL, or a pointer to a file descriptor. When sending, the receiver gets
 *     a duplicate of that descriptor unless it is -1, and the sender keeps its
 *     own. When receiving, the library stores the descriptor that arrived,
 *     which the caller must close, or -1. If @fd is NULL, a descriptor that
 *     arrives is closed.
 * @pid: When receiving, the sender's process id, as the kernel reports it.
 * @uid: When receiving, the sender's user id, as the kernel reports it.
 *
 * pinpool_call(), pinpool_receive() and pinpool_reply() take it. To pass more
 * than 64 KiB, put the data in a buffer and send its ticket.
 */
struct pinpool_message {
	size_t sz;
	void *data;
	size_t len;
	int *fd;
	uint32_t pid, uid;
};

/**
 * pinpool_call() - send a request to a daemon and wait for its reply
 * @name: The name that the daemon gave to pinpool_serve().
 * @request: The &struct pinpool_message to send, or NULL for an empty one.
 * @flags: 0, or PINPOOL_ANY_OWNER to accept a daemon that runs as neither the
 *     caller nor root.
 * @timeout_ms: How long to wait for the reply, or PINPOOL_FOREVER. A timeout of
 *     0 gives the daemon no time to answer.
 * @reply: The &struct pinpool_message that receives the reply, or NULL if the
 *     reply is empty.
 *
 * After ECONNRESET, ETIMEDOUT or EINTR, or if the reply did not fit, the daemon
 * may still have acted on the request.
 *
 * Context: Waits up to @timeout_ms. A forked child may call it.
 * Return: 0, or a negative errno. The caller owns any descriptor that came with
 * the reply.
 * Errors: Those of pinpool_name_path(). Also:
 * * %ECONNREFUSED - No daemon serves that name.
 * * %ECONNRESET - The daemon died or stopped before it replied.
 * * %ETIMEDOUT - The timeout passed.
 * * %EINTR - A signal handler interrupted the wait. SA_RESTART prevents this
 *   only with PINPOOL_FOREVER.
 * * %EMSGSIZE - The request or the reply is longer than PINPOOL_MESSAGE_MAX, or
 *   than the room that its receiver gave it.
 * * %EACCES - The daemon's mode does not let this user call it.
 * * %EPERM - The daemon runs as neither the caller nor root.
 * * %EMFILE - This process or the daemon has run out of file descriptors.
 * * %EBADF - The descriptor in @request is not open.
 * * %EPROTO - The other end does not speak this library's protocol.
 * * %EBADMSG - The file at the daemon's path is not a socket.
 * * %ELOOP - That file is a symbolic link.
 * * %EMLINK - That file has more than one hard link.
 * * %EINVAL - A message has a length but no data, or a flag is not accepted.
 */
PINPOOL_API int pinpool_call(const char *name,
			     const struct pinpool_message *request,
			     unsigned int flags, int timeout_ms,
			     struct pinpool_message *reply);

/**
 * pinpool_serve() - start serving requests under a name
 * @name: The daemon's name, which follows the rules in pinpool_name_path(). A
 *     pool may have the same name.
 * @mode: The permissions of the socket, which decide who may call. They must
 *     let the owner read and write. 0 means 0600.
 *
 * Creates the socket NAME.sock and the lock file NAME.sock.lock. If a daemon of
 * the same user has died and left them behind, they are taken over. The call
 * starts no thread: take requests with pinpool_receive().
 *
 * Context: Blocks only on the file system. A forked child does not inherit the
 * server, so call this after daemon(3).
 * Return: A server that the caller closes with pinpool_server_close(), or NULL
 * with errno set.
 * Errors: Those of pinpool_name_path(), and those of the file system that holds
 * the name. Also:
 * * %EADDRINUSE - A running daemon has that name.
 * * %EACCES - The caller may not create the files, or read an existing lock
 *   file.
 * * %EPERM - The existing files belong to another user.
 * * %EEXIST - The path of the lock file is the name of a pool.
 * * %EBADMSG - Some other kind of file is at one of the two paths.
 * * %ELOOP - One of the two paths is a symbolic link.
 * * %EMLINK - One of the two files has more than one hard link.
 * * %EINVAL - @mode is invalid.
 */
PINPOOL_API struct pinpool_server *pinpool_serve(const char *name,
						 unsigned int mode);

/**
 * pinpool_server_fd() - get a descriptor to poll for requests
 * @server: The server.
 *
 * The descriptor polls as readable when pinpool_receive() has work to do. That
 * work may turn out not to be a request, so call pinpool_receive() with a
 * timeout of 0 and expect ETIMEDOUT at times.
 *
 * Context: Does not block. A forked child cannot use its parent's server.
 * Return: A file descriptor, or a negative errno. The descriptor belongs to the
 * server: do not read or close it.
 * Errors:
 * * %EINVAL - @server is NULL.
 * * %EBADF - @server was inherited through fork().
 */
PINPOOL_API int pinpool_server_fd(const struct pinpool_server *server);

/**
 * pinpool_server_close() - stop serving and give up the name
 * @server: The server, which is freed. No thread may still be receiving from
 *     it. NULL is a no-op.
 *
 * Deletes the socket and the lock file. Requests that pinpool_receive() has
 * already returned stay valid, and still need pinpool_reply(). Other callers
 * that are waiting get ECONNRESET.
 *
 * Context: Blocks only on the file system. A forked child may close a server
 * that it inherited, which does not affect its parent.
 */
PINPOOL_API void pinpool_server_close(struct pinpool_server *server);

/**
 * pinpool_receive() - take the next request from a server
 * @server: The server.
 * @timeout_ms: How long to wait. 0 does not wait, and PINPOOL_FOREVER waits
 *     without limit.
 * @message: The &struct pinpool_message that receives the request, or NULL to
 *     accept only empty requests.
 *
 * A request that does not fit in @message is skipped, and its caller gets
 * EMSGSIZE. A request whose caller has already died or given up is skipped too.
 * A slow caller never delays the others. Several threads may receive from one
 * server.
 *
 * Context: Waits up to @timeout_ms. A forked child cannot use its parent's
 * server.
 * Return: A request, or NULL with errno set. The caller must pass the request
 * to pinpool_reply(), which frees it, and owns any descriptor that came with
 * it.
 * Errors:
 * * %ETIMEDOUT - No request came in time, or none was waiting and @timeout_ms
 *   is 0.
 * * %EINTR - A signal handler interrupted the wait, even one with SA_RESTART.
 * * %EINVAL - @server is NULL, or @message has a length but no data.
 * * %EBADF - @server was inherited through fork().
 */
PINPOOL_API struct pinpool_request *pinpool_receive(
	struct pinpool_server *server, int timeout_ms,
	struct pinpool_message *message);

/**
 * pinpool_reply() - answer a request and free it
 * @request: A request from pinpool_receive(). It is freed even if the call
 *     fails.
 * @reply: The &struct pinpool_message to send, or NULL for an empty one.
 *
 * Any thread may reply, and requests may be answered in any order.
 *
 * Context: Does not block. A forked child cannot answer its parent's requests.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EPIPE - The process that sent the request has died or given up.
 * * %EMSGSIZE - @reply is longer than PINPOOL_MESSAGE_MAX. The process that
 *   sent the request gets the same error.
 * * %EBADF - The descriptor in @reply is not open, or @request was inherited
 *   through fork().
 * * %EINVAL - @request is NULL, or @reply has a length but no data.
 */
PINPOOL_API int pinpool_reply(struct pinpool_request *request,
			      const struct pinpool_message *reply);

#endif /* PINPOOL_RPC_H */
