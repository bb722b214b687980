// SPDX-License-Identifier: MIT
/*
 * Ordered sets of cells, as treaps. A change writes two links on average, which
 * keeps the undo log short. A node's rank (its heap priority) is a hash of its
 * index, so a node stores no rank, parent or colour.
 */
#include "backend/memfd/tables.h"

static uint64_t rank(const struct pp_control *ctl, uint32_t index)
{
	return pp_scramble(ctl, index);
}

static bool is_before(const struct pp_node *node, uint64_t key, uint64_t tie)
{
	return node->key != key ? node->key < key : node->tie < tie;
}

/* Returns the child link of @parent on whose side @node belongs. */
static uint32_t *link_towards(struct pp_node *parent,
			      const struct pp_node *node)
{
	if (is_before(parent, node->key, node->tie))
		return &parent->cell.next;
	return &parent->cell.prev;
}

void pp_tree_insert(struct pp_control *ctl, uint32_t *root, void *cell)
{
	struct pp_node *node = cell;
	uint32_t *smaller = &node->cell.prev, *larger = &node->cell.next;
	uint32_t index = pp_index(ctl, node), rest;
	uint64_t own_rank = rank(ctl, index);
	uint32_t *link = root;

	while (*link && rank(ctl, *link) > own_rank)
		link = link_towards(pp_cell(ctl, *link), node);
	rest = *link;
	pp_set(ctl, *link, index);

	/*
	 * Split the displaced subtree into the node's left and right children.
	 */
	while (rest) {
		struct pp_node *other = pp_cell(ctl, rest);

		link = link_towards(other, node);
		if (link == &other->cell.next) {
			pp_set(ctl, *smaller, rest);
			smaller = link;
		} else {
			pp_set(ctl, *larger, rest);
			larger = link;
		}
		rest = *link;
	}
	pp_set(ctl, *smaller, 0);
	pp_set(ctl, *larger, 0);
}

void pp_tree_remove(struct pp_control *ctl, uint32_t *root, void *cell)
{
	struct pp_node *node = cell;
	uint32_t smaller = node->cell.prev, larger = node->cell.next;
	uint32_t index = pp_index(ctl, node);
	uint32_t *link = root;

	while (*link != index)
		link = link_towards(pp_cell(ctl, *link), node);

	/* Merge the node's two subtrees, in order of rank. */
	while (smaller && larger) {
		struct pp_cell *top;

		if (rank(ctl, smaller) > rank(ctl, larger)) {
			top = pp_cell(ctl, smaller);
			pp_set(ctl, *link, smaller);
			link = &top->next;
			smaller = *link;
		} else {
			top = pp_cell(ctl, larger);
			pp_set(ctl, *link, larger);
			link = &top->prev;
			larger = *link;
		}
	}
	pp_set(ctl, *link, smaller ? smaller : larger);
}

/* Returns the first node that does not sort before (@key, @tie), or NULL. */
void *pp_tree_from(struct pp_control *ctl, uint32_t root, uint64_t key,
		   uint64_t tie)
{
	struct pp_node *best = NULL;

	while (root) {
		struct pp_node *node = pp_cell(ctl, root);

		if (is_before(node, key, tie)) {
			root = node->cell.next;
		} else {
			best = node;
			root = node->cell.prev;
		}
	}
	return best;
}

void *pp_tree_after(struct pp_control *ctl, uint32_t root, const void *cell)
{
	const struct pp_node *node = cell;

	return pp_tree_from(ctl, root, node->key, node->tie + 1);
}

void *pp_tree_last(struct pp_control *ctl, uint32_t root)
{
	struct pp_cell *cell = NULL;

	for (; root; root = cell->next)
		cell = pp_cell(ctl, root);
	return cell;
}
