// SPDX-License-Identifier: MIT
/*
 * Sharing the last memory among growers that have no kernel to arbitrate.
 *
 * A grower publishes what it is going to take, and then reads the room less what
 * the others have published. So of two that start together at least one sees the
 * other. One that no longer fits withdraws, and the library tries it again later.
 * Growers that all fit never wait, and nobody holds a lock that others need.
 *
 * A promise is honoured only while memory is really being taken. Otherwise a
 * stopped process, or any user who made one up, could have every growth refused.
 * In return a grower never allocates on the strength of an old reading.
 */
#include "backend/memfd/grant.h"

/* A reading serves for so long, which is about the time of one chunk. */
#define FRESH (10 * PP_NS_PER_MS)

/* Rivals have stalled if the room has not fallen by PROGRESS in this time. */
#define PATIENCE (400 * PP_NS_PER_MS)
#define PROGRESS (4 * PP_MIB)

/* This much of their promises still counts, for system calls under way. */
#define STALLED_SHARE (32 * PP_MIB)

/* A longer gap between readings is this process's own stop, or a new contest. */
#define GAP_MAX (64 * PP_NS_PER_MS)
#define CONTEST_GAP PP_NS_PER_S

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
		grant->rival = pp_promiser(&others, &reading->room, bound);
	}
	return err;
}

static bool have_rivals_stalled(struct pp_grant *grant, uint64_t free)
{
	struct pp_contest *contest = grant->contest;
	uint64_t now = pp_now(), gap = now - contest->seen;

	contest->seen = now;
	contest->idle += pp_min(gap, GAP_MAX);
	if (gap > CONTEST_GAP || free + PROGRESS <= contest->least_free) {
		contest->least_free = free;
		contest->idle = 0;
	}
	/* Two growths that wait for each other must not give up together. */
	return contest->idle > PATIENCE + grant->promise.slot % 4 * GAP_MAX;
}

/* A growth that has begun waits for its rivals, rather than lose its pages. */
static int find_room(struct pp_grant *grant, uint64_t bytes)
{
	unsigned int slow = 0;
	struct reading reading;
	int err;

	while (!grant->cancelled) {
		grant->checked = pp_now();
		err = take_reading(grant, bytes, &reading);
		if (err)
			return err;
		if (reading.verdict == FITS && !grant->published) {
			pp_promise_make(&grant->promise, &reading.room, bytes);
			grant->published = true;
		} else if (reading.verdict == FITS) {
			/* If it took long, the process may have been stopped. */
			if (pp_now() - grant->checked < PATIENCE / 2 ||
			    ++slow == SLOW_READINGS_MAX)
				return 0;
		} else if (reading.verdict == CONTENDED &&
			   have_rivals_stalled(grant, reading.free)) {
			grant->rivals_stalled = true;
		} else if (reading.verdict == CONTENDED && grant->begun) {
			pp_sleep_until(pp_now() + FRESH);
		} else {
			grant->contested = reading.verdict == CONTENDED;
			grant->shortage = reading.least;
			return -ENOMEM;
		}
	}
	return -ECANCELED;
}

int pp_grant_begin(struct pp_grant *grant, const struct pp_origin *origin,
		   uint64_t bytes, struct pinpool_shortage *shortage)
{
	grant->origin = *origin;
	grant->unfinished = bytes;
	pthread_mutex_init(&grant->lock, NULL);
	pp_promise_open(&grant->promise);
	grant->err = find_room(grant, bytes);
	grant->begun = true;
	if (!grant->contested)
		grant->contest->seen = 0;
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
