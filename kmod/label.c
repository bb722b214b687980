// SPDX-License-Identifier: GPL-2.0
/* Labels: names for buffers, each of which holds a reference. */

#include "pinpool.h"

struct pinpool_label {
	struct pinpool_node node;
	struct rb_node by_name;
	struct pinpool_buffer *buffer;
	char name[];
};

/* The place in the tree where a name is, or would be inserted. */
struct label_slot {
	struct rb_node **link;
	struct rb_node *parent;
};

static struct pinpool_label *label_find(struct pinpool_pool *pool,
					const char *name,
					struct label_slot *slot)
{
	struct pinpool_label *label;
	int order;

	slot->link = &pool->label_names.rb_node;
	slot->parent = NULL;
	while (*slot->link) {
		slot->parent = *slot->link;
		label = rb_entry(slot->parent, struct pinpool_label, by_name);
		order = strcmp(name, label->name);
		if (!order)
			return label;
		slot->link = order < 0 ? &slot->parent->rb_left :
					 &slot->parent->rb_right;
	}
	return NULL;
}

static int label_add(struct pinpool_member *member, const char *name,
		     struct pinpool_buffer *buffer, struct label_slot *slot)
{
	struct pinpool_pool *pool = member->pool;
	size_t size = strlen(name) + 1;
	struct pinpool_label *label;

	if (pinpool_table_full(pool, labels))
		return -ENOBUFS;
	label = pinpool_object_new(member, struct_size(label, name, size));
	if (IS_ERR(label))
		return PTR_ERR(label);

	memcpy(label->name, name, size);
	label->buffer = buffer;
	buffer->refs++;
	rb_link_node(&label->by_name, slot->parent, slot->link);
	rb_insert_color(&label->by_name, &pool->label_names);
	pinpool_index_add(&pool->labels, &label->node, ++pool->last_id);
	return 0;
}

static void label_free(struct pinpool_pool *pool, struct pinpool_label *label)
{
	rb_erase(&label->by_name, &pool->label_names);
	pinpool_index_del(&pool->labels, &label->node);
	pinpool_buffer_put(pool, label->buffer);
	pinpool_object_free(label);
}

static bool name_valid(const char *name)
{
	return *name && pinpool_name_ends(name);
}

int pinpool_ioctl_label(struct pinpool_call *call)
{
	const struct pinpool_ioc_label *arg = &call->arg.label;
	bool exclusive = arg->flags & PINPOOL_LABEL_EXCLUSIVE;
	struct pinpool_pool *pool = call->pool;
	struct pinpool_label *label;
	struct pinpool_hold *hold;
	struct label_slot slot;

	if (!name_valid(arg->name) || (exclusive && !arg->buffer))
		return -EINVAL;
	label = label_find(pool, arg->name, &slot);

	if (!arg->buffer) {
		if (!label)
			return -ENOENT;
		label_free(pool, label);
		return 0;
	}

	hold = pinpool_hold_find(call->member, arg->buffer);
	if (!hold)
		return -EPERM;
	if (!label)
		return label_add(call->member, arg->name, hold->buffer, &slot);
	if (exclusive)
		return -EEXIST;

	hold->buffer->refs++;
	pinpool_buffer_put(pool, label->buffer);
	label->buffer = hold->buffer;
	return 0;
}

int pinpool_ioctl_lookup(struct pinpool_call *call)
{
	struct pinpool_ioc_lookup *arg = &call->arg.lookup;
	struct pinpool_label *label;
	struct label_slot slot;

	if (!name_valid(arg->name))
		return -EINVAL;
	label = label_find(call->pool, arg->name, &slot);
	if (!label)
		return -ENOENT;
	arg->layout = call->pool->layout;
	return pinpool_hold_and_reply(call, label->buffer, &arg->extent);
}

void pinpool_labels_drop(struct pinpool_pool *pool)
{
	struct pinpool_label *label;

	while ((label = pinpool_first(&pool->labels, struct pinpool_label))) {
		label_free(pool, label);
		pinpool_pool_pause(pool);
	}
}

void pinpool_describe_label(struct pinpool_node *node, void *record)
{
	struct pinpool_label *label = container_of(node, struct pinpool_label,
						   node);
	struct pinpool_label_rec *rec = record;

	rec->buffer = label->buffer->node.id;
	rec->length = label->buffer->length;
	memcpy(rec->name, label->name, strlen(label->name));
}
