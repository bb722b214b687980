/* SPDX-License-Identifier: MIT */
/* Naming the container or unit behind a cgroup, and showing quotas. */
#ifndef TOOLS_CGROUPS_H
#define TOOLS_CGROUPS_H

#include "records.h"
#include "table.h"

/*
 * Returns the name by which people know the cgroup @path, to be freed: its
 * container's short id, or else its systemd unit, or else its last part.
 */
char *cgroup_name(const char *path);

extern const struct layout quotas_layout;

void add_quota_rows(struct table *table, const struct records *quotas);

#endif /* TOOLS_CGROUPS_H */
