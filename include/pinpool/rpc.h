/* SPDX-License-Identifier: MIT */
/*
 * Request and reply between a worker and a daemon that it finds by name. Names
 * are as for pinpool_open(), and a daemon may share its name with a pool. None
 * of this needs the module.
 */
#ifndef PINPOOL_RPC_H
#define PINPOOL_RPC_H

#include <pinpool/named.h>

#define PINPOOL_MESSAGE_MAX 65536

struct pinpool_server; /* a daemon's hold on its name */
struct pinpool_request; /* a caller that waits for its reply */

struct pinpool_message {
	size_t sz;
	void *data;
	size_t len; /* receiving: the room at @data, then the length */
	/*
	 * Sending: a descriptor to pass, unless NULL or -1. Receiving: gets the
	 * one that came, or -1; if NULL, one that comes is closed.
	 */
	int *fd;
	uint32_t pid, uid; /* receiving: the peer's, as the kernel knows them */
};

/*
 * Sends @request and waits for @reply; either may be NULL for an empty one.
 * ECONNREFUSED: no such daemon. ECONNRESET: it died or stopped before replying.
 * EMSGSIZE: a message did not fit. ETIMEDOUT. Flags: ANY_OWNER.
 */
PINPOOL_API int pinpool_call(const char *name,
			     const struct pinpool_message *request,
			     unsigned int flags, int timeout_ms,
			     struct pinpool_message *reply);

/*
 * Takes the name, even from a dead daemon; EADDRINUSE if a live one has it.
 * @mode says who may call, 0 meaning 0600. A forked child does not serve.
 */
PINPOOL_API struct pinpool_server *pinpool_serve(const char *name,
						 unsigned int mode);

/* Polls readable when pinpool_receive() has work. Neither read nor close it. */
PINPOOL_API int pinpool_server_fd(const struct pinpool_server *server);

/* Gives up the name. Requests already received stay valid. NULL is allowed. */
PINPOOL_API void pinpool_server_close(struct pinpool_server *server);

/*
 * The next request, or ETIMEDOUT. One that does not fit @message is turned away
 * and its caller told. No caller, however slow, holds up another.
 */
PINPOOL_API struct pinpool_request *pinpool_receive(
	struct pinpool_server *server, int timeout_ms,
	struct pinpool_message *message);

/*
 * Answers, with nothing if @reply is NULL, and never waits. Frees @request even
 * if it fails. EPIPE if the caller has died or given up.
 */
PINPOOL_API int pinpool_reply(struct pinpool_request *request,
			      const struct pinpool_message *reply);

#endif /* PINPOOL_RPC_H */
