/* SPDX-License-Identifier: MIT */
/*
 * Keeping the CUDA registrations in step as a pool is mapped, shrunk and closed,
 * and as its buffers are released. The caller holds the pool's lock, unless a
 * comment says otherwise.
 */
#ifndef PP_HANDLE_REGISTRATION_H
#define PP_HANDLE_REGISTRATION_H

#include "handle/table.h"

/* Gets ready to register @pool, as @opts say. Registers nothing yet. */
int pp_cuda_enable(struct pinpool *pool, const struct pinpool_opts *opts);

/*
 * Registers what is not yet registered below offset @end. While a growth is
 * under way only the part below @ready is there: take the whole chunks in it,
 * and expect more calls, the last with @ready == @end.
 */
int pp_cuda_register(struct pinpool *pool, uint64_t ready, uint64_t end);

/*
 * These two are called whenever pool->cuda is set. The first drops every
 * registration from @offset on, for a rollback or a shrink, and lets go of the
 * lock while the driver works. The second drops them all, and frees and clears
 * pool->cuda. It is called with no lock held. It is also called in the fork
 * handler of a child, with @forked, and must then leave the driver alone.
 */
void pp_cuda_drop(struct pinpool *pool, uint64_t offset);
void pp_cuda_close(struct pinpool *pool, int forked);

/*
 * These two are called with no lock held, once pool->ranges has been seen set,
 * and keep errno. The first drops the kernel reference of @buf, and before that
 * the buffer's registrations if this process has no other. The second drops the
 * registrations of each buffer that it no longer holds.
 */
void pp_cuda_release(struct pinpool_buf *buf);
void pp_cuda_reap(struct pinpool *pool);

/*
 * These two are called with no lock held. The first says whether every byte of
 * the range is registered. The second says so of a buffer only if the driver
 * has forced no cut into it, across which a program's own copy would fail.
 */
bool pp_cuda_covers(struct pinpool *pool, uint64_t offset, uint64_t len);
bool pp_cuda_is_pinned(const struct pinpool_buf *buf);

#endif /* PP_HANDLE_REGISTRATION_H */
