// SPDX-License-Identifier: MIT
/*
 * Reaches every cell from the header, the way the back end does, and holds what
 * it finds against the counts and against a plain scan of the file.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "inside.h"

struct audit {
	struct pp_control *ctl;
	bool *seen; /* by cell */
	uint32_t *refs; /* by cell: those found for a buffer */
	uint64_t block_bytes;
	uint32_t followers, registered;
	uint32_t count[PP_CELL_TEXT + 1];
};

static void *visit(struct audit *a, uint32_t index, enum pp_cell_type type)
{
	struct pp_cell *cell = pp_cell(a->ctl, index);

	assert_in_range(index, PP_FIRST_CELL, a->ctl->cells_used - 1);
	assert_int_equal(cell->type, type);
	assert_false(a->seen[index]);
	a->seen[index] = true;
	a->count[type]++;
	return cell;
}

static void audit_blocks(struct audit *a)
{
	struct pp_control *ctl = a->ctl;
	const struct pp_block *block, *buffer = NULL;
	const struct pp_segment *segment;
	uint64_t end = 0, used = 0;
	uint32_t index, below = 0;
	bool after_range = false;

	for (index = ctl->bottom; index; below = index, index = block->above) {
		block = pp_cell(ctl, index);
		segment = pp_cell(ctl, block->segment);
		assert_int_equal(block->below, below);
		assert_int_equal(block->offset, end);
		assert_true(block->span &&
			    block->span % PINPOOL_MIN_ALIGN == 0);
		end += block->span;
		assert_int_equal(segment->cell.type, PP_CELL_SEGMENT);
		assert_true(block->offset >= segment->start &&
			    end <= segment->end);

		if (buffer) {
			visit(a, index, PP_CELL_PIECE);
		} else if (block->cell.type == PP_CELL_RANGE) {
			visit(a, index, PP_CELL_RANGE);
			assert_ptr_equal(pp_tree_from(ctl, ctl->ranges,
						      block->span,
						      block->offset),
					 block);
			assert_true(!after_range ||
				    block->offset == segment->start);
		} else {
			buffer = visit(a, index, PP_CELL_BUFFER);
		}
		after_range = !buffer;
		used += buffer ? block->span : 0;
		if (buffer && buffer->last == index) {
			assert_int_equal(end - buffer->offset,
					 pp_round_up(buffer->length,
						     PINPOOL_MIN_ALIGN));
			buffer = NULL;
		}
	}
	assert_null(buffer);
	assert_int_equal(ctl->top, below);
	assert_int_equal(ctl->size, end);
	assert_int_equal(ctl->used, used);
}

static void audit_trees_of_space(struct audit *a)
{
	struct pp_control *ctl = a->ctl;
	const struct pp_segment *segment;
	const struct pp_block *range;
	uint64_t end = 0, ranges = 0;

	for (segment = pp_tree_from(ctl, ctl->segments, 0, 0); segment;
	     segment = pp_tree_after(ctl, ctl->segments, segment)) {
		visit(a, pp_index(ctl, segment), PP_CELL_SEGMENT);
		assert_int_equal(segment->start, end);
		assert_true(segment->serial <= ctl->layout);
		end = segment->end;
	}
	assert_int_equal(end, ctl->size);
	for (range = pp_tree_from(ctl, ctl->ranges, 0, 0); range;
	     range = pp_tree_after(ctl, ctl->ranges, range))
		ranges++;
	assert_int_equal(ranges, ctl->nr_ranges);
}

/* Returns the list's length. */
static uint32_t audit_list(struct audit *a, const struct pp_list *list,
			   enum pp_cell_type type)
{
	uint32_t index, prev = 0, length = 0;
	const struct pp_cell *cell;

	for (index = list->first; index; prev = index, index = cell->next) {
		cell = visit(a, index, type);
		assert_int_equal(cell->prev, prev);
		length++;
	}
	assert_int_equal(list->last, prev);
	return length;
}

static void audit_stocks(struct audit *a)
{
	struct pp_control *ctl = a->ctl;
	uint64_t end = ctl->size, huge = 0;
	const struct pp_stock *stock;
	uint32_t index;

	audit_list(a, &ctl->stocks, PP_CELL_STOCK);
	for (index = ctl->stocks.last; index; index = stock->cell.prev) {
		stock = pp_cell(ctl, index);
		assert_true(stock->start < end);
		assert_true(stock->huge_bytes <= end - stock->start);
		huge += stock->huge_bytes;
		end = stock->start;
	}
	assert_int_equal(end, 0);
	assert_int_equal(huge, ctl->huge_bytes);
}

static void audit_tickets(struct audit *a, const struct pp_list *list,
			  uint32_t keeper)
{
	const struct pp_ticket_cell *ticket;
	uint32_t index;

	for (index = list->first; index; index = ticket->cell.next) {
		ticket = pp_cell(a->ctl, index);
		assert_int_equal(ticket->keeper, keeper);
		a->refs[ticket->buffer]++;
	}
}

static void audit_member(struct audit *a, struct pp_member *member)
{
	const struct pp_process *process = visit(a, member->process,
						 PP_CELL_PROCESS);
	struct pp_control *ctl = a->ctl;
	const struct pp_block *buffer;
	const struct pp_hold *hold;
	uint64_t bytes = 0;
	uint32_t index;

	assert_int_equal(audit_list(a, &member->holds, PP_CELL_HOLD),
			 member->nr_holds);
	assert_int_equal(audit_list(a, &member->tickets, PP_CELL_TICKET),
			 process->nr_tickets);
	audit_tickets(a, &member->tickets, pp_index(ctl, member));
	for (index = member->holds.first; index; index = hold->cell.next) {
		hold = pp_cell(ctl, index);
		buffer = pp_cell(ctl, hold->buffer);
		assert_true(hold->count);
		assert_ptr_equal(pp_hold_find(ctl, member,
					      pp_cell_id(ctl, &buffer->cell)),
				 hold);
		bytes += buffer->length;
		a->refs[hold->buffer]++;
	}
	assert_int_equal(member->bytes, bytes);
	a->followers += !!(process->state & PINPOOL_MEMBER_FOLLOWS);
	a->registered += !!(process->state & PINPOOL_MEMBER_REGISTERED);
}

static void audit_references(struct audit *a)
{
	struct pp_control *ctl = a->ctl;
	const struct pp_label *named;
	const struct pp_cell *text;
	struct pp_member *member;
	uint32_t index;

	for (member = pp_tree_from(ctl, ctl->members, 0, 0); member;
	     member = pp_tree_after(ctl, ctl->members, member))
		audit_member(a,
			     visit(a, pp_index(ctl, member), PP_CELL_MEMBER));
	audit_list(a, &ctl->orphans, PP_CELL_TICKET);
	audit_tickets(a, &ctl->orphans, 0);
	assert_int_equal(audit_list(a, &ctl->waiters, PP_CELL_WAITER),
			 ctl->nr_waiters);
	for (named = pp_tree_from(ctl, ctl->labels, 0, 0); named;
	     named = pp_tree_after(ctl, ctl->labels, named)) {
		visit(a, pp_index(ctl, named), PP_CELL_LABEL);
		a->refs[named->buffer]++;
		for (index = named->text; index; index = text->next)
			text = visit(a, index, PP_CELL_TEXT);
	}
}

static void audit_shelf(struct audit *a, uint32_t shelf,
			void (*follow)(struct audit *a, uint32_t index))
{
	const struct pp_slots *cell;
	size_t i, j;

	for (i = 0; shelf && i < PP_SHELF_CELLS; i++) {
		cell = visit(a, shelf + i, PP_CELL_SLOTS);
		for (j = 0; j < ARRAY_SIZE(cell->slots); j++)
			follow(a, cell->slots[j]);
	}
}

/* Reads the key's bytes out of its cells, and looks them up. */
static void audit_key(struct audit *a, const struct pp_key *key)
{
	size_t done = sizeof(key->head), size = key->digest >> 24;
	uint8_t bytes[2 * PINPOOL_KEY_MAX];
	const struct pp_text *text;
	struct pp_wanted wanted;
	uint32_t index;

	memcpy(bytes, key->whole, sizeof(key->whole));
	for (index = size > sizeof(key->whole) ? key->text : 0; index;
	     index = text->cell.next, done += sizeof(text->chars)) {
		text = visit(a, index, PP_CELL_TEXT);
		assert_true(done < size);
		memcpy(bytes + done, text->chars, sizeof(text->chars));
	}
	wanted = pp_key_wanted(a->ctl, bytes, size);
	assert_ptr_equal(pp_key_find(a->ctl, &wanted), key);
}

/* The idle keys have been visited in their list already. */
static void audit_chain(struct audit *a, uint32_t index)
{
	struct pp_control *ctl = a->ctl;
	const struct pp_block *buffer;
	const struct pp_key *key;

	for (; index; index = key->chain) {
		key = pp_cell(ctl, index);
		buffer = pp_cell(ctl, key->buffer);
		assert_int_equal(buffer->cell.next, index);
		assert_int_equal(a->seen[index], !!pp_key_if_idle(ctl, buffer));
		audit_key(a, key);
		if (!pp_key_is_present(key)) {
			visit(a, index, PP_CELL_RESERVATION);
			assert_non_null(
				pp_hold_find(ctl, pp_cell(ctl, key->writer),
					     pp_cell_id(ctl, &buffer->cell)));
			continue;
		}
		if (!a->seen[index])
			visit(a, index, PP_CELL_KEY);
		a->refs[key->buffer]++;
		a->block_bytes += buffer->length;
	}
}

static void audit_buckets(struct audit *a, uint32_t shelf)
{
	audit_shelf(a, shelf, audit_chain);
}

static void audit_cache(struct audit *a)
{
	const struct pp_cache *cache = &a->ctl->cache;
	size_t i;

	audit_list(a, &cache->idle, PP_CELL_KEY);
	for (i = 0; i < PP_TOP_SHELVES; i++)
		audit_shelf(a, cache->shelves[i], audit_buckets);
	assert_int_equal(a->count[PP_CELL_KEY], cache->nr_present);
	assert_int_equal(a->count[PP_CELL_RESERVATION], cache->nr_reserved);
	assert_int_equal(a->block_bytes, cache->bytes);
}

static void audit_cells(struct audit *a)
{
	struct pp_control *ctl = a->ctl;
	const struct pp_block *block;
	uint32_t index;

	for (index = ctl->unused; index; index = block->cell.next)
		block = visit(a, index, PP_CELL_UNUSED);
	for (index = PP_FIRST_CELL; index < ctl->cells_used; index++) {
		block = pp_cell(ctl, index);
		if (block->cell.type == PP_CELL_BUFFER) {
			if (!block->length)
				visit(a, index, PP_CELL_BUFFER);
			assert_true(block->refs);
			assert_int_equal(block->refs, a->refs[index]);
		} else {
			assert_int_equal(a->refs[index], 0);
		}
		assert_true(a->seen[index] || block->cell.uses == PP_USES_MAX);
	}
}

void audit(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	struct audit a = {
		.ctl = ctl,
		.seen = calloc(ctl->cells_used, sizeof(*a.seen)),
		.refs = calloc(ctl->cells_used, sizeof(*a.refs)),
	};
	struct stat data;

	assert_int_equal(ctl->nr_undo, 0);
	assert_int_equal(ctl->unsettled, 0);
	assert_int_equal(ctl->grower, 0);
	assert_true(ctl->cells_used <= ctl->cells_backed);
	assert_int_equal(fstat(m->data_fd, &data), 0);
	assert_int_equal(data.st_size, ctl->size);

	audit_blocks(&a);
	audit_trees_of_space(&a);
	audit_stocks(&a);
	audit_references(&a);
	audit_cache(&a);
	audit_cells(&a);
	assert_int_equal(a.count[PP_CELL_UNUSED], ctl->nr_unused);
	assert_int_equal(a.count[PP_CELL_RANGE], ctl->nr_ranges);
	assert_int_equal(a.count[PP_CELL_BUFFER], ctl->nr_buffers);
	assert_int_equal(a.count[PP_CELL_SEGMENT], ctl->nr_segments);
	assert_int_equal(a.count[PP_CELL_MEMBER], ctl->nr_members);
	assert_int_equal(a.count[PP_CELL_TICKET], ctl->nr_tickets);
	assert_int_equal(a.count[PP_CELL_LABEL], ctl->nr_labels);
	assert_int_equal(a.followers, ctl->nr_followers);
	assert_int_equal(a.registered, ctl->nr_registered);
	free(a.seen);
	free(a.refs);
}
