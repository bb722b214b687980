// SPDX-License-Identifier: GPL-2.0
/*
 * What a caller may do to a pool without its secret.
 *
 * A pool has an owner and a home, which are the uid and the container that made
 * it. The owner has rights only from where the home is in sight.
 */

#include <linux/cred.h>
#include <linux/spinlock.h>

#include "pinpool.h"

/* Guards every pool's @home, so that a stranger never waits for pool->lock. */
static DEFINE_SPINLOCK(homes_lock);

static bool is_owner(const struct pinpool_pool *pool)
{
	return uid_eq(pool->owner, current_euid());
}

/* Returns whether the caller may list and remove @pool without joining it. */
bool pinpool_pool_is_mine(const struct pinpool_pool *pool)
{
	bool mine = is_owner(pool);

	if (mine) {
		spin_lock(&homes_lock);
		mine = pinpool_container_in_sight(pool->home);
		spin_unlock(&homes_lock);
	}
	return mine || pinpool_is_admin();
}

/*
 * Returns whether the caller may make @pool persistent or remove it, through
 * @member. A read-write member has shown the secret, so it needs only the uid.
 */
bool pinpool_may_manage(const struct pinpool_pool *pool,
			const struct pinpool_member *member)
{
	if (pinpool_member_pool(member) == pool && !member->read_only &&
	    is_owner(pool))
		return true;
	return pinpool_pool_is_mine(pool);
}

/*
 * Returns whether the caller may list @pool. Its owner may also do that from
 * any container that has a member of it. Takes pool->lock.
 */
bool pinpool_may_list(struct pinpool_pool *pool)
{
	struct pinpool_member *member;
	bool found = false;

	if (pinpool_pool_is_mine(pool))
		return true;
	if (!is_owner(pool) || !pinpool_current_container().pid_ns)
		return false;

	if (pinpool_pool_lock_killable(pool))
		return false;
	pinpool_for_each(member, &pool->members) {
		found = pid_vnr(member->process);
		if (found)
			break;
	}
	mutex_unlock(&pool->lock);
	return found;
}

/*
 * Called when @member has joined. If the pool's home has ended, the next
 * container in which the owner joins to write becomes the home. That is how a
 * restarted container gets back all its rights.
 */
void pinpool_pool_adopt(const struct pinpool_member *member)
{
	struct pinpool_container other = pinpool_current_container();
	struct pinpool_pool *pool = member->pool;

	if (!pinpool_is_container(other) || !is_owner(pool) ||
	    member->read_only || member->guest)
		return;

	pinpool_container_get(other);
	spin_lock(&homes_lock);
	if (pinpool_container_ended(pool->home))
		swap(pool->home, other);
	spin_unlock(&homes_lock);
	pinpool_container_put(other);
}
