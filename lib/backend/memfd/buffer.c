// SPDX-License-Identifier: MIT
/* Buffers, and the members' holds on them. */
#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/keys.h"
#include "base/wait.h"

static void describe(struct pp_control *ctl, const struct pp_block *buffer,
		     struct pinpool_extent *extent, __u64 *layout)
{
	const struct pp_block *last = pp_cell(ctl, buffer->last);
	const struct pp_segment *from = pp_cell(ctl, buffer->segment);
	const struct pp_segment *to = pp_cell(ctl, last->segment);

	*extent = (struct pinpool_extent){
		.buffer = pp_cell_id(ctl, &buffer->cell),
		.offset = buffer->offset,
		.length = buffer->length,
		.segment_start = buffer->segment ? from->start : 0,
		.segment_end = buffer->segment ? to->end : 0,
	};
	*layout = ctl->layout;
	if (buffer->offset + buffer->length > ctl->reach)
		ctl->reach = buffer->offset + buffer->length;
}

/*
 * Returns the link in @buffer's chain of holds that points to @member's hold.
 * If there is no such hold, returns the chain's last link, whose value is 0.
 */
static uint32_t *hold_link(struct pp_control *ctl, struct pp_block *buffer,
			   uint32_t member)
{
	uint32_t *link = &buffer->holds;

	while (*link) {
		struct pp_hold *hold = pp_cell(ctl, *link);

		if (hold->member == member)
			break;
		link = &hold->sibling;
	}
	return link;
}

struct pp_hold *pp_hold_find(struct pp_control *ctl, struct pp_member *member,
			     uint64_t id)
{
	struct pp_block *buffer = pp_cell_find(ctl, PP_CELL_BUFFER, id);
	uint32_t index;

	if (!buffer)
		return NULL;
	index = *hold_link(ctl, buffer, pp_index(ctl, member));
	return index ? pp_cell(ctl, index) : NULL;
}

/*
 * Gives the calling member one more reference to @buffer, and fills in @extent.
 * Returns -ENOBUFS if the count would overflow. Call pp_cells_reserve() first.
 */
int pp_buffer_hold(struct pp_memfd *m, struct pp_block *buffer,
		   struct pinpool_extent *extent, __u64 *layout)
{
	struct pp_member *member = m->self->member;
	struct pp_control *ctl = m->ctl;
	uint32_t *link = hold_link(ctl, buffer, pp_index(ctl, member));
	struct pp_hold *hold = pp_cell(ctl, *link);

	if (!*link) {
		struct pp_key *key = pp_key_if_idle(ctl, buffer);

		if (key)
			pp_list_remove(ctl, &ctl->cache.idle, &key->cell);
		hold = pp_cell_new(ctl, PP_CELL_HOLD);
		pp_set(ctl, hold->member, pp_index(ctl, member));
		pp_set(ctl, hold->buffer, pp_index(ctl, buffer));
		pp_set(ctl, hold->length, buffer->length);
		pp_set(ctl, *link, pp_index(ctl, hold));
		pp_list_append(ctl, &member->holds, &hold->cell);
		pp_add(ctl, member->nr_holds, 1);
		pp_add(ctl, member->bytes, buffer->length);
		pp_add(ctl, buffer->refs, 1);
	} else if (hold->count == UINT32_MAX) {
		return pp_table_full(UINT32_MAX,
				     "references of a process to one buffer",
				     "release some");
	}
	pp_add(ctl, hold->count, 1);
	describe(ctl, buffer, extent, layout);
	return 0;
}

/*
 * Drops up to @count of @hold's references, and frees @hold with the last one.
 * Like pp_buffer_put(), this must be followed by pp_buffer_settle().
 */
void pp_hold_put(struct pp_control *ctl, struct pp_hold *hold, uint32_t count)
{
	struct pp_member *member = pp_cell(ctl, hold->member);
	struct pp_block *buffer = pp_cell(ctl, hold->buffer);
	struct pp_key *key = pp_key_reserved_by(ctl, hold);
	uint32_t *link;

	if (hold->count > count) {
		pp_sub(ctl, hold->count, count);
		return;
	}
	if (key)
		pp_key_forget(ctl, key);
	link = hold_link(ctl, buffer, hold->member);
	pp_set(ctl, *link, hold->sibling);
	pp_list_remove(ctl, &member->holds, &hold->cell);
	pp_sub(ctl, member->nr_holds, 1);
	pp_sub(ctl, member->bytes, hold->length);
	pp_cell_free(ctl, &hold->cell);
	pp_buffer_put(ctl, buffer);
}

static int release(struct pp_memfd *m, uint64_t id)
{
	struct pp_member *member = m->self->member;
	struct pp_hold *hold = member ? pp_hold_find(m->ctl, member, id) : NULL;

	if (!hold)
		return -EPERM;
	pp_hold_put(m->ctl, hold, 1);
	return 0;
}

int pp_memfd_release(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_release *request = arg;
	int err = pp_memfd_finish(m, release, request->buffer);

	return err == PP_DEFERRED ? 0 : err;
}

/*
 * Runs the first slice of a batch of releases under one hold of the mutex, as far
 * as they succeed. Returns how many did, which is 0 if they have to be deferred.
 */
int pp_memfd_release_many(struct pp_memfd *m, const char *items, size_t stride,
			  uint32_t count)
{
	const struct pinpool_ioc_release *request;
	uint32_t done;

	if (m->self->deferred.count || pp_hurried(pp_memfd_lock(m)))
		return 0;
	for (done = 0; done < pp_min(count, PP_SLICE); done++) {
		request = (const void *)(items + done * stride);
		if (release(m, request->buffer))
			break;
		pp_buffer_settle(m->ctl);
	}
	pp_control_unlock(m->ctl);
	return (int)done;
}

int pp_memfd_resize(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_resize *resize = arg;
	uint64_t span = pp_span(resize->length);
	struct pp_control *ctl = m->ctl;
	struct pp_block *buffer;
	struct pp_hold *hold;

	hold = pp_hold_find(ctl, m->self->member, resize->buffer);
	if (!hold)
		return -EPERM;
	buffer = pp_cell(ctl, hold->buffer);
	if (buffer->cell.next)
		return -EPERM;
	if (resize->length > ctl->made.max_size - buffer->offset)
		return -EFBIG;
	if (resize->length < buffer->length &&
	    (buffer->refs > 1 || hold->count > 1))
		return -EBUSY;
	if (!pp_space_can_extend(ctl, buffer, span))
		return -ENOSPC;

	/*
	 * The length is written last, so if this process dies in the loop,
	 * pp_buffer_settle() trims the buffer back to its old length. The loop
	 * needs no more cells than one step reserves: a range that is taken
	 * whole frees its cell, which the next piece reuses.
	 */
	pp_set(ctl, ctl->unsettled, hold->buffer);
	while (pp_space_extend(ctl, buffer, span))
		pp_commit(ctl);
	pp_set(ctl, buffer->length, resize->length);
	pp_buffer_settle(ctl);
	describe(ctl, buffer, &resize->extent, &resize->layout);
	return 0;
}
