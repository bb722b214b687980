/* SPDX-License-Identifier: MIT */
/*
 * What the client and the daemon share. Each call is one SOCK_SEQPACKET
 * connection that carries one packet each way. docs/formats.md has the
 * format.
 */
#ifndef PP_RPC_H
#define PP_RPC_H

#include <pinpool/rpc.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "name/name.h"

#define PP_RPC_SUFFIX ".sock"

/*
 * Copies and checks a caller's struct pinpool_message, treating NULL as empty.
 * Sets the error message on failure.
 */
int pp_rpc_load(struct pinpool_message *message,
		const struct pinpool_message *from, bool sending,
		const char *call);

/*
 * These three return 0 or a negative errno, and set no error message.
 *
 * A nonzero @refusal is a positive errno to send instead of a message, and the
 * peer's pp_rpc_receive() fails with it. That call also fails with ECONNRESET
 * if the peer has closed, EMSGSIZE if the message does not fit, EMFILE if its
 * descriptor was lost, and EPROTO if it is malformed.
 */
int pp_rpc_send(int fd, const struct pinpool_message *message, int refusal);
int pp_rpc_receive(int fd, struct pinpool_message *to, int flags);
int pp_rpc_peer(int fd, struct ucred *peer);

/*
 * Waits until @fd is readable. Returns 0, -ETIMEDOUT or -EINTR, and sets no
 * error message.
 */
int pp_rpc_wait(int fd, uint64_t deadline);

/*
 * Connects to the socket at @name, if the PP_NAME_* flags in @how trust its
 * owner. On failure it returns NULL, and sets errno and the error message.
 * errno is ECONNREFUSED if the socket is missing or nobody is listening.
 */
struct pp_clofork *pp_rpc_connect(const struct pp_name *name, unsigned int how,
				  uint64_t deadline);

#endif /* PP_RPC_H */
