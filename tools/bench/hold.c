// SPDX-License-Identifier: MIT
/*
 * What the other members' work costs a bystander.
 *
 * The longest hold of a pool's lock is measured from outside, as the longest
 * that an allocation and its release take meanwhile. That includes any time that
 * either process was preempted, so the figure is the least of several trials.
 */

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "backend/conn.h"
#include "bench.h"

#define TRIALS 5
#define WAITERS 200
#define IDLE_SECONDS 2

static struct pinpool *pool;
static atomic_bool *working; /* shared with the peers */

static void make_pool(void)
{
	pool = new_pool(MIB + 64 * config.buffers);
	working = mmap(NULL, sizeof(*working), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (working == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
}

/* Takes the buffers, and exits with them when it is told to. */
static void hold_many(int link)
{
	uint64_t i;

	for (i = 0; i < config.buffers; i++)
		checked(pinpool_alloc(pool, 64));
	put_time(link, 0);
	get_time(link);
	_exit(EXIT_SUCCESS);
}

/* There are no tickets, and on memfd it takes every cell to find that out. */
static void list_all(int link)
{
	static const uint32_t kinds[] = { PINPOOL_LIST_BUFFERS,
					  PINPOOL_LIST_TICKETS };
	struct pinpool_ticket invitation;
	struct pp_records records;
	struct pp_ticket ticket;
	struct pp_conn *conn;
	size_t i;

	check(pinpool_invite(pool, 0, &invitation));
	check(pp_ticket_decode(&invitation, &ticket));
	check(pp_conn_join(&ticket, 0, &conn));
	put_time(link, 0);
	get_time(link);
	for (i = 0; i < sizeof(kinds) / sizeof(kinds[0]); i++) {
		check(pp_conn_list(conn, ticket.pool, kinds[i], 0,
				   sizeof(uint64_t), &records));
		free(records.items);
	}
	*working = false;
}

/* On memfd, the process that asks is the one that reaps. */
static void await_the_death(int link)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	check(pinpool_get_stats(pool, &stats));
	put_time(link, 0);
	get_time(link);
	do {
		usleep(1000);
		check(pinpool_get_stats(pool, &stats));
	} while (stats.buffers > 1);
	*working = false;
}

static int start_ready(void (*serve)(int link))
{
	int link = start_peer(serve);

	get_time(link);
	return link;
}

/* The pause leaves a CPU for the work, and lets this one be woken promptly. */
static double longest_wait_ms(void)
{
	double longest = 0, start;

	do {
		usleep(50);
		start = now();
		pinpool_release(checked(pinpool_alloc(pool, 64)));
		longest = fmax(longest, now() - start);
	} while (*working);
	return longest / 1e6;
}

static double least_of_trials(void (*work)(int link), bool holder_dies)
{
	double least = INFINITY;
	int i, holder, worker;

	make_pool();
	for (i = 0; i < TRIALS; i++) {
		holder = start_ready(hold_many);
		worker = start_ready(work);
		*working = true;
		put_time(worker, 0);
		if (holder_dies)
			put_time(holder, 0);
		least = fmin(least, longest_wait_ms());
		if (!holder_dies)
			put_time(holder, 0);
		end_peer(worker);
		end_peer(holder);
	}
	return least;
}

double hold_in_listing(void)
{
	return least_of_trials(list_all, false);
}

double hold_in_death(void)
{
	return least_of_trials(await_the_death, true);
}

static void wait_for_room(int link)
{
	struct pinpool_buf *buf;
	size_t len = MIB;
	clockid_t clock;

	check(-clock_getcpuclockid(getpid(), &clock));
	pinpool_release(checked(pinpool_alloc(pool, 0)));
	put(link, &clock, sizeof(clock));
	check(pinpool_alloc_many(pool, &len, 1, 0, 0, PINPOOL_FOREVER, &buf));
	_exit(EXIT_SUCCESS);
}

static double cpu_seconds(const clockid_t *clocks)
{
	struct timespec time;
	double sum = 0;
	int i;

	for (i = 0; i < WAITERS; i++) {
		if (clock_gettime(clocks[i], &time))
			errx(EXIT_FAILURE, "a waiter has gone");
		sum += (double)time.tv_sec + (double)time.tv_nsec / 1e9;
	}
	return sum;
}

/* The waiters die with this process. */
double idle_waiters(void)
{
	clockid_t clocks[WAITERS];
	double start, before;
	int i, link;

	pool = new_pool(2 * MIB);
	checked(pinpool_alloc(pool, 2 * MIB));
	for (i = 0; i < WAITERS; i++) {
		link = start_peer(wait_for_room);
		get(link, &clocks[i], sizeof(clocks[i]));
		close(link);
	}
	sleep(1);
	start = now();
	before = cpu_seconds(clocks);
	sleep(IDLE_SECONDS);
	return 100 * (cpu_seconds(clocks) - before) / ((now() - start) / 1e9);
}
