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

/* @records is a struct pp_records of struct pinpool_segment_rec. */
#define pp_for_each_segment(segment, records)                              \
	for ((segment) = (records)->items;                                 \
	     (segment) &&                                                  \
	     (size_t)((segment) - (__typeof__(segment))(records)->items) < \
		     (records)->count;                                     \
	     (segment)++)

/*
 * Registers whatever is not yet registered of @segment, unless something stale
 * is in the way. During a growth, only the memory below @ready exists. Then this
 * registers the whole chunks below @ready, and must be called again.
 */
int pp_cuda_register(struct pinpool *pool,
		     const struct pinpool_segment_rec *segment, uint64_t ready);

/*
 * Marks the registrations that do not fit @segments, which were listed after
 * @layout was read. @changed says that @layout is new to this process.
 */
void pp_cuda_mark_stale(struct pinpool *pool, const struct pp_records *segments,
			uint64_t layout, bool changed);

/* Returns whether a buffer in the range must wait for an unregistering. */
bool pp_cuda_has_stale(const struct pinpool *pool, uint64_t start,
		       uint64_t end);

/*
 * Returns the offset below which nothing is stale and, with @whole, everything
 * is registered.
 */
uint64_t pp_cuda_sound(const struct pinpool *pool, bool whole);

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
