// SPDX-License-Identifier: MIT
/* quota: limits for one cgroup, such as a container's, a pod's or a unit's. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cgroups.h"
#include "ctl.h"

#define PATH_LENGTH_MAX (PINPOOL_CGROUP_SIZE - 2)

/* People paste a line of /proc/PID/cgroup, or a folder's whole path. */
static const char *skip_prefix(const char *text)
{
	static const char *const prefixes[] = { "0::", "/sys/fs/cgroup/memory",
						"/sys/fs/cgroup" };
	size_t i, len;

	for (i = 0; i < PP_ARRAY_SIZE(prefixes); i++) {
		len = strlen(prefixes[i]);
		if (!strncmp(text, prefixes[i], len) &&
		    (!text[len] || text[len] == '/'))
			return text[len] ? text + len : "/";
	}
	return text;
}

/* Writes @text to @path in the form in which the kernel writes paths. */
static void parse_cgroup(char *path, const char *text)
{
	char *copy, *name, *rest;
	size_t len;

	text += strspn(text, " \t");
	copy = format("%s", skip_prefix(text));
	for (len = strlen(copy); len && strchr(" \t\r\n", copy[len - 1]);)
		copy[--len] = '\0';
	if (*copy != '/')
		die_usage(
			"'%.80s' is not a cgroup's path, such as /system.slice/a.service; pinpool-stat --cgroups lists them",
			text);
	if (len > PATH_LENGTH_MAX)
		die_usage("a cgroup's path may have %d bytes", PATH_LENGTH_MAX);

	sprintf(path, "/");
	for (name = strtok_r(copy, "/", &rest); name;
	     name = strtok_r(NULL, "/", &rest)) {
		if (!strcmp(name, ".") || !strcmp(name, ".."))
			die_usage("'%.80s' has a part that is '%s'", text,
				  name);
		path += sprintf(path, "/%s", name);
	}
	free(copy);
}

static void apply_setting(struct pinpool_ioc_quota *quota, const char *setting)
{
	char *name = format("%s", setting);
	const char *value = split_setting(name);
	__u64 *max = &quota->max_persistent_bytes;

	if (!strcasecmp(name, "max_bytes"))
		max = &quota->max_bytes;
	else if (strcasecmp(name, "max_persistent_bytes") != 0)
		die_usage(
			"a quota has no limit '%.80s'; it has max_bytes and max_persistent_bytes",
			name);
	*max = strcasecmp(value, "none") ? arg_size(name, value) :
					   PINPOOL_NO_QUOTA;
	free(name);
}

static void apply_settings(struct pinpool_ioc_quota *quota,
			   const struct request *request)
{
	int i;

	for (i = 1; i < request->count; i++)
		apply_setting(quota, request->operands[i]);
}

static struct records read_quotas(void)
{
	struct pinpool_ioc_info info;

	free(need_module(&info).items);
	if (!(info.features & PINPOOL_FEATURE_CONTAINERS))
		die("the module that is loaded has no quotas; load the new one");
	return module_records(PINPOOL_LIST_QUOTAS);
}

/* Returns the record of @cgroup's quota, which is unlimited if it has none. */
static struct pinpool_quota_rec read_quota(const char *cgroup)
{
	struct pinpool_quota_rec found = {
		.max_bytes = PINPOOL_NO_QUOTA,
		.max_persistent_bytes = PINPOOL_NO_QUOTA,
	};
	struct records quotas = read_quotas();
	const struct pinpool_quota_rec *rec;

	for_each_record(rec, quotas)
		if (!strcmp(rec->cgroup, cgroup))
			found = *rec;
	free(quotas.items);
	return found;
}

static void set_quota(struct pinpool_ioc_quota *quota)
{
	struct pinpool_ioc_info info;
	struct pp_conn *conn = open_device(&info);
	int err = conn ? pp_conn_call(conn, PINPOOL_IOC_QUOTA, quota) : -errno;

	pp_conn_close(conn);
	if (err)
		die("cannot set the quota of %s: %s", quota->cgroup,
		    err == -EPERM ?
			    "that takes the host's root" :
		    err == -ENOBUFS ?
			    "there are too many quotas; set the limits of old ones to none" :
			    strerror(-err));
}

static const char *show(char *buf, uint64_t max)
{
	return max == PINPOOL_NO_QUOTA ? "none" : human_size(buf, max);
}

#define SHOW(max) show((char[HUMAN_SIZE_MAX]){ 0 }, max)

static bool cgroup_exists(const char *cgroup)
{
	char *v2 = format("/sys/fs/cgroup%s", cgroup);
	char *v1 = format("/sys/fs/cgroup/memory%s", cgroup);
	bool found = exists(v2) || exists(v1);

	free(v1);
	free(v2);
	return found;
}

static void report(const struct request *request, const char *cgroup)
{
	struct pinpool_quota_rec now = read_quota(cgroup);

	tell(request, "%s: max_bytes=%s max_persistent_bytes=%s", cgroup,
	     SHOW(now.max_bytes), SHOW(now.max_persistent_bytes));
	if (now.bytes > now.max_bytes ||
	    now.persistent_bytes > now.max_persistent_bytes)
		complain(
			"warning: %s is in use, of which %s is persistent, and that is past the quota; nothing is taken away, but no more is given",
			HUMAN_SIZE(now.bytes),
			HUMAN_SIZE(now.persistent_bytes));
	if (now.id && !cgroup_exists(cgroup))
		tell(request,
		     "That cgroup does not exist now. The quota applies once it does.");
}

static int list_quotas(void)
{
	struct records quotas = read_quotas();
	struct table table;

	table_init(&table, &quotas_layout, false, false);
	add_quota_rows(&table, &quotas);
	table_print_text(&table, &(struct text_style){ 0 }, stdout);
	table_clear(&table);
	free(quotas.items);
	return EXIT_SUCCESS;
}

int run_quota(struct request *request)
{
	struct pinpool_ioc_quota quota = { .size = sizeof(quota) };
	struct pinpool_quota_rec old;

	if (!request->count)
		return list_quotas();
	parse_cgroup(quota.cgroup, request->operands[0]);
	/* This first pass reports misuse, even on a host without the module. */
	apply_settings(&quota, request);

	if (request->count > 1) {
		old = read_quota(quota.cgroup);
		quota.max_bytes = old.max_bytes;
		quota.max_persistent_bytes = old.max_persistent_bytes;
		apply_settings(&quota, request);
		set_quota(&quota);
	}
	report(request, quota.cgroup);
	return EXIT_SUCCESS;
}
