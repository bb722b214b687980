// SPDX-License-Identifier: MIT
#include "module.h"

#include <errno.h>
#include <libkmod.h>
#include <stdio.h>
#include <string.h>

#define MODULE_NAME "pinpool"

/* Holds its own reference on the context. NULL and errno on failure. */
static struct kmod_module *open_module(const char *path)
{
	struct kmod_ctx *context = must(kmod_new(NULL, NULL));
	struct kmod_module *module;
	int err;

	/* The callers word their errors. */
	kmod_set_log_priority(context, 0);
	if (path)
		err = kmod_module_new_from_path(context, path, &module);
	else
		err = kmod_module_new_from_name(context, MODULE_NAME, &module);
	kmod_unref(context);
	errno = -err;
	return err ? NULL : module;
}

/* depmod's index may outlive the file. */
static const char *installed_path(const struct kmod_module *module)
{
	const char *path = kmod_module_get_path(module);

	return path && exists(path) ? path : NULL;
}

void module_describe(struct module_file *file)
{
	struct kmod_module *module = must(open_module(NULL));
	const char *path = installed_path(module);
	struct kmod_list *info = NULL, *item;

	memset(file, 0, sizeof(*file));
	if (path) {
		snprintf(file->path, sizeof(file->path), "%s", path);
		kmod_module_get_info(module, &info);
	}
	for (item = info; item; item = kmod_list_next(info, item)) {
		const char *key = kmod_module_info_get_key(item);
		char *to = NULL;

		if (!strcmp(key, "version"))
			to = file->version;
		else if (!strcmp(key, "srcversion"))
			to = file->srcversion;
		else if (!strcmp(key, "signer"))
			to = file->signer;
		else if (!strcmp(key, "sig_id"))
			file->is_signed = true;
		if (to)
			snprintf(to, LINE_MAX_SIZE, "%s",
				 kmod_module_info_get_value(item));
	}
	kmod_module_info_free_list(info);
	kmod_module_unref(module);
}

/* The kernel calls a file that is no module at all an invalid argument. */
static bool is_module(const struct kmod_module *module)
{
	struct kmod_list *info = NULL;
	int count = kmod_module_get_info(module, &info);

	kmod_module_info_free_list(info);
	return count > 0;
}

int module_load(const char *path, const char *options)
{
	struct kmod_module *module = open_module(path);
	int err;

	if (!module)
		return -errno;
	if (strcmp(kmod_module_get_name(module), MODULE_NAME) != 0 ||
	    (path && !is_module(module)))
		err = -ENOEXEC;
	else if (path)
		err = kmod_module_insert_module(module, 0, options);
	else if (!installed_path(module))
		err = -ENOPKG;
	else
		err = kmod_module_probe_insert_module(module, 0, options, NULL,
						      NULL, NULL);
	kmod_module_unref(module);
	return err;
}

int module_unload(void)
{
	struct kmod_module *module = must(open_module(NULL));
	int err = kmod_module_remove_module(module, 0);

	kmod_module_unref(module);
	return err;
}
