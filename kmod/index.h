/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An index is an rbtree of objects, sorted by their 64-bit ids.
 *
 * Ids are never reused, so long-lived ones end up far apart, and an xarray
 * would spend a whole node on each. An rbtree costs the same for every object,
 * and insertion cannot fail. The caller provides the locking.
 */
#ifndef PINPOOL_INDEX_H
#define PINPOOL_INDEX_H

#include <linux/kernel.h>
#include <linux/rbtree.h>

struct pinpool_node {
	struct rb_node rb;
	u64 id;
};

/* All zeros is an empty index. @count may be read without the lock. */
struct pinpool_index {
	struct rb_root root;
	unsigned int count;
};

static inline u64 pinpool_id_of(const struct rb_node *rb)
{
	return rb_entry(rb, struct pinpool_node, rb)->id;
}

static inline void pinpool_index_add(struct pinpool_index *index,
				     struct pinpool_node *node, u64 id)
{
	struct rb_node **link = &index->root.rb_node, *parent = NULL;

	while (*link) {
		parent = *link;
		link = id < pinpool_id_of(parent) ? &parent->rb_left :
						    &parent->rb_right;
	}
	node->id = id;
	rb_link_node(&node->rb, parent, link);
	rb_insert_color(&node->rb, &index->root);
	WRITE_ONCE(index->count, index->count + 1);
}

static inline void pinpool_index_del(struct pinpool_index *index,
				     struct pinpool_node *node)
{
	rb_erase(&node->rb, &index->root);
	WRITE_ONCE(index->count, index->count - 1);
}

/* Returns the first node whose id is at least @id, or NULL. */
static inline struct rb_node *pinpool_index_from(
	const struct pinpool_index *index, u64 id)
{
	struct rb_node *rb = index->root.rb_node, *above = NULL;

	while (rb && pinpool_id_of(rb) != id) {
		if (id < pinpool_id_of(rb)) {
			above = rb;
			rb = rb->rb_left;
		} else {
			rb = rb->rb_right;
		}
	}
	return rb ?: above;
}

static inline struct rb_node *pinpool_index_find(
	const struct pinpool_index *index, u64 id)
{
	struct rb_node *rb = pinpool_index_from(index, id);

	return rb && pinpool_id_of(rb) == id ? rb : NULL;
}

/*
 * These return the containing object, or NULL. Its struct pinpool_node must be
 * the field "node".
 */
#define pinpool_entry(ptr, type) rb_entry_safe(ptr, type, node.rb)
#define pinpool_find(index, id, type) \
	pinpool_entry(pinpool_index_find(index, id), type)
#define pinpool_from(index, id, type) \
	pinpool_entry(pinpool_index_from(index, id), type)
#define pinpool_first(index, type) pinpool_entry(rb_first(&(index)->root), type)
#define pinpool_last(index, type) pinpool_entry(rb_last(&(index)->root), type)
#define pinpool_next(pos) \
	pinpool_entry(rb_next(&(pos)->node.rb), typeof(*(pos)))

#define pinpool_for_each(pos, index)                          \
	for (pos = pinpool_first(index, typeof(*(pos))); pos; \
	     pos = pinpool_next(pos))

#endif /* PINPOOL_INDEX_H */
