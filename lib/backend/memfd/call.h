/* SPDX-License-Identifier: MIT */
/* The functions that backend.c uses to join, to leave and to run ioctls. */
#ifndef PP_MEMFD_CALL_H
#define PP_MEMFD_CALL_H

#include "backend/memfd/state.h"

int pp_memfd_attach(struct pp_memfd *m, uint64_t pool);
int pp_member_enter(struct pp_memfd *m, unsigned int flags);
void pp_member_leave(struct pp_memfd *m);
int pp_memfd_call(struct pp_conn *conn, unsigned int command, void *arg);

/* reap.c */
int pp_member_reap(struct pp_memfd *m, uint64_t id);
int pp_members_sweep(struct pp_memfd *m);

/* Returns whether pp_members_sweep() might cure the error @err. */
static inline bool pp_may_blame_the_dead(int err)
{
	return err == -ENOSPC || err == -ENOBUFS || err == -ENOMEM ||
	       err == -EBUSY;
}

/*
 * Each of these implements one ioctl, and @arg points to that ioctl's struct.
 * Those marked LOCKED in call.c's table are called with the pool's mutex held.
 */
int pp_memfd_alloc(struct pp_memfd *m, void *arg);
int pp_memfd_cache(struct pp_memfd *m, void *arg);
int pp_memfd_claim(struct pp_memfd *m, void *arg);
int pp_memfd_clear(struct pp_memfd *m, void *arg);
int pp_memfd_create(struct pp_memfd *m, void *arg);
int pp_memfd_grow(struct pp_memfd *m, void *arg);
int pp_memfd_hold(struct pp_memfd *m, void *arg);
int pp_memfd_info(struct pp_memfd *m, void *arg);
int pp_memfd_keys(struct pp_memfd *m, void *arg);
int pp_memfd_label(struct pp_memfd *m, void *arg);
int pp_memfd_list(struct pp_memfd *m, void *arg);
int pp_memfd_lookup(struct pp_memfd *m, void *arg);
int pp_memfd_open_data(struct pp_memfd *m, void *arg);
int pp_memfd_register(struct pp_memfd *m, void *arg);
int pp_memfd_release(struct pp_memfd *m, void *arg);
int pp_memfd_resize(struct pp_memfd *m, void *arg);
int pp_memfd_revoke(struct pp_memfd *m, void *arg);
int pp_memfd_self(struct pp_memfd *m, void *arg);
int pp_memfd_send(struct pp_memfd *m, void *arg);
int pp_memfd_shrink(struct pp_memfd *m, void *arg);
int pp_memfd_trim(struct pp_memfd *m, void *arg);

/* buffer.c */
int pp_memfd_release_many(struct pp_memfd *m, const char *items, size_t stride,
			  uint32_t count);

/* named.c */
int pp_memfd_persist(struct pp_memfd *m, void *arg);
int pp_memfd_remove(struct pp_memfd *m, void *arg);
void pp_memfd_follow_name(struct pp_memfd *m);

#endif /* PP_MEMFD_CALL_H */
