// SPDX-License-Identifier: MIT
/* Device memory, at addresses that the host cannot dereference. */
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define FIRST_POINTER (1ULL << 62)
#define GAP 4096 /* so that an overrun never lands in a neighbour */

struct allocation {
	struct allocation *next;
	unsigned long long pointer;
	size_t len;
	char bytes[];
};

static struct allocation *allocations;
static unsigned long long next_pointer = FIRST_POINTER;

char *find_device(unsigned long long pointer, size_t len)
{
	struct allocation *a;

	for (a = allocations; a; a = a->next)
		if (pointer >= a->pointer && len <= a->len &&
		    pointer - a->pointer <= a->len - len)
			return a->bytes + (pointer - a->pointer);
	return NULL;
}

unsigned int cuMemAlloc_v2(unsigned long long *pointer, size_t len)
{
	unsigned int err = enter(NEED_CONTEXT | NEED_NO_CAPTURE);
	struct allocation *a;

	if (err || !len)
		return leave(err ? err : PP_CU_INVALID_VALUE);
	a = len < FIRST_POINTER ? malloc(sizeof(*a) + len) : NULL;
	if (!a)
		return leave(PP_CU_OUT_OF_MEMORY);
	/* New device memory is not zero. */
	memset(a->bytes, 0xd5, len);
	a->next = allocations;
	a->pointer = next_pointer;
	a->len = len;
	allocations = a;
	next_pointer += (len / GAP + 2) * GAP;
	*pointer = a->pointer;
	return leave(0);
}

unsigned int cuMemFree_v2(unsigned long long pointer)
{
	unsigned int err = enter(NEED_CONTEXT | NEED_NO_CAPTURE);
	struct allocation **link = &allocations, *a;

	if (err)
		return leave(err);
	drain(current_context());
	while (*link && (*link)->pointer != pointer)
		link = &(*link)->next;
	a = *link;
	if (!a)
		return leave(PP_CU_INVALID_VALUE);
	*link = a->next;
	free(a);
	return leave(0);
}
