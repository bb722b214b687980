/* SPDX-License-Identifier: MIT */
/*
 * Reading and changing a pool's tables. Every function here needs the pool's
 * mutex. control.h explains cells, steps and commits.
 *
 * The comments are at the definitions, in the files named below. Read them
 * first, because some functions do only one step of their work. For example,
 * the caller repeats pp_space_extend() and pp_space_shrink() until the size is
 * reached, and follows pp_buffer_put() and pp_hold_put() with
 * pp_buffer_settle(), which commits and frees whatever they had to leave.
 */
#ifndef PP_MEMFD_TABLES_H
#define PP_MEMFD_TABLES_H

#include "backend/memfd/state.h"

/* cell.c */
int pp_cells_reserve(struct pp_memfd *m);
int pp_cells_reserve_run(struct pp_memfd *m, uint32_t count);
void *pp_cell_new(struct pp_control *ctl, enum pp_cell_type type);
void pp_cell_free(struct pp_control *ctl, struct pp_cell *cell);
uint64_t pp_cell_id(const struct pp_control *ctl, const struct pp_cell *cell);
void *pp_cell_find(struct pp_control *ctl, enum pp_cell_type type, uint64_t id);
void pp_list_append(struct pp_control *ctl, struct pp_list *list,
		    struct pp_cell *cell);
void pp_list_remove(struct pp_control *ctl, struct pp_list *list,
		    struct pp_cell *cell);

/* tree.c; a node is any cell that starts like struct pp_node. */
void pp_tree_insert(struct pp_control *ctl, uint32_t *root, void *node);
void pp_tree_remove(struct pp_control *ctl, uint32_t *root, void *node);
void *pp_tree_from(struct pp_control *ctl, uint32_t root, uint64_t key,
		   uint64_t tie);
void *pp_tree_after(struct pp_control *ctl, uint32_t root, const void *node);
void *pp_tree_last(struct pp_control *ctl, uint32_t root);

/* space.c */

/* Where a search for a free range goes on. It starts as zero. */
struct pp_search {
	uint64_t span, offset;
};

struct pp_block *pp_space_find(struct pp_control *ctl,
			       const struct pp_need *need,
			       struct pp_search *search);
struct pp_block *pp_space_take(struct pp_control *ctl, struct pp_block *range,
			       const struct pp_need *need);
bool pp_space_can_extend(struct pp_control *ctl, struct pp_block *buffer,
			 uint64_t span);
bool pp_space_extend(struct pp_control *ctl, struct pp_block *buffer,
		     uint64_t span);
struct pp_segment *pp_space_grow(struct pp_control *ctl, uint64_t end);
struct pp_block *pp_space_if_empty(struct pp_control *ctl,
				   const struct pp_segment *segment);
void pp_space_merge(struct pp_control *ctl, struct pp_block *range,
		    uint64_t end);
uint64_t pp_space_top(struct pp_control *ctl, bool whole_segments);
void pp_space_cut(struct pp_control *ctl, uint64_t end);
void pp_buffer_put(struct pp_control *ctl, struct pp_block *buffer);
void pp_buffer_settle(struct pp_control *ctl);

/* segment.c */
void pp_segments_add(struct pp_control *ctl, uint64_t end, uint64_t huge_bytes,
		     uint64_t locker);
bool pp_segments_merge(struct pp_control *ctl, const struct pp_need *need);
uint64_t pp_segments_mergeable(struct pp_control *ctl);
void pp_segments_cut(struct pp_control *ctl, uint64_t size);

/* Returns whether all members can cope with segments that change. */
static inline bool pp_is_flexible(const struct pp_control *ctl)
{
	return ctl->nr_followers == ctl->nr_members;
}

/* Returns the offset from which a flexible pool may be merged or cut. */
static inline uint64_t pp_segments_in_use(struct pp_control *ctl)
{
	return pp_space_top(ctl, ctl->nr_registered);
}

/* buffer.c */
int pp_buffer_hold(struct pp_memfd *m, struct pp_block *buffer,
		   struct pinpool_extent *extent, __u64 *layout);
struct pp_hold *pp_hold_find(struct pp_control *ctl, struct pp_member *member,
			     uint64_t buffer);
void pp_hold_put(struct pp_control *ctl, struct pp_hold *hold, uint32_t count);

/* ticket.c */
void pp_ticket_abandon(struct pp_control *ctl, struct pp_ticket_cell *ticket);
bool pp_tickets_expire(struct pp_control *ctl);

/* label.c */
void pp_label_name(struct pp_control *ctl, const struct pp_label *label,
		   char name[PINPOOL_NAME_SIZE]);

static inline struct pp_member *pp_member_find(struct pp_control *ctl,
					       uint64_t id)
{
	struct pp_member *member = pp_tree_from(ctl, ctl->members, id, 0);

	return member && member->id == id ? member : NULL;
}

/* Returns the space that a buffer of @length bytes takes up in the pool. */
static inline uint64_t pp_span(uint64_t length)
{
	return pp_round_up(length, PINPOOL_MIN_ALIGN);
}

#endif /* PP_MEMFD_TABLES_H */
