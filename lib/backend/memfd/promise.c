// SPDX-License-Identifier: MIT
/*
 * A promise is a read lock on a range of one file that every process can open.
 * Its offset says which limit it draws on, and its length how many MiB are still
 * to come. Read locks never block, F_OFD_GETLK shows them to the others, and the
 * kernel drops them when their process dies.
 *
 * The file is the one of the user namespace, which is the same inode in every
 * container that has no user namespace of its own.
 */
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/promise.h"

#define BOARD "/proc/thread-self/ns/user"

/* An offset is a group, then a random slot, then room for the length. */
#define LENGTH_BITS 27
#define SLOT_BITS 21
#define GROUP_SHIFT (LENGTH_BITS + SLOT_BITS)
#define GROUPS (1U << 14)

/* Each single node is a group, and so are all growths on several nodes. */
#define SEVERAL_NODES PP_NODES_MAX
/* A lock in this group starts at a grower's PID namespace, and its length is the PID. */
#define SIGNATURES (SEVERAL_NODES + 1)
#define FIRST_CGROUP (SIGNATURES + 1)

void pp_promise_open(struct pp_promise *promise)
{
	struct stat pid_space = { 0 };

	*promise = (struct pp_promise){ .slot = (uint32_t)pp_now() };
	if (getrandom(&promise->slot, sizeof(promise->slot), GRND_NONBLOCK) < 0)
		promise->slot ^= (uint32_t)(uintptr_t)promise;
	promise->slot &= (1U << SLOT_BITS) - 1;
	stat("/proc/thread-self/ns/pid", &pid_space);
	promise->pid_space = pid_space.st_ino % (1U << (LENGTH_BITS - 1));
	promise->file = pp_clofork(open(BOARD, O_RDONLY | O_CLOEXEC));
}

void pp_promise_close(struct pp_promise *promise)
{
	pp_clofork_close(promise->file);
	promise->file = NULL;
	promise->count = 0;
}

/* Two cgroups can share a group, which only makes their growers more careful. */
static unsigned int group_of(const struct pp_room *room,
			     const struct pp_bound *bound)
{
	unsigned int node = 0;

	if (bound->scope != PP_SCOPE_NODES)
		return FIRST_CGROUP + bound->scope % (GROUPS - FIRST_CGROUP);
	if (CPU_COUNT(&room->nodes.set) != 1)
		return SEVERAL_NODES;
	while (!CPU_ISSET(node, &room->nodes.set))
		node++;
	return node;
}

static struct flock range(short type, uint64_t start, uint64_t end)
{
	return (struct flock){ .l_type = type,
			       .l_whence = SEEK_SET,
			       .l_start = (off_t)start,
			       .l_len = (off_t)(end - start) };
}

/* Locks or unlocks from @start to @end within the promise's slot of @group. */
static void set_slot(const struct pp_promise *promise, uint64_t group,
		     short type, uint64_t start, uint64_t end)
{
	uint64_t base = group << GROUP_SHIFT | (uint64_t)promise->slot
						       << LENGTH_BITS;
	struct flock lock = range(type, base + start, base + end);

	fcntl(promise->file->fd, F_OFD_SETLK, &lock);
}

static uint64_t in_mib(uint64_t bytes)
{
	return pp_round_up(bytes, PP_MIB) / PP_MIB;
}

void pp_promise_make(struct pp_promise *promise, const struct pp_room *room,
		     uint64_t bytes)
{
	const struct pp_bounds *bounds = &room->bounds;
	size_t i;

	promise->count = 0;
	if (!promise->file)
		return;
	set_slot(promise, SIGNATURES, F_RDLCK, promise->pid_space,
		 promise->pid_space + getpid());
	for (i = 0; i < bounds->count; i++) {
		if (bounds->items[i].scope == PP_SCOPE_NONE)
			continue;
		promise->groups[promise->count] = group_of(room,
							   &bounds->items[i]);
		set_slot(promise, promise->groups[promise->count++], F_RDLCK, 0,
			 in_mib(bytes));
	}
}

void pp_promise_lower(struct pp_promise *promise, uint64_t bytes)
{
	size_t i;

	for (i = 0; i < promise->count; i++)
		set_slot(promise, promise->groups[i], F_UNLCK, in_mib(bytes),
			 1U << LENGTH_BITS);
}

/*
 * F_OFD_GETLK returns any one lock in a range, so the parts on either side of it
 * are searched in turn. Anybody can lock anything here, so the search is bounded.
 */
void pp_promises_read(const struct pp_promise *own, struct pp_promises *others)
{
	struct {
		uint64_t start, end;
	} parts[PP_PROMISES_MAX + 1];
	size_t pending = !!own->file;

	parts[0].start = 0;
	parts[0].end = (uint64_t)GROUPS << GROUP_SHIFT;
	others->total = 0;
	others->count = 0;
	while (pending && others->count < PP_PROMISES_MAX) {
		uint64_t start = parts[--pending].start;
		uint64_t end = parts[pending].end;
		struct flock lock = range(F_WRLCK, start, end);

		if (start >= end || fcntl(own->file->fd, F_OFD_GETLK, &lock) ||
		    lock.l_type == F_UNLCK)
			continue;
		parts[pending++].end = lock.l_start;
		parts[pending].start = (uint64_t)lock.l_start + lock.l_len;
		parts[pending].end = end;
		pending += !!lock.l_len;

		others->items[others->count++] = (struct pp_promise_lock){
			.group = lock.l_start >> GROUP_SHIFT,
			.slot = (lock.l_start >> LENGTH_BITS) %
				(1U << SLOT_BITS),
			.length = pp_min(lock.l_len, 1U << LENGTH_BITS),
			.is_local = lock.l_start % (1U << LENGTH_BITS) ==
				    own->pid_space,
		};
		if (lock.l_start >> GROUP_SHIFT != SIGNATURES)
			others->total +=
				others->items[others->count - 1].length *
				PP_MIB;
	}
}

static bool draws_on(unsigned int group, const struct pp_room *room,
		     const struct pp_bound *bound)
{
	if (bound->scope == PP_SCOPE_NODES && group < SEVERAL_NODES)
		return CPU_ISSET(group, &room->nodes.set);
	if (bound->scope == PP_SCOPE_NODES)
		return group == SEVERAL_NODES;
	return bound->scope != PP_SCOPE_NONE && group == group_of(room, bound);
}

uint64_t pp_promised(const struct pp_promises *others,
		     const struct pp_room *room, const struct pp_bound *bound)
{
	uint64_t bytes = 0;
	size_t i;

	for (i = 0; i < others->count; i++)
		if (draws_on(others->items[i].group, room, bound))
			bytes += others->items[i].length * PP_MIB;
	return bytes;
}

pid_t pp_promiser(const struct pp_promises *others, const struct pp_room *room,
		  const struct pp_bound *bound)
{
	const struct pp_promise_lock *item, *largest = NULL;
	const struct pp_promise_lock *end = others->items + others->count;

	for (item = others->items; item < end; item++)
		if (draws_on(item->group, room, bound) &&
		    (!largest || item->length > largest->length))
			largest = item;
	for (item = others->items; largest && item < end; item++)
		if (item->group == SIGNATURES && item->slot == largest->slot &&
		    item->is_local)
			return (pid_t)item->length;
	return 0;
}
