// SPDX-License-Identifier: MIT
/*
 * Evicting whole pools to make room for a new one.
 *
 * The candidates are found by their names, because on memfd only the name leads
 * to a pool's keeper. The back end has the last word: it evicts a pool only if
 * that is still unused, and from then on it lets nobody join.
 */
#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "keep/keep.h"
#include "persist/load.h"
#include "pool/grow.h"
#include "pool/verbs.h"

struct candidate {
	uint64_t id, size, idle_ms;
	int place; /* for pp_name_folder() */
	char base[NAME_MAX + 1];
};

struct candidates {
	struct candidate *items;
	size_t count;
	uint64_t bytes;
};

/* A name of the caller's own, and a connection that has not joined its pool. */
struct sight {
	struct pp_name name;
	struct pp_ticket ticket;
	struct pp_conn *conn;
};

static int connect_to(struct sight *sight)
{
	struct pp_memfd_files files;
	int err;

	if (sight->ticket.backend == PINPOOL_BACKEND_MODULE)
		return pp_backend_open(PINPOOL_BACKEND_MODULE, &sight->conn);
	err = pp_keep_ask(&sight->name, PP_KEEP_GET, &sight->ticket, &files,
			  PP_KEEP_OPTIONAL_NS);
	if (err)
		return err;
	err = pp_memfd_observe(sight->ticket.pool, pp_memfd_hint(&files),
			       &sight->conn);
	pp_memfd_close_files(&files);
	return err;
}

/* @how is for pp_name_acquire(). Call look_away() whatever the result. */
static int look_at(struct sight *sight, const struct candidate *candidate,
		   unsigned int how)
{
	struct pp_name folder;
	int err;

	sight->conn = NULL;
	sight->name.file = NULL;
	if (!pp_name_folder(&folder, candidate->place))
		return -ENOENT;
	err = pp_name_sibling(&sight->name, &folder, candidate->base, "") ?:
		      pp_name_acquire(&sight->name, PP_NAME_MINE | how, 0);
	if (err || pp_name_is_empty(&sight->name))
		return err ?: -ENOENT;
	return pp_name_ticket(&sight->name, &sight->ticket) ?:
							      connect_to(sight);
}

static void look_away(struct sight *sight)
{
	pp_conn_close(sight->conn);
	pp_name_release(&sight->name);
}

/* Returns whether evicting the pool could relieve a shortage with this @cause. */
static bool would_help(const struct pinpool_pool_rec *rec, uint64_t cause)
{
	return (rec->state & PINPOOL_POOL_EVICTABLE) &&
	       !(rec->state & PINPOOL_POOL_FREEING) && rec->uid == geteuid() &&
	       !rec->members && !rec->tickets &&
	       (cause != PINPOOL_CAUSE_HUGE_PAGES ||
		rec->backing == PINPOOL_BACKING_HUGETLB);
}

static void consider(struct candidates *all, struct candidate *candidate,
		     uint64_t cause)
{
	struct pinpool_pool_rec rec;
	struct candidate *items;
	struct sight sight;
	int err;

	err = look_at(&sight, candidate, PP_NAME_UNLOCKED) ?:
		      pp_conn_query(sight.conn, sight.ticket.pool, &rec);
	look_away(&sight);
	if (err || !would_help(&rec, cause))
		return;
	items = reallocarray(all->items, all->count + 1, sizeof(*items));
	if (!items)
		return;
	candidate->id = rec.id;
	candidate->size = rec.size;
	candidate->idle_ms = rec.idle_ms;
	items[all->count++] = *candidate;
	all->items = items;
	all->bytes += rec.size;
}

static void search_folder(struct candidates *all, int place, uint64_t cause)
{
	struct candidate candidate = { .place = place };
	const struct dirent *entry;
	struct pp_name top;
	DIR *folder;

	folder = pp_name_folder(&top, place) ? opendir(top.path) : NULL;
	if (!folder)
		return;
	while ((entry = readdir(folder))) {
		if (entry->d_type != DT_REG && entry->d_type != DT_UNKNOWN)
			continue;
		memcpy(candidate.base, entry->d_name,
		       strlen(entry->d_name) + 1);
		consider(all, &candidate, cause);
	}
	closedir(folder);
}

/*
 * A process that is killed in here leaves a name whose pool cannot be joined.
 * Whoever opens that name next replaces it.
 */
static bool evict(const struct candidate *candidate)
{
	struct pinpool_ioc_remove arg = { .size = sizeof(arg),
					  .flags = PINPOOL_REMOVE_EVICT,
					  .pool = candidate->id };
	struct sight sight;
	bool evicted;

	evicted = !look_at(&sight, candidate, PP_NAME_NOWAIT) &&
		  sight.ticket.pool == candidate->id &&
		  !pp_conn_call(sight.conn, PINPOOL_IOC_REMOVE, &arg);
	/* On memfd the memory goes with the last descriptor, the keeper's. */
	pp_conn_close(sight.conn);
	sight.conn = NULL;
	if (evicted && sight.ticket.backend == PINPOOL_BACKEND_MEMFD)
		pp_keep_ask(&sight.name, PP_KEEP_DROP, &sight.ticket, NULL,
			    PP_KEEP_NEEDED_NS);
	if (evicted) {
		pp_name_discard(&sight.name);
		if (sight.name.record.is_copy)
			pp_copy_unindex(&sight.name);
	}
	look_away(&sight);
	return evicted;
}

static int longest_idle_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return (first->idle_ms < second->idle_ms) -
	       (first->idle_ms > second->idle_ms);
}

static bool evict_bytes(uint64_t wanted, uint64_t cause)
{
	struct candidates all = { 0 };
	bool evicted = false;
	int place;
	size_t i;

	for (place = 0; place < PP_NAME_PLACES; place++)
		search_folder(&all, place, cause);
	if (!all.count || all.bytes < wanted)
		goto out;
	qsort(all.items, all.count, sizeof(*all.items), longest_idle_first);
	for (i = 0; i < all.count && (wanted || !evicted); i++) {
		if (!evict(&all.items[i]))
			continue;
		evicted = true;
		wanted = pp_excess(wanted, all.items[i].size);
	}
out:
	free(all.items);
	return evicted;
}

bool pp_evict_for(uint64_t size, const struct pinpool_shortage *shortage)
{
	struct pp_error error;
	bool evicted;

	if (!shortage->cause || (shortage->limit && size > shortage->limit))
		return false;
	pp_error_save(&error);
	/* A pool that a stopped process has locked is simply passed over. */
	evicted = pp_hurried(evict_bytes(pp_excess(size, shortage->available),
					 shortage->cause));
	pp_error_restore(&error);
	return evicted;
}

struct pinpool *pp_create_evicting(const struct pinpool_opts *opts,
				   struct pp_filler *filler)
{
	struct pinpool *pool;

	do {
		pp_last_shortage.cause = PINPOOL_CAUSE_NONE;
		pool = pp_pool_create_filled(opts, filler);
	} while (!pool && (errno == ENOMEM || errno == EDQUOT) &&
		 pp_evict_for(opts->size, &pp_last_shortage));
	return pool;
}
