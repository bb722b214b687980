// SPDX-License-Identifier: MIT
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cgroup.h"
#include "base/util.h"

/* A test of this file points it at a tree of its own. */
#ifndef PROC_SELF
#define PROC_SELF "/proc/self"
#endif

/* For the page tables, the threads and whatever the caller does next. */
#define MARGIN (4 * PP_MIB)
#define MARGIN_SHIFT 8

/* Version 1 writes "no limit" as a number near the largest. */
#define UNLIMITED (1ULL << 62)

struct cgroup {
	char dir[PATH_MAX];
	size_t top; /* the length of the mount point in @dir */
	bool v1;
};

static bool in_list(const char *list, const char *word)
{
	size_t length = strlen(word);

	for (; list; list = strchr(list, ',')) {
		list += *list == ',';
		if (!strncmp(list, word, length) && strchr(",\n", list[length]))
			return true;
	}
	return false;
}

/* The caller's path in the hierarchy that has @controller, within @text. */
static const char *find_path(char *text, const char *controller, bool *v1)
{
	const char *unified = NULL;
	char *line;

	while ((line = strsep(&text, "\n"))) {
		const char *controllers;

		strsep(&line, ":");
		controllers = strsep(&line, ":");
		if (!line)
			continue;
		*v1 = in_list(controllers, controller);
		if (*v1)
			return line;
		if (!*controllers)
			unified = line;
	}
	return unified;
}

/* mountinfo writes white space and backslashes in octal. */
static char *unescape(char *path)
{
	const char *from = path;
	char *to = path;

	while (*from) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] & 3) << 6 | (from[2] & 7) << 3 |
				       (from[3] & 7));
			from += 4;
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
	return path;
}

/* Fills @cgroup if this line of mountinfo is a mount that shows @path. */
static bool match_mount(struct cgroup *cgroup, char *line, const char *path,
			const char *controller)
{
	const char *type = cgroup->v1 ? " - cgroup " : " - cgroup2 ";
	const char *tail = strstr(line, type);
	char *fields[5];
	size_t i, skip;

	if (!tail ||
	    (cgroup->v1 && !in_list(strrchr(tail, ' ') + 1, controller)))
		return false;
	for (i = 0; i < PP_ARRAY_SIZE(fields); i++) {
		fields[i] = strsep(&line, " ");
		if (!fields[i])
			return false;
	}
	/* A container may see only a subtree, whose root is the fourth field. */
	skip = strcmp(unescape(fields[3]), "/") ? strlen(fields[3]) : 0;
	if (strncmp(path, fields[3], skip) != 0 || !strchr("/", path[skip]))
		return false;
	cgroup->top = strlen(unescape(fields[4]));
	return snprintf(cgroup->dir, sizeof(cgroup->dir), "%s%s", fields[4],
			strcmp(path, "/") ? path + skip : "") < PATH_MAX;
}

static bool find_cgroup(struct cgroup *cgroup, const char *controller)
{
	char text[2 * PATH_MAX];
	bool found = false;
	char *line = NULL;
	const char *path;
	size_t size = 0;
	FILE *mounts;

	if (pp_read_text(text, sizeof(text), "%s/cgroup", PROC_SELF) < 0)
		return false;
	path = find_path(text, controller, &cgroup->v1);
	if (!path)
		return false;
	snprintf(cgroup->dir, sizeof(cgroup->dir), "%s/mountinfo", PROC_SELF);
	mounts = fopen(cgroup->dir, "re");
	if (!mounts)
		return false;
	while (!found && getline(&line, &size, mounts) > 0)
		found = match_mount(cgroup, line, path, controller);
	free(line);
	fclose(mounts);
	return found;
}

static bool go_up(struct cgroup *cgroup)
{
	char *slash = strrchr(cgroup->dir + cgroup->top, '/');

	if (slash)
		*slash = '\0';
	return slash;
}

/* What one level leaves, if it has a limit. */
static uint64_t level_headroom(const struct cgroup *cgroup, uint64_t *limit)
{
	uint64_t used = 0, cache, room;
	const char *dir = cgroup->dir;
	char stat[8192];

	*limit = UNLIMITED;
	pp_read_number(limit, "%s/memory.%s", dir,
		       cgroup->v1 ? "limit_in_bytes" : "max");
	if (*limit >= UNLIMITED && !cgroup->v1)
		return UINT64_MAX;
	pp_read_text(stat, sizeof(stat), "%s/memory.stat", dir);
	if (cgroup->v1) {
		/* This also covers ancestors that the mount does not show. */
		room = pp_text_field(stat, "hierarchical_memory_limit");
		*limit = room ? pp_min(*limit, room) : *limit;
		if (*limit >= UNLIMITED)
			return UINT64_MAX;
		pp_read_number(&used, "%s/memory.usage_in_bytes", dir);
		cache = pp_text_field(stat, "total_active_file") +
			pp_text_field(stat, "total_inactive_file");
	} else {
		pp_read_number(&used, "%s/memory.current", dir);
		cache = pp_text_field(stat, "active_file") +
			pp_text_field(stat, "inactive_file");
	}
	room = pp_excess(*limit, pp_excess(used, cache));
	return pp_excess(room, MARGIN + (room >> MARGIN_SHIFT));
}

uint64_t pp_cgroup_headroom(uint64_t *limit)
{
	uint64_t least = UINT64_MAX, binding = 0;
	struct cgroup cgroup;
	bool more;

	for (more = find_cgroup(&cgroup, "memory"); more;
	     more = go_up(&cgroup)) {
		uint64_t level_limit;
		uint64_t room = level_headroom(&cgroup, &level_limit);

		if (room < least) {
			least = room;
			binding = level_limit;
		}
		/* Version 1 has then said that no ancestor has a limit. */
		if (cgroup.v1 && room == UINT64_MAX)
			break;
	}
	if (limit)
		*limit = binding;
	return least;
}

static uint64_t level_cpus(const struct cgroup *cgroup)
{
	uint64_t quota = 0, period = 0;
	char text[64], *end;

	if (cgroup->v1) {
		if (pp_read_number(&quota, "%s/cpu.cfs_quota_us", cgroup->dir))
			pp_read_number(&period, "%s/cpu.cfs_period_us",
				       cgroup->dir);
	} else {
		pp_read_text(text, sizeof(text), "%s/cpu.max", cgroup->dir);
		quota = strtoull(text, &end, 10);
		period = strtoull(end, NULL, 10);
	}
	return quota && period ? (quota - 1) / period + 1 : UINT64_MAX;
}

unsigned int pp_usable_cpus(void)
{
	cpu_set_t mask[PP_CPUS_MAX / CPU_SETSIZE];
	struct cgroup cgroup;
	uint64_t cpus = 1;
	bool more;

	if (!sched_getaffinity(0, sizeof(mask), mask))
		cpus = CPU_COUNT_S(sizeof(mask), mask);
	for (more = find_cgroup(&cgroup, "cpu"); more; more = go_up(&cgroup))
		cpus = pp_min(cpus, level_cpus(&cgroup));
	return cpus;
}
