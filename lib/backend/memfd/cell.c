// SPDX-License-Identifier: MIT
/* The cells of the control file: their supply, their ids, and lists of them. */
#include <fcntl.h>
#include <unistd.h>

#include "backend/memfd/pages.h"
#include "backend/memfd/tables.h"

#define FITS(type) _Static_assert(sizeof(type) <= PP_CELL_SIZE, #type)

FITS(struct pp_block);
FITS(struct pp_segment);
FITS(struct pp_member);
FITS(struct pp_process);
FITS(struct pp_hold);
FITS(struct pp_ticket_cell);
FITS(struct pp_label);
FITS(struct pp_waiter);
FITS(struct pp_key);
FITS(struct pp_slots);
FITS(struct pp_text);

/* The file grows by a quarter of its length at a time, up to this much. */
#define EXTEND_MAX (4 * PP_MIB)

/*
 * Files smaller than this grow without a check of free memory, because the
 * check would cost more than the growth.
 */
#define CHECKED_FROM (256 * PP_KIB)

static int extend(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;
	uint64_t length = (uint64_t)ctl->cells_backed * PP_CELL_SIZE;
	uint64_t more = pp_round_up(length / 4, getpagesize());
	struct pinpool_shortage shortage;
	int err;

	more = pp_min(pp_min(more, EXTEND_MAX), pp_excess(m->capacity, length));
	if (!more)
		return pp_table_full(
			m->capacity,
			"bytes of tables for the buffers, references and tickets of a pool of this size",
			"release some, or use a larger max_size or several pools");
	if (length >= CHECKED_FROM &&
	    pp_room_check(PP_ORDINARY, more, &shortage) == -ENOMEM)
		return pp_blame_shortage(ENOMEM, &shortage);
	err = pp_file_lengthen(m, m->control_fd, length + more);
	if (err)
		return err;
	/*
	 * Allocate the pages now. In a page fault, failure would be a SIGBUS.
	 */
	while (fallocate(m->control_fd, 0, (off_t)(m->tables_at + length),
			 (off_t)more))
		if (errno != EINTR)
			return -ENOMEM;
	pp_add(ctl, ctl->cells_backed, more / PP_CELL_SIZE);
	return 0;
}

/*
 * Ensures that PP_STEP_CELLS cells are free, so that pp_cell_new() cannot fail
 * in the step that follows. Returns 0 or a negative errno.
 */
int pp_cells_reserve(struct pp_memfd *m)
{
	struct pp_control *ctl = m->ctl;

	if (ctl->nr_unused + ctl->cells_backed - ctl->cells_used >=
	    PP_STEP_CELLS)
		return 0;
	return pp_memfd_has_files(m) ? extend(m) : -ENOTCONN;
}

/* Ensures that the @count cells from ctl->cells_used on are in the file. */
int pp_cells_reserve_run(struct pp_memfd *m, uint32_t count)
{
	int err = 0;

	while (!err && m->ctl->cells_backed - m->ctl->cells_used < count)
		err = pp_memfd_has_files(m) ? extend(m) : -ENOTCONN;
	return err;
}

/*
 * Returns a new cell, zeroed except for @type and @uses. Call
 * pp_cells_reserve() first.
 */
void *pp_cell_new(struct pp_control *ctl, enum pp_cell_type type)
{
	struct pp_cell *cell;
	uint64_t *words;
	size_t i;

	if (ctl->unused) {
		cell = pp_cell(ctl, ctl->unused);
		pp_set(ctl, ctl->unused, cell->next);
		pp_sub(ctl, ctl->nr_unused, 1);
	} else {
		cell = pp_cell(ctl, ctl->cells_used);
		pp_add(ctl, ctl->cells_used, 1);
	}
	pp_set(ctl, cell->type, type);
	words = (uint64_t *)cell;
	for (i = 1; i < PP_CELL_SIZE / sizeof(*words); i++)
		if (words[i])
			pp_set(ctl, words[i], 0);
	return cell;
}

/*
 * Frees @cell. Once @uses reaches its maximum the cell is never reused, because
 * its ids would repeat.
 */
void pp_cell_free(struct pp_control *ctl, struct pp_cell *cell)
{
	pp_set(ctl, cell->type, PP_CELL_UNUSED);
	if (cell->uses == PP_USES_MAX)
		return;
	pp_add(ctl, cell->uses, 1);
	pp_set(ctl, cell->next, ctl->unused);
	pp_set(ctl, ctl->unused, pp_index(ctl, cell));
	pp_add(ctl, ctl->nr_unused, 1);
}

uint64_t pp_cell_id(const struct pp_control *ctl, const struct pp_cell *cell)
{
	return (uint64_t)pp_index(ctl, cell) << PP_USES_BITS | cell->uses;
}

void *pp_cell_find(struct pp_control *ctl, enum pp_cell_type type, uint64_t id)
{
	uint64_t index = id >> PP_USES_BITS;
	struct pp_cell *cell;

	if (index < PP_FIRST_CELL || index >= ctl->cells_used)
		return NULL;
	cell = pp_cell(ctl, index);
	if (cell->type != type || cell->uses != (id & PP_USES_MAX))
		return NULL;
	return cell;
}

/*
 * Returns the forward link of the cell @index, or the list's head if it is 0.
 */
static uint32_t *link_after(struct pp_control *ctl, struct pp_list *list,
			    uint32_t index)
{
	struct pp_cell *cell = pp_cell(ctl, index);

	return index ? &cell->next : &list->first;
}

void pp_list_append(struct pp_control *ctl, struct pp_list *list,
		    struct pp_cell *cell)
{
	uint32_t *link = link_after(ctl, list, list->last);

	pp_set(ctl, cell->prev, list->last);
	pp_set(ctl, cell->next, 0);
	pp_set(ctl, *link, pp_index(ctl, cell));
	pp_set(ctl, list->last, pp_index(ctl, cell));
}

void pp_list_remove(struct pp_control *ctl, struct pp_list *list,
		    struct pp_cell *cell)
{
	uint32_t *link = link_after(ctl, list, cell->prev);
	struct pp_cell *next = pp_cell(ctl, cell->next);

	pp_set(ctl, *link, cell->next);
	if (cell->next)
		pp_set(ctl, next->prev, cell->prev);
	else
		pp_set(ctl, list->last, cell->prev);
}
