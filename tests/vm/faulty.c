// SPDX-License-Identifier: GPL-2.0
/* A module that misbehaves on request, to show that the runner notices. */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/smp.h>

static char *fault = "";
module_param(fault, charp, 0);

static int *pointer;

static void spin(void *unused)
{
	for (;;)
		cpu_relax();
}

static int __init faulty_init(void)
{
	int i;

	if (!strcmp(fault, "warning"))
		WARN_ON(1);
	if (!strcmp(fault, "oops"))
		return READ_ONCE(*pointer);
	if (!strcmp(fault, "freeze"))
		on_each_cpu(spin, NULL, 0);
	if (!strcmp(fault, "stuck"))
		__module_get(THIS_MODULE);
	if (!strcmp(fault, "use-after-free")) {
		pointer = kzalloc(64, GFP_KERNEL);
		kfree(pointer);
		READ_ONCE(*pointer);
	}
	/* Several, as a stale copy of an address can hide one. */
	for (i = 0; i < 16 && !strcmp(fault, "leak"); i++)
		WRITE_ONCE(pointer, kzalloc(64, GFP_KERNEL));
	return 0;
}
module_init(faulty_init);

static void __exit faulty_exit(void)
{
}
module_exit(faulty_exit);

MODULE_DESCRIPTION("Faults for testing the VM runner");
MODULE_LICENSE("GPL");
