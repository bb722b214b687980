// SPDX-License-Identifier: MIT
/* The knobs and counters that tests reach by name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

#define INITIAL(name, value) .name = (value),
#define RESET(name, value) state.name = (value);
#define ENTRY(name, value) { #name, &state.name },

struct state state = { STANDIN_CONTROLS(INITIAL) };
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static const struct {
	const char *name;
	long long *value;
} entries[] = { STANDIN_CONTROLS(ENTRY) STANDIN_COUNTERS(ENTRY) };

void undefined(const char *what)
{
	fprintf(stderr, "stand-in libcuda: %s\n", what);
	abort();
}

void *zalloc(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		undefined("out of memory");
	return memory;
}

bool take(long long *left)
{
	if (!*left)
		return false;
	if (*left > 0)
		--*left;
	return true;
}

static long long *find(const char *name)
{
	size_t i;

	for (i = 0; i < sizeof(entries) / sizeof(entries[0]); i++)
		if (!strcmp(entries[i].name, name))
			return entries[i].value;
	undefined("no control or counter has that name");
}

void standin_set(const char *name, long long value)
{
	take_lock();
	*find(name) = value;
	pthread_cond_broadcast(&changed);
	leave(0);
}

long long standin_get(const char *name)
{
	long long value;

	take_lock();
	value = *find(name);
	leave(0);
	return value;
}

void standin_reset(void)
{
	take_lock();
	STANDIN_CONTROLS(RESET)
	pthread_cond_broadcast(&changed);
	leave(0);
}
