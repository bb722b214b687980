// SPDX-License-Identifier: GPL-2.0
/*
 * Members: joining, leaving and dying.
 *
 * ->release() is a poor sign that a process has ended. It comes too late if a
 * child inherited the descriptor. In an exit it comes too early, while a device
 * may still be using the memory. So a member instead watches its process's
 * wait_pidfd queue, as a pidfd does.
 */

#include <crypto/algapi.h>
#include <linux/cred.h>
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/pid.h>
#include <linux/seq_file.h>

#include "pinpool.h"
#include "trace.h"

int pinpool_member_open(struct inode *inode, struct file *file)
{
	struct pinpool_member *member = kzalloc(sizeof(*member), PINPOOL_GFP);

	if (!member)
		return -ENOMEM;
	mutex_init(&member->join_lock);
	init_waitqueue_head(&member->wait);
	INIT_LIST_HEAD(&member->departure);
	INIT_LIST_HEAD(&member->tickets);
	INIT_LIST_HEAD(&member->growers);
	member->has_file = true;
	file->private_data = member;
	return nonseekable_open(inode, file);
}

static void member_free(struct pinpool_member *member)
{
	if (member->pool) {
		pinpool_anchor_free(member);
		pinpool_account_del_member(member->account);
		pinpool_pool_put(member->pool);
	}
	put_pid(member->process);
	kfree(member);
}

/*
 * The wait_pidfd callback. It marks the member dead once the whole process has
 * exited. It runs with interrupts off, before wait(2) can return for the
 * process.
 */
static int process_changed(struct wait_queue_entry *entry, unsigned int mode,
			   int flags, void *key)
{
	struct pinpool_member *member =
		container_of(entry, struct pinpool_member, exit_watch);
	struct task_struct *leader;

	if (member->dead)
		return 0;

	rcu_read_lock();
	leader = pid_task(member->process, PIDTYPE_PID);
	if (!leader ||
	    (READ_ONCE(leader->exit_state) && thread_group_empty(leader))) {
		if (leader && (leader->signal->flags & SIGNAL_GROUP_EXIT))
			member->exit_status = leader->signal->group_exit_code;
		else if (leader)
			member->exit_status = leader->exit_code;
		WRITE_ONCE(member->dead, true);
		pinpool_pool_note_death(member->pool);
	}
	rcu_read_unlock();
	return 0;
}

/* Returns whether the member's process has exited or is exiting. */
static bool member_exiting(const struct pinpool_member *member)
{
	struct task_struct *leader;
	bool exiting;

	rcu_read_lock();
	leader = pid_task(member->process, PIDTYPE_PID);
	exiting = !leader || !atomic_read(&leader->signal->live) ||
		  (READ_ONCE(leader->signal->flags) & SIGNAL_GROUP_EXIT);
	rcu_read_unlock();
	return exiting;
}

/* Makes the caller's process a member. @flags are PINPOOL_JOIN_*. */
int pinpool_member_attach(struct pinpool_member *member,
			  struct pinpool_pool *pool, u32 flags)
{
	int ret = 0;

	pinpool_pool_lock(pool);
	if (pool->freeing)
		ret = -ESTALE;
	else if (pinpool_table_full(pool, members))
		ret = -ENOBUFS;
	if (ret)
		goto out;
	member->account = pinpool_account_add_member();
	ret = PTR_ERR_OR_ZERO(member->account);
	if (ret)
		goto out;

	member->process = get_pid(task_tgid(current));
	member->uid = current_euid();
	member->read_only = flags & PINPOOL_JOIN_READ_ONLY;
	member->guest = flags & PINPOOL_JOIN_GUEST;
	member->follows = flags & PINPOOL_JOIN_FOLLOW;
	member->joined = get_jiffies_64();
	member->heartbeat = member->joined;
	member->live = true;
	rcu_read_lock();
	get_task_comm(member->comm, current->group_leader);
	rcu_read_unlock();

	kref_get(&pool->ref);
	pool->files++;
	pool->guests += member->guest;
	pool->followers += member->follows;
	pinpool_index_add(&pool->members, &member->node, ++pool->last_id);
	/* Publish the fields above. Pairs with pinpool_member_pool(). */
	smp_store_release(&member->pool, pool);

	init_waitqueue_func_entry(&member->exit_watch, process_changed);
	add_wait_queue(&member->process->wait_pidfd, &member->exit_watch);
	pinpool_pool_adopt(member);
	pinpool_event_post(member, PINPOOL_EVENT_JOINED);
out:
	mutex_unlock(&pool->lock);
	return ret;
}

/*
 * Ends the membership and releases the member's locks. Its tickets and holds can
 * be many, so they are left to drop_departed(), which the caller calls next.
 */
static void member_detach(struct pinpool_member *member, bool died)
{
	struct pinpool_pool *pool = member->pool;

	lockdep_assert_held(&pool->lock);
	remove_wait_queue(&member->process->wait_pidfd, &member->exit_watch);
	trace_pinpool_member_exit(member, died);

	member->live = false;
	pinpool_index_del(&pool->members, &member->node);
	list_add_tail(&member->departure, &pool->departed);
	pool->guests -= member->guest;
	pool->followers -= member->follows;
	pool->registered -= member->registered;
	pool->idle_since = get_jiffies_64();

	pinpool_events_drop(member);
	pinpool_locks_drop(member, died);
	pinpool_event_post(member,
			   died ? PINPOOL_EVENT_DIED : PINPOOL_EVENT_LEFT);

	/* Its other threads may be waiting for something. */
	wake_up_all(&member->wait);
	pinpool_queue_wake_member(member);
	pinpool_growths_stop(member);
}

/*
 * Drops one slice of the departed members' tickets and holds, and leaves the
 * rest to the worker. It may free those members, so the caller needs a reference
 * on the pool other than theirs.
 */
static void drop_departed(struct pinpool_pool *pool)
{
	struct pinpool_member *member;
	unsigned int steps, noted = 0;

	pool->queue.muted = true;
	for (steps = 0; steps < PINPOOL_SLICE && !list_empty(&pool->departed);
	     steps++) {
		member = list_first_entry(&pool->departed,
					  struct pinpool_member, departure);
		if (pinpool_tickets_drop_one(member) ||
		    pinpool_holds_drop_one(member))
			continue;
		list_del_init(&member->departure);
		noted += member->dead;
		if (!member->has_file)
			member_free(member);
	}
	pool->queue.muted = false;
	pinpool_queue_wake(pool);

	if (!list_empty(&pool->departed))
		pinpool_pool_note_departed(pool);
	pinpool_pool_settle(pool);
	while (noted--)
		pinpool_pool_note_reaped();
}

/*
 * For a caller that must not see what departed members still have. Drops a slice
 * of that, and then releases the pool's lock for a moment. Returns false, and
 * does neither, if nothing is left or the caller has been killed.
 */
bool pinpool_members_help(struct pinpool_pool *pool)
{
	if (list_empty(&pool->departed) || fatal_signal_pending(current))
		return false;
	drop_departed(pool);
	pinpool_pool_pause(pool);
	return true;
}

/*
 * Ends a membership whose descriptor was closed, and may free @member. It drops
 * all that the member had before it returns, so that the process's next growth
 * or creation finds the pool being freed, and waits for that instead of failing.
 */
static void member_leave(struct pinpool_member *member)
{
	struct pinpool_pool *pool = member->pool;

	member_detach(member, false);
	drop_departed(pool);
	while (pinpool_members_help(pool))
		continue;
}

/* Detaches the members whose processes have ended, or @all of them. */
void pinpool_members_reap(struct pinpool_pool *pool, bool all)
{
	struct pinpool_member *member, *next;

	member = pinpool_first(&pool->members, struct pinpool_member);
	for (; member; member = next) {
		next = pinpool_next(member);
		if (all || READ_ONCE(member->dead))
			member_detach(member, true);
	}
	drop_departed(pool);
}

static int is_file(const void *wanted, struct file *file, unsigned int fd)
{
	return file == wanted;
}

/*
 * Returns whether all of the process's threads share one descriptor table. A
 * thread that has unshared its table may still have the device open there.
 */
static bool threads_share_files(void)
{
	struct files_struct *files;
	struct task_struct *thread;
	bool shared = true;

	rcu_read_lock();
	for_each_thread(current, thread) {
		files = READ_ONCE(thread->files);
		if (files && files != current->files)
			shared = false;
	}
	rcu_read_unlock();
	return shared;
}

/*
 * A member leaves when its process closes its last descriptor of this file,
 * even if children still have it open.
 */
int pinpool_member_flush(struct file *file, void *files)
{
	struct pinpool_member *member = file->private_data;
	struct pinpool_pool *pool = pinpool_member_pool(member);

	/* During an exit current->files is already NULL, so this returns. */
	if (!pool || !pinpool_member_is_mine(member) ||
	    pinpool_anchor_note_close(member) || !files ||
	    files != current->files || !threads_share_files() ||
	    iterate_fd(current->files, 0, is_file, file))
		return 0;

	pinpool_pool_lock(pool);
	if (member->live)
		member_leave(member);
	mutex_unlock(&pool->lock);
	return 0;
}

int pinpool_member_release(struct inode *inode, struct file *file)
{
	struct pinpool_member *member = file->private_data;
	struct pinpool_pool *pool = member->pool;

	if (!pool) {
		member_free(member);
		return 0;
	}

	kref_get(&pool->ref);
	pinpool_pool_lock(pool);
	pool->files--;
	member->has_file = false;
	if (!member->live && list_empty(&member->departure))
		member_free(member);
	else if (member->live && !member_exiting(member))
		member_leave(member);
	drop_departed(pool);
	mutex_unlock(&pool->lock);
	pinpool_pool_put(pool);
	return 0;
}

int pinpool_ioctl_join(struct pinpool_call *call)
{
	const struct pinpool_ioc_join *arg = &call->arg.join;
	struct pinpool_pool *pool = pinpool_pool_get(arg->pool);
	int ret = -EKEYREJECTED;

	if (!pool)
		return -ESTALE;
	if (!crypto_memneq(arg->secret, pool->secret_rw, sizeof(arg->secret)))
		ret = pinpool_member_attach(call->member, pool, arg->flags);
	else if (!crypto_memneq(arg->secret, pool->secret_ro,
				sizeof(arg->secret)))
		ret = pinpool_member_attach(call->member, pool,
					    arg->flags |
						    PINPOOL_JOIN_READ_ONLY);
	pinpool_pool_put(pool);
	return ret;
}

int pinpool_ioctl_rejoin(struct pinpool_call *call)
{
	struct pinpool_pool *pool = pinpool_member_pool(call->member);
	u32 flags = call->arg.plain.flags;
	struct file *file;
	int fd, ret;

	if (!pool)
		return -ENOTCONN;
	if (call->member->read_only)
		flags |= PINPOOL_JOIN_READ_ONLY;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;
	file = dentry_open(&call->file->f_path,
			   call->file->f_flags & (O_ACCMODE | O_LARGEFILE),
			   current_cred());
	ret = PTR_ERR_OR_ZERO(file);
	if (ret)
		goto err_fd;
	ret = pinpool_member_attach(file->private_data, pool, flags);
	if (ret)
		goto err_file;
	fd_install(fd, file);
	return fd;

err_file:
	fput(file);
err_fd:
	put_unused_fd(fd);
	return ret;
}

static u32 member_state(const struct pinpool_member *member)
{
	return (member->read_only ? PINPOOL_MEMBER_READ_ONLY : 0) |
	       (member->guest ? PINPOOL_MEMBER_GUEST : 0) |
	       (member->follows ? PINPOOL_MEMBER_FOLLOWS : 0) |
	       (member->registered ? PINPOOL_MEMBER_REGISTERED : 0) |
	       (member_exiting(member) ? PINPOOL_MEMBER_EXITING : 0) |
	       (member->has_heartbeat ? PINPOOL_MEMBER_HEARTBEAT : 0);
}

int pinpool_ioctl_self(struct pinpool_call *call)
{
	struct pinpool_ioc_self *arg = &call->arg.self;
	struct pinpool_pool *pool = call->pool;

	arg->pool = pool->node.id;
	arg->member = call->member->node.id;
	arg->state = member_state(call->member);
	memcpy(arg->secret_ro, pool->secret_ro, sizeof(arg->secret_ro));
	if (call->member->read_only)
		memset(arg->secret_rw, 0, sizeof(arg->secret_rw));
	else
		memcpy(arg->secret_rw, pool->secret_rw, sizeof(arg->secret_rw));
	return pinpool_reply(call);
}

int pinpool_ioctl_heartbeat(struct pinpool_call *call)
{
	call->member->heartbeat = get_jiffies_64();
	call->member->has_heartbeat = true;
	return 0;
}

void pinpool_describe_member(struct pinpool_node *node, void *record)
{
	struct pinpool_member *member =
		container_of(node, struct pinpool_member, node);
	struct pinpool_member_rec *rec = record;

	rec->bytes = member->bytes;
	rec->age_ms = pinpool_ms_since(member->joined);
	if (!member->nr_sleepers || member->nr_locks)
		rec->heartbeat_ms = pinpool_ms_since(member->heartbeat);
	rec->state = member_state(member);
	rec->pid = pid_vnr(member->process);
	rec->uid = from_kuid_munged(current_user_ns(), member->uid);
	rec->buffers = member->holds.count;
	rec->tickets = member->nr_tickets;
	rec->locks = member->nr_locks;
	strscpy_pad(rec->comm, member->comm, sizeof(rec->comm));
}

void pinpool_member_fdinfo(struct seq_file *m, struct file *file)
{
	struct pinpool_member *member = file->private_data;
	struct pinpool_pool *pool = pinpool_member_pool(member);

	if (!pool)
		return;
	seq_printf(m, "pinpool-pool:\t%llu\n", pool->node.id);

	pinpool_pool_lock(pool);
	if (member->live) {
		seq_printf(m, "pinpool-member:\t%llu\n", member->node.id);
		seq_printf(m, "pinpool-buffers:\t%u\n", member->holds.count);
		seq_printf(m, "pinpool-bytes:\t%llu\n", member->bytes);
		seq_printf(m, "pinpool-tickets:\t%u\n", member->nr_tickets);
		seq_printf(m, "pinpool-locks:\t%u\n", member->nr_locks);
	}
	mutex_unlock(&pool->lock);
}
