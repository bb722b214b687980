// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "base/util.h"

/* A test overrides this, to read a fake /proc. */
#ifndef PROC_SELF
#define PROC_SELF "/proc/self"
#endif

#define CGROUP_MARGIN (4 * PP_MIB)

/* cgroup v1 shows "no limit" as a number near the largest. */
#define UNLIMITED (1ULL << 62)

struct cgroup {
	char dir[PATH_MAX];
	size_t top; /* the length of the mount point in @dir */
	bool v1;
	bool counts_hugetlb; /* the memory controller is charged for those too */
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

/*
 * Returns the caller's cgroup path for @controller, from @text, which holds
 * /proc/self/cgroup. Returns NULL if there is none.
 */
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

/*
 * Fills @cgroup and returns true if this line of mountinfo has @path under it.
 */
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
	cgroup->counts_hugetlb = strstr(tail, "memory_hugetlb_accounting");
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

/* Returns the limit in the file that is named after @prefix, or UNLIMITED. */
static uint64_t read_limit(const struct cgroup *cgroup, const char *prefix,
			   const char *v2_name)
{
	uint64_t limit = UNLIMITED;

	pp_read_number(&limit, "%s/%s.%s", cgroup->dir, prefix,
		       cgroup->v1 ? "limit_in_bytes" : v2_name);
	return pp_min(limit, UNLIMITED);
}

static uint64_t read_use(const struct cgroup *cgroup, const char *prefix)
{
	uint64_t used = 0;

	pp_read_number(&used, "%s/%s.%s", cgroup->dir, prefix,
		       cgroup->v1 ? "usage_in_bytes" : "current");
	return used;
}

static uint64_t read_stat(const struct cgroup *cgroup, const char *first,
			  const char *second)
{
	char stat[8192];

	pp_read_text(stat, sizeof(stat), "%s/memory.stat", cgroup->dir);
	return pp_text_field(stat, first) +
	       (second ? pp_text_field(stat, second) : 0);
}

static uint64_t memory_left(const struct cgroup *cgroup,
			    const struct pp_bounds *bounds, uint64_t limit)
{
	uint64_t used = read_use(cgroup, "memory"), cache;
	uint64_t left = pp_less_margin(bounds, pp_excess(limit, used),
				       CGROUP_MARGIN);

	if (left > bounds->enough)
		return left;
	cache = cgroup->v1 ? read_stat(cgroup, "total_active_file",
				       "total_inactive_file") :
			     read_stat(cgroup, "active_file", "inactive_file");
	return pp_less_margin(bounds, pp_excess(limit, pp_excess(used, cache)),
			      CGROUP_MARGIN);
}

/* Returns false if neither this cgroup nor one above it has a limit. */
static bool add_memory_bound(const struct cgroup *cgroup,
			     struct pp_bounds *bounds)
{
	uint64_t limit = read_limit(cgroup, "memory", "max"), other;
	uint64_t cause = PINPOOL_CAUSE_CGROUP;
	struct stat folder = { 0 };

	if (cgroup->v1) {
		/* This also covers ancestors that the mount does not show. */
		other = read_stat(cgroup, "hierarchical_memory_limit", NULL) ?:
				limit;
	} else {
		other = read_limit(cgroup, "memory", "high");
		if (other < limit)
			cause = PINPOOL_CAUSE_CGROUP_HIGH;
	}
	limit = pp_min(limit, other);
	if (limit == UNLIMITED)
		return !cgroup->v1;

	stat(cgroup->dir, &folder);
	pp_bounds_add(
		bounds,
		(struct pp_bound){
			.left = { cause, memory_left(cgroup, bounds, limit),
				  limit },
			.at_best = pp_less_margin(bounds, limit, CGROUP_MARGIN),
			.scope = PP_SCOPE_CGROUP + folder.st_ino,
		});
	return true;
}

void pp_cgroup_memory_bounds(struct pp_bounds *bounds, bool hugetlb)
{
	struct cgroup cgroup;

	if (!find_cgroup(&cgroup, "memory") ||
	    (hugetlb && !cgroup.counts_hugetlb))
		return;
	while (add_memory_bound(&cgroup, bounds) && go_up(&cgroup))
		continue;
}

static void add_hugetlb_bound(const struct cgroup *cgroup,
			      struct pp_bounds *bounds, const char *prefix)
{
	uint64_t limit = read_limit(cgroup, prefix, "max");

	if (limit == UNLIMITED)
		return;
	pp_bounds_add(bounds,
		      (struct pp_bound){
			      .left = { PP_CAUSE_HUGETLB_CGROUP,
					pp_excess(limit,
						  read_use(cgroup, prefix)),
					limit },
			      .at_best = limit,
		      });
}

/* The files are like hugetlb.2MB.max, and hugetlb.2MB.rsvd.max for reservations. */
void pp_cgroup_hugetlb_bounds(struct pp_bounds *bounds, uint64_t page_size)
{
	unsigned int unit = page_size >= PP_GIB ? 3 :
			    page_size >= PP_MIB ? 2 :
						  1;
	char pages[32], reservations[40];
	struct cgroup cgroup;
	bool more;

	snprintf(pages, sizeof(pages), "hugetlb.%" PRIu64 "%cB",
		 page_size >> (10 * unit), " KMG"[unit]);
	snprintf(reservations, sizeof(reservations), "%s.rsvd", pages);
	for (more = find_cgroup(&cgroup, "hugetlb"); more;
	     more = go_up(&cgroup)) {
		add_hugetlb_bound(&cgroup, bounds, pages);
		add_hugetlb_bound(&cgroup, bounds, reservations);
	}
}

uint64_t pp_cgroup_headroom(uint64_t *limit)
{
	struct pp_bounds bounds = { .enough = UINT64_MAX };
	struct pp_bound least;

	pp_cgroup_memory_bounds(&bounds, false);
	least = pp_bounds_tightest(&bounds, 0);
	if (limit)
		*limit = least.left.limit;
	return least.left.available;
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
