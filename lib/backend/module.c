// SPDX-License-Identifier: MIT
/* The back end that passes each call to /dev/pinpool. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/errors.h"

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

static int module_call(struct pp_conn *conn, unsigned int command, void *arg)
{
	int result = ioctl(conn->poll_fd, command, arg);

	return result < 0 ? -errno : result;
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
