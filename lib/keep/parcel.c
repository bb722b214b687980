// SPDX-License-Identifier: MIT
#include <unistd.h>

#include "keep/protocol.h"
#include "rpc/rpc.h"

static int put(int end, int fd)
{
	const struct pinpool_message message = { .fd = &fd };

	return pp_rpc_send(end, &message, 0);
}

int pp_parcel_wrap(const struct pp_memfd_files *files)
{
	int ends[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	err = put(ends[0], files->control) ?: put(ends[0], files->data);
	close(ends[0]);
	if (err)
		close(ends[1]);
	return err ?: ends[1];
}

static int take(int parcel, int *fd)
{
	struct pinpool_message message = { 0 };

	message.fd = fd;
	return pp_rpc_receive(parcel, &message, MSG_DONTWAIT) ?:
		       *fd < 0				      ? -EPROTO :
								0;
}

int pp_parcel_open(int parcel, struct pp_memfd_files *files)
{
	int err;

	*files = (struct pp_memfd_files){ -1, -1 };
	if (parcel < 0)
		return -EPROTO;
	err = take(parcel, &files->control) ?: take(parcel, &files->data);
	close(parcel);
	if (err)
		pp_memfd_close_files(files);
	return err;
}
