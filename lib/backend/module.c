// SPDX-License-Identifier: MIT
/* The back end that passes each call to /dev/pinpool. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/errors.h"
#include "base/util.h"

#define DEVICE "/dev/pinpool"

const char *pp_module_trouble(int err)
{
	switch (abs(err)) {
	case ENOENT:
	case ENODEV:
	case ENXIO:
		if (!access("/sys/module/pinpool", F_OK))
			return "the module is loaded, but " DEVICE
			       " is not here; give it to this container (docker run --device " DEVICE
			       ")";
		return "the module is not loaded, so there is no " DEVICE
		       "; run \"sudo modprobe pinpool\", after \"sudo make install\" in pinpool's source";
	case EACCES:
		return DEVICE
			" exists, but this user may not open it; run \"sudo usermod -aG pinpool $USER\" and log in again";
	case EPERM:
		return DEVICE
			" exists, but this container or service may not open it; allow the device (docker run --device " DEVICE
			", or systemd's DeviceAllow=)";
	default:
		return NULL;
	}
}

static int module_open(struct pp_conn **conn)
{
	int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
	int err = errno;

	if (fd < 0) {
		const char *trouble = pp_module_trouble(err);

		if (!trouble)
			return pp_fail_call(err, "open " DEVICE);
		return pp_fail(err, "cannot use the module: %s", trouble);
	}
	*conn = malloc(sizeof(**conn));
	if (!*conn) {
		close(fd);
		return pp_fail_no_memory();
	}
	**conn = (struct pp_conn){ .backend = &pp_module_backend,
				   .poll_fd = fd };
	return 0;
}

/* No object of the module is larger than this. */
#define OBJECT_MAX (16 * PP_KIB)

static int blame_table(const char *parameter, uint32_t most, const char *what,
		       const char *remedy)
{
	return pp_blame(ENOBUFS,
			"the module's %s allows %" PRIu32
			" %s; %s, or raise " PP_PARAMETERS "/%s",
			parameter, most, what, remedy, parameter);
}

/* ENOBUFS stands for the limit on kernel memory, or the command's own table. */
static PP_COLD int blame_limit(int fd, unsigned int command, const void *arg)
{
	struct pinpool_ioc_info info = { .size = sizeof(info) };

	if (ioctl(fd, PINPOOL_IOC_INFO, &info))
		return -ENOBUFS;
	if (command == PINPOOL_IOC_BATCH)
		command = ((const struct pinpool_ioc_batch *)arg)->command;
	if (command == PINPOOL_IOC_GROW)
		return blame_table("max_segments", info.max_segments,
				   "growths of a pool",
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

static int module_call(struct pp_conn *conn, unsigned int command, void *arg)
{
	int result = ioctl(conn->poll_fd, command, arg);

	if (result >= 0)
		return result;
	return errno == ENOBUFS ? blame_limit(conn->poll_fd, command, arg) :
				  -errno;
}

static int module_join(struct pp_conn *conn, struct pinpool_ioc_join *arg,
		       uint64_t hint)
{
	int err = module_call(conn, PINPOOL_IOC_JOIN, arg);

	(void)hint;
	return err ? pp_fail_join(err, arg->pool) : 0;
}

static int module_rejoin(struct pp_conn *conn, unsigned int flags)
{
	struct pinpool_ioc_plain arg = { .size = sizeof(arg), .flags = flags };
	int fd = module_call(conn, PINPOOL_IOC_REJOIN, &arg);

	if (fd < 0)
		return fd;
	close(conn->poll_fd);
	conn->poll_fd = fd;
	return 0;
}

static void module_close(struct pp_conn *conn)
{
	close(conn->poll_fd);
	free(conn);
}

const struct pp_backend pp_module_backend = {
	.id = PINPOOL_BACKEND_MODULE,
	.name = "module",
	.open = module_open,
	.call = module_call,
	.join = module_join,
	.rejoin = module_rejoin,
	.close = module_close,
};
