// SPDX-License-Identifier: MIT
#include "cgroups.h"

#include <regex.h>
#include <string.h>

char *cgroup_name(const char *path)
{
	/* Docker, Podman, containerd and CRI-O all use ids of 64 digits. */
	static const char *const patterns[] = {
		"^.*[/-]([0-9a-f]{12})[0-9a-f]{52}([./]|$)",
		"^.*/([^/]+\\.(service|scope))(/|$)",
		"/([^/]+)$",
	};
	static regex_t compiled[PP_ARRAY_SIZE(patterns)];
	regmatch_t match[2];
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(patterns); i++) {
		if (!compiled[i].re_nsub &&
		    regcomp(&compiled[i], patterns[i], REG_EXTENDED))
			die("out of memory");
		if (!regexec(&compiled[i], path, PP_ARRAY_SIZE(match), match,
			     0))
			return must(strndup(path + match[1].rm_so,
					    match[1].rm_eo - match[1].rm_so));
	}
	return format("%s", path);
}

static const struct column columns[] = {
	{ "PINNED", "bytes", 0, "memory pinned in the cgroup and below it",
	  "pinpool_quota_used_bytes" },
	{ "MAX", "max_bytes", 0, "the quota of pinned memory",
	  "pinpool_quota_max_bytes" },
	{ "USE%", "used_percent", COLUMN_BAR, "PINNED as a share of MAX",
	  NULL },
	{ "PERSISTENT", "persistent_bytes", 0,
	  "memory made persistent in the cgroup and below it",
	  "pinpool_quota_persistent_bytes" },
	{ "MAX-PERSISTENT", "max_persistent_bytes", 0,
	  "the quota of persistent memory",
	  "pinpool_quota_max_persistent_bytes" },
	{ "CGROUP", "cgroup", COLUMN_NAME | COLUMN_LABEL,
	  "path of the cgroup, as the host sees it", NULL },
};

const struct layout quotas_layout = { "quotas", columns, PP_ARRAY_SIZE(columns),
				      NULL };

static struct cell if_limited(uint64_t max, struct cell cell)
{
	return cell_if(max != PINPOOL_NO_QUOTA, cell);
}

void add_quota_rows(struct table *table, const struct records *quotas)
{
	const struct pinpool_quota_rec *rec;

	for_each_record(rec, *quotas)
		TABLE_ADD(table, columns, BYTES(rec->bytes),
			  if_limited(rec->max_bytes, BYTES(rec->max_bytes)),
			  if_limited(rec->max_bytes,
				     percent_of(rec->bytes, rec->max_bytes)),
			  BYTES(rec->persistent_bytes),
			  if_limited(rec->max_persistent_bytes,
				     BYTES(rec->max_persistent_bytes)),
			  TEXT(rec->cgroup));
}
