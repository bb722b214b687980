/* SPDX-License-Identifier: MIT */
/*
 * Keeping the CUDA registrations in step as a pool is mapped, shrunk and closed,
 * and as its buffers are released. The caller holds the pool's lock, unless a
 * comment says otherwise.
 */
#ifndef PP_HANDLE_REGISTRATION_H
#define PP_HANDLE_REGISTRATION_H

#include "handle/table.h"

/* Prepares to register all of @pool with @opts. Registers nothing yet. */
int pp_cuda_enable(struct pinpool *pool, const struct pinpool_opts *opts);

/*
 * Registers whatever is not yet registered below the offset @end. During a
 * growth, only the memory below @ready exists. Then this registers the whole
 * chunks below @ready, and must be called again, finally with @ready == @end.
 */
int pp_cuda_register(struct pinpool *pool, uint64_t ready, uint64_t end);

/*
 * Call these two only if pool->cuda is set.
 *
 * pp_cuda_drop() removes every registration that reaches past @offset, for a
 * rollback or a shrink. It releases pool->lock while the driver works.
 *
 * pp_cuda_close() removes all registrations, then frees and clears pool->cuda.
 * Call it with no lock held. A child's fork handler passes @forked, and then it
 * frees the table without calling the driver.
 */
void pp_cuda_drop(struct pinpool *pool, uint64_t offset);
void pp_cuda_close(struct pinpool *pool, int forked);

/*
 * Call these two with no lock held, after seeing pool->ranges nonzero. They
 * preserve errno.
 *
 * pp_cuda_release() drops @buf's reference in the back end. If that is this
 * member's last one, it unregisters the buffer first.
 *
 * pp_cuda_reap() unregisters every buffer that this member no longer holds.
 */
void pp_cuda_release(struct pinpool_buf *buf);
void pp_cuda_reap(struct pinpool *pool);

/*
 * Call these two with no lock held. pp_cuda_covers() returns whether every byte
 * of the range is registered. pp_cuda_is_pinned() returns the same for @buf,
 * but is false if the driver forced a cut inside it, because the program's own
 * copy would fail across that cut.
 */
bool pp_cuda_covers(struct pinpool *pool, uint64_t offset, uint64_t len);
bool pp_cuda_is_pinned(const struct pinpool_buf *buf);

#endif /* PP_HANDLE_REGISTRATION_H */
