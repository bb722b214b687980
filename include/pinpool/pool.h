/* SPDX-License-Identifier: MIT */
/* Pools: making, joining, growing and inspecting them. */
#ifndef PINPOOL_POOL_H
#define PINPOOL_POOL_H

#include <pinpool/ticket.h>

/**
 * enum pinpool_pages - the kind of pages that a pool is made of
 * @PINPOOL_PAGES_AUTO: Try reserved (hugetlb) pages if the pool cannot grow and
 *     enough of them are free, then transparent huge pages, then base pages.
 *     Huge pages are passed over if rounding up to them would double the pool,
 *     and those of 512 MiB or more if it would add more than an eighth. A pool
 *     that can grow gets reserved pages only if ordinary memory has no room for
 *     its max_size, and they have room for more of it.
 * @PINPOOL_PAGES_THP: Try transparent huge pages, then base pages. A kernel
 *     with base pages of 64 KiB has no transparent huge pages for a pool.
 * @PINPOOL_PAGES_HUGETLB: Try reserved pages of the requested size, then
 *     smaller reserved pages, then transparent huge pages, then base pages.
 * @PINPOOL_PAGES_BASE: Use base pages, which are 4 KiB on most systems.
 *
 * With PINPOOL_REQUIRE_PAGES the library fails instead of falling back to
 * smaller pages, and PINPOOL_PAGES_AUTO then means huge pages of either kind.
 *
 * The kind is settled when the pool is made, so a pool on reserved pages cannot
 * grow once they have run out. pinpool_get_stats() reports what a pool got.
 */
enum pinpool_pages {
	PINPOOL_PAGES_AUTO,
	PINPOOL_PAGES_THP,
	PINPOOL_PAGES_HUGETLB,
	PINPOOL_PAGES_BASE,
};

/**
 * enum pinpool_placement - the NUMA nodes that a pool's pages come from
 * @PINPOOL_PLACE_ANY: Follow the memory policy of the process that grows the
 *     pool.
 * @PINPOOL_PLACE_PREFER: Use the chosen node while it has room, then others.
 * @PINPOOL_PLACE_REQUIRE: Use only the chosen node, and fail if it is full.
 * @PINPOOL_PLACE_INTERLEAVE: Spread the pages over all nodes that the process
 *     may use.
 *
 * The node is chosen in &struct pinpool_opts. Where a container forbids
 * mbind(2), the library commits memory from the CPUs of the chosen node
 * instead, and does not interleave.
 */
enum pinpool_placement {
	PINPOOL_PLACE_ANY,
	PINPOOL_PLACE_PREFER,
	PINPOOL_PLACE_REQUIRE,
	PINPOOL_PLACE_INTERLEAVE,
};

/**
 * struct pinpool_opts - options for making, joining and registering a pool
 * @sz: Set by the caller to the size of this struct.
 * @flags: PINPOOL_* flags. Each call lists those that it accepts, and refuses
 *     the others.
 * @backend: An &enum pinpool_backend.
 * @size: How many bytes to commit at once, rounded up to whole pages.
 * @max_size: The size up to which the pool grows on demand, at most 64 TiB.
 *     Until it is used, it costs only address space. The default is @size.
 * @page_size: The size of the reserved pages, only with PINPOOL_PAGES_HUGETLB.
 *     The default is the system's default huge page size, or 2 MiB if that is
 *     larger and has no pages reserved.
 * @pages: An &enum pinpool_pages.
 * @placement: An &enum pinpool_placement.
 * @node: The NUMA node for PINPOOL_PLACE_PREFER and PINPOOL_PLACE_REQUIRE, at
 *     most 1023.
 * @grace_ms: How long an unclaimed ticket stays valid after its sender has left
 *     the pool. The default is 10 seconds, and the limit is one hour.
 * @title: The text that pinpool-stat(1) shows for the pool, at most 255 bytes.
 *     It is copied. The default is the pool's name or its file's path, if it
 *     has one.
 * @idle_limit_ms: With PINPOOL_PERSISTENT, the pool is removed once it has had
 *     no member for this long, at most 366 days. The default is never.
 * @mode: The permissions of a named pool's file, which decide who may join.
 *     They must let the owner read and write. The default is 0600.
 * @threads: How many threads commit memory, at most 1024. The default is the
 *     number of CPUs that the caller's affinity mask and cgroup allow.
 * @address: Where to map the pool, as a multiple of its page size. By default
 *     the library picks an address, aligned to 1 GiB if there is room.
 * @progress: An optional callback that follows each growth of the pool, and the
 *     reading of a file by pinpool_load(). It gets the bytes done, the total
 *     and @progress_arg. If it returns nonzero, the work is cancelled and the
 *     call fails with ECANCELED.
 * @progress_arg: Passed to @progress.
 * @cuda_block: A CUDA registration is split only at multiples of this many
 *     bytes. CUDA refuses a copy that spans two registrations, so give the size
 *     of what you copy in one call. The default is the base page size.
 * @cuda_chunk: The greatest length of one CUDA registration, at least
 *     @cuda_block. The default is 1 GiB if @cuda_block is set, and otherwise
 *     256 GiB.
 * @cuda_device: The GPU in whose primary context memory is registered, and to
 *     which PINPOOL_NEAR_GPU refers. If it is 0, memory is registered on the
 *     calling thread's current device, or else on the first GPU on which the
 *     process has a context, or else on GPU 0.
 * @reserved: Must be 0.
 * @trim_after_ms: A new pool gives back the memory at its end that no buffer has
 *     used for this long, down to @size, as pinpool_trim() does. That happens
 *     within twice this time. It is at least 100 ms and at most one day. The
 *     default is never.
 *
 * Zero the struct, set @sz, and then set the fields that you need. Zero selects
 * a field's default, and passing NULL for the whole struct selects all the
 * defaults. A call fails with EINVAL if a field is out of range or contradicts
 * another, and with ENAMETOOLONG if @title is too long.
 *
 * The fields from @size to @title, and @trim_after_ms, describe a new pool, and
 * joining ignores them. The fields from @threads to @cuda_device apply only to
 * the calling process.
 *
 * @progress runs on the thread that asked for the memory: at the start, about
 * every 10 ms, and at the end. It also follows later growths on demand, so
 * @progress_arg must stay valid until this process has closed all its handles
 * of the pool, or has released its growable buffer. The library then forgets
 * the callback. The callback may release buffers, but must not allocate from
 * its own pool or grow it.
 */
struct pinpool_opts {
	size_t sz;
	uint32_t flags;
	uint32_t backend;

	uint64_t size;
	uint64_t max_size;
	uint64_t page_size;
	uint32_t pages;
	uint32_t placement;
	uint32_t node;
	uint32_t grace_ms;
	const char *title;

	uint64_t idle_limit_ms;
	uint32_t mode;

	uint32_t threads;
	void *address;
	int (*progress)(uint64_t done, uint64_t total, void *arg);
	void *progress_arg;
	uint64_t cuda_block;
	uint64_t cuda_chunk;
	uint32_t cuda_device;
	uint32_t reserved;

	uint64_t trim_after_ms;
};

/**
 * struct pinpool_stats - a snapshot of one pool
 * @sz: Set by the caller to the size of this struct.
 * @id: The pool's id, as pinpool-stat(1) shows it.
 * @member: This process's member id in the pool. Another process can pass it to
 *     pinpool_send_many() to address tickets to this one.
 * @size: The bytes that are committed.
 * @max_size: The size up to which the pool can grow.
 * @used: The bytes in buffers, with each buffer rounded up to 64.
 * @largest_free: The length of the largest free range.
 * @page_size: The size of the pool's pages.
 * @huge_bytes: The bytes that really lie on huge pages. With transparent huge
 *     pages this can be less than @size.
 * @backend: The pool's &enum pinpool_backend.
 * @pages: The &enum pinpool_pages that the pool got. It is never
 *     PINPOOL_PAGES_AUTO.
 * @flags: PINPOOL_PERSISTENT, PINPOOL_EVICTABLE and PINPOOL_REQUIRE_PAGES if
 *     the pool has them, PINPOOL_READ_ONLY if this handle cannot write, and
 *     PINPOOL_CUDA if this process has registered the pool.
 * @pinned: 1 if all the pages are pinned or locked. It is 0 if the memfd back
 *     end could not lock some of them.
 * @members: How many members the pool has.
 * @buffers: How many buffers are live.
 * @tickets: How many sent tickets are unclaimed.
 * @labels: How many labels are set.
 * @grace_ms: How long an unclaimed ticket outlives its sender.
 *
 * pinpool_get_stats() fills it.
 */
struct pinpool_stats {
	size_t sz;
	uint64_t id;
	uint64_t member;
	uint64_t size, max_size;
	uint64_t used, largest_free;
	uint64_t page_size;
	uint64_t huge_bytes;
	uint32_t backend;
	uint32_t pages;
	uint32_t flags;
	uint32_t pinned;
	uint32_t members, buffers, tickets, labels;
	uint64_t grace_ms;
};

/**
 * struct pinpool_member_stats - a snapshot of one member of a pool
 * @id: The member's id in the pool.
 * @bytes: The total length of the buffers that it holds.
 * @heartbeat_ms: The time since it last called pinpool_heartbeat(), or since it
 *     joined if it never has.
 * @pid: Its process id, or 0 if that is not visible in the caller's PID
 *     namespace.
 * @uid: Its user id.
 * @flags: PINPOOL_READ_ONLY if it joined read-only, otherwise 0.
 * @buffers: How many buffers it holds.
 * @tickets: How many unclaimed tickets depend on it: those that it sent to
 *     nobody in particular, and those that are addressed to it.
 * @locks: How many locks it holds.
 * @command: The name of its process, ending in a NUL.
 * @has_heartbeat: 1 if it has ever called pinpool_heartbeat(), otherwise 0.
 * @reserved: Always 0.
 *
 * pinpool_get_members() and pinpool_remove() fill arrays of it. Later versions
 * may append fields, which is why those calls take the size of a record.
 */
struct pinpool_member_stats {
	uint64_t id;
	uint64_t bytes;
	uint64_t heartbeat_ms;
	uint32_t pid;
	uint32_t uid;
	uint32_t flags;
	uint32_t buffers, tickets, locks;
	char command[16];
	uint32_t has_heartbeat;
	uint32_t reserved;
};

/**
 * pinpool_create() - make a pool and join it
 * @opts: A &struct pinpool_opts that gives a size, a max_size or both.
 *
 * Makes a new pool, maps it, and commits its initial size as zeroed memory. The
 * caller is its first member, and may read and write. Other processes join with
 * a ticket from pinpool_invite(), or by claiming a buffer. The memory is freed
 * when the last member has gone and, on the module, the last unclaimed ticket
 * has expired.
 *
 * The flags in @opts may include:
 * * %PINPOOL_CUDA - Register the pool with CUDA, now and whenever it grows.
 * * %PINPOOL_REQUIRE_PAGES - Fail instead of using smaller pages than were
 *   asked for.
 * * %PINPOOL_NEAR_GPU - Prefer the NUMA node of the GPU @cuda_device, if it has
 *   one. With PINPOOL_PLACE_REQUIRE, require that node.
 * * %PINPOOL_FIXED_SEGMENTS - As for pinpool_join().
 *
 * Context: Blocks while the memory is committed, as pinpool_grow() does. A
 * forked child may call it.
 * Return: A handle that the caller closes with pinpool_close(), or NULL with
 * errno set.
 * Errors: Those of pinpool_grow() while committing, those of
 * pinpool_get_system() if the back end cannot be opened, and those of
 * pinpool_cuda_devices() if a flag needs CUDA. Also:
 * * %EINVAL - No size is given, @size is above @max_size, or another option is
 *   invalid.
 * * %EFBIG - A size is above 64 TiB.
 * * %ENAMETOOLONG - The title is longer than 255 bytes.
 * * %ENODEV - There is no such NUMA node with memory, or no such GPU.
 * * %EOPNOTSUPP - The system does not have the required kind of pages.
 * * %ENOBUFS - This user has as many pools, or as much kernel memory, as the
 *   module allows.
 * * %EPROTO - @trim_after_ms is set, and the loaded module is too old for it.
 * * %EEXIST - The requested address range is in use.
 * * %ENOMEM - The process has too little address space for @max_size.
 */
PINPOOL_API struct pinpool *pinpool_create(const struct pinpool_opts *opts);

/**
 * pinpool_join() - join the pool that a ticket belongs to
 * @ticket: A ticket of any kind. It is not claimed, and stays valid.
 * @opts: A &struct pinpool_opts, or NULL for the defaults.
 *
 * Makes this process a member of the pool and maps it. A read-only ticket gives
 * a read-only membership.
 *
 * A process that is already a member gets the same handle again, with the
 * rights and options that it had, and must close it once more. The exception is
 * a read-only member that joins with a read-write ticket, which gets a second,
 * writable handle.
 *
 * So a read-write member gets its writable handle back even if it passes
 * PINPOOL_READ_ONLY or a read-only ticket. A second, read-only mapping would
 * take no right away from a process that has a writable one, and would have to
 * be registered with CUDA again. pinpool_get_stats() tells which rights a handle
 * has. To hand out fewer rights, pass PINPOOL_READ_ONLY to the call that makes
 * the ticket.
 *
 * The flags in @opts may include:
 * * %PINPOOL_CUDA - Register the pool with CUDA, now and whenever it grows.
 * * %PINPOOL_READ_ONLY - Join read-only even if the ticket allows writing. It
 *   has no effect in a process that is already a read-write member.
 * * %PINPOOL_FIXED_SEGMENTS - While this process is a member, each growth stays
 *   a segment of its own, which no buffer crosses, and the pool cannot be
 *   trimmed. Pass it if the program itself registers more of the pool with a
 *   device than the buffers that it holds.
 *
 * Context: Blocks while the pool is mapped, faulted in and registered. A forked
 * child may call it.
 * Return: A handle that the caller closes with pinpool_close(), or NULL with
 * errno set.
 * Errors: With PINPOOL_CUDA, those of pinpool_register_pool(). Also:
 * * %EINVAL - @ticket is NULL or damaged, an option is invalid, or @opts asks
 *   for another back end than the ticket's.
 * * %EPROTONOSUPPORT - The ticket has a format that is newer than this library.
 * * %ESTALE - The pool no longer exists. On memfd, a pool in another PID
 *   namespace looks the same, unless a keeper has it; see pinpool-ctl(8).
 * * %EHOSTUNREACH - On memfd, no member is in reach, and a keeper that may have
 *   the pool does not answer.
 * * %EKEYREJECTED - The secret in the ticket is wrong.
 * * %ENOBUFS - The pool has as many members as it may.
 * * %EEXIST - The requested address range is in use, or this process is already
 *   a member at another address or without PINPOOL_FIXED_SEGMENTS.
 * * %ENOMEM - The process has too little address space for the pool.
 * * %ENOENT - The pool is on the module and /dev/pinpool is missing, or it is
 *   on memfd and /proc is not mounted.
 * * %EACCES - This user may not open /dev/pinpool. On memfd, the pool's members
 *   belong to another user or are not dumpable.
 * * %EPERM - This container or service may not open /dev/pinpool.
 * * %EPROTO - The pool is on memfd, and was made by a library with another
 *   table layout or word size.
 */
PINPOOL_API struct pinpool *pinpool_join(const struct pinpool_ticket *ticket,
					 const struct pinpool_opts *opts);

/**
 * pinpool_close() - close a handle of a pool
 * @pool: The handle, which the caller must not use again. NULL is a no-op.
 *
 * Buffers from the pool stay valid. The process leaves the pool, and unmaps it,
 * once it has closed every handle and released every buffer. Its locks are then
 * released, and the grace period of its unclaimed tickets begins.
 * pinpool_claim() and pinpool_send() describe the two cases in which it stays a
 * member for longer.
 *
 * Context: If the process leaves the pool, blocks while it is unmapped. Leaving
 * a pool that is registered with CUDA also waits until the GPU is idle. A
 * forked child may close a handle that it inherited, which does not affect its
 * parent.
 */
PINPOOL_API void pinpool_close(struct pinpool *pool);

/**
 * pinpool_grow() - commit more of a pool now
 * @pool: The pool.
 * @size: The size that the pool is to have at least, in bytes. It is rounded up
 *     to whole pages.
 *
 * Allocation grows a pool on demand, so this call is needed only to pay that
 * cost early. It does nothing if the pool is already large enough. A growth is
 * all or nothing, and the new memory is zeroed.
 *
 * Context: Blocks while the memory is committed, and while another member grows
 * the pool. A signal interrupts it only if that member has been stopped, but the
 * progress callback of &struct pinpool_opts can always cancel it. A forked child
 * may use a pool handle that it inherited.
 * Return: 0, or a negative errno.
 * Errors: If the pool is registered with CUDA, those of
 * pinpool_register_pool(), after which the pool stays grown. Also:
 * * %EINVAL - @pool is NULL.
 * * %EFBIG - @size is above the pool's max_size or, on memfd, above
 *   RLIMIT_FSIZE.
 * * %EROFS - This process joined the pool read-only.
 * * %ENOMEM - The NUMA nodes that the caller may use, one of its cgroups or the
 *   supply of huge pages has too little room. The message names which.
 * * %EMFILE - On memfd, the process has no two descriptors free to read the room.
 * * %EDQUOT - The growth would exceed one of the module's limits on pinned
 *   memory.
 * * %ENOBUFS - The pool has as many segments as it may.
 * * %ENODEV - This process's cpuset excludes the pool's required NUMA node.
 * * %ECANCELED - The progress callback cancelled the growth.
 * * %EINTR - A signal handler ended the wait for a stopped process.
 */
PINPOOL_API int pinpool_grow(struct pinpool *pool, uint64_t size);

/**
 * pinpool_trim() - give a pool's unused memory back to the system
 * @pool: The pool.
 * @keep: The size that the pool is to keep at least, in bytes. It is rounded up
 *     to whole pages.
 *
 * Frees the pages after the last buffer. Buffers never move, so one that is live
 * keeps everything before it. While any member has registered the pool with
 * CUDA, it also keeps the rest of its own segment. The pool grows again on
 * demand, with zeroed memory. If it is growing at this moment, nothing is freed.
 *
 * Other members need not do anything, and may go on working. Pages that one of
 * them has registered with CUDA are free only once it has unregistered them. A
 * thread of the library does that within a second, when the GPU is idle.
 *
 * Context: Blocks while the pages are freed. If this process has registered them
 * with CUDA, it also waits until the GPU is idle. A forked child may use a pool
 * handle that it inherited.
 * Return: The number of bytes by which the pool has shrunk, or a negative errno.
 * Errors:
 * * %EINVAL - @pool is NULL.
 * * %EROFS - This process joined the pool read-only.
 * * %EBUSY - There is memory to free, but a member has PINPOOL_FIXED_SEGMENTS or
 *   uses an older library. The message names it.
 * * %EOPNOTSUPP - The loaded module is older than this library.
 */
PINPOOL_API int64_t pinpool_trim(struct pinpool *pool, uint64_t keep);

/**
 * pinpool_base() - get the address at which a pool is mapped
 * @pool: The pool.
 *
 * The address stays the same for as long as this process is a member, even when
 * the pool grows, unless the process calls pinpool_remap(). Other processes
 * usually map the pool elsewhere.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited.
 * Return: The address of the pool's first byte, or NULL with errno set.
 * Errors:
 * * %EINVAL - @pool is NULL.
 */
PINPOOL_API void *pinpool_base(const struct pinpool *pool);

/**
 * pinpool_remap() - map a pool again, and leave the old mapping to the caller
 * @pool: The pool.
 *
 * From now on the library uses a new address for the pool and all its buffers.
 * Old pointers go on showing the same memory, but the library never uses or
 * unmaps the old mapping again, so the caller may replace parts of it.
 *
 * This is for a forked child that has pointers into inherited buffers, and
 * cannot tell whether it will use them. It can map a private copy of such a
 * buffer over the old address, and then release the buffer.
 *
 * Context: No other thread may be using the pool or its buffers. A forked child
 * may use a pool handle that it inherited.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - @pool is NULL.
 * * %EBUSY - The pool is mapped at an address that the caller chose, or is
 *   write-protected, or this process has used it with CUDA.
 * * %ENOMEM - The process has too little address space left.
 */
PINPOOL_API int pinpool_remap(struct pinpool *pool);

/**
 * pinpool_get_stats() - get a pool's sizes and counts
 * @pool: The pool.
 * @stats: The &struct pinpool_stats to fill. Set its @sz first.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - An argument is NULL.
 */
PINPOOL_API int pinpool_get_stats(struct pinpool *pool,
				  struct pinpool_stats *stats);

/**
 * pinpool_bytes_on_node() - count a pool's bytes on one NUMA node
 * @pool: The pool.
 * @node: The number of the node.
 *
 * Context: Does not wait for other processes, but on memfd it may have to look
 * up every page. A forked child may use a pool handle that it inherited.
 * Return: The number of bytes, which is 0 for a node that does not exist, or a
 * negative errno.
 * Errors: On memfd, those of reading /proc/thread-self/numa_maps. Also:
 * * %EINVAL - @pool is NULL.
 */
PINPOOL_API int64_t pinpool_bytes_on_node(struct pinpool *pool,
					  unsigned int node);

/**
 * pinpool_bytes_on_pages() - count a pool's bytes on pages of one size
 * @pool: The pool.
 * @page_size: The size of a page in bytes, such as 2097152.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited.
 * Return: The number of bytes, which is 0 if the pool has no such pages, or a
 * negative errno.
 * Errors:
 * * %EINVAL - @pool is NULL, or @page_size is not a power of two.
 */
PINPOOL_API int64_t pinpool_bytes_on_pages(struct pinpool *pool,
					   uint64_t page_size);

/**
 * pinpool_get_members() - list the members of a pool
 * @pool: The pool.
 * @members: The caller's array of &struct pinpool_member_stats to fill. It may
 *     be NULL if @count is 0.
 * @count: How many records the array has room for.
 * @stride: The size of one record: pass sizeof(*members).
 *
 * The list includes the caller. To learn how large an array is needed, pass a
 * @count of 0.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited.
 * Return: How many members the pool has, or a negative errno. If that is more
 * than @count, only the first @count were stored.
 * Errors:
 * * %EINVAL - @pool is NULL, or @count is not 0 and either @members is NULL or
 *   @stride is outside 8 to 4096.
 */
PINPOOL_API int pinpool_get_members(struct pinpool *pool,
				    struct pinpool_member_stats *members,
				    size_t count, size_t stride);

#endif /* PINPOOL_POOL_H */
