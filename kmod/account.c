// SPDX-License-Identifier: GPL-2.0
/* The limits, and who is charged for what. */

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/ctype.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/user_namespace.h>

#include "pinpool.h"

/*
 * The size of a pool's struct, plus an estimate for its file, inode and dentry.
 */
#define POOL_KERNEL_BYTES \
	(sizeof(struct pinpool_pool) + nr_node_ids * sizeof(u64) + SZ_2K)

/* One user's charges. It is freed when they drop to zero. */
struct pinpool_account {
	struct list_head link;
	kuid_t uid;
	u64 bytes;
	unsigned int pools;
	/* Changes to or from zero are made only under account_lock. */
	atomic64_t kernel_bytes;
};

struct byte_limit {
	u64 max;
	bool chosen;
};

/* Guards the variables below, and every account. */
static DEFINE_MUTEX(account_lock);
static LIST_HEAD(accounts);
static u64 total_bytes, persistent_bytes;

static struct byte_limit total_limit, user_limit, persistent_limit;
static struct byte_limit kernel_limit;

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

	/* memparse() would read "010" as octal, and overflow silently. */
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
	WRITE_ONCE(limit->max, max << shift);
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
module_param_cb(max_user_kernel_bytes, &byte_limit_ops, &kernel_limit, 0644);
MODULE_PARM_DESC(max_user_kernel_bytes,
		 "Kernel memory of one user's objects (10% of RAM)");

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
	set_default(&kernel_limit, 10);
	mutex_unlock(&account_lock);
}

/*
 * Returns the uid to charge. Inside a user namespace that is the owner of the
 * outermost one, so that a user cannot escape a limit by mapping more uids.
 */
static kuid_t paying_uid(void)
{
	struct user_namespace *ns = current_user_ns();
	kuid_t uid = current_euid();

	for (; ns->parent; ns = ns->parent)
		uid = ns->owner;
	return uid;
}

static struct pinpool_account *account_find(kuid_t uid)
{
	struct pinpool_account *account;

	lockdep_assert_held(&account_lock);
	list_for_each_entry(account, &accounts, link)
		if (uid_eq(account->uid, uid))
			return account;
	return NULL;
}

static struct pinpool_account *account_get(kuid_t uid)
{
	struct pinpool_account *account = account_find(uid);

	if (account)
		return account;
	/*
	 * Not charged to a cgroup, because the account may outlive the
	 * caller's.
	 */
	account = kzalloc(sizeof(*account), PINPOOL_GFP & ~__GFP_ACCOUNT);
	if (!account)
		return ERR_PTR(-ENOMEM);
	account->uid = uid;
	list_add(&account->link, &accounts);
	return account;
}

static void account_put(struct pinpool_account *account)
{
	lockdep_assert_held(&account_lock);
	if (account->bytes || atomic64_read(&account->kernel_bytes))
		return;
	list_del(&account->link);
	kfree(account);
}

static u64 user_bytes(kuid_t uid)
{
	struct pinpool_account *account = account_find(uid);

	return account ? account->bytes : 0;
}

/*
 * Charges @account for @bytes of kernel memory. Returns -ENOBUFS if that would
 * exceed max_user_kernel_bytes. To keep @account alive, the caller holds either
 * account_lock or an object that is already charged to it.
 */
int pinpool_kernel_charge(struct pinpool_account *account, size_t bytes)
{
	s64 old = atomic64_read(&account->kernel_bytes);

	do {
		if (old + bytes > READ_ONCE(kernel_limit.max))
			return -ENOBUFS;
	} while (!atomic64_try_cmpxchg(&account->kernel_bytes, &old,
				       old + bytes));
	return 0;
}

void pinpool_kernel_refund(struct pinpool_account *account, size_t bytes)
{
	if (atomic64_add_unless(&account->kernel_bytes, -bytes, bytes))
		return;
	mutex_lock(&account_lock);
	atomic64_sub(bytes, &account->kernel_bytes);
	account_put(account);
	mutex_unlock(&account_lock);
}

/* Charges the caller for @pools more pools and @bytes of kernel memory. */
static struct pinpool_account *account_add(unsigned int pools, size_t bytes)
{
	struct pinpool_account *account;

	mutex_lock(&account_lock);
	account = account_get(paying_uid());
	if (IS_ERR(account))
		goto out;
	if ((pools && account->pools >= READ_ONCE(pinpool_max.pools)) ||
	    pinpool_kernel_charge(account, bytes)) {
		account_put(account);
		account = ERR_PTR(-ENOBUFS);
	} else {
		account->pools += pools;
	}
out:
	mutex_unlock(&account_lock);
	return account;
}

struct pinpool_account *pinpool_account_add_pool(void)
{
	return account_add(1, POOL_KERNEL_BYTES);
}

void pinpool_account_del_pool(struct pinpool_account *account)
{
	mutex_lock(&account_lock);
	account->pools--;
	mutex_unlock(&account_lock);
	pinpool_kernel_refund(account, POOL_KERNEL_BYTES);
}

struct pinpool_account *pinpool_account_add_member(void)
{
	return account_add(0, sizeof(struct pinpool_member));
}

void pinpool_account_del_member(struct pinpool_account *account)
{
	pinpool_kernel_refund(account, sizeof(struct pinpool_member));
}

static void bound_by_limit(struct pinpool_bound *bound, u64 cause,
			   const struct byte_limit *limit, u64 used)
{
	pinpool_bound_by(bound, cause, limit->max - min(limit->max, used),
			 limit->max, limit->max);
}

static void bound_by_limits(struct pinpool_bound *bound, kuid_t uid)
{
	bound_by_limit(bound, PINPOOL_CAUSE_MAX_BYTES, &total_limit,
		       total_bytes);
	bound_by_limit(bound, PINPOOL_CAUSE_MAX_USER_BYTES, &user_limit,
		       user_bytes(uid));
}

static void bound_by_persistent(struct pinpool_bound *bound)
{
	bound_by_limit(bound, PINPOOL_CAUSE_MAX_PERSISTENT_BYTES,
		       &persistent_limit, persistent_bytes);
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
 * Charges the caller for the @bound->wanted bytes that it is about to pin.
 * Needs pool->lock. Returns the account to pass to pinpool_refund() later, or
 * an ERR_PTR(). On -EDQUOT, @bound describes the limit that was hit.
 */
struct pinpool_account *pinpool_charge(struct pinpool_pool *pool,
				       struct pinpool_bound *bound)
{
	struct pinpool_account *account = ERR_PTR(-EDQUOT);
	kuid_t uid = paying_uid();

	lockdep_assert_held(&pool->lock);
	mutex_lock(&account_lock);
	bound_by_limits(bound, uid);
	if (pool->persistent)
		bound_by_persistent(bound);
	if (pinpool_bound_fits(bound))
		account = account_get(uid);
	if (!IS_ERR(account))
		add_bytes(pool, account, bound->wanted);
	mutex_unlock(&account_lock);
	return account;
}

/*
 * Sets the charge for the overhang to @bytes. A folio that straddles the end of
 * a pool is pinned whole, and the overhang is its part past that end. The
 * pool's creator pays for it even above a limit, because it is already pinned.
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

/*
 * Makes @pool persistent. Returns -EDQUOT and fills in @shortage if its bytes
 * would exceed max_persistent_bytes. Needs pool->lock.
 */
int pinpool_charge_persistent(struct pinpool_pool *pool,
			      struct pinpool_shortage *shortage)
{
	/*
	 * Check an empty pool as one byte, because it still keeps its tables
	 * allocated and the module loaded.
	 */
	struct pinpool_bound bound = pinpool_bound(pool->charged ?: 1);

	lockdep_assert_held(&pool->lock);
	mutex_lock(&account_lock);
	bound_by_persistent(&bound);
	pool->persistent = pinpool_bound_fits(&bound);
	if (pool->persistent)
		persistent_bytes += pool->charged;
	else
		*shortage = bound.least;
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

static void kernel_bytes_info(struct pinpool_ioc_info *info, kuid_t uid)
{
	bool sees_all = ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
	struct pinpool_account *account;
	kuid_t top = uid;
	u64 bytes;

	list_for_each_entry(account, &accounts, link) {
		bytes = atomic64_read(&account->kernel_bytes);
		if (uid_eq(account->uid, uid))
			info->user_kernel_bytes = bytes;
		else if (!sees_all)
			continue;
		if (bytes > info->top_kernel_bytes) {
			info->top_kernel_bytes = bytes;
			top = account->uid;
		}
	}
	info->top_kernel_uid = from_kuid_munged(current_user_ns(), top);
	info->max_user_kernel_bytes = kernel_limit.max;
}

/* Fills in the limits and their current use. The caller has zeroed @info. */
void pinpool_account_info(struct pinpool_ioc_info *info)
{
	struct pinpool_bound bound = pinpool_bound(U64_MAX);
	u64 room = pinpool_room();
	kuid_t uid = paying_uid();

	mutex_lock(&account_lock);
	bound_by_limits(&bound, uid);
	kernel_bytes_info(info, uid);
	info->free_bytes = min(room, bound.least.available);
	info->bytes = total_bytes;
	info->max_bytes = total_limit.max;
	info->user_bytes = user_bytes(uid);
	info->max_user_bytes = user_limit.max;
	info->persistent_bytes = persistent_bytes;
	info->max_persistent_bytes = persistent_limit.max;
	mutex_unlock(&account_lock);

	info->max_pools = READ_ONCE(pinpool_max.pools);
	info->max_members = READ_ONCE(pinpool_max.members);
	info->max_buffers = READ_ONCE(pinpool_max.buffers);
	info->max_tickets = READ_ONCE(pinpool_max.tickets);
	info->max_labels = READ_ONCE(pinpool_max.labels);
	info->max_segments = READ_ONCE(pinpool_max.segments);
}
