/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The ioctl interface of /dev/pinpool.
 *
 * A pool is a region of pinned memory. An open descriptor of the device becomes
 * a member of one pool, by creating or joining it. A buffer is a
 * reference-counted range of a pool. A member "holds" a buffer while it has a
 * reference on it, and a ticket carries a reference from one member to another.
 *
 * Every argument starts with @size, which the caller sets to the struct's
 * sizeof, and @flags, which is 0 unless flags are defined for the command.
 * Later versions only append fields, and zero in a new field selects the old
 * behaviour. Structs that are embedded in arguments never grow.
 *
 * The module ignores the incoming value of a field that is marked "out". If the
 * module is too old to know such a field, the field stays zero. A call that
 * fails changes nothing, except perhaps its "out" fields and the bounds of empty
 * segments.
 *
 * A deadline is an absolute CLOCK_MONOTONIC time in nanoseconds. Zero means "do
 * not wait" and PINPOOL_NO_DEADLINE means "wait for ever". With a deadline of
 * zero, ALLOC fails with ENOSPC and LOCK with EBUSY, instead of ETIMEDOUT.
 *
 * Errors:
 *   E2BIG         the argument has nonzero bytes that this module does not know
 *   EBUSY         somebody else holds the lock, the buffer or the pool
 *   ECANCELED     the growth was cancelled
 *   EDQUOT        a limit on pinned bytes; see struct pinpool_shortage
 *   EEXIST        the label or the key exists, or the cache has another tag
 *   EFAULT        a bad pointer, or @addr is not a writable mapping of the pool
 *   EFBIG         larger than the pool's max_size, or than PINPOOL_SIZE_MAX
 *   EINPROGRESS   the key is reserved, and its block is being written
 *   EINTR         a signal ended a wait
 *   EINVAL        a short argument, an unknown flag, or a value out of range
 *   EISCONN       the descriptor has joined a pool already
 *   EKEYREJECTED  the secret or the key is wrong
 *   EMFILE        the process has no descriptor free
 *   ENOBUFS       a table is full; see struct pinpool_ioc_info
 *   ENODATA       the pool is not a cache
 *   ENODEV        no such NUMA node with memory
 *   ENOENT        no such label or key
 *   ENOMEM        out of memory; for a growth see struct pinpool_shortage
 *   ENOSPC        no free range of the pool is large enough
 *   ENOTCONN      the descriptor is not a member that the calling process owns
 *   ENOTTY        no such command
 *   ENXIO         the ticket's buffer does not end below the claim's @limit
 *   EOPNOTSUPP    this kernel lacks that kind of pages
 *   EPERM         not the owner, the sender, the addressee, or a holder of the
 *                 buffer or the lock; the pool is another container's; the
 *                 device is not open for writing; or a block is to be resized
 *   EROFS         the member is read-only
 *   ESRCH         no such member
 *   ESTALE        the pool, the buffer, the ticket or the reservation is gone
 *   ETIMEDOUT     the deadline passed
 */
#ifndef _UAPI_LINUX_PINPOOL_H
#define _UAPI_LINUX_PINPOOL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PINPOOL_SIZE_MAX (1ULL << 46) /* the largest pool or buffer: 64 TiB */
#define PINPOOL_MIN_ALIGN 64 /* buffers are aligned and padded to this */
#define PINPOOL_NAME_SIZE 256 /* room for a name or a label, with its NUL */
#define PINPOOL_SECRET_SIZE 16
#define PINPOOL_BATCH_MAX 1024
#define PINPOOL_LOCKS_MAX 4096
#define PINPOOL_EVENTS_MAX 256
#define PINPOOL_GRACE_DEFAULT_MS 10000
#define PINPOOL_GRACE_MAX_MS 3600000
#define PINPOOL_IDLE_MAX_MS (366ULL * 24 * 3600 * 1000)
#define PINPOOL_TRIM_MIN_MS 100
#define PINPOOL_TRIM_MAX_MS 86400000
#define PINPOOL_NO_DEADLINE (~0ULL)
#define PINPOOL_CGROUP_SIZE 384 /* room for a cgroup's path, with its NUL */
#define PINPOOL_ACCOUNTS_MAX 4096 /* of one user */
#define PINPOOL_QUOTAS_MAX 4096
#define PINPOOL_NO_QUOTA (~0ULL)
#define PINPOOL_KEY_MAX 255 /* the longest key of a cache, in bytes */
#define PINPOOL_TAG_SIZE 512 /* room for a cache's tag, with its NUL */

/* The argument of the commands that take only a size and flags. */
struct pinpool_ioc_plain {
	__u32 size;
	__u32 flags;
};

/* The bits of pinpool_ioc_info.features. */
#define PINPOOL_FEATURE_PINNED (1ULL << 0) /* pages hold long-term pins */
#define PINPOOL_FEATURE_LIMITS (1ULL << 1)
#define PINPOOL_FEATURE_PERSIST (1ULL << 2)
#define PINPOOL_FEATURE_LOCKS (1ULL << 3)
#define PINPOOL_FEATURE_EVENTS (1ULL << 4) /* events and heartbeats */
#define PINPOOL_FEATURE_LIST_ALL (1ULL << 5) /* pools can be listed unjoined */
/*
 * A growth is checked against the caller's nodes and the use of its cgroups,
 * and a user's kernel memory has a limit.
 */
#define PINPOOL_FEATURE_ROOM (1ULL << 6)
/* Segments can change: PINPOOL_JOIN_FOLLOW, REGISTER and TRIM. */
#define PINPOOL_FEATURE_TRIM (1ULL << 7)
#define PINPOOL_FEATURE_ANCHOR (1ULL << 8) /* see PINPOOL_IOC_RESUME */
/*
 * Containers are kept apart and have limits, QUOTA exists, and accounts and
 * quotas can be listed. A container is a PID namespace other than the host's
 * or, for a process in the host's, a cgroup namespace other than the host's.
 */
#define PINPOOL_FEATURE_CONTAINERS (1ULL << 10)
#define PINPOOL_FEATURE_CACHE (1ULL << 11) /* CACHE, KEYS and CLEAR */
#define PINPOOL_FEATURE_EVICT (1ULL << 12) /* see PINPOOL_PERSIST_EVICTABLE */

/*
 * PINPOOL_IOC_INFO: report what the module can do, its limits, and how much of
 * each is in use. It works on any descriptor. All fields after @flags are out.
 */
struct pinpool_ioc_info {
	__u32 size;
	__u32 flags;
	__u64 features;
	__u64 hugetlb_shifts; /* bit N: hugetlb pages of 2^N bytes exist */
	__u32 base_shift; /* base pages have 2^base_shift bytes */
	__u32 thp_shift; /* likewise for transparent huge pages; 0 if none */
	__u64 bytes; /* pinned, being pinned or being freed */
	__u64 max_bytes;
	__u64 user_bytes; /* the part charged to the caller */
	__u64 max_user_bytes;
	__u64 persistent_bytes;
	__u64 max_persistent_bytes;
	__u64 free_bytes; /* how much more the caller could commit now */
	__u64 pools; /* this and the next three count the whole system */
	__u64 members;
	__u64 buffers;
	__u64 tickets;
	__u32 max_pools; /* per user; the limits below are per pool */
	__u32 max_members;
	__u32 max_buffers;
	__u32 max_tickets;
	__u32 max_labels;
	__u32 max_segments;
	/*
	 * The kernel memory of the pools, members, buffers, references, tickets,
	 * labels, locks and event queues that the caller's user has made. A call
	 * that would take it past the limit fails with ENOBUFS.
	 */
	__u64 user_kernel_bytes;
	__u64 max_user_kernel_bytes;
	/* The user who has the most. Without CAP_SYS_ADMIN, it is the caller. */
	__u64 top_kernel_bytes;
	__u64 top_kernel_uid;
	/* For each container. struct pinpool_account_rec has their use. */
	__u64 max_container_bytes;
	__u64 max_container_persistent_bytes;
};

/* The kind of pages that a pool is made of. */
enum pinpool_backing {
	PINPOOL_BACKING_THP = 0,
	PINPOOL_BACKING_HUGETLB = 1,
	PINPOOL_BACKING_BASE = 2,
};

/*
 * The NUMA placement of a pool. Pages follow the memory policy of the process
 * that grows the pool, so that process applies the placement to its own mapping
 * with mbind(2) first. The module records the placement, and enforces only
 * PINPOOL_NUMA_REQUIRE.
 */
enum pinpool_numa {
	PINPOOL_NUMA_ANY = 0,
	PINPOOL_NUMA_PREFER = 1,
	PINPOOL_NUMA_REQUIRE = 2,
	PINPOOL_NUMA_INTERLEAVE = 3,
};

/* Fail a growth rather than take pages smaller than the pool's. */
#define PINPOOL_CREATE_REQUIRE_PAGES (1U << 0)
/* Join as with PINPOOL_JOIN_FOLLOW. */
#define PINPOOL_CREATE_FOLLOW (1U << 1)

/* PINPOOL_IOC_CREATE: make an empty pool and join it, read-write. */
struct pinpool_ioc_create {
	__u32 size;
	__u32 flags;
	__u64 max_size; /* rounded up to whole pages */
	__u32 backing; /* enum pinpool_backing */
	__u32 page_shift; /* log2 of the page size; only hugetlb needs it */
	__u32 numa; /* enum pinpool_numa */
	__u32 node; /* for PREFER and REQUIRE, otherwise 0 */
	__u64 grace_ms; /* how long a ticket outlives its sender; 0: default */
	char name[PINPOOL_NAME_SIZE]; /* for display only; may be empty */
	/*
	 * Unless @trim_ms is 0, the pool is trimmed this often, down to
	 * @trim_keep bytes or to the highest offset that was used since the last
	 * time. @trim_ms is raised to PINPOOL_TRIM_MIN_MS if it is less, and may
	 * be at most PINPOOL_TRIM_MAX_MS.
	 */
	__u64 trim_ms;
	__u64 trim_keep;
};

/* Join read-only, even if the read-write secret is given. */
#define PINPOOL_JOIN_READ_ONLY (1U << 0)
/*
 * Join as a guest, which is a member that only wants to receive buffers. The
 * module counts guests, so that a guest can see when all the remaining members
 * are guests, and leave.
 */
#define PINPOOL_JOIN_GUEST (1U << 1)
/*
 * This member follows changes to the pool's segments. While all of its members
 * do, a pool is "flexible": a growth extends the last segment, ALLOC merges
 * empty segments if it finds no room, and TRIM gives memory back. Otherwise a
 * segment keeps its bounds and its pages until a sole member shrinks the pool.
 *
 * The pool's "layout" is a counter that rises whenever pages are freed or a
 * registered segment changes. Each call that returns an extent also returns the
 * layout. If that is higher than the member has seen, the member must list the
 * segments before it uses the buffer, and treat those with a new serial as new
 * memory. A mapping follows by itself, but a device's pins do not.
 */
#define PINPOOL_JOIN_FOLLOW (1U << 2)

/*
 * PINPOOL_IOC_JOIN: become a member of a pool, with the rights that the secret
 * gives. A member "leaves" when its process closes its last descriptor of that
 * member, and "dies" if the process ends first. Either way, its references and
 * locks are released.
 *
 * PINPOOL_IOC_REJOIN (struct pinpool_ioc_plain, with the flags above): return a
 * new descriptor that is a new member of the same pool, has the same rights,
 * and belongs to the calling process. A forked child needs this, because it
 * cannot act as a member through the descriptor that it inherited.
 */
struct pinpool_ioc_join {
	__u32 size;
	__u32 flags;
	__u64 pool;
	__u8 secret[PINPOOL_SECRET_SIZE];
};

/*
 * A member's process may map one page of the member's descriptor, at offset 0
 * and with PROT_READ. That mapping is an "anchor". While it exists, closing the
 * descriptors does not make the member leave, so its buffers are safe from code
 * that closes every descriptor. To leave, unmap the anchor first, and then close
 * the descriptor. A forked child does not inherit an anchor.
 *
 * The page starts with a __u32 that goes up whenever the process closes one of
 * the member's descriptors, or replaces one with dup2(2).
 *
 * PINPOOL_IOC_RESUME: return a new descriptor of the member whose anchor the
 * caller has mapped at @anchor. It works on any descriptor of the device, and
 * fails with ENOTCONN if the calling process has no anchor at that address.
 */
struct pinpool_ioc_resume {
	__u32 size;
	__u32 flags;
	__u64 anchor;
};

/*
 * PINPOOL_IOC_SELF: report the ids of this member and its pool, and the secrets
 * with which others can join. All fields after @flags are out.
 */
struct pinpool_ioc_self {
	__u32 size;
	__u32 flags;
	__u64 pool;
	__u64 member;
	__u64 state; /* PINPOOL_MEMBER_* */
	__u8 secret_ro[PINPOOL_SECRET_SIZE];
	__u8 secret_rw[PINPOOL_SECRET_SIZE]; /* zero for a read-only member */
};

/*
 * PINPOOL_IOC_OPEN (struct pinpool_ioc_plain): return a descriptor of the file
 * that backs the pool. It is read-only unless PINPOOL_OPEN_WRITE is given. Map
 * it with MAP_SHARED | MAP_NORESERVE, at an address that is aligned to the
 * pool's page size.
 */
#define PINPOOL_OPEN_WRITE (1U << 0)

enum pinpool_cause {
	PINPOOL_CAUSE_NONE = 0,
	PINPOOL_CAUSE_MAX_BYTES = 1,
	PINPOOL_CAUSE_MAX_USER_BYTES = 2,
	PINPOOL_CAUSE_MAX_PERSISTENT_BYTES = 3,
	PINPOOL_CAUSE_CGROUP = 4,
	PINPOOL_CAUSE_MEMORY = 5, /* of the system, or of the cgroup */
	PINPOOL_CAUSE_HUGE_PAGES = 6,
	PINPOOL_CAUSE_NODE = 7,
	/* The rest appear only in the @exact_cause of GROW and PERSIST. */
	PINPOOL_CAUSE_CGROUP_HIGH = 8, /* memory.high; a kind of CGROUP */
	PINPOOL_CAUSE_CPUSET = 9, /* the cpuset's nodes; a kind of NODE */
	PINPOOL_CAUSE_POLICY = 10, /* the nodes of MPOL_BIND; a kind of NODE */
	/* These two are kinds of MAX_USER_BYTES. */
	PINPOOL_CAUSE_CONTAINER = 11, /* max_container_bytes */
	PINPOOL_CAUSE_QUOTA = 12,
	/* These two are kinds of MAX_PERSISTENT_BYTES. */
	PINPOOL_CAUSE_PERSISTENT_CONTAINER = 13,
	PINPOOL_CAUSE_PERSISTENT_QUOTA = 14,
};

/*
 * Which limit stopped a call. The module fills this in when the call fails with
 * EDQUOT or ENOMEM.
 */
struct pinpool_shortage {
	__u64 cause; /* enum pinpool_cause */
	__u64 available; /* how many bytes that limit still allows */
	__u64 limit; /* the limit in bytes, or 0 if it has no figure */
};

/*
 * Do not grow, but cancel the growth towards @target that other threads of this
 * member are running. That growth rolls back, and fails with ECANCELED.
 */
#define PINPOOL_GROW_CANCEL (1U << 0)
/*
 * Fail with EBUSY instead of waiting for another member's growth. Only a fatal
 * signal ends that wait, so a caller that has a deadline waits by itself. Nor
 * does a growth that is refused wait for other pools; it sets @contested.
 */
#define PINPOOL_GROW_NOWAIT (1U << 1)
/*
 * Do not grow. Fail with EBUSY, and set @grower, if PINPOOL_GROW_NOWAIT would
 * fail now. @addr is ignored.
 */
#define PINPOOL_GROW_TEST (1U << 2)

/*
 * PINPOOL_IOC_GROW: make the pool at least @target bytes large by adding one
 * segment, or fail and leave it as it was. Threads of one member that ask for
 * the same target share the work, and get the same result. Any other growth of
 * the pool waits until this one has ended.
 *
 * If a growth runs out of memory because it raced with growths of other pools,
 * it gives its pages back and starts again. @restarts counts how often. If it
 * is not 0, any new pages that the caller pinned or registered during the call
 * may no longer belong to the pool.
 */
struct pinpool_ioc_grow {
	__u32 size;
	__u32 flags;
	__u64 target; /* rounded up to whole pages */
	__u64 addr; /* where the caller maps offset 0; the new part is writable */
	struct pinpool_shortage shortage; /* out */
	__u64 restarts; /* out */
	/*
	 * out: @shortage.cause keeps to the values up to PINPOOL_CAUSE_NODE. This
	 * is the same or a more exact one, and later modules may add values.
	 */
	__u64 exact_cause;
	__u64 grower; /* out: its PID in the caller's namespace, or 0 */
	/* out: 1 if @shortage may end when other pools have grown or been freed */
	__u64 contested;
};

/*
 * PINPOOL_IOC_SHRINK: free all of the pool's memory past @target. It fails with
 * EBUSY unless the caller is the only member and no buffer lies there.
 */
struct pinpool_ioc_shrink {
	__u32 size;
	__u32 flags;
	__u64 target; /* rounded up to whole pages */
};

/*
 * PINPOOL_IOC_REGISTER (struct pinpool_ioc_plain): say that this member is about
 * to register whole segments with a device. From now until it leaves, a segment
 * keeps its bounds and its serial for as long as a buffer lies in it.
 */

/*
 * PINPOOL_IOC_TRIM: free the unused end of a pool, but keep at least @keep
 * bytes. A pool that is being grown or shrunk is left alone, and so is one in
 * which an ALLOC without flags waits for room. If there is memory to free and
 * the pool is not flexible, the call fails with EBUSY. The caller must be a
 * read-write member, own the pool or have CAP_SYS_ADMIN, and the descriptor must
 * not be a read-only member.
 */
struct pinpool_ioc_trim {
	__u32 size;
	__u32 flags;
	__u64 pool;
	__u64 keep; /* rounded up to whole pages */
	__u64 freed; /* out: how many bytes were freed */
};

/* Where a buffer lies. An empty buffer has offset 0 and an empty segment. */
struct pinpool_extent {
	__u64 buffer; /* its id, never reused within the pool and never 0 */
	__u64 offset;
	__u64 length;
	__u64 segment_start; /* the start of the segment that it lies in */
	__u64 segment_end; /* its end; after RESIZE, that of the last segment */
};

/*
 * Wait only while the pool has its max_size. When it is smaller, fail with
 * ENOSPC, so that the caller can grow it.
 */
#define PINPOOL_ALLOC_AT_MAX (1U << 0)
/*
 * Wait only while the call is held back for an earlier one. If there is no room,
 * fail with ENOSPC at once, so that the caller can grow the pool.
 */
#define PINPOOL_ALLOC_TURN_ONLY (1U << 1)

/*
 * PINPOOL_IOC_ALLOC: make a buffer and hold it. Never grows the pool.
 *
 * Waiters are woken oldest first, as far as the free space can serve them. When
 * later calls keep taking the room that a waiter needs, those with a deadline
 * are held back for it, for a bounded time and never past their deadline.
 */
struct pinpool_ioc_alloc {
	__u32 size;
	__u32 flags;
	__u64 length;
	__u64 align; /* of the offset: a power of two, or 0 */
	__u64 deadline;
	struct pinpool_extent extent; /* out */
	__u64 layout; /* out */
	/*
	 * There is room only while at least this many bytes are free in all. It
	 * lets the first allocation of a batch wait for the rest too. More than
	 * the pool's max_size is EFBIG.
	 */
	__u64 total;
};

/* PINPOOL_IOC_HOLD: take one more reference on a live buffer of the pool. */
struct pinpool_ioc_hold {
	__u32 size;
	__u32 flags;
	__u64 buffer;
	struct pinpool_extent extent; /* out */
	__u64 layout; /* out */
};

/* PINPOOL_IOC_RELEASE: drop one of this member's references. */
struct pinpool_ioc_release {
	__u32 size;
	__u32 flags;
	__u64 buffer;
};

/*
 * PINPOOL_IOC_RESIZE: change the length of a held buffer without moving it. The
 * buffer may come to span several segments. Shortening fails with EBUSY unless
 * the caller has the only reference. A block of a cache cannot be resized, even
 * after its key has been deleted.
 */
struct pinpool_ioc_resize {
	__u32 size;
	__u32 flags;
	__u64 buffer;
	__u64 length;
	struct pinpool_extent extent; /* out */
	__u64 layout; /* out */
};

/*
 * Move one of the sender's references into the ticket, instead of adding one.
 */
#define PINPOOL_SEND_MOVE (1U << 0)
/*
 * A ticket with no addressee expires as soon as its sender leaves or dies,
 * instead of after the pool's grace period.
 */
#define PINPOOL_SEND_NO_GRACE (1U << 1)

/* PINPOOL_IOC_SEND: make a ticket that carries a reference on a held buffer. */
struct pinpool_ioc_send {
	__u32 size;
	__u32 flags;
	__u64 buffer;
	__u64 to; /* the only member that may claim it, or 0 */
	__u64 ticket; /* out */
	__u64 key; /* out: needed to claim the ticket, and not guessable */
};

/*
 * PINPOOL_IOC_CLAIM: use a ticket up, and move its reference to the caller.
 *
 * A claim cannot be undone, and the caller may fail to map a part of the pool
 * that is new to it. So it can set @limit to one more than the bytes that it
 * has mapped. If the buffer needs more, the call fails with ENXIO and the ticket
 * stays valid.
 */
struct pinpool_ioc_claim {
	__u32 size;
	__u32 flags;
	__u64 ticket;
	__u64 key;
	struct pinpool_extent extent; /* out */
	__u64 layout; /* out */
	__u64 limit; /* the buffer's offset plus length must be less; 0: any */
};

/* PINPOOL_IOC_REVOKE: drop an unclaimed ticket that this member sent. */
struct pinpool_ioc_revoke {
	__u32 size;
	__u32 flags;
	__u64 ticket;
};

/*
 * PINPOOL_IOC_BATCH: run ALLOC, HOLD, RELEASE, SEND, CLAIM or REVOKE on each
 * argument of an array, up to the first that fails. Returns how many
 * succeeded, or the error if the first one failed.
 */
struct pinpool_ioc_batch {
	__u32 size;
	__u32 flags;
	__u64 args; /* the address of the array */
	__u32 command;
	__u32 count; /* 1 to PINPOOL_BATCH_MAX */
	__u64 stride; /* at least each argument's size, at most 4096 */
};

/* For PINPOOL_IOC_LABEL: fail if the label exists. */
#define PINPOOL_LABEL_EXCLUSIVE (1U << 0)

/*
 * PINPOOL_IOC_LABEL: point a label at a held buffer, or remove the label. A
 * label has a reference of its own on its buffer.
 */
struct pinpool_ioc_label {
	__u32 size;
	__u32 flags;
	__u64 buffer; /* 0 removes the label */
	char name[PINPOOL_NAME_SIZE];
};

/* PINPOOL_IOC_LOOKUP: hold the buffer that a label names. */
struct pinpool_ioc_lookup {
	__u32 size;
	__u32 flags;
	char name[PINPOOL_NAME_SIZE];
	struct pinpool_extent extent; /* out */
	__u64 layout; /* out */
};

/*
 * PINPOOL_IOC_CACHE: make the pool a cache, for the rest of its life. The module
 * only stores @version and @tag, and lists them in struct pinpool_cache_rec. If
 * the pool is a cache already, the call succeeds if both are the same, and fails
 * with EEXIST otherwise.
 *
 * A cache maps keys to "blocks". A key is any 1 to PINPOOL_KEY_MAX bytes. A block
 * is an ordinary buffer, so RELEASE, HOLD, SEND and BATCH work on it. A key is in
 * one of three states:
 *
 *   absent    The cache knows nothing of it.
 *   reserved  One member, its writer, is filling the block. The key becomes
 *             absent when that member has no reference on the block any more,
 *             whether it released it, left or died. References that others have,
 *             such as a forked child's, keep the memory but not the key.
 *   present   The block is complete, and the key has a reference on it. The block
 *             is "idle" while that is its only reference.
 *
 * Only PINPOOL_KEYS_RESERVE evicts, and it evicts only idle blocks. Every other
 * command treats a cache as a pool in which the blocks are buffers in use. So a
 * program that knows nothing of caches can join one and claim a block.
 */
struct pinpool_ioc_cache {
	__u32 size;
	__u32 flags;
	__u64 version; /* of the form in which keys and blocks are stored */
	char tag[PINPOOL_TAG_SIZE]; /* what the blocks are of; may be empty */
};

/*
 * What PINPOOL_IOC_KEYS does with each entry. A read-only member may use the
 * first three, and the whole call fails with EROFS for the others.
 */
enum pinpool_keys_op {
	/*
	 * Report the key's state. The result is 0 if it is present, -EINPROGRESS
	 * if it is reserved and -ENOENT if it is absent. No reference is taken.
	 */
	PINPOOL_KEYS_PEEK = 0,
	/* Like PEEK, but a present block also becomes the most recently used. */
	PINPOOL_KEYS_TOUCH = 1,
	/*
	 * Like TOUCH, but take a reference on a present block and fill in
	 * @extent. This is the only operation that counts hits and misses.
	 */
	PINPOOL_KEYS_GET = 2,
	/*
	 * Reserve an absent key, make a block of @extent.length bytes for it,
	 * hold that and fill in @extent. The result is -EINPROGRESS if the key is
	 * reserved, even by the caller. It is -EEXIST if the key is present, and
	 * that counts as a use of its block.
	 *
	 * If no free range fits, idle blocks are evicted, least recently used
	 * first. A block is in use until its last holder releases it. When the
	 * oldest blocks are too small or too far apart, some of their neighbours
	 * go with them, but only those that lie where the new block will. The
	 * oldest are also evicted when the tables have no room for another key.
	 *
	 * It never waits and never grows the pool. If even the eviction of every
	 * idle block would leave no room in any one segment, it evicts nothing
	 * and the result is -ENOSPC; PINPOOL_LIST_MEMBERS then says who holds how
	 * much. The result is -EFBIG for more than the pool's max_size.
	 */
	PINPOOL_KEYS_RESERVE = 3,
	/*
	 * Make the key of the block @extent.buffer present. @key and @key_size
	 * are ignored. The result is -EPERM if the caller does not hold that
	 * buffer, and -ESTALE if it holds it but has no key reserved for it, as
	 * after DELETE or CLEAR. It is -EBUSY unless the caller has one reference
	 * and nobody else has any, so that no other writer can alter the block.
	 */
	PINPOOL_KEYS_PUBLISH = 4,
	/*
	 * Make a present or reserved key absent; otherwise the result is -ENOENT.
	 * Whoever holds the block keeps it, unchanged, and the key can be
	 * reserved again at once.
	 */
	PINPOOL_KEYS_DELETE = 5,
	/*
	 * Make the key that the caller has reserved for the block @extent.buffer
	 * absent, but keep the block. -EPERM and -ESTALE are as for PUBLISH.
	 */
	PINPOOL_KEYS_CANCEL = 6,
};

/* One entry of PINPOOL_IOC_KEYS. One that fails changes only @result. */
struct pinpool_keys_entry {
	__u64 key; /* the address of its bytes */
	__u32 key_size; /* the result is -EINVAL unless 1 to PINPOOL_KEY_MAX */
	__s32 result; /* out: 0 or a negative errno */
	struct pinpool_extent extent; /* see enum pinpool_keys_op */
};

/*
 * Stop after the first entry whose result is not 0. With PEEK, TOUCH or GET,
 * this finds the longest prefix of the keys that is present.
 */
#define PINPOOL_KEYS_STOP (1U << 0)
/* For PUBLISH: also drop one reference on each block that is published. */
#define PINPOOL_KEYS_RELEASE (1U << 1)
/*
 * For RESERVE: evict for room only while the pool has its max_size. When it is
 * smaller the result is -ENOSPC, so that the caller can grow it.
 */
#define PINPOOL_KEYS_AT_MAX (1U << 2)

/*
 * PINPOOL_IOC_KEYS: run one operation on each entry of an array, in order. Each
 * entry is a step of its own, so other calls can come between two. A flag that
 * is for another operation is EINVAL.
 *
 * It returns how many entries have been given a result, good or bad. EFAULT,
 * EINTR and ENOTCONN are never results. They end the call, and are returned if
 * they struck the first entry.
 */
struct pinpool_ioc_keys {
	__u32 size;
	__u32 flags;
	__u64 entries; /* the address of the struct pinpool_keys_entry array */
	__u32 op; /* enum pinpool_keys_op */
	__u32 count; /* 1 to PINPOOL_BATCH_MAX */
	__u64 layout; /* out: at least that of each extent */
};

/*
 * PINPOOL_IOC_CLEAR (struct pinpool_ioc_plain): delete every key that was
 * present or reserved when the call began, as PINPOOL_KEYS_DELETE does. Others
 * can use the cache meanwhile. The counts of hits, misses and evictions stay.
 */

/*
 * Allow PINPOOL_REMOVE_EVICT on this pool. The module never evicts a pool by
 * itself. A program that needs room lists the pools, and evicts those with
 * PINPOOL_POOL_EVICTABLE, the highest idle_ms first.
 */
#define PINPOOL_PERSIST_EVICTABLE (1U << 0)

/*
 * PINPOOL_IOC_PERSIST: keep the pool even while it has no members. The caller
 * must be a read-write member, and own the pool or have CAP_SYS_ADMIN. Calling
 * it on a pool that is already persistent only changes @idle_limit_ms and
 * whether the pool is evictable.
 *
 * The whole pool counts against the persistent bytes of the caller's container
 * and cgroup, whoever grows it.
 */
struct pinpool_ioc_persist {
	__u32 size;
	__u32 flags;
	__u64 idle_limit_ms; /* how long it lasts with no member; 0: for ever */
	struct pinpool_shortage shortage; /* out */
	__u64 exact_cause; /* out: as in struct pinpool_ioc_grow */
};

/*
 * Fail with EBUSY unless the pool is evictable and nobody uses it, which means
 * that it has no member, no ticket and no descriptor that has joined it. After a
 * success nobody can join it, and a growth that needs its memory waits for that.
 */
#define PINPOOL_REMOVE_EVICT (1U << 0)

/*
 * PINPOOL_IOC_REMOVE: end a pool's persistence and the grace period of its
 * tickets, so that the pool is freed when its last descriptor is closed. The
 * caller must own the pool or have CAP_SYS_ADMIN. The descriptor need not have
 * joined the pool, but must not be a read-only member. From a container other
 * than the pool's, the owner needs a descriptor that has joined it.
 */
struct pinpool_ioc_remove {
	__u32 size;
	__u32 flags;
	__u64 pool;
};

#define PINPOOL_LOCKED_ALREADY (1U << 0) /* the caller held it already */
#define PINPOOL_LOCKED_AGAIN (1U << 1) /* the caller was also the last holder */
#define PINPOOL_LOCKED_HOLDER_DIED (1U << 2) /* the last holder died with it */

/*
 * PINPOOL_IOC_LOCK: take a numbered lock for this member. Waiters get it in the
 * order in which they asked. A waiter that is interrupted loses its place.
 */
struct pinpool_ioc_lock {
	__u32 size;
	__u32 flags;
	__u64 lock; /* below PINPOOL_LOCKS_MAX */
	__u64 deadline;
	__u64 state; /* out: PINPOOL_LOCKED_* */
	__u64 previous; /* out: the member that held it last, or 0 */
	__u64 sequence; /* out: rises by one each time the lock is taken */
};

/* PINPOOL_IOC_UNLOCK: release a lock that this member holds. */
struct pinpool_ioc_unlock {
	__u32 size;
	__u32 flags;
	__u64 lock;
};

/*
 * PINPOOL_IOC_HEARTBEAT (struct pinpool_ioc_plain): reset this member's
 * heartbeat_ms to 0, to show that it has not stalled. While a member waits for
 * a lock and holds none, its heartbeat_ms stays 0 without this call.
 */

/*
 * PINPOOL_IOC_SUBSCRIBE (struct pinpool_ioc_plain): from now on, queue an event
 * whenever another member joins, leaves or dies. The descriptor polls as
 * readable while an event is waiting.
 */

enum pinpool_event_type {
	PINPOOL_EVENT_JOINED = 1,
	PINPOOL_EVENT_LEFT = 2,
	PINPOOL_EVENT_DIED = 3, /* its process ended while it was a member */
	PINPOOL_EVENT_OVERFLOW = 4, /* events were lost; list the members */
};

/*
 * PINPOOL_IOC_EVENT: take the oldest event. It fails with ETIMEDOUT if none
 * comes by the deadline, and with EINVAL if the member has not subscribed.
 */
struct pinpool_ioc_event {
	__u32 size;
	__u32 flags;
	__u64 deadline;
	__u64 member; /* out, as are the fields below */
	__u32 type; /* enum pinpool_event_type */
	__u32 pid; /* in the caller's namespace, or 0 */
	__u32 status; /* for DIED: the exit status, as wait(2) gives it */
	__u32 lost; /* for OVERFLOW: how many events were dropped */
};

/*
 * PINPOOL_IOC_QUOTA: limit the pinned and the persistent bytes of a cgroup,
 * together with all the cgroups below it. It needs CAP_SYS_ADMIN, and replaces
 * that cgroup's last quota. PINPOOL_NO_QUOTA in both fields removes the quota.
 *
 * @cgroup is a path as the host sees it in /proc/PID/cgroup, such as
 * "/system.slice/a.service"; under cgroup v1 it is the memory controller's. It
 * has at most PINPOOL_CGROUP_SIZE - 2 bytes, and the cgroup need not exist.
 */
struct pinpool_ioc_quota {
	__u32 size;
	__u32 flags;
	__u64 max_bytes;
	__u64 max_persistent_bytes;
	char cgroup[PINPOOL_CGROUP_SIZE];
};

enum pinpool_list_kind {
	PINPOOL_LIST_POOLS = 0, /* struct pinpool_pool_rec */
	PINPOOL_LIST_MEMBERS = 1, /* struct pinpool_member_rec */
	PINPOOL_LIST_BUFFERS = 2, /* struct pinpool_buffer_rec */
	PINPOOL_LIST_TICKETS = 3, /* struct pinpool_ticket_rec */
	PINPOOL_LIST_LABELS = 4, /* struct pinpool_label_rec */
	PINPOOL_LIST_LOCKS = 5, /* struct pinpool_lock_rec */
	PINPOOL_LIST_WAITERS = 6, /* struct pinpool_waiter_rec */
	PINPOOL_LIST_SEGMENTS = 7, /* struct pinpool_segment_rec */
	PINPOOL_LIST_PAGE_SIZES = 8, /* struct pinpool_bytes_rec; id: shift */
	PINPOOL_LIST_NODES = 9, /* struct pinpool_bytes_rec; id: node */
	/* For these two, pinpool_ioc_list.pool must be 0. */
	PINPOOL_LIST_ACCOUNTS = 10, /* struct pinpool_account_rec */
	PINPOOL_LIST_QUOTAS = 11, /* struct pinpool_quota_rec */
	/* One struct pinpool_cache_rec if the pool is a cache, or else none. */
	PINPOOL_LIST_CACHE = 12,
};

/*
 * PINPOOL_IOC_LIST: write up to @count records to the array at @records, in the
 * order of their ids and beginning at the id @start. It returns how many it
 * wrote, which may be fewer than @count even if more exist. To get them all,
 * repeat with @start set to the last id plus one, until it returns 0. Each
 * record is cut or padded with zeros to @stride bytes.
 *
 * A caller sees the pool that its descriptor is a member of, and the pools that
 * it owns. In a container, it sees only those of its own pools that belong to
 * that container or have a member there. It sees the accounts of its container,
 * or on the host those of its user, and the quotas that apply to it. With
 * CAP_SYS_ADMIN it sees everything. No record contains a secret.
 */
struct pinpool_ioc_list {
	__u32 size;
	__u32 flags;
	__u32 kind; /* enum pinpool_list_kind */
	__u32 count;
	__u64 pool; /* 0: all pools for POOLS, else the descriptor's pool */
	__u64 member; /* 0, or for BUFFERS list only what this member holds */
	__u64 start;
	__u64 records;
	__u64 stride; /* 8 to 4096 */
};

#define PINPOOL_POOL_REQUIRE_PAGES (1U << 0)
#define PINPOOL_POOL_PINNED (1U << 1)
#define PINPOOL_POOL_PERSISTENT (1U << 2)
#define PINPOOL_POOL_FREEING (1U << 3)
#define PINPOOL_POOL_FLEXIBLE (1U << 4) /* see PINPOOL_JOIN_FOLLOW */
#define PINPOOL_POOL_REGISTERED (1U << 5) /* a member has called REGISTER */
#define PINPOOL_POOL_CACHE (1U << 6)
#define PINPOOL_POOL_EVICTABLE (1U << 7)

struct pinpool_pool_rec {
	__u64 id;
	__u64 size;
	__u64 max_size;
	__u64 used; /* by buffers, each rounded up to PINPOOL_MIN_ALIGN */
	__u64 largest_free;
	__u64 free_ranges;
	__u64 huge_bytes; /* the part of @size that is on huge pages */
	__u64 growth_target; /* 0 unless it is growing */
	__u64 growth_done; /* the offset below which that growth has committed */
	__u64 age_ms;
	__u64 idle_ms; /* since the last member went; 0 while it has one */
	__u64 idle_limit_ms;
	__u64 grace_ms;
	__u32 state; /* PINPOOL_POOL_* */
	__u32 uid;
	__u32 backing;
	__u32 page_shift;
	__u32 numa;
	__u32 node;
	__u32 members;
	__u32 guests; /* how many of the members are guests */
	__u32 buffers;
	__u32 tickets;
	__u32 labels;
	__u32 segments;
	char name[PINPOOL_NAME_SIZE];
	__u64 layout;
	/*
	 * The bytes at the end that TRIM could free, or that one buffer could
	 * use together with the next growth. It is 0 unless the pool is flexible.
	 */
	__u64 free_tail;
	__u64 trim_ms;
	__u64 trim_keep;
	__u64 account; /* the id of its creator's account */
};

#define PINPOOL_MEMBER_READ_ONLY (1U << 0)
#define PINPOOL_MEMBER_GUEST (1U << 1)
#define PINPOOL_MEMBER_EXITING (1U << 2) /* its process is still exiting */
#define PINPOOL_MEMBER_HEARTBEAT (1U << 3) /* it has called HEARTBEAT */
#define PINPOOL_MEMBER_FOLLOWS (1U << 4)
#define PINPOOL_MEMBER_REGISTERED (1U << 5) /* it has called REGISTER */

struct pinpool_member_rec {
	__u64 id;
	__u64 bytes; /* the lengths of the buffers that it holds */
	__u64 age_ms;
	__u64 heartbeat_ms; /* since its last heartbeat, or since it joined */
	__u32 state; /* PINPOOL_MEMBER_* */
	__u32 pid; /* in the caller's namespace, or 0 */
	__u32 uid;
	__u32 buffers;
	__u32 tickets; /* unclaimed: addressed to it, or sent by it to anyone */
	__u32 locks;
	char comm[16];
};

struct pinpool_buffer_rec {
	__u64 id;
	__u64 offset;
	__u64 length;
	__u32 refs; /* how many members, tickets, labels and keys refer to it */
	__u32 held; /* how many references pinpool_ioc_list.member has on it */
};

struct pinpool_ticket_rec {
	__u64 id;
	__u64 buffer;
	__u64 length;
	__u64 sender;
	__u64 to;
	__u64 expires_ms; /* what is left of its grace; 0 before that begins */
	__u64 age_ms; /* since it was sent */
};

struct pinpool_label_rec {
	__u64 id;
	__u64 buffer;
	__u64 length;
	char name[PINPOOL_NAME_SIZE];
};

struct pinpool_cache_rec {
	__u64 id; /* the pool's */
	__u64 keys; /* that are present */
	__u64 bytes; /* the lengths of their blocks */
	__u64 reserved; /* how many keys are reserved */
	__u64 hits;
	__u64 misses; /* a GET of a key that was absent or reserved */
	__u64 evictions;
	__u64 version;
	char tag[PINPOOL_TAG_SIZE];
};

struct pinpool_lock_rec {
	__u64 id;
	__u64 holder; /* a member, or 0 if the lock is free */
	__u64 previous;
	__u64 sequence;
	__u64 held_ms;
	__u32 waiters;
	__u32 state; /* PINPOOL_LOCKED_HOLDER_DIED if @previous died with it */
};

/* A thread that waits for a lock. Lower ids get the lock first. */
struct pinpool_waiter_rec {
	__u64 id;
	__u64 lock;
	__u64 member;
	__u64 waited_ms;
};

/* It starts like struct pinpool_bytes_rec, which the first release used. */
struct pinpool_segment_rec {
	__u64 id; /* its offset */
	__u64 bytes;
	__u64 serial; /* the pool's layout when it was made or last changed */
};

/* A count of bytes. enum pinpool_list_kind says what @id means. */
struct pinpool_bytes_rec {
	__u64 id;
	__u64 bytes;
};

#define PINPOOL_ACCOUNT_CONTAINER (1U << 0)
#define PINPOOL_ACCOUNT_ENDED (1U << 1) /* its container has ended */
/* Root started its container, which therefore counts as a user of its own. */
#define PINPOOL_ACCOUNT_OWN_USER (1U << 2)

/* What is charged to one user, in one container and one cgroup. */
struct pinpool_account_rec {
	__u64 id;
	__u64 bytes; /* that it pinned */
	__u64 persistent_bytes; /* of the pools that it made persistent */
	__u64 kernel_bytes;
	/* These three, and @user_pools, are sums that the limits apply to. */
	__u64 user_bytes;
	__u64 container_bytes;
	__u64 container_persistent_bytes;
	__u32 pools; /* that it created */
	__u32 user_pools;
	__u32 uid; /* root's, for PINPOOL_ACCOUNT_OWN_USER */
	__u32 state; /* PINPOOL_ACCOUNT_* */
	char cgroup[PINPOOL_CGROUP_SIZE]; /* as the host sees it; cut to fit */
};

/* A quota, and how much of it is in use. */
struct pinpool_quota_rec {
	__u64 id;
	__u64 bytes;
	__u64 max_bytes; /* or PINPOOL_NO_QUOTA */
	__u64 persistent_bytes;
	__u64 max_persistent_bytes; /* or PINPOOL_NO_QUOTA */
	char cgroup[PINPOOL_CGROUP_SIZE];
};

#define PINPOOL_IOC_TYPE 0xB9

#define PINPOOL_IOC_INFO _IO(PINPOOL_IOC_TYPE, 0x40)
#define PINPOOL_IOC_LIST _IO(PINPOOL_IOC_TYPE, 0x41)
#define PINPOOL_IOC_CREATE _IO(PINPOOL_IOC_TYPE, 0x42)
#define PINPOOL_IOC_JOIN _IO(PINPOOL_IOC_TYPE, 0x43)
#define PINPOOL_IOC_REJOIN _IO(PINPOOL_IOC_TYPE, 0x44)
#define PINPOOL_IOC_SELF _IO(PINPOOL_IOC_TYPE, 0x45)
#define PINPOOL_IOC_OPEN _IO(PINPOOL_IOC_TYPE, 0x46)
#define PINPOOL_IOC_GROW _IO(PINPOOL_IOC_TYPE, 0x47)
#define PINPOOL_IOC_SHRINK _IO(PINPOOL_IOC_TYPE, 0x48)
#define PINPOOL_IOC_ALLOC _IO(PINPOOL_IOC_TYPE, 0x49)
#define PINPOOL_IOC_HOLD _IO(PINPOOL_IOC_TYPE, 0x4a)
#define PINPOOL_IOC_RELEASE _IO(PINPOOL_IOC_TYPE, 0x4b)
#define PINPOOL_IOC_RESIZE _IO(PINPOOL_IOC_TYPE, 0x4c)
#define PINPOOL_IOC_SEND _IO(PINPOOL_IOC_TYPE, 0x4d)
#define PINPOOL_IOC_CLAIM _IO(PINPOOL_IOC_TYPE, 0x4e)
#define PINPOOL_IOC_REVOKE _IO(PINPOOL_IOC_TYPE, 0x4f)
#define PINPOOL_IOC_BATCH _IO(PINPOOL_IOC_TYPE, 0x50)
#define PINPOOL_IOC_LABEL _IO(PINPOOL_IOC_TYPE, 0x51)
#define PINPOOL_IOC_LOOKUP _IO(PINPOOL_IOC_TYPE, 0x52)
#define PINPOOL_IOC_PERSIST _IO(PINPOOL_IOC_TYPE, 0x53)
#define PINPOOL_IOC_REMOVE _IO(PINPOOL_IOC_TYPE, 0x54)
#define PINPOOL_IOC_LOCK _IO(PINPOOL_IOC_TYPE, 0x55)
#define PINPOOL_IOC_UNLOCK _IO(PINPOOL_IOC_TYPE, 0x56)
#define PINPOOL_IOC_HEARTBEAT _IO(PINPOOL_IOC_TYPE, 0x57)
#define PINPOOL_IOC_SUBSCRIBE _IO(PINPOOL_IOC_TYPE, 0x58)
#define PINPOOL_IOC_EVENT _IO(PINPOOL_IOC_TYPE, 0x59)
#define PINPOOL_IOC_REGISTER _IO(PINPOOL_IOC_TYPE, 0x5a)
#define PINPOOL_IOC_TRIM _IO(PINPOOL_IOC_TYPE, 0x5b)
#define PINPOOL_IOC_RESUME _IO(PINPOOL_IOC_TYPE, 0x5c)
#define PINPOOL_IOC_QUOTA _IO(PINPOOL_IOC_TYPE, 0x5d)
#define PINPOOL_IOC_CACHE _IO(PINPOOL_IOC_TYPE, 0x5e)
#define PINPOOL_IOC_KEYS _IO(PINPOOL_IOC_TYPE, 0x5f)
#define PINPOOL_IOC_CLEAR _IO(PINPOOL_IOC_TYPE, 0x60)

#endif /* _UAPI_LINUX_PINPOOL_H */
