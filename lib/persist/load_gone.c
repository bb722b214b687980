// SPDX-License-Identifier: MIT
/*
 * Knowing that the memfd pools of many copies are gone, from one look at /proc.
 *
 * To learn that of one pool means searching every process's descriptors. A
 * program that is run again finds a stale name for each of its files, and must
 * not search for each. A pool never comes back, so if its name was written
 * before a survey that did not find it, it is gone. The exception is a pool that is
 * out of reach, whose members have tethered its name.
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backend/memfd/memfd.h"
#include "backend/memfd/named.h"
#include "persist/load.h"

/*
 * This is only ever tried, never waited for. So nobody waits for a survey, and a
 * child that was forked during one just does without.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct pp_records living; /* their ids, sorted */
static struct timespec surveyed; /* by the clock that stamps files */

static int compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

void pp_copies_survey(void)
{
	struct timespec now;

	if (pthread_mutex_trylock(&lock))
		return;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	free(living.items);
	surveyed = pp_memfd_pool_ids(&living) ? (struct timespec){ 0 } : now;
	if (living.count)
		qsort(living.items, living.count, sizeof(uint64_t),
		      compare_ids);
	pthread_mutex_unlock(&lock);
}

static bool is_before(const struct timespec *a, const struct timespec *b)
{
	return a->tv_sec != b->tv_sec ? a->tv_sec < b->tv_sec :
					a->tv_nsec < b->tv_nsec;
}

bool pp_copy_is_known_gone(const struct pp_name *name)
{
	struct pp_ticket ticket;
	bool gone;

	if (pp_ticket_decode(&name->record.ticket, &ticket) ||
	    ticket.backend != PINPOOL_BACKEND_MEMFD ||
	    pp_memfd_is_alive(pp_clofork_fd(name->file), ticket.pool) ||
	    pthread_mutex_trylock(&lock))
		return false;
	gone = is_before(&name->st.st_mtim, &surveyed) &&
	       !(living.count &&
		 bsearch(&ticket.pool, living.items, living.count,
			 sizeof(uint64_t), compare_ids));
	pthread_mutex_unlock(&lock);
	return gone;
}
