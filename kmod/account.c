// SPDX-License-Identifier: GPL-2.0
/*
 * Accounts: who is charged for what.
 *
 * There is one account for each combination of user, container and cgroup that
 * has charges. What a container or a subtree of cgroups uses is added up from
 * the accounts when a pool grows or becomes persistent, which is rare.
 */

#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/sizes.h>

#include "account.h"

/*
 * The size of a pool's struct, plus an estimate for its file, inode and dentry.
 */
#define POOL_KERNEL_BYTES \
	(sizeof(struct pinpool_pool) + nr_node_ids * sizeof(u64) + SZ_2K)

/* Not charged to a cgroup, because an account may outlive the caller's. */
#define ACCOUNT_GFP (PINPOOL_GFP & ~__GFP_ACCOUNT)

/* The sums over the accounts of a uid, or of a container that root started. */
struct pinpool_user {
	unsigned int accounts;
	unsigned int pools;
	u64 bytes;
	atomic64_t kernel_bytes;
};

/* One payer's charges. It is freed when they drop to zero. */
struct pinpool_account {
	struct list_head link;
	u64 id;
	struct pinpool_user *user;
	u64 bytes[PINPOOL_BYTE_KINDS];
	unsigned int pools; /* how many it made */
	unsigned int kept; /* how many it made persistent */
	/* Changes to or from zero are made only under pinpool_account_lock. */
	atomic64_t kernel_bytes;
	struct pinpool_payer payer;
};

DEFINE_MUTEX(pinpool_account_lock);
static LIST_HEAD(accounts); /* in the order of their ids */
static u64 last_id;
static u64 host_bytes[PINPOOL_BYTE_KINDS];

#define limit_of(name) READ_ONCE(pinpool_max_bytes.name.max)

/*
 * Returns whether two payers draw on the same container's share. A restarted
 * container has new namespaces but its old cgroup path, and goes on paying for
 * the pools that it left. The root cgroup belongs to no container.
 */
static bool same_container(const struct pinpool_payer *a,
			   const struct pinpool_payer *b)
{
	if (!pinpool_is_container(a->container) ||
	    !pinpool_is_container(b->container))
		return false;
	if (pinpool_container_eq(a->container, b->container))
		return true;
	return (pinpool_container_ended(a->container) ||
		pinpool_container_ended(b->container)) &&
	       a->cgroup[1] && !strcmp(a->cgroup, b->cgroup);
}

static bool same_user(const struct pinpool_payer *a,
		      const struct pinpool_payer *b)
{
	return uid_eq(a->uid, b->uid) &&
	       (uid_valid(a->uid) || same_container(a, b));
}

static bool same_payer(const struct pinpool_payer *a,
		       const struct pinpool_payer *b)
{
	return uid_eq(a->uid, b->uid) &&
	       pinpool_container_eq(a->container, b->container) &&
	       !strcmp(a->cgroup, b->cgroup);
}

/*
 * Returns @payer's user, or NULL. A container stays with the user that it
 * already has, even if an earlier container of its cgroup has ended since.
 */
static struct pinpool_user *user_find(const struct pinpool_payer *payer)
{
	struct pinpool_account *account;
	struct pinpool_user *user = NULL;

	lockdep_assert_held(&pinpool_account_lock);
	list_for_each_entry(account, &accounts, link) {
		if (!same_user(&account->payer, payer))
			continue;
		user = account->user;
		if (pinpool_container_eq(account->payer.container,
					 payer->container))
			break;
	}
	return user;
}

static struct pinpool_account *account_get(const struct pinpool_payer *payer)
{
	struct pinpool_account *account;
	struct pinpool_user *user;

	lockdep_assert_held(&pinpool_account_lock);
	list_for_each_entry(account, &accounts, link)
		if (same_payer(&account->payer, payer))
			return account;

	user = user_find(payer);
	if (user && user->accounts >= PINPOOL_ACCOUNTS_MAX)
		return ERR_PTR(-ENOBUFS);
	account = kzalloc(sizeof(*account), ACCOUNT_GFP);
	if (!account)
		return ERR_PTR(-ENOMEM);
	account->user = user ?: kzalloc(sizeof(*user), ACCOUNT_GFP);
	if (!account->user) {
		kfree(account);
		return ERR_PTR(-ENOMEM);
	}
	account->user->accounts++;
	account->id = ++last_id;
	account->payer = *payer;
	pinpool_container_get(payer->container);
	list_add_tail(&account->link, &accounts);
	return account;
}

static void account_put(struct pinpool_account *account)
{
	lockdep_assert_held(&pinpool_account_lock);
	if (account->bytes[PINPOOL_PINNED] || account->kept ||
	    atomic64_read(&account->kernel_bytes))
		return;
	list_del(&account->link);
	pinpool_container_put(account->payer.container);
	if (!--account->user->accounts)
		kfree(account->user);
	kfree(account);
}

u64 pinpool_account_id(const struct pinpool_account *account)
{
	return account->id;
}

bool pinpool_same_user(const struct pinpool_account *a,
		       const struct pinpool_account *b)
{
	return a->user == b->user;
}

/*
 * Charges @account for @bytes of kernel memory. Returns -ENOBUFS if that would
 * exceed max_user_kernel_bytes. To keep @account alive, the caller holds either
 * pinpool_account_lock or an object that is already charged to it.
 */
int pinpool_kernel_charge(struct pinpool_account *account, size_t bytes)
{
	atomic64_t *used = &account->user->kernel_bytes;
	s64 old = atomic64_read(used);

	do {
		if (old + bytes > limit_of(user_kernel))
			return -ENOBUFS;
	} while (!atomic64_try_cmpxchg(used, &old, old + bytes));
	atomic64_add(bytes, &account->kernel_bytes);
	return 0;
}

void pinpool_kernel_refund(struct pinpool_account *account, size_t bytes)
{
	atomic64_sub(bytes, &account->user->kernel_bytes);
	if (atomic64_add_unless(&account->kernel_bytes, -bytes, bytes))
		return;
	mutex_lock(&pinpool_account_lock);
	atomic64_sub(bytes, &account->kernel_bytes);
	account_put(account);
	mutex_unlock(&pinpool_account_lock);
}

/*
 * Returns whether a cache that has @share bytes of kernel memory should evict
 * before it takes more. The last eighth of the user's limit is left for
 * references and other pools, and for caches that have hardly any keys yet.
 */
bool pinpool_kernel_is_tight(const struct pinpool_account *account, u64 share)
{
	u64 limit = limit_of(user_kernel);

	return share >= limit / 16 &&
	       atomic64_read(&account->user->kernel_bytes) > limit - limit / 8;
}

/* Charges the caller for @pools more pools and @bytes of kernel memory. */
static struct pinpool_account *account_add(unsigned int pools, size_t bytes)
{
	struct pinpool_account *account;
	struct pinpool_payer payer;

	pinpool_current_payer(&payer);
	mutex_lock(&pinpool_account_lock);
	account = account_get(&payer);
	if (IS_ERR(account))
		goto out;
	if ((pools && account->user->pools >= READ_ONCE(pinpool_max.pools)) ||
	    pinpool_kernel_charge(account, bytes)) {
		account_put(account);
		account = ERR_PTR(-ENOBUFS);
	} else {
		account->pools += pools;
		account->user->pools += pools;
	}
out:
	mutex_unlock(&pinpool_account_lock);
	return account;
}

struct pinpool_account *pinpool_account_add_pool(void)
{
	return account_add(1, POOL_KERNEL_BYTES);
}

void pinpool_account_del_pool(struct pinpool_account *account)
{
	mutex_lock(&pinpool_account_lock);
	account->pools--;
	account->user->pools--;
	mutex_unlock(&pinpool_account_lock);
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

static u64 container_bytes(const struct pinpool_payer *payer,
			   enum pinpool_bytes kind)
{
	struct pinpool_account *account;
	u64 bytes = 0;

	list_for_each_entry(account, &accounts, link)
		if (same_container(&account->payer, payer))
			bytes += account->bytes[kind];
	return bytes;
}

u64 pinpool_bytes_below(const char *cgroup, enum pinpool_bytes kind)
{
	struct pinpool_account *account;
	u64 bytes = 0;

	lockdep_assert_held(&pinpool_account_lock);
	list_for_each_entry(account, &accounts, link)
		if (pinpool_cgroup_under(account->payer.cgroup, cgroup))
			bytes += account->bytes[kind];
	return bytes;
}

/* Checks @bound against all the limits on @payer's bytes of one @kind. */
static void bound_by_limits(struct pinpool_bound *bound,
			    const struct pinpool_payer *payer,
			    enum pinpool_bytes kind)
{
	static const struct {
		u64 host, container;
	} causes[] = {
		[PINPOOL_PINNED] = { PINPOOL_CAUSE_MAX_BYTES,
				     PINPOOL_CAUSE_CONTAINER },
		[PINPOOL_PERSISTENT] = { PINPOOL_CAUSE_MAX_PERSISTENT_BYTES,
					 PINPOOL_CAUSE_PERSISTENT_CONTAINER },
	};
	struct pinpool_user *user;

	pinpool_bound_by_max(bound, causes[kind].host, limit_of(host[kind]),
			     host_bytes[kind]);
	if (kind == PINPOOL_PINNED) {
		user = user_find(payer);
		pinpool_bound_by_max(bound, PINPOOL_CAUSE_MAX_USER_BYTES,
				     limit_of(user), user ? user->bytes : 0);
	}
	if (pinpool_is_container(payer->container))
		pinpool_bound_by_max(bound, causes[kind].container,
				     limit_of(container[kind]),
				     container_bytes(payer, kind));
	pinpool_bound_by_quotas(bound, payer->cgroup, kind);
}

static void add_persistent(struct pinpool_pool *pool, s64 bytes)
{
	pool->keeper->bytes[PINPOOL_PERSISTENT] += bytes;
	host_bytes[PINPOOL_PERSISTENT] += bytes;
}

static void add_bytes(struct pinpool_pool *pool,
		      struct pinpool_account *account, s64 bytes)
{
	lockdep_assert_held(&pool->lock);
	lockdep_assert_held(&pinpool_account_lock);
	account->bytes[PINPOOL_PINNED] += bytes;
	account->user->bytes += bytes;
	host_bytes[PINPOOL_PINNED] += bytes;
	pool->charged += bytes;
	if (pool->persistent)
		add_persistent(pool, bytes);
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
	struct pinpool_payer payer;

	lockdep_assert_held(&pool->lock);
	pinpool_current_payer(&payer);
	mutex_lock(&pinpool_account_lock);
	bound_by_limits(bound, &payer, PINPOOL_PINNED);
	if (pool->persistent)
		bound_by_limits(bound, &pool->keeper->payer,
				PINPOOL_PERSISTENT);
	if (pinpool_bound_fits(bound))
		account = account_get(&payer);
	if (!IS_ERR(account))
		add_bytes(pool, account, bound->wanted);
	mutex_unlock(&pinpool_account_lock);
	return account;
}

/*
 * Sets the charge for the overhang to @bytes. A folio that straddles the end of
 * a pool is pinned whole, and the overhang is its part past that end. The
 * pool's creator pays for it even above a limit, because it is already pinned.
 */
void pinpool_charge_overhang(struct pinpool_pool *pool, u64 bytes)
{
	mutex_lock(&pinpool_account_lock);
	add_bytes(pool, pool->account, bytes - pool->overhang);
	pool->overhang = bytes;
	mutex_unlock(&pinpool_account_lock);
}

void pinpool_refund(struct pinpool_pool *pool, struct pinpool_account *account,
		    u64 bytes)
{
	mutex_lock(&pinpool_account_lock);
	add_bytes(pool, account, -bytes);
	account_put(account);
	mutex_unlock(&pinpool_account_lock);
}

/*
 * Makes @pool persistent. All its bytes, now and after any growth, then count
 * as the caller's persistent bytes. Returns -EDQUOT and fills in @shortage if
 * they would exceed a limit. Needs pool->lock.
 */
int pinpool_charge_persistent(struct pinpool_pool *pool,
			      struct pinpool_shortage *shortage)
{
	/*
	 * Check an empty pool as one byte, because it still keeps its tables
	 * allocated and the module loaded.
	 */
	struct pinpool_bound bound = pinpool_bound(pool->charged ?: 1);
	struct pinpool_account *account = ERR_PTR(-EDQUOT);
	struct pinpool_payer payer;

	lockdep_assert_held(&pool->lock);
	pinpool_current_payer(&payer);
	mutex_lock(&pinpool_account_lock);
	bound_by_limits(&bound, &payer, PINPOOL_PERSISTENT);
	if (pinpool_bound_fits(&bound))
		account = account_get(&payer);
	else
		*shortage = bound.least;
	if (!IS_ERR(account)) {
		account->kept++;
		pool->keeper = account;
		pool->persistent = true;
		add_persistent(pool, pool->charged);
	}
	mutex_unlock(&pinpool_account_lock);
	return PTR_ERR_OR_ZERO(account);
}

void pinpool_refund_persistent(struct pinpool_pool *pool)
{
	lockdep_assert_held(&pool->lock);
	mutex_lock(&pinpool_account_lock);
	add_persistent(pool, -pool->charged);
	pool->keeper->kept--;
	account_put(pool->keeper);
	pool->keeper = NULL;
	pool->persistent = false;
	mutex_unlock(&pinpool_account_lock);
}

/* A container that is a user of its own is shown as root, who started it. */
static u32 shown_uid(const struct pinpool_payer *payer)
{
	return from_kuid_munged(current_user_ns(), uid_valid(payer->uid) ?
							   payer->uid :
							   GLOBAL_ROOT_UID);
}

static void describe_account(struct pinpool_account *account,
			     struct pinpool_account_rec *rec)
{
	const struct pinpool_payer *payer = &account->payer;

	rec->id = account->id;
	rec->bytes = account->bytes[PINPOOL_PINNED];
	rec->persistent_bytes = account->bytes[PINPOOL_PERSISTENT];
	rec->kernel_bytes = atomic64_read(&account->kernel_bytes);
	rec->user_bytes = account->user->bytes;
	rec->container_bytes = container_bytes(payer, PINPOOL_PINNED);
	rec->container_persistent_bytes = container_bytes(payer,
							  PINPOOL_PERSISTENT);
	rec->pools = account->pools;
	rec->user_pools = account->user->pools;
	rec->uid = shown_uid(payer);
	if (pinpool_is_container(payer->container))
		rec->state |= PINPOOL_ACCOUNT_CONTAINER;
	if (pinpool_container_ended(payer->container))
		rec->state |= PINPOOL_ACCOUNT_ENDED;
	if (!uid_valid(payer->uid))
		rec->state |= PINPOOL_ACCOUNT_OWN_USER;
	strscpy(rec->cgroup, payer->cgroup, sizeof(rec->cgroup));
}

/*
 * A caller in a container sees that container's accounts. On the host it sees
 * its own user's.
 */
static bool account_in_sight(const struct pinpool_account *account,
			     const struct pinpool_payer *caller)
{
	if (pinpool_is_container(caller->container))
		return same_container(&account->payer, caller);
	return same_user(&account->payer, caller);
}

/*
 * Fills in up to @room zeroed records, from the id @start on, and returns how
 * many.
 */
unsigned int pinpool_accounts_list(u64 start, struct pinpool_account_rec *recs,
				   unsigned int room)
{
	bool sees_all = pinpool_is_admin();
	struct pinpool_account *account;
	struct pinpool_payer caller;
	unsigned int count = 0;

	pinpool_current_payer(&caller);
	mutex_lock(&pinpool_account_lock);
	list_for_each_entry(account, &accounts, link) {
		if (account->id >= start &&
		    (sees_all || account_in_sight(account, &caller)))
			describe_account(account, &recs[count++]);
		if (count == room)
			break;
	}
	mutex_unlock(&pinpool_account_lock);
	return count;
}

static void user_info(struct pinpool_ioc_info *info,
		      const struct pinpool_payer *caller)
{
	struct pinpool_user *user = user_find(caller);
	struct pinpool_account *account;
	u64 bytes;

	if (user) {
		info->user_bytes = user->bytes;
		info->user_kernel_bytes = atomic64_read(&user->kernel_bytes);
	}
	info->top_kernel_bytes = info->user_kernel_bytes;
	info->top_kernel_uid = shown_uid(caller);
	if (!pinpool_is_admin())
		return;
	list_for_each_entry(account, &accounts, link) {
		bytes = atomic64_read(&account->user->kernel_bytes);
		if (bytes > info->top_kernel_bytes) {
			info->top_kernel_bytes = bytes;
			info->top_kernel_uid = shown_uid(&account->payer);
		}
	}
}

/* Fills in the limits and their current use. The caller has zeroed @info. */
void pinpool_account_info(struct pinpool_ioc_info *info)
{
	struct pinpool_bound bound = pinpool_bound(U64_MAX);
	struct pinpool_payer caller;
	u64 room = pinpool_room();

	pinpool_current_payer(&caller);
	mutex_lock(&pinpool_account_lock);
	bound_by_limits(&bound, &caller, PINPOOL_PINNED);
	user_info(info, &caller);
	info->free_bytes = min(room, bound.least.available);
	info->bytes = host_bytes[PINPOOL_PINNED];
	info->persistent_bytes = host_bytes[PINPOOL_PERSISTENT];
	mutex_unlock(&pinpool_account_lock);

	info->max_bytes = limit_of(host[PINPOOL_PINNED]);
	info->max_persistent_bytes = limit_of(host[PINPOOL_PERSISTENT]);
	info->max_user_bytes = limit_of(user);
	info->max_user_kernel_bytes = limit_of(user_kernel);
	info->max_container_bytes = limit_of(container[PINPOOL_PINNED]);
	info->max_container_persistent_bytes =
		limit_of(container[PINPOOL_PERSISTENT]);
	info->max_pools = READ_ONCE(pinpool_max.pools);
	info->max_members = READ_ONCE(pinpool_max.members);
	info->max_buffers = READ_ONCE(pinpool_max.buffers);
	info->max_tickets = READ_ONCE(pinpool_max.tickets);
	info->max_labels = READ_ONCE(pinpool_max.labels);
	info->max_segments = READ_ONCE(pinpool_max.segments);
}
