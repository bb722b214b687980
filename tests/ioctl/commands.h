/* SPDX-License-Identifier: MIT */
/*
 * One table of all ioctls, with a call of each that succeeds. It drives the
 * contract tests, the failure sweep and the fuzzer.
 */
#ifndef TESTS_IOCTL_COMMANDS_H
#define TESTS_IOCTL_COMMANDS_H

#include "calls.h"

union argument {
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
	struct pinpool_keys_entry entry;
	unsigned char bytes[576];
};

/* A pool that is ready for one call of one command. */
struct scene {
	struct pool pool;
	int fd; /* to call on */
	uid_t user; /* who opened it; the call may need another */
	__u64 buffer; /* labelled "old", and held by nobody */
	__u32 *anchor; /* if the command needs one */
	union argument arg;
	union argument memory; /* what @arg points to */
};

enum trait {
	NEEDS_MEMBER = 1 << 0, /* one that the caller owns */
	NEEDS_UNJOINED = 1 << 1,
	NEEDS_WRITE = 1 << 2,
	GIVES_FD = 1 << 3,
};

struct command {
	const char *name;
	unsigned long number;
	__u32 size;
	__u32 flags; /* the known ones */
	unsigned int traits;
	__u32 reply; /* where the "out" fields start, or 0 */
	void (*prepare)(struct scene *scene);
};

#define COMMANDS_MAX 64

extern const struct command commands[];

const struct command *find_command(unsigned long number);
/* The size of the command's argument in the first release. */
__u32 released_size(const struct command *command);
void open_scene(struct scene *scene, const struct command *command);
/* Makes the scene a full cache, and its call a KEYS with one entry. */
void prepare_keys_op(struct scene *scene, __u32 op);
/* Makes the scene's call. For KEYS, it returns the entry's result. */
long play_scene(struct scene *scene, const struct command *command);
void close_scene(struct scene *scene);

/* All that a failed call must leave as it was. */
struct snapshot {
	struct pinpool_ioc_info info;
	struct pinpool_pool_rec pool[1];
	struct pinpool_member_rec members[4];
	struct pinpool_buffer_rec buffers[4];
	struct pinpool_ticket_rec tickets[4];
	struct pinpool_label_rec labels[4];
	struct pinpool_cache_rec cache[1];
	struct pinpool_lock_rec lock[1];
	struct pinpool_quota_rec quotas[2];
	long accounts;
	long next_fd;
	long readable;
};

void take_snapshot(struct scene *scene, struct snapshot *snapshot);
bool scene_matches(struct scene *scene, const struct snapshot *snapshot);

#endif
