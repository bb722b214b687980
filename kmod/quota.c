// SPDX-License-Identifier: GPL-2.0
/*
 * Quotas: limits on the bytes of a cgroup and of all the cgroups below it.
 *
 * A quota is kept by its cgroup's path. So it can be set before a container
 * starts, and still counts the pools that were left behind when the runtime
 * removes the cgroup and makes it again.
 */

#include <linux/string.h>

#include "account.h"

struct quota {
	struct list_head link;
	u64 id;
	u64 max[PINPOOL_BYTE_KINDS];
	char cgroup[PINPOOL_CGROUP_SIZE];
};

static LIST_HEAD(quotas); /* in the order of their ids */
static unsigned int nr_quotas;
static u64 last_id;

void pinpool_bound_by_quotas(struct pinpool_bound *bound, const char *cgroup,
			     enum pinpool_bytes kind)
{
	u64 cause = kind == PINPOOL_PINNED ? PINPOOL_CAUSE_QUOTA :
					     PINPOOL_CAUSE_PERSISTENT_QUOTA;
	struct quota *quota;

	lockdep_assert_held(&pinpool_account_lock);
	list_for_each_entry(quota, &quotas, link)
		if (quota->max[kind] != PINPOOL_NO_QUOTA &&
		    pinpool_cgroup_under(cgroup, quota->cgroup))
			pinpool_bound_by_max(bound, cause, quota->max[kind],
					     pinpool_bytes_below(quota->cgroup,
								 kind));
}

static struct quota *quota_get(const char *cgroup)
{
	struct quota *quota;

	list_for_each_entry(quota, &quotas, link)
		if (!strcmp(quota->cgroup, cgroup))
			return quota;

	if (nr_quotas >= PINPOOL_QUOTAS_MAX)
		return ERR_PTR(-ENOBUFS);
	/* Not charged to the caller's cgroup, which it is meant to outlive. */
	quota = kzalloc(sizeof(*quota), PINPOOL_GFP & ~__GFP_ACCOUNT);
	if (!quota)
		return ERR_PTR(-ENOMEM);
	quota->id = ++last_id;
	strscpy(quota->cgroup, cgroup, sizeof(quota->cgroup));
	list_add_tail(&quota->link, &quotas);
	nr_quotas++;
	return quota;
}

static void quota_free(struct quota *quota)
{
	list_del(&quota->link);
	nr_quotas--;
	kfree(quota);
}

/*
 * Returns whether @path has the form in which the kernel writes paths, since no
 * other could ever match. It must also be shorter than a path that was cut.
 */
static bool is_cgroup_path(const char *path)
{
	const char *name, *end;

	if (*path != '/' || !memchr(path, 0, PINPOOL_CGROUP_SIZE - 1))
		return false;
	if (!path[1])
		return true;
	for (end = path; *end;) {
		name = end + 1;
		end = strchrnul(name, '/');
		/* Refuse "", "." and "..". */
		if (end - name <= 2 && !strncmp(name, "..", end - name))
			return false;
	}
	return true;
}

int pinpool_ioctl_quota(struct pinpool_call *call)
{
	const struct pinpool_ioc_quota *arg = &call->arg.quota;
	bool lifting = arg->max_bytes == PINPOOL_NO_QUOTA &&
		       arg->max_persistent_bytes == PINPOOL_NO_QUOTA;
	struct quota *quota;
	int ret = 0;

	if (!is_cgroup_path(arg->cgroup))
		return -EINVAL;
	if (!pinpool_is_admin())
		return -EPERM;

	mutex_lock(&pinpool_account_lock);
	quota = quota_get(arg->cgroup);
	if (IS_ERR(quota)) {
		ret = lifting ? 0 : PTR_ERR(quota);
	} else if (lifting) {
		quota_free(quota);
	} else {
		quota->max[PINPOOL_PINNED] = arg->max_bytes;
		quota->max[PINPOOL_PERSISTENT] = arg->max_persistent_bytes;
	}
	mutex_unlock(&pinpool_account_lock);
	return ret;
}

/*
 * Fills in up to @room zeroed records, from the id @start on, and returns how
 * many. An ordinary caller sees only the quotas that apply to it.
 */
unsigned int pinpool_quotas_list(u64 start, struct pinpool_quota_rec *recs,
				 unsigned int room)
{
	bool sees_all = pinpool_is_admin();
	struct pinpool_quota_rec *rec = recs;
	struct pinpool_payer caller;
	struct quota *quota;

	pinpool_current_payer(&caller);
	mutex_lock(&pinpool_account_lock);
	list_for_each_entry(quota, &quotas, link) {
		if (quota->id < start ||
		    !(sees_all ||
		      pinpool_cgroup_under(caller.cgroup, quota->cgroup)))
			continue;
		rec->id = quota->id;
		rec->bytes = pinpool_bytes_below(quota->cgroup, PINPOOL_PINNED);
		rec->max_bytes = quota->max[PINPOOL_PINNED];
		rec->persistent_bytes = pinpool_bytes_below(quota->cgroup,
							    PINPOOL_PERSISTENT);
		rec->max_persistent_bytes = quota->max[PINPOOL_PERSISTENT];
		strscpy(rec->cgroup, quota->cgroup, sizeof(rec->cgroup));
		if (++rec == recs + room)
			break;
	}
	mutex_unlock(&pinpool_account_lock);
	return rec - recs;
}

void pinpool_quota_exit(void)
{
	struct quota *quota, *next;

	list_for_each_entry_safe(quota, next, &quotas, link)
		quota_free(quota);
}
