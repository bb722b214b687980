// SPDX-License-Identifier: MIT
/* A packet is refused, or its message is its tail and fits the caller's room. */
#include <unistd.h>

#include "fuzz.h"
#include "rpc/rpc.h"

#define HEADER 8
#define ROOM 100

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char room[ROOM];
	struct pinpool_message message = {
		.sz = sizeof(message),
		.data = room,
		.len = sizeof(room),
	};
	int pair[2], err;

	assert(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	assert(send(pair[0], data, size, 0) == (ssize_t)size);
	err = pp_rpc_receive(pair[1], &message, MSG_DONTWAIT);
	assert(err <= 0 && err > -4096);
	if (!err) {
		assert(message.len == size - HEADER && message.len <= ROOM);
		assert(!memcmp(room, data + HEADER, message.len));
	}
	close(pair[0]);
	close(pair[1]);
	return 0;
}
