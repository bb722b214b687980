// SPDX-License-Identifier: GPL-2.0
/*
 * Growths that race for the last memory.
 *
 * Two growths can each get half of what is left, and both fail. So one that
 * failed in company, or while a pool was being freed, rolls back and tries
 * again alone. Nobody waits before a first attempt, and nobody waits for long:
 * a stalled growth can delay another's failure, but not its success.
 */

#include <linux/spinlock.h>

#include "pinpool.h"

#define MAX_ATTEMPTS 8
#define PATIENCE (10 * HZ)

static DEFINE_SPINLOCK(race_lock); /* guards the next two */
static unsigned int runners;
static unsigned long epoch; /* rises with each attempt and each free */
static DECLARE_WAIT_QUEUE_HEAD(race_wait);

static bool try_enter(struct pinpool_race *race, bool alone)
{
	bool enter;

	spin_lock(&race_lock);
	enter = !alone || !runners;
	if (enter) {
		race->shared = runners++;
		race->epoch = ++epoch;
		race->attempts++;
	}
	spin_unlock(&race_lock);
	return enter;
}

void pinpool_race_enter(struct pinpool_race *race)
{
	race->attempts = 0;
	try_enter(race, false);
}

/* Ends an attempt, once it has published or given back what it took. */
void pinpool_race_leave(void)
{
	spin_lock(&race_lock);
	runners--;
	spin_unlock(&race_lock);
	wake_up_all(&race_wait);
}

void pinpool_race_note_free(void)
{
	spin_lock(&race_lock);
	epoch++;
	spin_unlock(&race_lock);
}

/*
 * After an attempt that ran short and left: enters another if that could end
 * differently. Called with no lock held. Setting @stop and then calling
 * pinpool_race_wake() ends its waits.
 */
bool pinpool_race_again(struct pinpool_race *race, const int *stop)
{
	bool disturbed;
	long ret;

	if (race->attempts >= MAX_ATTEMPTS)
		return false;

	pinpool_pools_flush(stop);
	spin_lock(&race_lock);
	disturbed = race->shared || race->epoch != epoch;
	spin_unlock(&race_lock);
	if (!disturbed)
		return false;

	ret = wait_event_killable_timeout(race_wait,
					  try_enter(race, !READ_ONCE(*stop)),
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
