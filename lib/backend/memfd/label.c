// SPDX-License-Identifier: MIT
/* Labels: names for buffers, in a tree by the hash of the name. */
#include <string.h>

#include "backend/memfd/call.h"
#include "backend/memfd/tables.h"

#define TEXT_CHARS sizeof(((struct pp_text *)0)->chars)

/* One step must have enough cells for a label and the longest name. */
_Static_assert(2 + PINPOOL_NAME_SIZE / TEXT_CHARS <= PP_STEP_CELLS, "one step");

static uint64_t hash_of(const struct pp_control *ctl, const char *name)
{
	uint64_t hash = 0;

	while (*name)
		hash = pp_scramble(ctl, hash + (unsigned char)*name++);
	return hash;
}

void pp_label_name(struct pp_control *ctl, const struct pp_label *label,
		   char name[PINPOOL_NAME_SIZE])
{
	const struct pp_text *text;
	size_t length = 0, part;
	uint32_t index;

	memset(name, 0, PINPOOL_NAME_SIZE);
	for (index = label->text; index; index = text->cell.next) {
		text = pp_cell(ctl, index);
		part = strnlen(text->chars, TEXT_CHARS);
		memcpy(name + length, text->chars, part);
		length += part;
	}
}

static struct pp_label *find(struct pp_control *ctl, const char *name)
{
	uint64_t hash = hash_of(ctl, name);
	char other[PINPOOL_NAME_SIZE];
	struct pp_label *label;

	for (label = pp_tree_from(ctl, ctl->labels, hash, 0);
	     label && label->hash == hash;
	     label = pp_tree_after(ctl, ctl->labels, label)) {
		pp_label_name(ctl, label, other);
		if (!strcmp(name, other))
			return label;
	}
	return NULL;
}

static struct pp_label *add(struct pp_control *ctl, const char *name)
{
	struct pp_label *label = pp_cell_new(ctl, PP_CELL_LABEL);
	size_t length = strlen(name), done;
	uint32_t *link = &label->text;

	for (done = 0; done < length; done += TEXT_CHARS) {
		struct pp_text *text = pp_cell_new(ctl, PP_CELL_TEXT);

		/*
		 * No undo entry is needed: the cell was free at the last
		 * commit.
		 */
		memcpy(text->chars, name + done,
		       strnlen(name + done, TEXT_CHARS));
		pp_set(ctl, *link, pp_index(ctl, text));
		link = &text->cell.next;
	}
	pp_set(ctl, label->hash, hash_of(ctl, name));
	pp_set(ctl, label->self, pp_index(ctl, label));
	pp_tree_insert(ctl, &ctl->labels, label);
	pp_add(ctl, ctl->nr_labels, 1);
	return label;
}

static void drop(struct pp_control *ctl, struct pp_label *label)
{
	struct pp_block *buffer = pp_cell(ctl, label->buffer);
	uint32_t index = label->text;

	while (index) {
		struct pp_cell *text = pp_cell(ctl, index);

		index = text->next;
		pp_cell_free(ctl, text);
	}
	pp_tree_remove(ctl, &ctl->labels, label);
	pp_cell_free(ctl, &label->cell);
	pp_sub(ctl, ctl->nr_labels, 1);
	pp_buffer_put(ctl, buffer);
}

static int point(struct pp_memfd *m, const struct pinpool_ioc_label *request,
		 struct pp_label *label)
{
	struct pp_control *ctl = m->ctl;
	struct pp_block *buffer;
	struct pp_hold *hold;
	int err;

	hold = pp_hold_find(ctl, m->self->member, request->buffer);
	if (!hold)
		return -EPERM;
	if (label && (request->flags & PINPOOL_LABEL_EXCLUSIVE))
		return -EEXIST;
	if (label) {
		pp_buffer_put(ctl, pp_cell(ctl, label->buffer));
	} else {
		if (ctl->nr_labels == PP_MAX_LABELS)
			return pp_table_full(
				PP_MAX_LABELS, "labels in a pool",
				"remove some, or use several pools");
		err = pp_cells_reserve(m);
		if (err)
			return err;
		label = add(ctl, request->name);
	}
	buffer = pp_cell(ctl, hold->buffer);
	pp_add(ctl, buffer->refs, 1);
	pp_set(ctl, label->buffer, hold->buffer);
	return 0;
}

int pp_memfd_label(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_label *request = arg;
	struct pp_label *label = find(m->ctl, request->name);

	if (request->buffer)
		return point(m, request, label);
	if (!label)
		return -ENOENT;
	drop(m->ctl, label);
	return 0;
}

int pp_memfd_lookup(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_lookup *lookup = arg;
	struct pp_label *label = find(m->ctl, lookup->name);

	if (!label)
		return -ENOENT;
	return pp_buffer_hold(m, pp_cell(m->ctl, label->buffer),
			      &lookup->extent, &lookup->layout);
}
