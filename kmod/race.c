// SPDX-License-Identifier: GPL-2.0
/*
 * Retrying growths that race for the last free memory.
 *
 * Two growths can each get half of what is left, and both fail. So a growth
 * that failed while another was running, or while a pool was being freed, rolls
 * back and tries again when no other is running. A first attempt never waits,
 * and every wait has a timeout. So a stalled growth can delay another's retry,
 * but cannot delay one that succeeds at once.
 */

#include <linux/spinlock.h>

#include "pinpool.h"

#define MAX_ATTEMPTS 8
#define PATIENCE (10 * HZ)

static DEFINE_SPINLOCK(race_lock); /* guards the next three */
static unsigned int runners;
static unsigned long epoch; /* counts attempts */
static unsigned long frees;
static DECLARE_WAIT_QUEUE_HEAD(race_wait);

/*
 * Starts an attempt and returns true, unless @alone is set and another attempt
 * is running.
 */
static bool try_enter(struct pinpool_race *race, bool alone)
{
	bool enter;

	spin_lock(&race_lock);
	enter = !alone || !runners;
	if (enter) {
		race->shared = runners++;
		race->epoch = ++epoch;
		race->frees = frees;
		race->attempts++;
	}
	spin_unlock(&race_lock);
	return enter;
}

/* Initialises @race and starts a growth's first attempt, without waiting. */
void pinpool_race_enter(struct pinpool_race *race)
{
	race->attempts = 0;
	try_enter(race, false);
}

/* Ends an attempt. Call it after publishing the segment or rolling back. */
void pinpool_race_leave(void)
{
	spin_lock(&race_lock);
	runners--;
	spin_unlock(&race_lock);
	wake_up_all(&race_wait);
}

/*
 * Records that a pool has given memory back, by shrinking or being freed, so
 * that a growth that is failing meanwhile will retry.
 */
void pinpool_race_note_free(void)
{
	spin_lock(&race_lock);
	frees++;
	spin_unlock(&race_lock);
}

static bool was_disturbed(const struct pinpool_race *race, bool uncontested)
{
	bool disturbed;

	spin_lock(&race_lock);
	disturbed = race->frees != frees ||
		    (!uncontested && (race->shared || race->epoch != epoch));
	spin_unlock(&race_lock);
	return disturbed;
}

/* Returns whether pinpool_race_again() would wait or retry. It does not sleep. */
bool pinpool_race_is_open(const struct pinpool_race *race, bool uncontested)
{
	/* In this order, because a free is counted before it leaves the backlog. */
	return pinpool_pools_have_backlog() || was_disturbed(race, uncontested);
}

/*
 * Decides whether to retry after an attempt ran out of memory and called
 * pinpool_race_leave(). A retry can help only if another attempt or a free
 * overlapped that one. If the limit that it met was @uncontested, other attempts
 * do not matter. Returns true with the new attempt entered.
 *
 * Call this with no lock held. To end its waits early, set *@stop and call
 * pinpool_race_wake(). It may still return true then, so the new attempt must
 * check *@stop itself.
 */
bool pinpool_race_again(struct pinpool_race *race, bool uncontested,
			const int *stop)
{
	long ret;

	if (race->attempts >= MAX_ATTEMPTS)
		return false;

	pinpool_pools_flush(stop);
	if (!was_disturbed(race, uncontested))
		return false;

	ret = wait_event_killable_timeout(
		race_wait, try_enter(race, !uncontested && !READ_ONCE(*stop)),
		PATIENCE);
	if (!ret) {
		try_enter(race, false);
		race->attempts = MAX_ATTEMPTS;
	}
	return ret >= 0;
}

void pinpool_race_wake(void)
{
	pinpool_pools_wake();
	wake_up_all(&race_wait);
}
