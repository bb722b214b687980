/* SPDX-License-Identifier: MIT */
/* Growing an array that a forked child may free at any moment. */
#ifndef PP_ARRAY_H
#define PP_ARRAY_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/*
 * Makes room for one item after @count in the array that the pointer at @place
 * points to. Unlike with realloc(), that pointer never dangles.
 */
static inline bool pp_array_reserve(void *place, size_t *capacity, size_t count,
				    size_t item_size)
{
	size_t wanted = pp_max(2 * *capacity, 16);
	void *old, *items;

	if (count < *capacity)
		return true;
	items = calloc(wanted, item_size);
	if (!items)
		return false;
	memcpy(&old, place, sizeof(old));
	if (old)
		memcpy(items, old, count * item_size);
	memcpy(place, &items, sizeof(items));
	*capacity = wanted;
	atomic_signal_fence(memory_order_seq_cst);
	free(old);
	return true;
}

#endif /* PP_ARRAY_H */
