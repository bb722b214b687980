// SPDX-License-Identifier: MIT
/* From one process's unlock until the process that waits has the lock. */

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "bench.h"

#define HANDOVERS 100

enum method {
	BY_PINPOOL,
	BY_FLAG,
	BY_MUTEX,
};

static struct pinpool *pool;
static pthread_mutex_t *mutex;
static atomic_bool *flag;
static int peer;

static void take(enum method method)
{
	if (method == BY_PINPOOL)
		check(pinpool_lock(pool, 0, PINPOOL_FOREVER, NULL));
	else if (method == BY_MUTEX)
		pthread_mutex_lock(mutex);
	else
		while (atomic_exchange(flag, true))
			usleep(1000);
}

static void drop(enum method method)
{
	if (method == BY_PINPOOL)
		check(pinpool_unlock(pool, 0));
	else if (method == BY_MUTEX)
		pthread_mutex_unlock(mutex);
	else
		*flag = false;
}

static void wait_on_request(int link)
{
	enum method method;
	double taken;

	for (;;) {
		get(link, &method, sizeof(method));
		take(method);
		taken = now();
		drop(method);
		put_time(link, taken);
	}
}

static double time_handovers(enum method method)
{
	double total = 0, dropped;
	int i;

	for (i = 0; i < HANDOVERS; i++) {
		take(method);
		put(peer, &method, sizeof(method));
		/* Long enough for it to wait, and out of step with its polls. */
		usleep(1500 + next_random() % 2000);
		dropped = now();
		drop(method);
		total += get_time(peer) - dropped;
	}
	return total / HANDOVERS;
}

static double lock_polled(void)
{
	return time_handovers(BY_FLAG);
}

static double lock_mutex(void)
{
	return time_handovers(BY_MUTEX);
}

static double lock_pinpool(void)
{
	return time_handovers(BY_PINPOOL);
}

static const char *lock_setup(void)
{
	pthread_mutexattr_t attributes;

	if (!config.module)
		return "locks need the module";
	mutex = map_populated(sizeof(pthread_mutex_t));
	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &attributes);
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
	{
		.name = "lock-mutex",
		.work = "a lock handed to a waiting process",
		.peer = "a robust pthread mutex in shared memory",
		.setup = lock_setup,
		.baseline = lock_mutex,
		.pinpool = lock_pinpool,
	},
	{},
};
