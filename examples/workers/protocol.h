/* SPDX-License-Identifier: MIT */
/* What the example's workers and daemon say to each other. */
#ifndef WORKERS_PROTOCOL_H
#define WORKERS_PROTOCOL_H

#include <err.h>
#include <errno.h>
#include <pinpool.h>
#include <stdlib.h>

#define DEVICES_MAX 64
#define HEARTBEAT_MS 100

struct registration {
	uint64_t member; /* the worker's id in the pool */
	uint64_t device;
};

/* The descriptor of the device's memory comes with it. */
struct grant {
	uint64_t daemon; /* its id in the pool */
	uint64_t handle; /* for a driver that shares memory by a value */
	uint64_t size;
	uint32_t slot;
	uint32_t error; /* an errno, and then the rest is zero */
};

static inline _Noreturn void die(void)
{
	errx(EXIT_FAILURE, "%s", pinpool_last_error());
}

static inline unsigned int number(const char *text, const char *what,
				  unsigned long least, unsigned long most)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (end == text || *end || value < least || value > most)
		errx(2, "%s must be a number from %lu to %lu", what, least,
		     most);
	return value;
}

static inline uint64_t own_id(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	if (pinpool_get_stats(pool, &stats))
		die();
	return stats.member;
}

#endif /* WORKERS_PROTOCOL_H */
