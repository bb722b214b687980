/* SPDX-License-Identifier: MIT */
/* The module's file, and loading it, through libkmod. */
#ifndef TOOLS_MODULE_H
#define TOOLS_MODULE_H

#include <limits.h>

#include "host.h"

/* What is installed for the running kernel. What it lacks is "". */
struct module_file {
	char path[PATH_MAX];
	char version[LINE_MAX_SIZE];
	char srcversion[LINE_MAX_SIZE]; /* a hash of its source */
	char signer[LINE_MAX_SIZE];
	bool is_signed;
};

void module_describe(struct module_file *file);

/*
 * As modprobe does, or with a @path as insmod does. These return 0 or a
 * negative errno, which is ENOPKG if no module is installed.
 */
int module_load(const char *path, const char *options);
int module_unload(void);

#endif /* TOOLS_MODULE_H */
