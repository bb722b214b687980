/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Objects in the order of their 64-bit ids.
 *
 * Ids are never reused, so long-lived ones end up far apart, and an xarray
 * would spend a whole node on each. A tree costs the same for every object,
 * and adding to it cannot fail. The user provides the locking.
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

void pinpool_index_add(struct pinpool_index *index, struct pinpool_node *node,
		       u64 id);
void pinpool_index_del(struct pinpool_index *index, struct pinpool_node *node);
struct rb_node *pinpool_index_find(const struct pinpool_index *index, u64 id);
struct rb_node *pinpool_index_from(const struct pinpool_index *index, u64 id);

/* These give an object whose struct pinpool_node is called "node", or NULL. */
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
