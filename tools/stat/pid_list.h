/* SPDX-License-Identifier: MIT */
/* A cell that lists processes. Start it zeroed, and free its text. */
#ifndef STAT_PID_LIST_H
#define STAT_PID_LIST_H

#include <stdlib.h>

#include "table.h"

struct pid_list {
	char *text;
	size_t len, room;
};

static inline void pid_list_add(struct pid_list *list, uint32_t pid)
{
	size_t need = list->len + sizeof(",4294967295");

	if (need > list->room) {
		list->room = need + list->len;
		list->text = must(realloc(list->text, list->room));
	}
	list->len += sprintf(list->text + list->len, "%s%u",
			     list->len ? "," : "", pid);
}

static inline struct cell pid_list_cell(const struct pid_list *list)
{
	return LIST(list->len ? list->text : "");
}

#endif /* STAT_PID_LIST_H */
