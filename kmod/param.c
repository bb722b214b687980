// SPDX-License-Identifier: GPL-2.0
/* The module's parameters, which are its limits. */

#include <linux/ctype.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/moduleparam.h>

#include "account.h"

struct pinpool_byte_limits pinpool_max_bytes;

static int byte_limit_set(const char *text, const struct kernel_param *param)
{
	static const char units[] = "KMGTP";
	size_t digits = strspn(text, "0123456789");
	struct pinpool_byte_limit *limit = param->arg;
	const char *rest = text + digits;
	unsigned int shift = 0;
	char number[21];
	const char *unit;
	u64 max;
	int ret;

	/* memparse() would read "010" as octal, and overflow silently. */
	if (digits >= sizeof(number))
		return -ERANGE;
	strscpy(number, text, digits + 1);
	ret = kstrtou64(number, 10, &max);
	if (ret)
		return ret;

	unit = *rest ? strchr(units, toupper(*rest)) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		rest++;
	}
	if (!sysfs_streq(rest, ""))
		return -EINVAL;
	if (max > U64_MAX >> shift)
		return -ERANGE;

	WRITE_ONCE(limit->max, max << shift);
	limit->chosen = true;
	return 0;
}

static int byte_limit_get(char *text, const struct kernel_param *param)
{
	const struct pinpool_byte_limit *limit = param->arg;

	return scnprintf(text, PAGE_SIZE, "%llu\n", READ_ONCE(limit->max));
}

static const struct kernel_param_ops byte_limit_ops = {
	.set = byte_limit_set,
	.get = byte_limit_get,
};

module_param_cb(max_bytes, &byte_limit_ops,
		&pinpool_max_bytes.host[PINPOOL_PINNED], 0644);
MODULE_PARM_DESC(max_bytes, "Pinned bytes in all (90% of RAM)");
module_param_cb(max_user_bytes, &byte_limit_ops, &pinpool_max_bytes.user, 0644);
MODULE_PARM_DESC(max_user_bytes, "Pinned bytes of one user (80% of RAM)");
module_param_cb(max_persistent_bytes, &byte_limit_ops,
		&pinpool_max_bytes.host[PINPOOL_PERSISTENT], 0644);
MODULE_PARM_DESC(max_persistent_bytes, "Persistent bytes (50% of RAM)");
module_param_cb(max_user_kernel_bytes, &byte_limit_ops,
		&pinpool_max_bytes.user_kernel, 0644);
MODULE_PARM_DESC(max_user_kernel_bytes,
		 "Kernel memory of one user's objects (10% of RAM)");
module_param_cb(max_container_bytes, &byte_limit_ops,
		&pinpool_max_bytes.container[PINPOOL_PINNED], 0644);
MODULE_PARM_DESC(max_container_bytes,
		 "Pinned bytes of one container (all of RAM)");
module_param_cb(max_container_persistent_bytes, &byte_limit_ops,
		&pinpool_max_bytes.container[PINPOOL_PERSISTENT], 0644);
MODULE_PARM_DESC(max_container_persistent_bytes,
		 "Persistent bytes of one container (all of RAM)");

struct pinpool_table_limits pinpool_max = {
	.pools = 1 << 16,
	.members = 1 << 12,
	.buffers = 1 << 24,
	.tickets = 1 << 24,
	.labels = 1 << 16,
	.segments = 1 << 16,
};

module_param_named(max_pools, pinpool_max.pools, uint, 0644);
MODULE_PARM_DESC(max_pools, "Pools of one user (65536)");
module_param_named(max_members, pinpool_max.members, uint, 0644);
MODULE_PARM_DESC(max_members, "Members of one pool (4096)");
module_param_named(max_buffers, pinpool_max.buffers, uint, 0644);
MODULE_PARM_DESC(max_buffers, "Buffers of one pool (16777216)");
module_param_named(max_tickets, pinpool_max.tickets, uint, 0644);
MODULE_PARM_DESC(max_tickets, "Unclaimed tickets of one pool (16777216)");
module_param_named(max_labels, pinpool_max.labels, uint, 0644);
MODULE_PARM_DESC(max_labels, "Labels of one pool (65536)");
module_param_named(max_segments, pinpool_max.segments, uint, 0644);
MODULE_PARM_DESC(max_segments, "Segments of one pool (65536)");

static void __init set_default(struct pinpool_byte_limit *limit,
			       unsigned int percent)
{
	kernel_param_lock(THIS_MODULE);
	if (!limit->chosen)
		limit->max = (totalram_pages() * percent / 100) << PAGE_SHIFT;
	kernel_param_unlock(THIS_MODULE);
}

void __init pinpool_param_init(void)
{
	set_default(&pinpool_max_bytes.host[PINPOOL_PINNED], 90);
	set_default(&pinpool_max_bytes.user, 80);
	set_default(&pinpool_max_bytes.host[PINPOOL_PERSISTENT], 50);
	set_default(&pinpool_max_bytes.user_kernel, 10);
	set_default(&pinpool_max_bytes.container[PINPOOL_PINNED], 100);
	set_default(&pinpool_max_bytes.container[PINPOOL_PERSISTENT], 100);
}
