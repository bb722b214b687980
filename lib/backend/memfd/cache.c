// SPDX-License-Identifier: MIT
/* PINPOOL_IOC_CACHE, KEYS and CLEAR. */
#include <string.h>

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/keys.h"
#include "backend/memfd/proc.h"

/*
 * A cache that can evict never refuses a block, so nothing else would notice
 * that a holder has died. Writers look for the dead this often for each member.
 */
#define SWEEP_NS (10 * PP_NS_PER_MS)

/* Keys leave one part in this many of the tables for holds and members. */
#define SPARE_SHARE 16

/* Results of an operation that never reach the caller. It is then run again. */
#define UNFINISHED (-EAGAIN)
#define SWEEP_FIRST (-ESRCH)

struct request {
	struct pp_memfd *m;
	struct pinpool_ioc_keys *arg;
	struct pp_eviction eviction; /* for the current entry */
	unsigned int steps; /* since the mutex was taken */
	uint64_t live_writer; /* the id of the last one that was seen alive */
	uint64_t refused; /* the least span for which there was no room, or 0 */
	bool swept;
};

int pp_memfd_cache(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_cache *request = arg;
	struct pp_cache *cache = &m->ctl->cache;

	if (pp_is_cache(m->ctl))
		return cache->version == request->version &&
				       !strcmp(cache->tag, request->tag) ?
			       0 :
			       -EEXIST;
	/* No undo entry is needed: nobody reads these until there is a table. */
	cache->version = request->version;
	strncpy(cache->tag, request->tag, sizeof(cache->tag));
	return pp_keys_init(m);
}

/* Returns the key, or NULL if it is absent or its writer has died. */
static struct pp_key *find(struct request *r, const struct pp_wanted *wanted)
{
	struct pp_control *ctl = r->m->ctl;
	struct pp_key *key = pp_key_find(ctl, wanted);
	const struct pp_member *writer;

	if (!key || pp_key_is_present(key))
		return key;
	writer = pp_cell(ctl, key->writer);
	if (writer->id == r->live_writer ||
	    pp_member_is_alive(r->m, writer->id)) {
		r->live_writer = writer->id;
		return key;
	}
	pp_key_delete(ctl, key);
	ctl->cache.next_sweep_ns = 0;
	return NULL;
}

static int state_of(const struct pp_key *key)
{
	if (!key)
		return -ENOENT;
	return pp_key_is_present(key) ? 0 : -EINPROGRESS;
}

/* A block that is held needs nothing: it will be the youngest when released. */
static void touch(struct pp_control *ctl, struct pp_key *key)
{
	if (pp_key_if_idle(ctl, pp_cell(ctl, key->buffer))) {
		pp_list_remove(ctl, &ctl->cache.idle, &key->cell);
		pp_key_rest(ctl, key);
	}
}

static int get(struct request *r, struct pp_key *key,
	       struct pinpool_keys_entry *entry)
{
	struct pp_control *ctl = r->m->ctl;
	int err = state_of(key);

	if (err) {
		pp_add(ctl, ctl->cache.misses, 1);
		return err;
	}
	err = pp_cells_reserve(r->m) ?:
		      pp_buffer_hold(r->m, pp_cell(ctl, key->buffer),
				     &entry->extent, &r->arg->layout);
	if (!err)
		pp_add(ctl, ctl->cache.hits, 1);
	return err;
}

/* Returns 0 if the tables can take another key, or else a negative errno. */
static int check_tables(struct pp_memfd *m)
{
	const struct pp_control *ctl = m->ctl;
	uint64_t cells = m->capacity / PP_CELL_SIZE;

	if (pp_keys_count(ctl) == PP_MAX_KEYS ||
	    ctl->cells_used - ctl->nr_unused > cells - cells / SPARE_SHARE)
		return -ENOBUFS;
	return pp_cells_reserve(m);
}

/* Evicts towards a free range of @span bytes. Returns UNFINISHED or an error. */
static int make_room(struct request *r, uint64_t span)
{
	struct pp_control *ctl = r->m->ctl;

	if ((r->arg->flags & PINPOOL_KEYS_AT_MAX) &&
	    ctl->size < ctl->made.max_size)
		return -ENOSPC;
	if (r->refused && span >= r->refused)
		return -ENOSPC;
	if (!r->swept && pp_now_coarse() >= ctl->cache.next_sweep_ns)
		return SWEEP_FIRST;
	r->eviction.span = span;
	if (!pp_evict(ctl, &r->eviction, &r->steps))
		return UNFINISHED;
	if (r->swept)
		r->refused = span;
	return -ENOSPC;
}

static int reserve(struct request *r, const struct pp_wanted *wanted,
		   struct pinpool_keys_entry *entry)
{
	uint64_t length = entry->extent.length, span = pp_span(length);
	const struct pp_need need = { span, PINPOOL_MIN_ALIGN, span };
	struct pp_block *range = NULL, *buffer;
	struct pp_control *ctl = r->m->ctl;
	struct pp_search search = { 0 };
	int err;

	if (length > ctl->made.max_size)
		return -EFBIG;
	if (span) {
		range = pp_space_find(ctl, &need, &search);
		if (!range)
			return make_room(r, span);
	}
	err = check_tables(r->m);
	if (err)
		return pp_evict_oldest(ctl) ? UNFINISHED : err;

	buffer = pp_space_take(ctl, range, &need);
	pp_set(ctl, buffer->length, length);
	pp_add(ctl, ctl->nr_buffers, 1);
	pp_buffer_hold(r->m, buffer, &entry->extent, &r->arg->layout);
	/* The key may reuse the range's cell. A kill here leaves a plain buffer. */
	pp_commit(ctl);
	pp_key_reserve(ctl, wanted, buffer, r->m->self->member);
	pp_keys_widen(r->m);
	return 0;
}

/* Runs PUBLISH or CANCEL, which name a block instead of a key. */
static int end_reservation(struct request *r, uint64_t id)
{
	struct pp_member *member = r->m->self->member;
	struct pp_control *ctl = r->m->ctl;
	struct pp_hold *hold = pp_hold_find(ctl, member, id);
	struct pp_block *buffer;
	struct pp_key *key;

	if (!hold)
		return -EPERM;
	buffer = pp_cell(ctl, hold->buffer);
	key = pp_key_reserved_by(ctl, hold);
	if (!key)
		return -ESTALE;
	if (r->arg->op == PINPOOL_KEYS_CANCEL) {
		pp_key_forget(ctl, key);
		return 0;
	}
	if (buffer->refs > 1 || hold->count > 1)
		return -EBUSY;
	pp_key_publish(ctl, key);
	if (r->arg->flags & PINPOOL_KEYS_RELEASE)
		pp_hold_put(ctl, hold, 1);
	return 0;
}

static bool names_keys(const struct pinpool_ioc_keys *arg)
{
	return arg->op != PINPOOL_KEYS_PUBLISH &&
	       arg->op != PINPOOL_KEYS_CANCEL;
}

static int attempt(struct request *r, const struct pp_wanted *wanted,
		   struct pinpool_keys_entry *entry)
{
	struct pp_control *ctl = r->m->ctl;
	struct pp_key *key;

	if (!names_keys(r->arg))
		return end_reservation(r, entry->extent.buffer);
	if (!wanted->digest)
		return -EINVAL;
	key = find(r, wanted);

	switch (r->arg->op) {
	case PINPOOL_KEYS_GET:
		return get(r, key, entry);
	case PINPOOL_KEYS_TOUCH:
		if (key)
			touch(ctl, key);
		return state_of(key);
	case PINPOOL_KEYS_RESERVE:
		if (!key)
			return reserve(r, wanted, entry);
		touch(ctl, key);
		return state_of(key) ?: -EEXIST;
	case PINPOOL_KEYS_DELETE:
		if (key)
			pp_key_delete(ctl, key);
		return key ? 0 : -ENOENT;
	default:
		return state_of(key);
	}
}

/* These two release the pool's mutex, and have it again if they return 0. */
static int sweep(struct request *r)
{
	struct pp_control *ctl = r->m->ctl;

	ctl->cache.next_sweep_ns = pp_now_coarse() + ctl->nr_members * SWEEP_NS;
	pp_control_unlock(ctl);
	r->swept = true;
	r->steps = 0;
	r->eviction.cursor = 0;
	return pp_members_sweep(r->m) ?: pp_memfd_lock_member(r->m);
}

static int pause_for_others(struct request *r)
{
	pp_control_yield(r->m->ctl);
	r->steps = 0;
	return pp_memfd_lock_member(r->m);
}

/* Gives @entry its result. Returns 0 with the mutex, or an error without it. */
static int run_entry(struct request *r, const struct pp_wanted *wanted,
		     struct pinpool_keys_entry *entry)
{
	int result, err = 0;

	r->eviction.cursor = 0;
	while (!err) {
		result = attempt(r, wanted, entry);
		pp_commit(r->m->ctl);
		if (result == UNFINISHED) {
			err = ++r->steps < PP_SLICE ? 0 : pause_for_others(r);
		} else if (result == SWEEP_FIRST ||
			   (!r->swept && pp_may_blame_the_dead(result))) {
			err = sweep(r);
		} else if (result == -ENOTCONN) {
			pp_control_unlock(r->m->ctl);
			err = result;
		} else {
			entry->result = result;
			break;
		}
	}
	return err;
}

static struct pp_wanted wanted_by(const struct request *r,
				  const struct pinpool_keys_entry *entry)
{
	if (!entry->key_size || entry->key_size > PINPOOL_KEY_MAX)
		return (struct pp_wanted){ 0 };
	return pp_key_wanted(r->m->ctl, (const void *)(uintptr_t)entry->key,
			     entry->key_size);
}

/*
 * Runs the next PP_KEYS_AT_ONCE entries under one hold of the mutex, and adds
 * them to *@done. Returns 0, 1 if the call is to stop, or a negative errno.
 */
static int run_group(struct request *r, uint32_t *done)
{
	struct pinpool_keys_entry *entries = (void *)(uintptr_t)r->arg->entries;
	size_t i, count = pp_min(r->arg->count - *done, PP_KEYS_AT_ONCE);
	struct pp_wanted wanted[PP_KEYS_AT_ONCE];
	struct pp_control *ctl = r->m->ctl;
	bool stop = false;
	int err;

	entries += *done;
	for (i = 0; i < count && names_keys(r->arg); i++)
		wanted[i] = wanted_by(r, &entries[i]);
	err = pp_memfd_lock_member(r->m);
	if (err)
		return err;
	if (!pp_is_cache(ctl)) {
		pp_control_unlock(ctl);
		return -ENODATA;
	}
	if (names_keys(r->arg) && count > 1)
		pp_keys_prefetch(ctl, wanted, count);
	r->steps = 0;
	for (i = 0; i < count && !stop; i++, ++*done) {
		err = run_entry(r, &wanted[i], &entries[i]);
		if (err)
			return err;
		stop = entries[i].result && (r->arg->flags & PINPOOL_KEYS_STOP);
	}
	r->arg->layout = ctl->layout;
	pp_control_unlock(ctl);
	return stop;
}

int pp_memfd_keys(struct pp_memfd *m, void *arg)
{
	struct request r = { .m = m, .arg = arg };
	uint32_t done = 0;
	int ret = 0;

	if (m->read_only && r.arg->op > PINPOOL_KEYS_GET)
		return -EROFS;
	while (!ret && done < r.arg->count)
		ret = run_group(&r, &done);
	return done ? (int)done : ret;
}

/* A key never moves to another cell, so one pass over the cells meets them all. */
int pp_memfd_clear(struct pp_memfd *m, void *arg)
{
	struct request r = { .m = m };
	struct pp_control *ctl = m->ctl;
	int err = pp_memfd_lock_member(m);
	uint32_t index, end;

	(void)arg;
	if (err)
		return err;
	end = pp_keys_count(ctl) ? ctl->cells_used : 0;
	for (index = PP_FIRST_CELL; index < end; index++) {
		struct pp_key *key = pp_cell(ctl, index);

		if (key->cell.type == PP_CELL_KEY ||
		    key->cell.type == PP_CELL_RESERVATION)
			pp_key_delete(ctl, key);
		err = ++r.steps < PP_SLICE ? 0 : pause_for_others(&r);
		if (err)
			return err;
	}
	err = pp_is_cache(ctl) ? 0 : -ENODATA;
	pp_control_unlock(ctl);
	return err;
}
