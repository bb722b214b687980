// SPDX-License-Identifier: GPL-2.0
/*
 * Giving a pool's memory back: after a failed growth, on request, when it has
 * not been used, and at the pool's end.
 */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/pagemap.h>

#include "compat.h"
#include "pinpool.h"

/* Sleeps, without pool->lock, until a growth or a shrink may have moved on. */
void pinpool_resize_sleep(struct pinpool_pool *pool, int state)
{
	DEFINE_WAIT(wait);

	prepare_to_wait(&pool->resize_wait, &wait, state);
	mutex_unlock(&pool->lock);
	schedule();
	finish_wait(&pool->resize_wait, &wait);
	pinpool_pool_lock(pool);
}

/* The same, for a member's call that a fatal signal may end. */
int pinpool_resize_wait(struct pinpool_call *call)
{
	pinpool_resize_sleep(call->pool, TASK_KILLABLE);
	if (fatal_signal_pending(current))
		return -EINTR;
	return call->member->live ? 0 : -ENOTCONN;
}

void pinpool_resize_end(struct pinpool_pool *pool)
{
	pool->resizing = false;
	wake_up_all(&pool->resize_wait);
}

/* Unpins and frees the pages past @size. Drops and retakes pool->lock. */
void pinpool_give_back(struct pinpool_pool *pool, u64 size)
{
	mutex_unlock(&pool->lock);
	pinpool_unpin(pool, size);
	pinpool_backing_resize(pool, size, size);
	pinpool_pool_lock(pool);
}

/* Refunds the bytes between the pool's size and @end, its former size. */
static void refund(struct pinpool_pool *pool, u64 end)
{
	struct pinpool_payment *payment;
	u64 start;

	for (; end > pool->space.size; end = start) {
		payment = list_last_entry(&pool->payments,
					  struct pinpool_payment, link);
		start = max(payment->start, pool->space.size);
		pinpool_refund(pool, payment->account, end - start);
		if (start == payment->start) {
			list_del(&payment->link);
			kfree(payment);
		}
	}
	pinpool_charge_overhang(pool, pinpool_pinned_overhang(pool));
	pinpool_race_note_free();
}

/*
 * Frees everything past @target, and drops pool->lock meanwhile. The layout
 * changes before the first page goes, so a member that fails to pin these pages
 * can tell why.
 */
static void shrink(struct pinpool_pool *pool, u64 target)
{
	u64 size = pool->space.size;

	pool->resizing = true;
	pinpool_segments_cut(pool, target);
	/* A waiter may now have to grow the pool; see PINPOOL_ALLOC_AT_MAX. */
	pinpool_queue_wake(pool);
	pinpool_give_back(pool, target);
	refund(pool, size);
	pinpool_resize_end(pool);
}

static u64 whole_pages(const struct pinpool_pool *pool, u64 bytes)
{
	return ALIGN(min(bytes, pool->max_size), BIT_ULL(pool->page_shift));
}

int pinpool_ioctl_shrink(struct pinpool_call *call)
{
	struct pinpool_pool *pool = call->pool;
	u64 target = whole_pages(pool, call->arg.shrink.target);
	int ret;

	while (pool->members.count == 1 && pool->resizing) {
		ret = pinpool_resize_wait(call);
		if (ret)
			return ret;
	}

	if (target >= pool->space.size)
		return 0;
	/* Another member's GPU would go on using the freed pages. */
	if (pool->members.count > 1 || pinpool_space_top(&pool->space) > target)
		return -EBUSY;
	shrink(pool, target);
	return 0;
}

/* Returns how many bytes a trim that keeps @keep bytes would free. */
static u64 spare_bytes(const struct pinpool_pool *pool, u64 keep)
{
	u64 target = whole_pages(pool,
				 max(keep, pinpool_segments_in_use(pool)));

	if (pool->resizing || pool->freeing || pinpool_queue_needs_size(pool))
		return 0;
	return pool->space.size - min(target, pool->space.size);
}

static int trim(struct pinpool_call *call)
{
	struct pinpool_ioc_trim *arg = &call->arg.trim;
	struct pinpool_pool *pool = call->pool;
	int ret;

	arg->freed = spare_bytes(pool, arg->keep);
	if (arg->freed && !pinpool_pool_is_flexible(pool))
		return -EBUSY;
	ret = pinpool_reply(call);
	if (ret || !arg->freed)
		return ret;

	/* The caller need not be a member, and the last one may leave now. */
	pool->files++;
	shrink(pool, pool->space.size - arg->freed);
	pool->files--;
	pinpool_pool_settle(pool);
	return 0;
}

int pinpool_ioctl_trim(struct pinpool_call *call)
{
	struct pinpool_member *member = call->member;
	struct pinpool_pool *joined = pinpool_member_pool(member), *pool;
	bool allowed;
	int ret;

	if (joined && member->read_only)
		return -EROFS;
	pool = pinpool_pool_get(call->arg.trim.pool);
	if (!pool)
		return -ESTALE;
	allowed = (pool == joined && pinpool_member_is_mine(member)) ||
		  pinpool_pool_is_mine(pool);
	if (!allowed) {
		pinpool_pool_put(pool);
		return -EPERM;
	}

	call->pool = pool;
	pinpool_pool_lock(pool);
	while (pinpool_members_help(pool))
		continue;
	do {
		ret = trim(call);
		if (ret != -EAGAIN)
			break;
		ret = pinpool_reply_faulting(call);
	} while (!ret);
	mutex_unlock(&pool->lock);
	pinpool_pool_put(pool);
	return ret;
}

/* Frees the end of the pool, as far as it was unused since the last call. */
void pinpool_trim_idle(struct pinpool_pool *pool)
{
	u64 bytes = spare_bytes(pool, max(pool->trim_keep, pool->space.reach));

	pool->space.reach = pinpool_space_top(&pool->space);
	if (bytes && pinpool_pool_is_flexible(pool))
		shrink(pool, pool->space.size - bytes);
}

/*
 * Unpins and releases the memory of a pool that nothing holds any more. Any
 * mappings that remain keep the file alive, as ordinary evictable memory.
 * Called from a worker, without pool->lock.
 */
void pinpool_memory_free(struct pinpool_pool *pool)
{
	u64 size = pool->space.size;

	mapping_clear_unevictable(pool->file->f_mapping);
	/*
	 * Restore the normal GFP mask. A page fault whose allocation is allowed
	 * to fail would be retried for ever.
	 */
	if (pool->backing != PINPOOL_BACKING_HUGETLB)
		mapping_set_gfp_mask(pool->file->f_mapping,
				     GFP_HIGHUSER_MOVABLE);
	pinpool_unpin(pool, 0);
	/* Release the file synchronously, so the refund follows the freeing. */
	compat_fput_sync(pool->file);

	mutex_lock(&pool->lock);
	pool->file = NULL;
	pinpool_segments_cut(pool, 0);
	refund(pool, size);
	mutex_unlock(&pool->lock);
}
