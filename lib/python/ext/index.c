// SPDX-License-Identifier: MIT
/*
 * The process's buffer handles, by address. PyTorch reports a copy with nothing
 * but an address, on any thread and without the GIL.
 *
 * Two buffers never overlap, but one buffer can have many handles. These start
 * at the same address, and those of a growable buffer can differ in size.
 */
#include "binding.h"

#include <pthread.h>
#include <search.h>

/* Guards the tree. Take it before the library's locks, as fork() also does. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_handles(const void *left, const void *right)
{
	const struct py_handle *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	return COMPARE(a->size, b->size) ?: COMPARE(a, b);
}

struct range {
	uintptr_t start, end;
};

/* A range is equal to every handle that it overlaps. */
static int compare_range(const void *key, const void *item)
{
	const struct py_handle *handle = item;
	const struct range *range = key;

	if (range->end <= handle->start)
		return -1;
	return range->start >= handle->start + handle->size;
}

static struct py_handle *find(uintptr_t start, size_t size)
{
	struct range range = { start, start + size };
	struct py_handle **found = tfind(&range, &tree, compare_range);

	return found ? *found : NULL;
}

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

int py_index_init(void)
{
	if (!pthread_atfork(take_lock, drop_lock, drop_lock))
		return 0;
	PyErr_NoMemory();
	return -1;
}

int py_index_add(struct py_handle *handle)
{
	void *node;

	if (!handle->size)
		return 0;
	take_lock();
	node = tsearch(handle, &tree, compare_handles);
	drop_lock();
	if (node)
		return 0;
	PyErr_NoMemory();
	return -1;
}

void py_index_remove(struct py_handle *handle)
{
	take_lock();
	tdelete(handle, &tree, compare_handles);
	drop_lock();
}

bool py_index_overlaps(uintptr_t start, size_t size)
{
	bool found;

	take_lock();
	found = find(start, size);
	drop_lock();
	return found;
}

int py_index_hold(struct py_hold *hold, const void *address)
{
	struct py_handle *found;
	int err;

	take_lock();
	found = find((uintptr_t)address, 1);
	err = found ? py_hold_take(hold, found) : -ENXIO;
	drop_lock();
	return err;
}
