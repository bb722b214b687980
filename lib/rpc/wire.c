// SPDX-License-Identifier: MIT
/* One message as one packet. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/args.h"
#include "base/util.h"
#include "rpc/rpc.h"

#define MAGIC "ppr1"
#define ERRNO_MAX 4095

struct header {
	char magic[4];
	uint32_t refusal;
};

union control {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(sizeof(int))];
};

int pp_rpc_load(struct pinpool_message *message,
		const struct pinpool_message *from, bool sending,
		const char *call)
{
	int err = pp_sized_load(message, from, sizeof(*message), call);

	if (err)
		return err;
	if (message->len && !message->data)
		return pp_fail(EINVAL, "a message has len %zu but no data",
			       message->len);
	if (sending && message->len > PINPOOL_MESSAGE_MAX)
		return pp_fail(
			EMSGSIZE,
			"cannot send %zu bytes: a message has at most %d; put the data in a buffer, and send its ticket",
			message->len, PINPOOL_MESSAGE_MAX);
	return 0;
}

int pp_rpc_send(int fd, const struct pinpool_message *message, int refusal)
{
	struct header header = { MAGIC, refusal };
	struct iovec parts[2] = { { &header, sizeof(header) } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = 2 };
	union control control = { 0 };

	if (message)
		parts[1] = (struct iovec){ message->data, message->len };
	if (message && message->fd && *message->fd != -1) {
		packet.msg_control = &control;
		packet.msg_controllen = sizeof(control);
		control.align.cmsg_level = SOL_SOCKET;
		control.align.cmsg_type = SCM_RIGHTS;
		control.align.cmsg_len = CMSG_LEN(sizeof(int));
		memcpy(CMSG_DATA(&control.align), message->fd, sizeof(int));
	}
	/* The socket is new, so its buffer has room for the largest packet. */
	return sendmsg(fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno :
								       0;
}

/*
 * Returns the first descriptor in @packet, or -1, and closes any others. The
 * control buffer's padding leaves room for more than one.
 */
static int take_descriptor(struct msghdr *packet)
{
	struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
	int fd, first = -1;
	size_t at;

	if (!rights || rights->cmsg_type != SCM_RIGHTS)
		return -1;
	for (at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(fd)) {
		memcpy(&fd, CMSG_DATA(rights) + at, sizeof(fd));
		if (at)
			close(fd);
		else
			first = fd;
	}
	return first;
}

static int check_packet(const struct header *header, size_t len, int flags,
			bool lost_descriptor)
{
	if (!len)
		return -ECONNRESET;
	if (len < sizeof(*header) ||
	    memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0 ||
	    header->refusal > ERRNO_MAX)
		return -EPROTO;
	if (header->refusal)
		return -(int)header->refusal;
	if (flags & MSG_TRUNC)
		return -EMSGSIZE;
	return lost_descriptor ? -EMFILE : 0;
}

int pp_rpc_peer(int fd, struct ucred *peer)
{
	socklen_t size = sizeof(*peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) ? -errno :
								      0;
}

int pp_rpc_receive(int fd, struct pinpool_message *to, int flags)
{
	struct header header;
	struct iovec parts[2] = {
		{ &header, sizeof(header) },
		{ to->data, to->len },
	};
	union control control;
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = 2,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	struct ucred peer;
	int err, passed;
	ssize_t len;

	len = recvmsg(fd, &packet, flags | MSG_CMSG_CLOEXEC);
	if (len < 0)
		return -errno;
	passed = take_descriptor(&packet);
	err = check_packet(&header, len, packet.msg_flags,
			   to->fd && passed < 0 &&
				   (packet.msg_flags & MSG_CTRUNC));
	if (!err)
		err = pp_rpc_peer(fd, &peer);
	if (passed >= 0 && (err || !to->fd))
		close(passed);
	if (err)
		return err;

	to->len = len - sizeof(header);
	to->pid = peer.pid;
	to->uid = peer.uid;
	if (to->fd)
		*to->fd = passed;
	return 0;
}

int pp_rpc_wait(int fd, uint64_t deadline)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	struct timespec timeout = pp_timespec(pp_excess(deadline, pp_now()));
	int ready;

	ready = ppoll(&wanted, 1,
		      deadline == PINPOOL_NO_DEADLINE ? NULL : &timeout, NULL);
	if (ready < 0)
		return -errno;
	return ready ? 0 : -ETIMEDOUT;
}
