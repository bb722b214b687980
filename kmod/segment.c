// SPDX-License-Identifier: GPL-2.0
/*
 * Segments: the parts of a pool that no allocation crosses.
 *
 * They exist because a member may register each one with a GPU's driver, which
 * refuses a copy across two registrations. The members decide what may change:
 *
 * - If any member does not follow changes, nothing may.
 * - If a member has called REGISTER, only empty segments may, because it cannot
 *   register a segment again while its GPU is using a buffer there.
 * - Otherwise an empty segment may also be added to one that is in use, and the
 *   free end of the last one may be cut off.
 *
 * Everything here runs under pool->lock.
 */

#include "pinpool.h"

/*
 * A merged segment gets this part of the request as slack, so that slowly
 * rising sizes do not have to be registered again at each allocation.
 */
#define SLACK_DIVISOR 8

static struct pinpool_segment *segment_before(struct pinpool_segment *segment)
{
	return pinpool_entry(rb_prev(&segment->node.rb),
			     struct pinpool_segment);
}

static bool is_empty(const struct pinpool_segment *segment)
{
	return segment && pinpool_span_is_empty(&segment->span);
}

static void segment_free(struct pinpool_pool *pool,
			 struct pinpool_segment *segment)
{
	pinpool_index_del(&pool->segments, &segment->node);
	kfree(segment);
}

/* Extends @segment towards @end, as far as the empty segments after it reach. */
static void extend(struct pinpool_pool *pool, struct pinpool_segment *segment,
		   u64 end)
{
	struct pinpool_span *span = &segment->span;
	struct pinpool_segment *next;

	while (span->end < end && is_empty(next = pinpool_next(segment))) {
		pinpool_space_merge(&pool->space, span, &next->span,
				    min(end, next->span.end));
		segment->serial = pool->layout;
		if (span->end == next->span.end) {
			segment_free(pool, next);
		} else {
			/* This keeps the order of the index. */
			next->node.id = span->end;
			next->serial = pool->layout;
		}
	}
}

/* Appends @segment, which reaches up to @end, and takes it over. */
void pinpool_segments_add(struct pinpool_pool *pool,
			  struct pinpool_segment *segment, u64 end)
{
	segment->serial = pool->layout;
	pinpool_index_add(&pool->segments, &segment->node, pool->space.size);
	pinpool_space_extend(&pool->space, &segment->span, end);
	pool->space.reach = end;

	segment = segment_before(segment);
	if (segment && pinpool_pool_is_flexible(pool) && !pool->registered)
		extend(pool, segment, end);
}

static bool merge_all_empty(struct pinpool_pool *pool)
{
	unsigned int count = pool->segments.count;
	struct pinpool_segment *segment;

	pinpool_for_each(segment, &pool->segments)
		extend(pool, segment, U64_MAX);
	return pool->segments.count < count;
}

/* Makes a segment for the request from the first run of empty ones that fits. */
static bool merge_run(struct pinpool_pool *pool, u64 size, u64 align)
{
	struct pinpool_segment *segment, *first = NULL;
	u64 end;

	pinpool_for_each(segment, &pool->segments) {
		first = is_empty(segment) ? first ?: segment : NULL;
		if (!first)
			continue;
		end = ALIGN(first->node.id, align) + size;
		if (end > segment->span.end)
			continue;
		WRITE_ONCE(pool->layout, pool->layout + 1);
		extend(pool, first,
		       ALIGN(end + size / SLACK_DIVISOR,
			     BIT_ULL(pool->page_shift)));
		return true;
	}
	return false;
}

/*
 * Merges segments for a request that no free range can hold. Returns whether it
 * is worth trying again.
 */
bool pinpool_segments_merge(struct pinpool_pool *pool, u64 size, u64 align)
{
	if (!pinpool_pool_is_flexible(pool) ||
	    size > pool->space.size - pool->space.used)
		return false;
	return pool->registered ? merge_run(pool, size, align) :
				  merge_all_empty(pool);
}

/* Returns a size that no hole would exceed after pinpool_segments_merge(). */
u64 pinpool_segments_largest(const struct pinpool_pool *pool)
{
	u64 largest = pinpool_space_largest(&pool->space), run = 0, longest = 0;
	struct pinpool_segment *segment;

	if (!pinpool_pool_is_flexible(pool) || pool->segments.count < 2)
		return largest;
	if (pool->segments.count > PINPOOL_SLICE)
		return U64_MAX;
	pinpool_for_each(segment, &pool->segments) {
		run = is_empty(segment) ? run + segment->span.head.hole : 0;
		longest = max(longest, run);
	}
	return pool->registered ? max(largest, longest) : largest + longest;
}

/* Returns the offset from which a flexible pool may be merged or cut. */
u64 pinpool_segments_in_use(const struct pinpool_pool *pool)
{
	struct pinpool_segment *segment;

	if (!pool->registered)
		return pinpool_space_top(&pool->space);
	segment = pinpool_last(&pool->segments, struct pinpool_segment);
	while (is_empty(segment))
		segment = segment_before(segment);
	return segment ? segment->span.end : 0;
}

/* Takes the space past @size, which must be free, away from the allocator. */
void pinpool_segments_cut(struct pinpool_pool *pool, u64 size)
{
	struct pinpool_segment *segment;

	WRITE_ONCE(pool->layout, pool->layout + 1);
	while (pool->space.size > size) {
		segment = pinpool_last(&pool->segments, struct pinpool_segment);
		segment->serial = pool->layout;
		pinpool_space_trim(&pool->space, &segment->span,
				   max(size, segment->node.id));
		if (size <= segment->node.id)
			segment_free(pool, segment);
	}
}

int pinpool_ioctl_register(struct pinpool_call *call)
{
	call->pool->registered += !call->member->registered;
	call->member->registered = true;
	return 0;
}

void pinpool_describe_segment(struct pinpool_node *node, void *record)
{
	struct pinpool_segment *segment;
	struct pinpool_segment_rec *rec = record;

	segment = container_of(node, struct pinpool_segment, node);
	rec->bytes = segment->span.end - node->id;
	rec->serial = segment->serial;
}
