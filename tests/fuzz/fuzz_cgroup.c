// SPDX-License-Identifier: MIT
/*
 * Whatever the cgroup's files say, the room left is within the limit and there
 * is a CPU. Form feeds cut the input into the files below, in that order.
 */
#include <stdarg.h>
#include <stdio.h>

#include "fuzz.h"
#include "base/util.h"

static const char *const names[] = {
	"/cgroup",
	"/mountinfo",
	"/memory.max",
	"/memory.current",
	"/memory.stat",
	"/memory.limit_in_bytes",
	"/memory.usage_in_bytes",
	"/cpu.max",
	"/cpu.cfs_quota_us",
	"/cpu.cfs_period_us",
};

static char *files[PP_ARRAY_SIZE(names)];

/* Every directory has the same files, so the input never reaches a real one. */
static char *contents(const char *path)
{
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(names); i++)
		if (!strcmp(strrchr(path, '/'), names[i]))
			return files[i];
	return NULL;
}

static FILE *open_file(const char *path, const char *mode)
{
	char *text = contents(path);

	return text && *text ? fmemopen(text, strlen(text), mode) : NULL;
}

__attribute__((format(printf, 1, 0))) static const char *find(const char *fmt,
							      va_list args)
{
	char path[8192];

	vsnprintf(path, sizeof(path), fmt, args);
	return contents(path);
}

__attribute__((format(printf, 3, 4))) static int read_text(char *text,
							   size_t size,
							   const char *fmt, ...)
{
	const char *found;
	va_list args;

	va_start(args, fmt);
	found = find(fmt, args);
	va_end(args);
	snprintf(text, size, "%s", found ?: "");
	return found ? (int)strlen(text) : -ENOENT;
}

__attribute__((format(printf, 2, 3))) static bool read_number(uint64_t *value,
							      const char *fmt,
							      ...)
{
	const char *found;
	va_list args;

	va_start(args, fmt);
	found = find(fmt, args);
	va_end(args);
	if (!found || *found < '0' || *found > '9')
		return false;
	*value = strtoull(found, NULL, 10);
	return true;
}

#define fopen open_file
#define pp_read_text read_text
#define pp_read_number read_number
#include "base/cgroup.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = text_of(data, size), *rest = text;
	uint64_t room, limit;
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(files); i++)
		files[i] = strsep(&rest, "\f");
	room = pp_cgroup_headroom(&limit);
	assert(room == UINT64_MAX ? !limit : room <= limit);
	assert(pp_usable_cpus() >= 1);
	free(text);
	return 0;
}
