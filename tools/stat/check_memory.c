// SPDX-License-Identifier: MIT
/* Can memory be had: huge pages, the module's limits, the cgroup, the host? */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/room.h"
#include "check.h"
#include "host.h"
#include "limit.h"
#include "text.h"

#define SHMEM_ENABLED PP_THP_DIR "/shmem_enabled"

/* The size of reserved pages that suits most pools, on every architecture. */
#define HUGE_PAGE (2 * PP_MIB)

/* Less room than this is too little for the pools that programs make. */
#define LITTLE_ROOM (256 * PP_MIB)

static bool nearly_full(uint64_t used, uint64_t max)
{
	return used >= max - max / 10;
}

struct reserve {
	uint64_t bytes, spare; /* of all page sizes */
	uint64_t sparest; /* the page size with most to spare */
};

static struct reserve read_reserve(void)
{
	struct reserve reserve = { 0 };
	uint64_t size, most = 0;

	for (size = getpagesize(); size <= PINPOOL_SIZE_MAX; size *= 2) {
		struct hugetlb pages = hugetlb_of(size);

		reserve.bytes += pages.reserved;
		reserve.spare += pages.spare;
		if (pages.spare > most) {
			most = pages.spare;
			reserve.sparest = size;
		}
	}
	return reserve;
}

/*
 * Advises reserving another GiB. vm.nr_hugepages would not do: it counts pages
 * of the default size, which is 512 MiB where base pages are 64 KiB.
 */
static void advise_reserving(struct checkup *checkup)
{
	struct hugetlb pages = hugetlb_of(HUGE_PAGE);
	char *path = format(HUGETLB_DIR "/nr_hugepages",
			    (uint64_t)(HUGE_PAGE / PP_KIB));
	char *count = format("%" PRIu64,
			     (uint64_t)((pages.reserved + PP_GIB) / HUGE_PAGE));

	remedy_write(checkup, count, path);
	free(count);
	free(path);
}

static void check_huge_pages(struct checkup *checkup,
			     const struct reserve *reserve)
{
	struct pinpool_system system = { .sz = sizeof(system) };
	const char *shmem = READ_LINE(SHMEM_ENABLED);
	bool usable = pp_thp_size();
	bool thp = usable && !strstr(shmem, "[deny]") &&
		   (pinpool_get_system(&system) || system.thp);

	checkup->check = "huge-pages";
	if (thp && !reserve->bytes) {
		finding(checkup, VERDICT_OK,
			"transparent ones, which need no reserving");
	} else if (thp || reserve->spare) {
		finding(checkup, VERDICT_OK, "%s%s spare of %s reserved",
			thp ? "transparent ones, and " : "",
			HUMAN_SIZE(reserve->spare), HUMAN_SIZE(reserve->bytes));
	} else if (usable) {
		remedy_write(checkup, "advise", SHMEM_ENABLED);
		finding(checkup, VERDICT_WARN,
			"transparent ones are off for shared memory, and no reserved one is spare");
	} else {
		advise_reserving(checkup);
		finding(checkup, VERDICT_WARN,
			"this kernel has no transparent ones for shared memory, and no reserved one is spare, so pools get pages of %s",
			HUMAN_SIZE(getpagesize()));
	}
}

static void warn_of_limit(struct checkup *checkup,
			  const struct limit_kind *kind,
			  const struct limit_use *use)
{
	uint64_t raised = 2 * pp_max(pp_max(use->max, use->used), 1);

	if (!kind->in_bytes) {
		remedy(checkup, "%spinpool-ctl limits %s=%" PRIu64, sudo(),
		       kind->name, raised);
		finding(checkup, VERDICT_WARN,
			"%" PRIu64 " of %s=%" PRIu64 " are in use", use->used,
			kind->name, use->max);
		return;
	}
	/* Pinned memory cannot be reclaimed, so the host must keep some. */
	raised = pp_min(pp_max(raised, PP_GIB), meminfo("MemTotal:") / 10 * 9);
	if (nearly_full(use->used, raised))
		remedy(checkup, "%spinpool-stat --pools  # then remove one",
		       sudo());
	else
		remedy(checkup, "%spinpool-ctl limits %s=%" PRIu64 "M", sudo(),
		       kind->name, (uint64_t)(raised / PP_MIB));
	finding(checkup, VERDICT_WARN, "%s of %s=%s is in use",
		HUMAN_SIZE(use->used), kind->name, HUMAN_SIZE(use->max));
}

/* Only memfd pools count against it. */
static void check_memlock(struct checkup *checkup)
{
	struct rlimit limit;

	checkup->check = "memlock";
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || has_capability(CAP_IPC_LOCK)) {
		finding(checkup, VERDICT_OK, "memfd pools can be locked");
		return;
	}
	remedy(checkup, "%sprlimit --memlock=unlimited --pid $$", sudo());
	finding(checkup,
		limit.rlim_cur < LITTLE_ROOM ? VERDICT_WARN : VERDICT_OK,
		"memfd pools past %s are not locked, and can be swapped out",
		HUMAN_SIZE(limit.rlim_cur));
}

static void warn_of_quota(struct checkup *checkup, const char *cgroup,
			  const char *name, uint64_t used, uint64_t max)
{
	if (max == PINPOOL_NO_QUOTA || !nearly_full(used, max))
		return;
	remedy(checkup, "%spinpool-ctl quota CGROUP %s=SIZE", sudo(), name);
	finding(checkup, VERDICT_WARN,
		"%s of the %s that the quota %s of %s allows is in use",
		HUMAN_SIZE(used), HUMAN_SIZE(max), name, cgroup);
}

static void check_quotas(struct checkup *checkup)
{
	struct records quotas = module_records(PINPOOL_LIST_QUOTAS);
	const struct pinpool_quota_rec *rec;

	for_each_record(rec, quotas) {
		warn_of_quota(checkup, rec->cgroup, "max_bytes", rec->bytes,
			      rec->max_bytes);
		warn_of_quota(checkup, rec->cgroup, "max_persistent_bytes",
			      rec->persistent_bytes, rec->max_persistent_bytes);
	}
	free(quotas.items);
}

static void check_limits(struct checkup *checkup)
{
	size_t before = checkup->table.rows, i;
	struct limit_use uses[LIMIT_COUNT];
	struct pinpool_ioc_info info;
	struct records pools = module_pools(&info);

	if (pools.error) {
		free(pools.items);
		check_memlock(checkup);
		return;
	}
	measure_limits(&info, &pools, uses);
	free(pools.items);
	checkup->check = "limits";
	for (i = 0; i < LIMIT_COUNT; i++)
		if (!uses[i].absent && nearly_full(uses[i].used, uses[i].max))
			warn_of_limit(checkup, &limit_kinds[i], &uses[i]);
	check_quotas(checkup);
	if (checkup->table.rows == before)
		finding(checkup, VERDICT_OK,
			"%s of %s pinned, and no limit is near",
			HUMAN_SIZE(info.bytes), HUMAN_SIZE(info.max_bytes));
}

/* The file that sets @limit, in this process's cgroup or above it, or NULL. */
static char *find_cgroup_limit(uint64_t limit)
{
	static const char *const files[][2] = {
		{ "/sys/fs/cgroup", "memory.max" },
		{ "/sys/fs/cgroup", "memory.high" },
		{ "/sys/fs/cgroup/memory", "memory.limit_in_bytes" },
	};
	char *cgroup = cgroup_of(getpid()), *path = NULL;

	while (cgroup && !path) {
		char *slash = strrchr(cgroup, '/');
		uint64_t value;
		size_t i;

		for (i = 0; i < PP_ARRAY_SIZE(files) && !path; i++)
			if (pp_read_number(&value, "%s%s/%s", files[i][0],
					   cgroup, files[i][1]) &&
			    value == limit)
				path = format("%s%s/%s", files[i][0], cgroup,
					      files[i][1]);
		if (!slash)
			break;
		*slash = '\0';
	}
	free(cgroup);
	return path;
}

static void check_cgroup(struct checkup *checkup)
{
	uint64_t limit, room = pp_cgroup_headroom(&limit);
	char *path, *raised;

	checkup->check = "cgroup";
	if (room == UINT64_MAX) {
		finding(checkup, VERDICT_OK, "no memory limit");
		return;
	}
	path = find_cgroup_limit(limit);
	raised = format("%" PRIu64 "M",
			(uint64_t)(pp_max(2 * limit, PP_GIB) / PP_MIB));
	if (path)
		remedy_write(checkup, raised, path);
	else
		remedy(checkup,
		       "docker update --memory %s CONTAINER  # outside",
		       raised);
	finding(checkup,
		room < pp_max(LITTLE_ROOM, limit / 10) ? VERDICT_WARN :
							 VERDICT_OK,
		"pools made here can take %s more of its %s", HUMAN_SIZE(room),
		HUMAN_SIZE(limit));
	free(raised);
	free(path);
}

static void check_host_memory(struct checkup *checkup,
			      const struct reserve *reserve)
{
	uint64_t total = meminfo("MemTotal:"), room = meminfo("MemAvailable:");
	bool is_short = room < total / 20;

	checkup->check = "memory";
	if (is_short && reserve->spare > room) {
		uint64_t size = reserve->sparest;
		struct hugetlb pages = hugetlb_of(size);
		char *path = format(HUGETLB_DIR "/nr_hugepages",
				    (uint64_t)(size / PP_KIB));
		char *keep =
			format("%" PRIu64,
			       pp_excess(pages.reserved, pages.spare) / size);

		remedy_write(checkup, keep, path);
		finding(checkup, VERDICT_WARN,
			"%s of %s is available, while %s of reserved huge pages lies unused",
			HUMAN_SIZE(room), HUMAN_SIZE(total),
			HUMAN_SIZE(reserve->spare));
		free(keep);
		free(path);
		return;
	}
	remedy(checkup, "%spinpool-stat --pools --members  # who holds it",
	       sudo());
	finding(checkup, is_short ? VERDICT_WARN : VERDICT_OK,
		"%s of %s is available", HUMAN_SIZE(room), HUMAN_SIZE(total));
}

void check_memory(struct checkup *checkup)
{
	struct reserve reserve = read_reserve();

	check_huge_pages(checkup, &reserve);
	check_limits(checkup);
	check_cgroup(checkup);
	check_host_memory(checkup, &reserve);
}
