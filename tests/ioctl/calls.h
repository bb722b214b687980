/* SPDX-License-Identifier: MIT */
/*
 * The raw ioctls, without the library. Functions that return a long give the
 * ioctl's result or a negative errno; the others assert that it worked.
 */
#ifndef TESTS_IOCTL_CALLS_H
#define TESTS_IOCTL_CALLS_H

#include "runner.h"

#define HUGE_PAGE (2 * MIB)
#define SMALL_POOL (16 * PAGE)
#define SMALL_MAX (16 * SMALL_POOL)
#define FOREVER PINPOOL_NO_DEADLINE

/* The commands, by the name of their argument. */
enum {
	command_info = PINPOOL_IOC_INFO,
	command_list = PINPOOL_IOC_LIST,
	command_create = PINPOOL_IOC_CREATE,
	command_join = PINPOOL_IOC_JOIN,
	command_self = PINPOOL_IOC_SELF,
	command_grow = PINPOOL_IOC_GROW,
	command_shrink = PINPOOL_IOC_SHRINK,
	command_trim = PINPOOL_IOC_TRIM,
	command_alloc = PINPOOL_IOC_ALLOC,
	command_hold = PINPOOL_IOC_HOLD,
	command_release = PINPOOL_IOC_RELEASE,
	command_resize = PINPOOL_IOC_RESIZE,
	command_send = PINPOOL_IOC_SEND,
	command_claim = PINPOOL_IOC_CLAIM,
	command_revoke = PINPOOL_IOC_REVOKE,
	command_batch = PINPOOL_IOC_BATCH,
	command_label = PINPOOL_IOC_LABEL,
	command_lookup = PINPOOL_IOC_LOOKUP,
	command_persist = PINPOOL_IOC_PERSIST,
	command_remove = PINPOOL_IOC_REMOVE,
	command_lock = PINPOOL_IOC_LOCK,
	command_unlock = PINPOOL_IOC_UNLOCK,
	command_event = PINPOOL_IOC_EVENT,
	command_resume = PINPOOL_IOC_RESUME,
	command_quota = PINPOOL_IOC_QUOTA,
	command_cache = PINPOOL_IOC_CACHE,
	command_keys = PINPOOL_IOC_KEYS,
};

#define ARG(type, ...)                \
	((struct pinpool_ioc_##type){ \
		.size = sizeof(struct pinpool_ioc_##type), __VA_ARGS__ })
/* As in ioc(fd, release, .buffer = id). */
#define ioc(fd, type, ...) call(fd, command_##type, &ARG(type, __VA_ARGS__))

long call(int fd, unsigned long command, void *arg);
long plain(int fd, unsigned long command, __u32 flags);

/* A pool, as its creator has it. */
struct pool {
	int fd;
	int file;
	char *base;
	__u64 mapped;
	__u64 id;
	struct pinpool_ioc_self self;
	struct pinpool_shortage shortage; /* of the last grow() */
};

int open_device(void);
struct pinpool_ioc_info module_info(void);
struct pinpool_ioc_self self_of(int fd);
__u32 *map_anchor(int fd);
void remove_all_pools(void);

/* Maps a backing file as the contract says. */
char *map_file(int file, __u64 length, __u64 align, int prot);
void create_pool(struct pool *pool, struct pinpool_ioc_create *arg);
/* Where the kernel has no transparent huge pages, the default is base pages. */
#define make_pool(pool, ...) create_pool(pool, &ARG(create, __VA_ARGS__))
/* Asks for a pool of base pages, which every kernel has. */
#define create_base(fd, ...) \
	ioc(fd, create, .backing = PINPOOL_BACKING_BASE, __VA_ARGS__)
/* SMALL_POOL bytes of base pages, room for SMALL_MAX, and a grace of 1 ms. */
void make_small_pool(struct pool *pool);
/* Skips the test if the kernel has no transparent huge pages for a pool. */
void need_thp(void);
/* Replaces the pool's first member by one that follows changes of segments. */
void follow(struct pool *pool);
/* Closes and unmaps what create_pool() opened. */
void drop_pool(struct pool *pool);
long grow(struct pool *pool, __u64 target);
void set_policy(struct pool *pool, int mode, unsigned long nodes);

long try_join(int fd, __u64 pool, const __u8 *secret, __u32 flags);
bool pool_exists(const struct pool *pool);
/* Returns the descriptor of a new member. */
int join(const struct pool *pool, __u32 flags);

struct pinpool_extent alloc(int fd, __u64 length);
long hold(int fd, __u64 buffer);
long release(int fd, __u64 buffer);
struct pinpool_ioc_send send_buffer(int fd, __u64 buffer, __u64 to,
				    __u32 flags);
/* A ticket that has the only reference of a new buffer. */
struct pinpool_ioc_send send_new(int fd, __u64 to);
long claim(int fd, const struct pinpool_ioc_send *ticket);
long set_label(int fd, const char *name, __u64 buffer, __u32 flags);
/* Returns the id of the buffer, which the caller then holds. */
long lookup(int fd, const char *name);
struct pinpool_ioc_lock take_lock(int fd, __u32 lock);
struct pinpool_ioc_event next_event(int fd);

/* Follows the listing to its end, or until @max records are filled. */
long list_records(int fd, struct pinpool_ioc_list *arg, __u32 max);
#define list(fd, what, array, ...)                                    \
	list_records(fd,                                              \
		     &ARG(list, .kind = PINPOOL_LIST_##what,          \
			  .records = (uintptr_t)(array),              \
			  .stride = sizeof((array)[0]), __VA_ARGS__), \
		     ARRAY_SIZE(array))

/* These look at the pool that @fd is a member of. */
struct pinpool_pool_rec pool_rec(int fd);
struct pinpool_member_rec member_rec(int fd, __u64 member);
/* Zero for a buffer that is gone. */
__u32 refs_of(int fd, __u64 buffer);
/* For the kinds that list a struct pinpool_bytes_rec. */
__u64 bytes_at(int fd, __u32 kind, __u64 id);

bool all_bytes_are(const void *memory, size_t length, int value);

#endif
