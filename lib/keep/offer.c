// SPDX-License-Identifier: MIT
/*
 * Giving pools to their keepers. A keeper that restarts in a container of its own
 * cannot see the members, so each member watches for a pool that has lost its
 * keeper, and offers it again.
 */
#include <stdlib.h>
#include <sys/queue.h>

#include "handle/registry.h"
#include "keep/keep.h"

#define WATCH_INTERVAL_NS PP_NS_PER_S

/* A watched pool. It holds no reference, so it may outlive the membership. */
struct watch {
	LIST_ENTRY(watch) link;
	struct pp_name name; /* not acquired */
	struct pp_ticket ticket;
	bool protected;
	bool renewed; /* opened again since the thread last looked */
};

/*
 * @lock guards @watches and @watching. Only the watching thread removes an entry,
 * so it may use one without the lock.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, watch) watches;
static bool watching;

static int put(struct pinpool *pool, const struct pp_name *name,
	       const struct pp_ticket *ticket, uint64_t timeout_ns)
{
	struct pp_memfd_files files;

	if (pp_memfd_is_kept(pool->conn))
		return 0;
	return pp_memfd_lend(pool->conn, &files) ?:
		       pp_keep_ask(name, PP_KEEP_PUT, ticket, &files,
				   timeout_ns);
}

/* Returns whether the pool must still be watched. */
static bool offer_again(const struct watch *watch)
{
	struct pp_ticket any = watch->ticket;
	struct pinpool *pool;
	int err;

	any.read_only = true;
	pool = pp_registry_find(&any, watch->protected, NULL);
	if (!pool)
		return false;
	err = put(pool, &watch->name, &watch->ticket, PP_KEEP_OPTIONAL_NS);
	pp_pool_put(pool);
	/* The keeper answers ESTALE once the name has been removed. */
	return err != -ESTALE;
}

static void *watch_pools(void *unused)
{
	struct watch *watch, *next;
	bool stays;

	pthread_setname_np(pthread_self(), "pinpool-keep");
	pthread_mutex_lock(&lock);
	while (!LIST_EMPTY(&watches)) {
		pthread_mutex_unlock(&lock);
		pp_sleep_until(pp_now() + WATCH_INTERVAL_NS);
		pthread_mutex_lock(&lock);
		for (watch = LIST_FIRST(&watches); watch; watch = next) {
			watch->renewed = false;
			pthread_mutex_unlock(&lock);
			stays = offer_again(watch);
			pthread_mutex_lock(&lock);
			next = LIST_NEXT(watch, link);
			if (!stays && !watch->renewed) {
				LIST_REMOVE(watch, link);
				free(watch);
			}
		}
	}
	watching = false;
	pthread_mutex_unlock(&lock);
	return unused;
}

static void lock_watches(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_watches(void)
{
	pthread_mutex_unlock(&lock);
}

/* A child has no thread. It starts one if it opens a kept name itself. */
static void in_child(void)
{
	watching = false;
	unlock_watches();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(lock_watches, unlock_watches, in_child);
}

/* If memory or threads run out, the pool is merely not offered again. */
static void start_watching(const struct pinpool *pool,
			   const struct pp_name *name,
			   const struct pp_ticket *ticket)
{
	bool protected = pool->opts.flags & PP_PROTECTED;
	struct watch *watch;
	pthread_t thread;

	lock_watches();
	LIST_FOREACH(watch, &watches, link)
		if (watch->ticket.pool == ticket->pool &&
		    watch->protected == protected)
			break;
	if (watch) {
		watch->renewed = true;
	} else {
		watch = malloc(sizeof(*watch));
		if (watch) {
			*watch = (struct watch){ .name = *name,
						 .ticket = *ticket,
						 .protected = protected };
			watch->name.file = NULL;
			LIST_INSERT_HEAD(&watches, watch, link);
		}
	}
	if (!watching && !pp_thread_start(&thread, watch_pools, NULL)) {
		pthread_detach(thread);
		watching = true;
	}
	unlock_watches();
}

int pp_keep_offer(struct pinpool *pool, const struct pp_name *name,
		  uint64_t timeout_ns)
{
	struct pp_ticket ticket;
	int err = pp_ticket_decode(&name->record.ticket, &ticket);

	if (err)
		return err;
	err = put(pool, name, &ticket, timeout_ns);
	if (!err || err == -ETIMEDOUT || pp_memfd_wants_keeping(pool->conn))
		start_watching(pool, name, &ticket);
	return err;
}
