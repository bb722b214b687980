// SPDX-License-Identifier: MIT
/*
 * Sharing the last memory among growers that have no kernel to arbitrate.
 *
 * A grower publishes what it is going to take, and then reads the room less what
 * the others have published. So of two that start together at least one sees the
 * other. One that no longer fits withdraws, and tries again after a random pause.
 * Growers that all fit never wait, and nobody holds a lock that others need.
 *
 * A promise is honoured only while memory is really being taken. Otherwise a
 * stopped process, or any user who made one up, could have every growth refused.
 * In return a grower never allocates on the strength of an old reading.
 */
#include <stdlib.h>

#include "backend/memfd/grant.h"

/* A reading serves for so long, which is about the time of one chunk. */
#define FRESH (10 * PP_NS_PER_MS)

/* Rivals have stalled if the room has not fallen by PROGRESS in this time. */
#define PATIENCE (400 * PP_NS_PER_MS)
#define PROGRESS (4 * PP_MIB)

/* This much of their promises still counts, for system calls under way. */
#define STALLED_SHARE (32 * PP_MIB)

#define PAUSE_MAX (32 * PP_NS_PER_MS)
#define SLOW_READINGS_MAX 3

enum verdict {
	FITS,
	CONTENDED,
	SHORT
};

struct reading {
	struct pp_room room;
	enum verdict verdict;
	struct pinpool_shortage least; /* the promises are subtracted from this */
	uint64_t free; /* but not from this */
};

/* The promises come first, so that a chunk counts twice rather than never. */
static int take_reading(struct pp_grant *grant, uint64_t bytes,
			struct reading *reading)
{
	struct pp_bounds *bounds = &reading->room.bounds;
	struct pp_promises others;
	uint64_t promised;
	size_t i;
	int err;

	pp_promises_read(&grant->promise, &others);
	bounds->enough = bytes + others.total;
	bounds->begun = grant->begun;
	err = pp_room_read(&reading->room, &grant->origin);
	reading->least = pp_bounds_tightest(bounds, bytes).left;
	reading->free = reading->least.available;
	reading->verdict = reading->free < bytes ? SHORT : FITS;

	for (i = 0; reading->verdict == FITS && i < bounds->count; i++) {
		const struct pp_bound *bound = &bounds->items[i];

		promised = pp_promised(&others, &reading->room, bound);
		if (grant->rivals_stalled)
			promised = pp_min(promised, STALLED_SHARE);
		if (bound->left.available >= bytes + promised)
			continue;
		reading->verdict = grant->rivals_stalled ? SHORT : CONTENDED;
		reading->free = bound->left.available;
		reading->least = bound->left;
		reading->least.available = pp_excess(reading->free, promised);
	}
	return err;
}

struct wait {
	uint64_t pause; /* the longest that the next one may be */
	uint64_t least_free;
	uint64_t idle; /* the sum of the pauses since @least_free was seen */
};

/* Pauses are summed, because the clock also runs while this process is stopped. */
static int await_rivals(struct pp_grant *grant, struct wait *wait,
			uint64_t free)
{
	uint64_t pause = 1 + rand_r(&grant->seed) % wait->pause;

	if (!grant->begun) {
		pp_promise_lower(&grant->promise, 0);
		grant->published = false;
	}
	if (free + PROGRESS <= wait->least_free) {
		wait->least_free = free;
		wait->idle = 0;
	}
	/* Two growths that wait for each other must not give up together. */
	if (wait->idle > PATIENCE + grant->promise.slot % 8 * PAUSE_MAX) {
		grant->rivals_stalled = true;
		return 0;
	}
	pp_sleep_until(pp_now() + pause);
	wait->idle += pause;
	wait->pause = pp_min(2 * wait->pause, PAUSE_MAX);
	return grant->cancelled ? -ECANCELED : 0;
}

static int find_room(struct pp_grant *grant, uint64_t bytes)
{
	struct wait wait = { .pause = PP_NS_PER_MS, .least_free = UINT64_MAX };
	unsigned int slow = 0;
	struct reading reading;
	int err = 0;

	while (!err) {
		grant->checked = pp_now();
		err = take_reading(grant, bytes, &reading);
		if (err)
			break;
		if (reading.verdict == SHORT) {
			grant->shortage = reading.least;
			return -ENOMEM;
		}
		if (reading.verdict == CONTENDED) {
			err = await_rivals(grant, &wait, reading.free);
		} else if (!grant->published) {
			pp_promise_make(&grant->promise, &reading.room, bytes);
			grant->published = true;
		} else if (pp_now() - grant->checked < PATIENCE / 2 ||
			   ++slow == SLOW_READINGS_MAX) {
			/* If it took longer, the process may have been stopped. */
			break;
		}
	}
	return err;
}

int pp_grant_begin(struct pp_grant *grant, const struct pp_origin *origin,
		   uint64_t bytes, struct pinpool_shortage *shortage)
{
	grant->origin = *origin;
	grant->unfinished = bytes;
	pthread_mutex_init(&grant->lock, NULL);
	pp_promise_open(&grant->promise);
	grant->seed = grant->promise.slot;
	grant->err = find_room(grant, bytes);
	grant->begun = true;
	*shortage = grant->shortage;
	return grant->err;
}

int pp_grant_check(struct pp_grant *grant, uint64_t bytes,
		   struct pinpool_shortage *shortage)
{
	int err;

	pthread_mutex_lock(&grant->lock);
	if (!grant->err && pp_now() - grant->checked > FRESH)
		grant->err = find_room(grant, grant->unassigned + bytes);
	err = grant->err;
	*shortage = grant->shortage;
	pthread_mutex_unlock(&grant->lock);
	return err;
}

/* Without the lock, whose holder may be waiting for a rival that waits for this. */
void pp_grant_spend(struct pp_grant *grant, uint64_t bytes)
{
	uint64_t before = atomic_fetch_sub(&grant->unfinished, bytes);

	pp_promise_lower(&grant->promise, before - bytes);
}

void pp_grant_end(struct pp_grant *grant)
{
	pp_promise_close(&grant->promise);
}
