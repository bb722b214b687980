/* SPDX-License-Identifier: MIT */
/*
 * What caller and daemon share. Each call is one SOCK_SEQPACKET connection that
 * carries one packet each way; docs/coordination.md has the bytes.
 */
#ifndef PP_RPC_H
#define PP_RPC_H

#include <pinpool/rpc.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "name/name.h"

#define PP_RPC_SUFFIX ".sock"

/* Copies and checks a caller's message, NULL being empty. Words the error. */
int pp_rpc_load(struct pinpool_message *message,
		const struct pinpool_message *from, bool sending,
		const char *call);

/*
 * These leave the wording to their callers. A nonzero @refusal is sent instead
 * of a message, and becomes the errno of the peer's pp_rpc_receive(). That also
 * fails with ECONNRESET at the end, and with EMSGSIZE, EMFILE or EPROTO.
 */
int pp_rpc_send(int fd, const struct pinpool_message *message, int refusal);
int pp_rpc_receive(int fd, struct pinpool_message *to, int flags);
int pp_rpc_peer(int fd, struct ucred *peer);

/* Waits until @fd is readable. -ETIMEDOUT or -EINTR, unworded. */
int pp_rpc_wait(int fd, uint64_t deadline);

/*
 * Connects to the socket at @name, if its owner is trusted as @how says. Words
 * the error, which is ECONNREFUSED if nothing is there or nobody listens.
 */
struct pp_clofork *pp_rpc_connect(const struct pp_name *name, unsigned int how,
				  uint64_t deadline);

#endif /* PP_RPC_H */
