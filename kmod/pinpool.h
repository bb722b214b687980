/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module's objects.
 *
 * One mutex, pool->lock, guards a pool and everything in it. It is never held
 * across a page fault or a pin, since user space can stall those for ever.
 *
 * Lock order:
 *	member->join_lock
 *	  pool->lock
 *	    pinpool_account_lock (account.c), promises_lock (room.c) or
 *	    homes_lock (rights.c)
 * pools_lock, in pool.c, may be taken under join_lock, and nests with no other
 * lock.
 */
#ifndef PINPOOL_H
#define PINPOOL_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/pinpool.h>
#include <linux/sched/signal.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/uidgid.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include "container.h"
#include "index.h"
#include "queue.h"
#include "range.h"
#include "room.h"

struct file;
struct pinpool_cache;
struct poll_table_struct;
struct seq_file;
struct vm_area_struct;

/* Charged to the caller's cgroup, and never worth an OOM kill. */
#define PINPOOL_GFP (GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

#define PINPOOL_SHIFTS 40

/* The last freed object of each kind, for reuse; see pinpool_slab_alloc(). */
struct pinpool_spares {
	void *buffer;
	void *hold;
	void *ticket;
};

struct pinpool_pool {
	struct pinpool_node node; /* in the list of pools */
	/*
	 * Keeps only this struct allocated. pinpool_pool_settle() decides when
	 * the pool's memory is freed.
	 */
	struct kref ref;

	/* These fields are constant after creation. */
	struct file *file; /* NULL once the memory has been freed */
	struct pinpool_account *account;
	u64 account_id; /* for listings, which can outlast @account */
	kuid_t owner;
	u32 backing;
	u32 page_shift;
	u32 numa;
	u32 numa_node;
	bool require_pages;
	u64 max_size;
	u64 trim_ms;
	u64 trim_keep;
	u64 created; /* times are in jiffies */
	u8 secret_ro[PINPOOL_SECRET_SIZE];
	u8 secret_rw[PINPOOL_SECRET_SIZE];
	siphash_key_t ticket_key;
	char name[PINPOOL_NAME_SIZE];

	/* The container that it belongs to. rights.c has the lock for this. */
	struct pinpool_container home;

	/* Set, without @lock, when a member's process has ended. */
	atomic_t has_dead;
	struct work_struct reap_work;
	struct delayed_work timer_work; /* ends grace periods and idle time */
	struct delayed_work trim_work; /* runs every @trim_ms */
	struct work_struct free_work;
	/* woken when @resizing or @growth changes */
	wait_queue_head_t resize_wait;

	/* Guards the fields below, and the objects that they lead to. */
	struct mutex lock;
	/* One id counter for members, buffers, tickets, labels and waiters. */
	u64 last_id;
	struct pinpool_space space;
	struct pinpool_index members;
	struct pinpool_index buffers;
	struct pinpool_index tickets;
	struct pinpool_index labels;
	struct pinpool_index locks;
	struct pinpool_index waiters;
	struct pinpool_index segments; /* by offset */
	struct pinpool_index chunks; /* the pins (see pin.c), by offset */
	struct rb_root label_names;
	/* tickets in their grace period, oldest first */
	struct list_head orphans;
	struct list_head departed; /* members that still have something */
	struct pinpool_queue queue;
	struct list_head subscribers;
	struct list_head payments; /* who paid for the pages, by offset */
	struct pinpool_growth *growth;
	struct pinpool_cache *cache; /* NULL unless the pool is one */
	struct pinpool_spares spares;
	unsigned int files;
	unsigned int guests;
	unsigned int followers; /* members with PINPOOL_JOIN_FOLLOW */
	unsigned int registered; /* members that have called REGISTER */
	u64 layout; /* KEYS also reads it without the lock */
	/*
	 * A growth or shrink is in progress. Only the operation that set this
	 * may change the file's size and the pins.
	 */
	bool resizing;
	bool persistent;
	bool evictable; /* only while it is persistent */
	bool freeing;
	u64 grace_ms;
	u64 idle_limit_ms;
	u64 idle_since;
	struct pinpool_account
		*keeper; /* made it persistent, and pays for that */
	u64 charged;
	u64 overhang; /* the part of @charged that lies past the pool's end */
	u64 bytes_by_shift[PINPOOL_SHIFTS];
	u64 bytes_by_node[];
};

/*
 * One open of the device. It is "live" from when it joins a pool until it
 * leaves or its process ends. It is freed once it is not live and its file is
 * closed.
 */
struct pinpool_member {
	struct pinpool_node node; /* in pool->members while live */
	struct mutex join_lock; /* lets only one call set @pool */
	wait_queue_head_t wait; /* woken for an event, a lock, or leaving */

	/*
	 * These fields are constant once @pool is set. Read @pool with
	 * pinpool_member_pool().
	 */
	struct pinpool_pool *pool;
	struct pid *process;
	/* pays for the member and its objects */
	struct pinpool_account *account;
	kuid_t uid;
	bool read_only;
	bool guest;
	bool follows;
	u64 joined;
	char comm[TASK_COMM_LEN];

	/*
	 * @exit_status and @dead are written once, when the process ends, under
	 * the lock of process->wait_pidfd.
	 */
	struct wait_queue_entry exit_watch;
	int exit_status;
	bool dead;

	/* These belong to anchor.c. The page is set once, by the first anchor. */
	atomic_t anchors;
	struct page *anchor_page;

	/* The fields below are guarded by pool->lock. */
	struct list_head departure; /* in pool->departed, or empty */
	bool live;
	bool has_file;
	bool has_heartbeat;
	bool registered;
	u64 heartbeat;
	struct pinpool_index holds; /* by the buffer's id */
	u64 bytes;
	struct list_head tickets; /* the tickets whose keeper it is */
	unsigned int nr_tickets;
	unsigned int nr_locks;
	unsigned int nr_sleepers; /* threads that wait for a lock */
	struct pinpool_events *events;
	struct list_head growers; /* its threads that are in GROW */
};

struct pinpool_buffer {
	struct pinpool_node node;
	struct pinpool_range range;
	u64 length;
	unsigned long refs; /* one for each hold, ticket, label and present key */
	bool is_block; /* it is part of a struct pinpool_block */
};

/* A member's references to one buffer. */
struct pinpool_hold {
	struct pinpool_node node;
	struct pinpool_buffer *buffer;
	unsigned int count;
};

struct pinpool_segment {
	struct pinpool_node node;
	struct pinpool_span span;
	u64 serial;
};

/* The pages from @start up to the next payment, or to the pool's end. */
struct pinpool_payment {
	struct list_head link; /* in pool->payments */
	u64 start;
	struct pinpool_account *account; /* who paid, and gets the refund */
};

/* A key of a cache, as it is looked up. */
struct pinpool_key {
	u8 bytes[PINPOOL_KEY_MAX] __aligned(8);
	u32 size;
	u32 hash;
};

/* The entry of a KEYS that is in progress. Only @entry is copied back. */
struct pinpool_keys_step {
	struct pinpool_keys_entry entry;
	struct pinpool_key key;
	u32 flags;
	u64 refused; /* the least size for which evicting could not make room */
};

/* One ioctl in progress. A handler writes only the "out" fields of @arg. */
struct pinpool_call {
	struct file *file;
	struct pinpool_member *member;
	struct pinpool_pool *pool; /* set and locked for an OP_MEMBER ioctl */
	void __user *user;
	size_t user_size; /* how much of @arg the caller has room for */
	union {
		struct pinpool_ioc_plain plain;
		struct pinpool_ioc_info info;
		struct pinpool_ioc_list list;
		struct pinpool_ioc_create create;
		struct pinpool_ioc_join join;
		struct pinpool_ioc_self self;
		struct pinpool_ioc_grow grow;
		struct pinpool_ioc_shrink shrink;
		struct pinpool_ioc_trim trim;
		struct pinpool_ioc_alloc alloc;
		struct pinpool_ioc_hold hold;
		struct pinpool_ioc_release release;
		struct pinpool_ioc_resize resize;
		struct pinpool_ioc_send send;
		struct pinpool_ioc_claim claim;
		struct pinpool_ioc_revoke revoke;
		struct pinpool_ioc_batch batch;
		struct pinpool_ioc_label label;
		struct pinpool_ioc_lookup lookup;
		struct pinpool_ioc_persist persist;
		struct pinpool_ioc_remove remove;
		struct pinpool_ioc_lock lock;
		struct pinpool_ioc_unlock unlock;
		struct pinpool_ioc_event event;
		struct pinpool_ioc_resume resume;
		struct pinpool_ioc_quota quota;
		struct pinpool_ioc_cache cache;
		struct pinpool_ioc_keys keys;
		struct pinpool_keys_step step;
	} arg;
};

/*
 * The maximum number of entries in each table. These are writable module
 * parameters, so read them with READ_ONCE().
 */
struct pinpool_table_limits {
	unsigned int pools;
	unsigned int members;
	unsigned int buffers;
	unsigned int tickets;
	unsigned int labels;
	unsigned int segments;
};

extern struct pinpool_table_limits pinpool_max;

#define pinpool_table_full(pool, table) \
	((pool)->table.count >= READ_ONCE(pinpool_max.table))

static inline struct pinpool_pool *pinpool_member_pool(
	const struct pinpool_member *member)
{
	/* Pairs with the release in pinpool_member_attach(). */
	return smp_load_acquire(&member->pool);
}

/* Returns whether the caller's process owns @member, which must have joined. */
static inline bool pinpool_member_is_mine(const struct pinpool_member *member)
{
	return member->process == task_tgid(current);
}

/* Returns whether all members can cope with segments that change. */
static inline bool pinpool_pool_is_flexible(const struct pinpool_pool *pool)
{
	return pool->followers == pool->members.count;
}

static inline u64 pinpool_ms_since(u64 then)
{
	return jiffies64_to_msecs(get_jiffies_64() - then);
}

static inline bool pinpool_name_ends(const char *name)
{
	return memchr(name, 0, PINPOOL_NAME_SIZE);
}

/* Fills in a zeroed PINPOOL_IOC_LIST record. Called with pool->lock held. */
typedef void pinpool_describe_fn(struct pinpool_node *node, void *record);

/* account.c */
u64 pinpool_account_id(const struct pinpool_account *account);
struct pinpool_account *pinpool_account_add_pool(void);
void pinpool_account_del_pool(struct pinpool_account *account);
struct pinpool_account *pinpool_account_add_member(void);
void pinpool_account_del_member(struct pinpool_account *account);
bool pinpool_same_user(const struct pinpool_account *a,
		       const struct pinpool_account *b);
int pinpool_kernel_charge(struct pinpool_account *account, size_t bytes);
void pinpool_kernel_refund(struct pinpool_account *account, size_t bytes);
bool pinpool_kernel_is_tight(const struct pinpool_account *account, u64 share);
struct pinpool_account *pinpool_charge(struct pinpool_pool *pool,
				       struct pinpool_bound *bound);
void pinpool_charge_overhang(struct pinpool_pool *pool, u64 bytes);
void pinpool_refund(struct pinpool_pool *pool, struct pinpool_account *account,
		    u64 bytes);
int pinpool_charge_persistent(struct pinpool_pool *pool,
			      struct pinpool_shortage *shortage);
void pinpool_refund_persistent(struct pinpool_pool *pool);
unsigned int pinpool_accounts_list(u64 start, struct pinpool_account_rec *recs,
				   unsigned int room);
void pinpool_account_info(struct pinpool_ioc_info *info);

/* alloc.c */
int pinpool_place(struct pinpool_call *call, struct pinpool_range *range);

/* anchor.c */
int pinpool_anchor_mmap(struct file *file, struct vm_area_struct *vma);
bool pinpool_anchor_note_close(struct pinpool_member *member);
void pinpool_anchor_free(struct pinpool_member *member);
int pinpool_ioctl_resume(struct pinpool_call *call);

/* backing.c */
int pinpool_backing_init(void);
void pinpool_backing_exit(void);
void pinpool_backing_info(struct pinpool_ioc_info *info);
int pinpool_backing_shift(u32 backing, u32 page_shift);
struct file *pinpool_backing_create(const struct pinpool_pool *pool);
void pinpool_backing_resize(struct pinpool_pool *pool, u64 keep, u64 size);
int pinpool_ioctl_open(struct pinpool_call *call);

/* buffer.c */
int pinpool_buffer_init(void);
void pinpool_buffer_exit(void);
void pinpool_buffer_put(struct pinpool_pool *pool,
			struct pinpool_buffer *buffer);
struct pinpool_hold *pinpool_hold_find(struct pinpool_member *member, u64 id);
struct pinpool_hold *pinpool_hold_new(struct pinpool_member *member);
int pinpool_buffer_add(struct pinpool_call *call, struct pinpool_buffer *buffer,
		       u64 length, struct pinpool_hold *hold,
		       struct pinpool_extent *extent);
int pinpool_hold_and_reply(struct pinpool_call *call,
			   struct pinpool_buffer *buffer,
			   struct pinpool_extent *extent);
void pinpool_hold_put(struct pinpool_member *member, struct pinpool_hold *hold);
bool pinpool_holds_drop_one(struct pinpool_member *member);
pinpool_describe_fn pinpool_describe_buffer, pinpool_describe_hold;
int pinpool_ioctl_alloc(struct pinpool_call *call);
int pinpool_ioctl_hold(struct pinpool_call *call);
int pinpool_ioctl_release(struct pinpool_call *call);
int pinpool_ioctl_resize(struct pinpool_call *call);

/* cache.c */
int pinpool_cache_init(void);
void pinpool_cache_exit(void);
void pinpool_block_note_hold(struct pinpool_pool *pool,
			     struct pinpool_buffer *buffer);
void pinpool_block_note_release(struct pinpool_member *member,
				struct pinpool_buffer *buffer);
void pinpool_block_note_last(struct pinpool_pool *pool,
			     struct pinpool_buffer *buffer);
void pinpool_cache_drop(struct pinpool_pool *pool);
pinpool_describe_fn pinpool_describe_cache;
int pinpool_ioctl_cache(struct pinpool_call *call);
int pinpool_ioctl_clear(struct pinpool_call *call);

/* event.c */
void pinpool_event_post(struct pinpool_member *about, u32 type);
void pinpool_events_drop(struct pinpool_member *member);
__poll_t pinpool_poll(struct file *file, struct poll_table_struct *table);
int pinpool_ioctl_subscribe(struct pinpool_call *call);
int pinpool_ioctl_event(struct pinpool_call *call);

/* grow.c */
void pinpool_growths_stop(struct pinpool_member *member);
void pinpool_growth_progress(const struct pinpool_pool *pool,
			     struct pinpool_pool_rec *rec);
int pinpool_ioctl_grow(struct pinpool_call *call);

/* ioctl.c */
long pinpool_ioctl(struct file *file, unsigned int command, unsigned long arg);
int pinpool_run_locked(struct pinpool_call *call,
		       int (*run)(struct pinpool_call *call), bool blames_dead);
int pinpool_reply(struct pinpool_call *call);
int pinpool_reply_faulting(struct pinpool_call *call);
u64 pinpool_clock(void);
int pinpool_wait(struct pinpool_call *call, wait_queue_head_t *queue,
		 u64 deadline);

/* keys.c */
int pinpool_ioctl_keys(struct pinpool_call *call);

/* label.c */
void pinpool_labels_drop(struct pinpool_pool *pool);
pinpool_describe_fn pinpool_describe_label;
int pinpool_ioctl_label(struct pinpool_call *call);
int pinpool_ioctl_lookup(struct pinpool_call *call);

/* list.c */
int pinpool_ioctl_info(struct pinpool_call *call);
int pinpool_ioctl_list(struct pinpool_call *call);

/* lock.c */
void pinpool_locks_drop(struct pinpool_member *member, bool died);
void pinpool_locks_free(struct pinpool_pool *pool);
pinpool_describe_fn pinpool_describe_lock, pinpool_describe_waiter;
int pinpool_ioctl_lock(struct pinpool_call *call);
int pinpool_ioctl_unlock(struct pinpool_call *call);

/* member.c */
int pinpool_member_open(struct inode *inode, struct file *file);
int pinpool_member_flush(struct file *file, void *files);
int pinpool_member_release(struct inode *inode, struct file *file);
void pinpool_member_fdinfo(struct seq_file *m, struct file *file);
int pinpool_member_attach(struct pinpool_member *member,
			  struct pinpool_pool *pool, u32 flags);
void pinpool_members_reap(struct pinpool_pool *pool, bool all);
bool pinpool_members_help(struct pinpool_pool *pool);
pinpool_describe_fn pinpool_describe_member;
int pinpool_ioctl_join(struct pinpool_call *call);
int pinpool_ioctl_rejoin(struct pinpool_call *call);
int pinpool_ioctl_self(struct pinpool_call *call);
int pinpool_ioctl_heartbeat(struct pinpool_call *call);

/* object.c */
void *pinpool_object_new(struct pinpool_member *member, size_t size);
struct pinpool_account *pinpool_object_account(void *object);
void pinpool_object_free(void *object);
struct kmem_cache *pinpool_slab_create(const char *name, size_t size);
void *pinpool_slab_new(struct pinpool_member *member, struct kmem_cache *cache);
void *pinpool_slab_alloc(struct pinpool_member *member, void **spare,
			 struct kmem_cache *cache);
void pinpool_slab_free(void **spare, void *object);

/* param.c */
void pinpool_param_init(void);

/* pin.c */
u64 pinpool_chunk_size(const struct pinpool_pool *pool);
int pinpool_pin(struct pinpool_pool *pool, unsigned long base, u64 start,
		u64 end, struct pinpool_promise *promise, u64 *cause);
void pinpool_unpin(struct pinpool_pool *pool, u64 from);
u64 pinpool_pinned_overhang(const struct pinpool_pool *pool);

/* pool.c */
int pinpool_pool_init(void);
void pinpool_pool_exit(void);
struct pinpool_pool *pinpool_pool_get(u64 id);
struct pinpool_pool *pinpool_pool_get_from(u64 id);
void pinpool_pool_put(struct pinpool_pool *pool);
void pinpool_pool_lock(struct pinpool_pool *pool);
int pinpool_pool_lock_killable(struct pinpool_pool *pool);
void pinpool_pool_pause(struct pinpool_pool *pool);
void pinpool_pool_note_death(struct pinpool_pool *pool);
void pinpool_pool_note_departed(struct pinpool_pool *pool);
void pinpool_pool_note_reaped(void);
void pinpool_pool_schedule_trim(struct pinpool_pool *pool);
void pinpool_pool_settle(struct pinpool_pool *pool);
void pinpool_pools_flush(const int *stop);
bool pinpool_pools_have_backlog(void);
void pinpool_pools_wake(void);
void pinpool_pools_info(struct pinpool_ioc_info *info);
pinpool_describe_fn pinpool_describe_pool;
int pinpool_ioctl_create(struct pinpool_call *call);
int pinpool_ioctl_persist(struct pinpool_call *call);
int pinpool_ioctl_remove(struct pinpool_call *call);

/* quota.c */
void pinpool_quota_exit(void);
unsigned int pinpool_quotas_list(u64 start, struct pinpool_quota_rec *recs,
				 unsigned int room);
int pinpool_ioctl_quota(struct pinpool_call *call);

/* race.c */
struct pinpool_race {
	unsigned long epoch;
	unsigned long frees;
	unsigned int attempts;
	bool shared;
};

void pinpool_race_enter(struct pinpool_race *race);
void pinpool_race_leave(void);
bool pinpool_race_again(struct pinpool_race *race, bool uncontested,
			const int *stop);
bool pinpool_race_is_open(const struct pinpool_race *race, bool uncontested);
void pinpool_race_wake(void);
void pinpool_race_note_free(void);

/* rights.c */
bool pinpool_pool_is_mine(const struct pinpool_pool *pool);
bool pinpool_may_manage(const struct pinpool_pool *pool,
			const struct pinpool_member *member);
bool pinpool_may_list(struct pinpool_pool *pool);
void pinpool_pool_adopt(const struct pinpool_member *member);

/* segment.c */
void pinpool_segments_add(struct pinpool_pool *pool,
			  struct pinpool_segment *segment, u64 end);
bool pinpool_segments_merge(struct pinpool_pool *pool, u64 size, u64 align);
u64 pinpool_segments_largest(const struct pinpool_pool *pool);
u64 pinpool_segments_in_use(const struct pinpool_pool *pool);
void pinpool_segments_cut(struct pinpool_pool *pool, u64 size);
pinpool_describe_fn pinpool_describe_segment;
int pinpool_ioctl_register(struct pinpool_call *call);

/* shrink.c */
int pinpool_resize_wait(struct pinpool_call *call);
void pinpool_resize_sleep(struct pinpool_pool *pool, int state);
void pinpool_resize_end(struct pinpool_pool *pool);
void pinpool_give_back(struct pinpool_pool *pool, u64 size);
void pinpool_trim_idle(struct pinpool_pool *pool);
void pinpool_memory_free(struct pinpool_pool *pool);
int pinpool_ioctl_shrink(struct pinpool_call *call);
int pinpool_ioctl_trim(struct pinpool_call *call);

/* ticket.c */
int pinpool_ticket_init(void);
void pinpool_ticket_exit(void);
bool pinpool_tickets_drop_one(struct pinpool_member *member);
u64 pinpool_tickets_expire(struct pinpool_pool *pool);
pinpool_describe_fn pinpool_describe_ticket;
int pinpool_ioctl_send(struct pinpool_call *call);
int pinpool_ioctl_claim(struct pinpool_call *call);
int pinpool_ioctl_revoke(struct pinpool_call *call);

#endif /* PINPOOL_H */
