// SPDX-License-Identifier: GPL-2.0
/*
 * The LIST and INFO ioctls. LIST gathers a bounded number of records under
 * pool->lock, and copies them out after unlocking, so a slow reader cannot
 * stall a pool.
 */

#include <linux/mm.h>
#include <linux/nodemask.h>
#include <linux/nospec.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

#include "pinpool.h"

#define LIST_BYTES SZ_16K

struct listing {
	const struct pinpool_ioc_list *arg;
	void *records;
	size_t size; /* the size of one record */
	unsigned int count;
	unsigned int room;
};

struct list_kind {
	size_t size;
	size_t index; /* the offset of its struct pinpool_index in the pool */
	pinpool_describe_fn *describe;
};

#define KIND(name, type, table, fn)                            \
	[PINPOOL_LIST_##name] = {                              \
		.size = sizeof(struct pinpool_##type##_rec),   \
		.index = offsetof(struct pinpool_pool, table), \
		.describe = pinpool_describe_##fn,             \
	}

static const struct list_kind kinds[] = {
	[PINPOOL_LIST_POOLS] = { sizeof(struct pinpool_pool_rec) },
	KIND(MEMBERS, member, members, member),
	KIND(BUFFERS, buffer, buffers, buffer),
	KIND(TICKETS, ticket, tickets, ticket),
	KIND(LABELS, label, labels, label),
	KIND(LOCKS, lock, locks, lock),
	KIND(WAITERS, waiter, waiters, waiter),
	KIND(SEGMENTS, segment, segments, segment),
	[PINPOOL_LIST_PAGE_SIZES] = { sizeof(struct pinpool_bytes_rec) },
	[PINPOOL_LIST_NODES] = { sizeof(struct pinpool_bytes_rec) },
	[PINPOOL_LIST_ACCOUNTS] = { sizeof(struct pinpool_account_rec) },
	[PINPOOL_LIST_QUOTAS] = { sizeof(struct pinpool_quota_rec) },
	[PINPOOL_LIST_CACHE] = { sizeof(struct pinpool_cache_rec) },
};

/* Appends a record and returns it. Every kind of record starts with its id. */
static void *add_record(struct listing *list, u64 id)
{
	u64 *record = list->records + list->count++ * list->size;

	*record = id;
	return record;
}

static void list_index(struct listing *list, const struct pinpool_index *index,
		       pinpool_describe_fn *describe)
{
	struct rb_node *rb = pinpool_index_from(index, list->arg->start);
	struct pinpool_node *node;

	for (; rb && list->count < list->room; rb = rb_next(rb)) {
		node = rb_entry(rb, struct pinpool_node, rb);
		describe(node, add_record(list, node->id));
	}
}

static void list_bytes(struct listing *list, const u64 *bytes, unsigned int nr)
{
	struct pinpool_bytes_rec *rec;
	unsigned int id;

	for (id = 0; id < nr && list->count < list->room; id++) {
		if (id < list->arg->start || !bytes[id])
			continue;
		rec = add_record(list, id);
		rec->bytes = bytes[id];
	}
}

static int list_locked(struct listing *list, const struct list_kind *kind,
		       struct pinpool_pool *pool)
{
	const struct pinpool_ioc_list *arg = list->arg;
	struct pinpool_member *member;

	lockdep_assert_held(&pool->lock);
	if (arg->member) {
		member = pinpool_find(&pool->members, arg->member,
				      struct pinpool_member);
		if (!member)
			return -ESRCH;
		list_index(list, &member->holds, pinpool_describe_hold);
	} else if (kind->describe) {
		list_index(list, (void *)pool + kind->index, kind->describe);
	} else if (arg->kind == PINPOOL_LIST_PAGE_SIZES) {
		list_bytes(list, pool->bytes_by_shift, PINPOOL_SHIFTS);
	} else if (arg->kind == PINPOOL_LIST_NODES) {
		list_bytes(list, pool->bytes_by_node, nr_node_ids);
	} else if (pool->node.id < arg->start) {
		return 0;
	} else if (arg->kind == PINPOOL_LIST_POOLS) {
		pinpool_describe_pool(&pool->node,
				      add_record(list, pool->node.id));
	} else if (pool->cache) {
		pinpool_describe_cache(&pool->node,
				       add_record(list, pool->node.id));
	}
	return 0;
}

static int list_pool(struct listing *list, const struct list_kind *kind,
		     struct pinpool_pool *pool, struct pinpool_pool *joined)
{
	int ret;

	if (pool != joined && !pinpool_may_list(pool))
		return -EPERM;
	if (pinpool_pool_lock_killable(pool))
		return -EINTR;
	while (pinpool_members_help(pool))
		continue;
	ret = list_locked(list, kind, pool);
	mutex_unlock(&pool->lock);
	return ret;
}

/* Accounts and quotas belong to no pool. */
static int list_host(struct listing *list)
{
	const struct pinpool_ioc_list *arg = list->arg;

	if (arg->pool)
		return -EINVAL;
	if (arg->kind == PINPOOL_LIST_ACCOUNTS)
		list->count = pinpool_accounts_list(arg->start, list->records,
						    list->room);
	else
		list->count = pinpool_quotas_list(arg->start, list->records,
						  list->room);
	return 0;
}

static int gather(struct listing *list, const struct list_kind *kind,
		  struct pinpool_member *member)
{
	struct pinpool_pool *joined = pinpool_member_pool(member), *pool;
	u64 id = list->arg->pool;
	int ret;

	if (list->arg->kind == PINPOOL_LIST_ACCOUNTS ||
	    list->arg->kind == PINPOOL_LIST_QUOTAS)
		return list_host(list);
	if (joined && !pinpool_member_is_mine(member))
		joined = NULL;

	if (joined && id == joined->node.id)
		return list_pool(list, kind, joined, joined);
	if (id) {
		pool = pinpool_pool_get(id);
		if (!pool)
			return -ESTALE;
		ret = list_pool(list, kind, pool, joined);
		pinpool_pool_put(pool);
		return ret;
	}
	if (list->arg->kind != PINPOOL_LIST_POOLS)
		return joined ? list_pool(list, kind, joined, joined) :
				-ENOTCONN;

	/* Ignore list_pool()'s -EPERM, to skip the pools of others. */
	id = list->arg->start;
	while (list->count < list->room && (pool = pinpool_pool_get_from(id))) {
		list_pool(list, kind, pool, joined);
		id = pool->node.id + 1;
		pinpool_pool_put(pool);
		cond_resched();
	}
	return 0;
}

static int copy_records(const struct listing *list)
{
	void __user *to = u64_to_user_ptr(list->arg->records);
	size_t stride = list->arg->stride, size = min(stride, list->size);
	unsigned int i;

	for (i = 0; i < list->count; i++, to += stride)
		if (copy_to_user(to, list->records + i * list->size, size) ||
		    clear_user(to + size, stride - size))
			return -EFAULT;
	return list->count;
}

int pinpool_ioctl_list(struct pinpool_call *call)
{
	const struct pinpool_ioc_list *arg = &call->arg.list;
	struct listing list = { .arg = arg };
	const struct list_kind *kind;
	int ret;

	if (arg->kind >= ARRAY_SIZE(kinds) || !arg->count ||
	    arg->stride < sizeof(u64) || arg->stride > SZ_4K ||
	    (arg->member && arg->kind != PINPOOL_LIST_BUFFERS))
		return -EINVAL;
	kind = &kinds[array_index_nospec(arg->kind, ARRAY_SIZE(kinds))];

	list.size = kind->size;
	list.room = min_t(size_t, arg->count, LIST_BYTES / list.size);
	list.records = kvcalloc(list.room, list.size, PINPOOL_GFP);
	if (!list.records)
		return -ENOMEM;
	ret = gather(&list, kind, call->member) ?: copy_records(&list);
	kvfree(list.records);
	return ret;
}

int pinpool_ioctl_info(struct pinpool_call *call)
{
	struct pinpool_ioc_info *info = &call->arg.info;

	*info = (struct pinpool_ioc_info){
		.size = info->size,
		.features = PINPOOL_FEATURE_PINNED | PINPOOL_FEATURE_LIMITS |
			    PINPOOL_FEATURE_PERSIST | PINPOOL_FEATURE_LOCKS |
			    PINPOOL_FEATURE_EVENTS | PINPOOL_FEATURE_LIST_ALL |
			    PINPOOL_FEATURE_ROOM | PINPOOL_FEATURE_TRIM |
			    PINPOOL_FEATURE_ANCHOR |
			    PINPOOL_FEATURE_CONTAINERS | PINPOOL_FEATURE_CACHE |
			    PINPOOL_FEATURE_EVICT,
	};
	pinpool_pools_info(info);
	pinpool_backing_info(info);
	pinpool_account_info(info);
	return copy_to_user(call->user, info, call->user_size) ? -EFAULT : 0;
}
