/* SPDX-License-Identifier: MIT */
/* A cache's ioctls, on one key at a time. Keys are text, without the NUL. */
#ifndef TESTS_IOCTL_KEYS_H
#define TESTS_IOCTL_KEYS_H

#include "calls.h"

/* A small pool that is a cache. */
void make_small_cache(struct pool *pool);
struct pinpool_cache_rec cache_rec(int fd);

struct pinpool_keys_entry entry_for(const char *key);
/* Returns the ioctl's result. */
long run_keys(int fd, __u32 op, __u32 flags, struct pinpool_keys_entry *entries,
	      __u32 count);

/*
 * These return the error of the call or of its entry. Otherwise they return the
 * id of the block if they hold one, and 0 if not.
 */
long run_entry(int fd, __u32 op, __u32 flags, struct pinpool_keys_entry *entry);
long run_key(int fd, __u32 op, const char *key);
#define on_key(fd, op, key) run_key(fd, PINPOOL_KEYS_##op, key)
long reserve_key(int fd, const char *key, __u64 length);
long publish(int fd, __u64 buffer, __u32 flags);

/* Makes an idle block, and returns its id. */
__u64 put_block(int fd, const char *key, __u64 length);

#endif
