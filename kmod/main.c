// SPDX-License-Identifier: GPL-2.0
/* /dev/pinpool: huge-paged, pinned, shared memory with counts that survive. */

#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "pinpool.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

static const struct file_operations pinpool_fops = {
	.owner = THIS_MODULE,
	.open = pinpool_member_open,
	.flush = pinpool_member_flush,
	.release = pinpool_member_release,
	.show_fdinfo = pinpool_member_fdinfo,
	.mmap = pinpool_anchor_mmap,
	.poll = pinpool_poll,
	.unlocked_ioctl = pinpool_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice pinpool_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "pinpool",
	.fops = &pinpool_fops,
	.mode = 0660,
};

static int __init pinpool_init(void)
{
	int ret;

	pinpool_param_init();
	ret = pinpool_backing_init();
	if (ret)
		return ret;
	ret = pinpool_buffer_init();
	if (ret)
		goto err_backing;
	ret = pinpool_ticket_init();
	if (ret)
		goto err_buffer;
	ret = pinpool_cache_init();
	if (ret)
		goto err_ticket;
	ret = pinpool_pool_init();
	if (ret)
		goto err_cache;
	ret = misc_register(&pinpool_device);
	if (ret)
		goto err_pool;
	return 0;

err_pool:
	pinpool_pool_exit();
err_cache:
	pinpool_cache_exit();
err_ticket:
	pinpool_ticket_exit();
err_buffer:
	pinpool_buffer_exit();
err_backing:
	pinpool_backing_exit();
	return ret;
}
module_init(pinpool_init);

static void __exit pinpool_exit(void)
{
	misc_deregister(&pinpool_device);
	pinpool_pool_exit();
	pinpool_quota_exit();
	pinpool_cache_exit();
	pinpool_ticket_exit();
	pinpool_buffer_exit();
	pinpool_backing_exit();
}
module_exit(pinpool_exit);

MODULE_DESCRIPTION("Huge-paged, pinned, shared and counted memory");
MODULE_LICENSE("GPL");
MODULE_VERSION(PINPOOL_VERSION);
