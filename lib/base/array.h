/* SPDX-License-Identifier: MIT */
/*
 * A growing array that stays valid in a child, whenever another thread forks.
 */
#ifndef PP_ARRAY_H
#define PP_ARRAY_H

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/*
 * Ensures room for @count + 1 items. @place is the address of the pointer to
 * the array. Returns false if memory ran out. Unlike with realloc(), the old
 * array is freed only after the pointer has been updated, so the pointer never
 * dangles.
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
