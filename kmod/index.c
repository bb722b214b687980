// SPDX-License-Identifier: GPL-2.0
/* Objects in the order of their ids. */

#include "index.h"

static u64 id_of(const struct rb_node *rb)
{
	return rb_entry(rb, struct pinpool_node, rb)->id;
}

void pinpool_index_add(struct pinpool_index *index, struct pinpool_node *node,
		       u64 id)
{
	struct rb_node **link = &index->root.rb_node, *parent = NULL;

	while (*link) {
		parent = *link;
		link = id < id_of(parent) ? &parent->rb_left :
					    &parent->rb_right;
	}
	node->id = id;
	rb_link_node(&node->rb, parent, link);
	rb_insert_color(&node->rb, &index->root);
	WRITE_ONCE(index->count, index->count + 1);
}

void pinpool_index_del(struct pinpool_index *index, struct pinpool_node *node)
{
	rb_erase(&node->rb, &index->root);
	WRITE_ONCE(index->count, index->count - 1);
}

/* The first node whose id is @id or more. */
struct rb_node *pinpool_index_from(const struct pinpool_index *index, u64 id)
{
	struct rb_node *rb = index->root.rb_node, *above = NULL;

	while (rb && id_of(rb) != id) {
		if (id < id_of(rb)) {
			above = rb;
			rb = rb->rb_left;
		} else {
			rb = rb->rb_right;
		}
	}
	return rb ?: above;
}

struct rb_node *pinpool_index_find(const struct pinpool_index *index, u64 id)
{
	struct rb_node *rb = pinpool_index_from(index, id);

	return rb && id_of(rb) == id ? rb : NULL;
}
