// SPDX-License-Identifier: GPL-2.0
/* The limits, and who is charged for what. */

#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/user_namespace.h>

#include "pinpool.h"

/* What one user has in one cgroup. It exists while it counts anything. */
struct pinpool_account {
	struct list_head link;
	kuid_t uid;
	struct mem_cgroup *memcg; /* NULL for what no memory cgroup pays for */
	u64 bytes;
	unsigned int pools;
};

struct byte_limit {
	u64 max;
	bool chosen;
};

static DEFINE_MUTEX(account_lock); /* all below, and every account */
static LIST_HEAD(accounts);
static u64 total_bytes, persistent_bytes;
static u64 promised_bytes; /* charged, but still part of free memory */

static struct byte_limit total_limit, user_limit, persistent_limit;

static int byte_limit_set(const char *text, const struct kernel_param *param)
{
	static const char units[] = "KMGTP";
	size_t digits = strspn(text, "0123456789");
	struct byte_limit *limit = param->arg;
	const char *rest = text + digits;
	unsigned int shift = 0;
	char number[21];
	const char *unit;
	u64 max;
	int ret;

	/* memparse() would take "010" as octal, and wrap round silently. */
	if (digits >= sizeof(number))
		return -ERANGE;
	strscpy(number, text, digits + 1);
	ret = kstrtou64(number, 10, &max);
	if (ret)
		return ret;

	unit = *rest ? strchr(units, toupper(*rest)) : NULL;
	if (unit) {
		shift = 10 * (unit - units + 1);
		rest++;
	}
	if (!sysfs_streq(rest, ""))
		return -EINVAL;
	if (max > U64_MAX >> shift)
		return -ERANGE;

	mutex_lock(&account_lock);
	limit->max = max << shift;
	limit->chosen = true;
	mutex_unlock(&account_lock);
	return 0;
}

static int byte_limit_get(char *text, const struct kernel_param *param)
{
	const struct byte_limit *limit = param->arg;

	return scnprintf(text, PAGE_SIZE, "%llu\n", READ_ONCE(limit->max));
}

static const struct kernel_param_ops byte_limit_ops = {
	.set = byte_limit_set,
	.get = byte_limit_get,
};

module_param_cb(max_bytes, &byte_limit_ops, &total_limit, 0644);
MODULE_PARM_DESC(max_bytes, "Pinned bytes in all (90% of RAM)");
module_param_cb(max_user_bytes, &byte_limit_ops, &user_limit, 0644);
MODULE_PARM_DESC(max_user_bytes, "Pinned bytes of one user (80% of RAM)");
module_param_cb(max_persistent_bytes, &byte_limit_ops, &persistent_limit, 0644);
MODULE_PARM_DESC(max_persistent_bytes, "Persistent bytes (50% of RAM)");

struct pinpool_table_limits pinpool_max = {
	.pools = 1 << 16,
	.members = 1 << 12,
	.buffers = 1 << 24,
	.tickets = 1 << 24,
	.labels = 1 << 16,
	.segments = 1 << 16,
};

module_param_named(max_pools, pinpool_max.pools, uint, 0644);
MODULE_PARM_DESC(max_pools, "Pools of one user (65536)");
module_param_named(max_members, pinpool_max.members, uint, 0644);
MODULE_PARM_DESC(max_members, "Members of one pool (4096)");
module_param_named(max_buffers, pinpool_max.buffers, uint, 0644);
MODULE_PARM_DESC(max_buffers, "Buffers of one pool (16777216)");
module_param_named(max_tickets, pinpool_max.tickets, uint, 0644);
MODULE_PARM_DESC(max_tickets, "Unclaimed tickets of one pool (16777216)");
module_param_named(max_labels, pinpool_max.labels, uint, 0644);
MODULE_PARM_DESC(max_labels, "Labels of one pool (65536)");
module_param_named(max_segments, pinpool_max.segments, uint, 0644);
MODULE_PARM_DESC(max_segments, "Segments of one pool (65536)");

static void __init set_default(struct byte_limit *limit, unsigned int percent)
{
	if (!limit->chosen)
		limit->max = (totalram_pages() * percent / 100) << PAGE_SHIFT;
}

void __init pinpool_account_init(void)
{
	mutex_lock(&account_lock);
	set_default(&total_limit, 90);
	set_default(&user_limit, 80);
	set_default(&persistent_limit, 50);
	mutex_unlock(&account_lock);
}

/* Whoever made a user namespace pays for all the uids inside it. */
static kuid_t paying_uid(void)
{
	struct user_namespace *ns = current_user_ns();
	kuid_t uid = current_euid();

	for (; ns->parent; ns = ns->parent)
		uid = ns->owner;
	return uid;
}

#ifdef CONFIG_MEMCG
/* What even the smallest process needs beside its pools. */
#define CGROUP_MARGIN SZ_4M

static u64 bytes_below(struct mem_cgroup *top)
{
	struct pinpool_account *account;
	u64 bytes = 0;

	list_for_each_entry(account, &accounts, link)
		if (account->memcg &&
		    mem_cgroup_is_descendant(account->memcg, top))
			bytes += account->bytes;
	return bytes;
}

/*
 * The page tables of a mapping are not allowed to fail, so filling a cgroup to
 * the brim can still bring its OOM killer. A module cannot see how much of a
 * cgroup is reclaimable, but it knows that its own pins are not.
 */
static u64 cgroup_room(struct mem_cgroup *memcg, u64 *limit)
{
	u64 least = U64_MAX, max, room;

	for (; memcg; memcg = parent_mem_cgroup(memcg)) {
		max = READ_ONCE(memcg->memory.max);
		if (max == PAGE_COUNTER_MAX)
			continue;
		max <<= PAGE_SHIFT;
		room = max -
		       min(max, CGROUP_MARGIN + max / 64 + bytes_below(memcg));
		if (room < least) {
			least = room;
			*limit = max;
		}
	}
	return least;
}

static void memcg_hold(struct mem_cgroup *memcg)
{
	if (memcg)
		css_get(&memcg->css);
}
#else
static u64 cgroup_room(struct mem_cgroup *memcg, u64 *limit)
{
	return U64_MAX;
}

static void memcg_hold(struct mem_cgroup *memcg)
{
}
#endif

static struct pinpool_account *account_get(kuid_t uid, struct mem_cgroup *memcg)
{
	struct pinpool_account *account;

	lockdep_assert_held(&account_lock);
	list_for_each_entry(account, &accounts, link)
		if (uid_eq(account->uid, uid) && account->memcg == memcg)
			return account;

	/* Not charged: it may outlive the cgroup of the first to need it. */
	account = kzalloc(sizeof(*account), PINPOOL_GFP & ~__GFP_ACCOUNT);
	if (!account)
		return ERR_PTR(-ENOMEM);
	account->uid = uid;
	account->memcg = memcg;
	memcg_hold(memcg);
	list_add(&account->link, &accounts);
	return account;
}

static void account_put(struct pinpool_account *account)
{
	lockdep_assert_held(&account_lock);
	if (account->bytes || account->pools)
		return;
	list_del(&account->link);
	mem_cgroup_put(account->memcg);
	kfree(account);
}

static u64 user_bytes(kuid_t uid)
{
	struct pinpool_account *account;
	u64 bytes = 0;

	list_for_each_entry(account, &accounts, link)
		if (uid_eq(account->uid, uid))
			bytes += account->bytes;
	return bytes;
}

struct pinpool_account *pinpool_account_add_pool(void)
{
	struct pinpool_account *account;

	mutex_lock(&account_lock);
	account = account_get(paying_uid(), NULL);
	if (IS_ERR(account))
		goto out;
	if (account->pools < READ_ONCE(pinpool_max.pools)) {
		account->pools++;
	} else {
		account_put(account);
		account = ERR_PTR(-ENOBUFS);
	}
out:
	mutex_unlock(&account_lock);
	return account;
}

void pinpool_account_del_pool(struct pinpool_account *account)
{
	mutex_lock(&account_lock);
	account->pools--;
	account_put(account);
	mutex_unlock(&account_lock);
}

/* Keeps in @tightest whichever bound leaves the least. */
static void consider(struct pinpool_shortage *tightest, u64 cause, u64 room,
		     u64 limit)
{
	if (room < tightest->available)
		*tightest = (struct pinpool_shortage){ cause, room, limit };
}

static void consider_limit(struct pinpool_shortage *tightest, u64 cause,
			   const struct byte_limit *limit, u64 used)
{
	consider(tightest, cause, limit->max - min(limit->max, used),
		 limit->max);
}

static void consider_limits(struct pinpool_shortage *tightest, kuid_t uid)
{
	consider_limit(tightest, PINPOOL_CAUSE_MAX_BYTES, &total_limit,
		       total_bytes);
	consider_limit(tightest, PINPOOL_CAUSE_MAX_USER_BYTES, &user_limit,
		       user_bytes(uid));
}

static void consider_persistent(struct pinpool_shortage *tightest)
{
	consider_limit(tightest, PINPOOL_CAUSE_MAX_PERSISTENT_BYTES,
		       &persistent_limit, persistent_bytes);
}

/* A little is always left, so that the next allocation brings no OOM kill. */
static void consider_memory(struct pinpool_shortage *tightest,
			    struct mem_cgroup *memcg)
{
	u64 free = (u64)si_mem_available() << PAGE_SHIFT;
	u64 limit = 0, room = cgroup_room(memcg, &limit);

	consider(tightest, PINPOOL_CAUSE_CGROUP, room, limit);
	consider(tightest, PINPOOL_CAUSE_MEMORY,
		 free - min(free, free / 64 + promised_bytes), 0);
}

/* hugetlb pages were set aside beforehand; the others come from free memory. */
static bool takes_free_memory(const struct pinpool_pool *pool)
{
	return pool->backing != PINPOOL_BACKING_HUGETLB;
}

static int check_charge(struct pinpool_pool *pool, kuid_t uid,
			struct mem_cgroup *memcg, u64 bytes,
			struct pinpool_shortage *shortage)
{
	struct pinpool_shortage tightest = { .available = U64_MAX };
	int ret = -EDQUOT;

	consider_limits(&tightest, uid);
	if (pool->persistent)
		consider_persistent(&tightest);
	if (bytes <= tightest.available && takes_free_memory(pool)) {
		consider_memory(&tightest, memcg);
		ret = -ENOMEM;
	}
	if (bytes <= tightest.available)
		return 0;
	*shortage = tightest;
	return ret;
}

static void add_bytes(struct pinpool_pool *pool,
		      struct pinpool_account *account, s64 bytes)
{
	lockdep_assert_held(&pool->lock);
	lockdep_assert_held(&account_lock);
	account->bytes += bytes;
	pool->charged += bytes;
	total_bytes += bytes;
	if (pool->persistent)
		persistent_bytes += bytes;
}

/*
 * Charges the caller for @bytes that it is about to pin. Each of them goes to
 * pinpool_charge_settled() once it is pinned or given up, and at last to
 * pinpool_refund() with the account that is returned here.
 */
struct pinpool_account *pinpool_charge(struct pinpool_pool *pool, u64 bytes,
				       struct pinpool_shortage *shortage)
{
	struct pinpool_account *account;
	struct mem_cgroup *memcg = NULL;
	kuid_t uid = paying_uid();
	int ret;

	lockdep_assert_held(&pool->lock);
	if (takes_free_memory(pool))
		memcg = get_mem_cgroup_from_mm(current->mm);

	mutex_lock(&account_lock);
	ret = check_charge(pool, uid, memcg, bytes, shortage);
	account = ret ? ERR_PTR(ret) : account_get(uid, memcg);
	if (!IS_ERR(account)) {
		add_bytes(pool, account, bytes);
		if (takes_free_memory(pool))
			promised_bytes += bytes;
	}
	mutex_unlock(&account_lock);

	mem_cgroup_put(memcg);
	return account;
}

void pinpool_charge_settled(struct pinpool_pool *pool, u64 bytes)
{
	if (!takes_free_memory(pool))
		return;
	mutex_lock(&account_lock);
	promised_bytes -= bytes;
	mutex_unlock(&account_lock);
}

/*
 * A folio that straddles the end of a pool is pinned whole. The pool's creator
 * pays for the excess, even beyond a limit, as it is pinned already.
 */
void pinpool_charge_overhang(struct pinpool_pool *pool, u64 bytes)
{
	mutex_lock(&account_lock);
	add_bytes(pool, pool->account, bytes - pool->overhang);
	pool->overhang = bytes;
	mutex_unlock(&account_lock);
}

void pinpool_refund(struct pinpool_pool *pool, struct pinpool_account *account,
		    u64 bytes)
{
	mutex_lock(&account_lock);
	add_bytes(pool, account, -bytes);
	account_put(account);
	mutex_unlock(&account_lock);
}

/* Makes @pool persistent, if all that it is charged for fits that limit. */
int pinpool_charge_persistent(struct pinpool_pool *pool,
			      struct pinpool_shortage *shortage)
{
	struct pinpool_shortage tightest = { .available = U64_MAX };

	lockdep_assert_held(&pool->lock);
	mutex_lock(&account_lock);
	consider_persistent(&tightest);
	/* An empty pool still keeps its tables, and the module loaded. */
	pool->persistent = max_t(u64, pool->charged, 1) <= tightest.available;
	if (pool->persistent)
		persistent_bytes += pool->charged;
	else
		*shortage = tightest;
	mutex_unlock(&account_lock);
	return pool->persistent ? 0 : -EDQUOT;
}

void pinpool_refund_persistent(struct pinpool_pool *pool)
{
	lockdep_assert_held(&pool->lock);
	mutex_lock(&account_lock);
	persistent_bytes -= pool->charged;
	pool->persistent = false;
	mutex_unlock(&account_lock);
}

void pinpool_account_info(struct pinpool_ioc_info *info)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(current->mm);
	struct pinpool_shortage tightest = { .available = U64_MAX };
	kuid_t uid = paying_uid();

	mutex_lock(&account_lock);
	consider_limits(&tightest, uid);
	consider_memory(&tightest, memcg);
	info->free_bytes = tightest.available;
	info->bytes = total_bytes;
	info->max_bytes = total_limit.max;
	info->user_bytes = user_bytes(uid);
	info->max_user_bytes = user_limit.max;
	info->persistent_bytes = persistent_bytes;
	info->max_persistent_bytes = persistent_limit.max;
	mutex_unlock(&account_lock);
	mem_cgroup_put(memcg);

	info->max_pools = READ_ONCE(pinpool_max.pools);
	info->max_members = READ_ONCE(pinpool_max.members);
	info->max_buffers = READ_ONCE(pinpool_max.buffers);
	info->max_tickets = READ_ONCE(pinpool_max.tickets);
	info->max_labels = READ_ONCE(pinpool_max.labels);
	info->max_segments = READ_ONCE(pinpool_max.segments);
}
