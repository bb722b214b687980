// SPDX-License-Identifier: MIT
/* From one process's unlock until the process that waits has the lock. */

#include <stdatomic.h>
#include <unistd.h>

#include "bench.h"

#define HANDOVERS 100

static struct pinpool *pool;
static atomic_bool *flag;
static int peer;

static void take(bool use_pinpool)
{
	if (use_pinpool)
		check(pinpool_lock(pool, 0, PINPOOL_FOREVER, NULL));
	else
		while (atomic_exchange(flag, true))
			usleep(1000);
}

static void drop(bool use_pinpool)
{
	if (use_pinpool)
		check(pinpool_unlock(pool, 0));
	else
		*flag = false;
}

static void wait_on_request(int link)
{
	bool use_pinpool;
	double taken;

	for (;;) {
		get(link, &use_pinpool, sizeof(use_pinpool));
		take(use_pinpool);
		taken = now();
		drop(use_pinpool);
		put_time(link, taken);
	}
}

static double time_handovers(bool use_pinpool)
{
	double total = 0, dropped;
	int i;

	for (i = 0; i < HANDOVERS; i++) {
		take(use_pinpool);
		put(peer, &use_pinpool, sizeof(use_pinpool));
		/* Long enough for it to wait, and out of step with its polls. */
		usleep(1500 + next_random() % 2000);
		dropped = now();
		drop(use_pinpool);
		total += get_time(peer) - dropped;
	}
	return total / HANDOVERS;
}

static double lock_polled(void)
{
	return time_handovers(false);
}

static double lock_pinpool(void)
{
	return time_handovers(true);
}

static const char *lock_setup(void)
{
	if (!config.module)
		return "locks need the module";
	flag = map_populated(sizeof(*flag));
	pool = new_pool(4 * KIB);
	peer = start_peer(wait_on_request);
	return NULL;
}

const struct row lock_rows[] = {
	{
		.name = "lock",
		.work = "a lock handed to a waiting process",
		.peer = "a flag polled every millisecond",
		.module_target = 3,
		.setup = lock_setup,
		.baseline = lock_polled,
		.pinpool = lock_pinpool,
	},
	{},
};
