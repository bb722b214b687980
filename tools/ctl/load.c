// SPDX-License-Identifier: MIT
/* Loading and unloading the module. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "ctl.h"
#include "module.h"

#define POOLS_SHOWN 10

/* The module's last reference goes a moment after its last pool. */
#define UNLOAD_WAIT_MS 2000
#define UNLOAD_POLL_MS 20

static const char *load_error(int error)
{
	switch (error) {
	case ENOPKG:
		return "none is installed for this kernel";
	case ENOSYS:
		return "this kernel cannot load modules";
	case EPERM:
		return has_capability(CAP_SYS_MODULE) ?
			       "the kernel is locked down" :
			       "that takes root, outside any container";
	case ENOKEY:
	case EKEYREJECTED:
		return "it is not signed with a key that the kernel trusts";
	case ENOEXEC:
		return "it is not a pinpool.ko that was built for this kernel";
	case EINVAL:
		return "the kernel refused it or one of the limits, and dmesg says why";
	default:
		return strerror(error);
	}
}

int run_load_module(struct request *request)
{
	char *options = limit_options(request);
	int err = module_is_loaded() ? -EEXIST :
				       module_load(request->module, options);

	free(options);
	if (err && err != -EEXIST)
		die("cannot load %s: %s; see pinpool-stat --check",
		    request->module ? request->module : "the module",
		    load_error(-err));
	/* An install command of modprobe.d may have run in its place. */
	if (!module_is_loaded())
		die("the module was not loaded; see what 'modprobe --show-depends pinpool' runs");
	if (err && request->module)
		die("cannot load %s: pinpool is loaded already; unload it first",
		    request->module);
	tell(request, "pinpool %s %s", READ_LINE(MODULE_DIR "/version"),
	     err ? "was loaded already" : "is loaded");
	if (err && request->count)
		set_limits(request);
	return EXIT_SUCCESS;
}

/* Dies if a pool keeps the module. */
static void refuse_if_pools(void)
{
	const struct pinpool_pool_rec *pool;
	struct pinpool_ioc_info info;
	struct records pools = module_pools(&info);
	size_t shown = 0;

	for_each_record(pool, pools)
		if (shown++ < POOLS_SHOWN)
			complain("pool %" PRIu64
				 " '%s' has %s and %u member%s%s",
				 (uint64_t)pool->id, pool->name,
				 HUMAN_SIZE(pool->size), pool->members,
				 plural(pool->members),
				 pool->state & PINPOOL_POOL_PERSISTENT ?
					 ", and is persistent" :
					 "");
	free(pools.items);
	if (shown)
		die("cannot unload the module while it has %zu pool%s; end the processes that 'pinpool-stat --members' shows, and run 'pinpool-ctl remove --id ID' on persistent pools",
		    shown, plural(shown));
}

int run_unload_module(struct request *request)
{
	uint64_t deadline;
	int err;

	if (!module_is_loaded()) {
		tell(request, "pinpool was not loaded");
		return EXIT_SUCCESS;
	}
	err = module_unload();
	if (err == -EAGAIN) {
		wait_until_freed(0);
		refuse_if_pools();
	}
	for (deadline = now_ms() + UNLOAD_WAIT_MS;
	     err == -EAGAIN && now_ms() < deadline; err = module_unload())
		poll(NULL, 0, UNLOAD_POLL_MS);
	if (err == -EAGAIN)
		die("cannot unload the module: a process has " DEVICE_PATH
		    " open; 'fuser -v " DEVICE_PATH "' shows which");
	if (err && err != -ENOENT)
		die("cannot unload the module: %s", load_error(-err));
	tell(request, "pinpool is unloaded");
	return EXIT_SUCCESS;
}
