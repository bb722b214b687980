// SPDX-License-Identifier: MIT
/* Saying which of the module's limits has refused a call. */
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/errors.h"
#include "base/util.h"

/* No object of the module is larger than this. A member's anchor is a page. */
#define OBJECT_MAX pp_max(16 * PP_KIB, (uint64_t)getpagesize())

static int blame_table(const char *parameter, uint32_t most, const char *what,
		       const char *remedy)
{
	return pp_blame(ENOBUFS,
			"the module's %s allows %" PRIu32
			" %s; %s, or raise " PP_PARAMETERS "/%s",
			parameter, most, what, remedy, parameter);
}

/* ENOBUFS stands for the limit on kernel memory, or the command's own table. */
int pp_module_blame(int fd, unsigned int command, const void *arg)
{
	struct pinpool_ioc_info info = { .size = sizeof(info) };

	if (ioctl(fd, PINPOOL_IOC_INFO, &info))
		return -ENOBUFS;
	if (command == PINPOOL_IOC_BATCH)
		command = ((const struct pinpool_ioc_batch *)arg)->command;
	if (command == PINPOOL_IOC_GROW)
		return blame_table("max_segments", info.max_segments,
				   "segments in a pool",
				   "grow it in larger steps");
	if ((info.features & PINPOOL_FEATURE_ROOM) &&
	    info.user_kernel_bytes + OBJECT_MAX > info.max_user_kernel_bytes)
		return pp_blame(
			ENOBUFS,
			"this user's pools, buffers and tickets take the %s of kernel memory that the module's max_user_kernel_bytes allows; release some (see pinpool-stat), or raise " PP_PARAMETERS
			"/max_user_kernel_bytes",
			PP_BYTES(info.max_user_kernel_bytes));

	switch (command) {
	case PINPOOL_IOC_CREATE:
		return blame_table("max_pools", info.max_pools,
				   "pools for each user",
				   "close some (see pinpool-stat)");
	case PINPOOL_IOC_JOIN:
	case PINPOOL_IOC_REJOIN:
		return blame_table("max_members", info.max_members,
				   "members in a pool", "let some leave");
	case PINPOOL_IOC_ALLOC:
		return blame_table("max_buffers", info.max_buffers,
				   "buffers in a pool", "release some");
	case PINPOOL_IOC_SEND:
		return blame_table("max_tickets", info.max_tickets,
				   "unclaimed tickets in a pool",
				   "claim or revoke some");
	case PINPOOL_IOC_LABEL:
		return blame_table("max_labels", info.max_labels,
				   "labels in a pool", "remove some");
	default:
		return pp_blame(
			ENOBUFS,
			"the module allows a process %d references to one buffer; release some",
			INT32_MAX);
	}
}
