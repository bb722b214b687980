// SPDX-License-Identifier: MIT
/*
 * Opening a named pool: joining it if it exists, and otherwise creating it.
 *
 * A pool is made persistent only while its name file is written and locked. A
 * removal holds the same lock from before it ends the persistence until the
 * file is deleted. So a process that is killed at any point cannot leave a
 * persistent pool without a name.
 */
#include <inttypes.h>
#include <string.h>

#include "handle/options.h"
#include "handle/stats.h"
#include "keep/keep.h"
#include "persist/named.h"
#include "pool/verbs.h"

#define OPEN_FLAGS                                                           \
	(PINPOOL_CREATE | PINPOOL_EXCLUSIVE | PINPOOL_PERSISTENT |           \
	 PINPOOL_ANY_OWNER | PINPOOL_READ_ONLY | PINPOOL_CUDA |              \
	 PINPOOL_REQUIRE_PAGES | PINPOOL_NEAR_GPU | PINPOOL_FIXED_SEGMENTS | \
	 PINPOOL_EVICTABLE)

const char *pp_title(const char *text)
{
	size_t cut = pp_excess(strlen(text), PINPOOL_NAME_SIZE - 1);

	/* Do not cut in the middle of a UTF-8 character. */
	while (cut && (text[cut] & 0xc0) == 0x80)
		cut++;
	return text + cut;
}

int pp_check_keep(const struct pinpool_opts *opts)
{
	if (opts->idle_limit_ms && !(opts->flags & PINPOOL_PERSISTENT))
		return pp_fail(
			EINVAL,
			"an idle time is only for a persistent pool; add PINPOOL_PERSISTENT");
	if ((opts->flags & PINPOOL_EVICTABLE) &&
	    !(opts->flags & PINPOOL_PERSISTENT))
		return pp_fail(
			EINVAL,
			"only a persistent pool can be evictable; add PINPOOL_PERSISTENT");
	return 0;
}

/* Sets the message for @err, which came from the keeper of @name. */
static int fail_unkept(const struct pp_name *name, int err)
{
	return pp_fail(
		err == -ECONNREFUSED ? EOPNOTSUPP : err,
		"cannot make a pool persistent: on the memfd back end that needs a keeper; %s, or install the module with \"sudo make install\" in pinpool's source",
		PP_KEEP_TROUBLE(name, err));
}

/* Refuses a new pool that could not be kept, before any memory is committed. */
static int check_keeper(const struct pp_opener *opener)
{
	int ret;

	if (!(opener->opts.flags & PINPOOL_PERSISTENT))
		return 0;
	ret = pp_backend_for(opener->opts.backend);
	if (ret != PINPOOL_BACKEND_MEMFD)
		return ret < 0 ? ret : 0;
	ret = pp_keep_ask(&opener->name, PP_KEEP_PING, NULL, NULL,
			  PP_KEEP_NEEDED_NS);
	return ret ? fail_unkept(&opener->name, ret) : 0;
}

/* From now on, other containers can tell that the name's pool is alive. */
static void bear_name(const struct pp_opener *opener, struct pinpool *pool)
{
	if (pool->conn->backend->id == PINPOOL_BACKEND_MEMFD)
		pp_memfd_bear_name(pool->conn, opener->name.path);
}

/*
 * Gives a memfd pool to its keeper, if there is one. Only a pool that is about to
 * become persistent needs that to succeed. One that already is persistent waits
 * for the next keeper.
 */
static int offer(const struct pp_opener *opener, struct pinpool *pool)
{
	bool needed = opener->opts.flags & PINPOOL_PERSISTENT;
	int err;

	if (pool->conn->backend->id != PINPOOL_BACKEND_MEMFD)
		return 0;
	needed = needed && !pp_memfd_wants_keeping(pool->conn);
	err = pp_keep_offer(pool, &opener->name,
			    needed ? PP_KEEP_NEEDED_NS : PP_KEEP_OPTIONAL_NS);
	return err && needed ? fail_unkept(&opener->name, err) : 0;
}

/* Evicts other pools if a limit on persistent memory is in the way. */
static int call_persist(const struct pinpool_opts *opts, struct pinpool *pool,
			struct pinpool_ioc_persist *arg)
{
	struct pinpool_pool_rec rec;
	int err;

	do {
		*arg = (struct pinpool_ioc_persist){
			.size = sizeof(*arg),
			.idle_limit_ms = opts->idle_limit_ms,
		};
		if (opts->flags & PINPOOL_EVICTABLE)
			arg->flags = PINPOOL_PERSIST_EVICTABLE;
		err = pp_call(pool, PINPOOL_IOC_PERSIST, arg);
	} while (err == -EDQUOT && !pp_pool_query(pool, &rec) &&
		 pp_evict_for(rec.size, &arg->shortage));
	return err;
}

static int persist(struct pp_opener *opener, struct pinpool *pool)
{
	struct pinpool_ioc_persist arg;
	struct pinpool_pool_rec rec;
	int err;

	if (!(opener->opts.flags & PINPOOL_PERSISTENT))
		return 0;
	err = call_persist(&opener->opts, pool, &arg);
	if (!err)
		return 0;
	if (err == -EINVAL && arg.flags)
		return pp_fail(
			EOPNOTSUPP,
			"cannot make the pool %s evictable: the loaded module is too old; load the new one",
			opener->name.shown);
	pp_take_exact_cause(&arg.shortage, arg.exact_cause);
	if (err != -EPERM)
		return pp_fail_call(pp_blame_shortage(err, &arg.shortage),
				    "make the pool %s persistent",
				    opener->name.shown);

	/*
	 * Only the owner may make a pool persistent, but it is no error if it
	 * already is. A service can then pass PINPOOL_PERSISTENT whether or not
	 * root has created its pool in advance.
	 */
	err = pp_pool_query(pool, &rec);
	if (err || (rec.state & PINPOOL_POOL_PERSISTENT))
		return err;
	return pp_fail(
		EPERM,
		"cannot keep the pool %s: only its owner, user %u, or root may",
		opener->name.shown, rec.uid);
}

static int create(struct pp_opener *opener, struct pinpool **pool)
{
	struct pp_name *name = &opener->name;
	int err;

	name->record = (struct pp_name_record){ 0 };
	err = check_keeper(opener);
	if (!err) {
		*pool = opener->make(opener);
		err = *pool ? 0 : -errno;
	}
	if (*pool) {
		bear_name(opener, *pool);
		err = pinpool_invite(*pool, 0, &name->record.ticket) ?:
			      pp_name_write(name)		     ?:
			      offer(opener, *pool)		     ?:
			      persist(opener, *pool);
	}
	if (err)
		pp_name_discard(name);
	return err ?: 1;
}

/*
 * Checks who owns the pool itself. The name file's owner is not enough, because
 * anyone who may write to the file could have put their own ticket in it.
 */
static int check_pool_owner(struct pp_opener *opener, struct pinpool *pool)
{
	struct pinpool_pool_rec rec;

	return pp_pool_query(pool, &rec) ?:
		       pp_name_check_owner(&opener->name, "the pool behind",
					   rec.uid, opener->trust);
}

static int fail_absent(const struct pp_name *name)
{
	return pp_fail(
		ENOENT,
		"the pool that %s named is gone; create it again, with PINPOOL_PERSISTENT if it is to outlive its members",
		name->shown);
}

static int clear_stale(struct pp_opener *opener)
{
	int ret;

	if (!(opener->opts.flags & PINPOOL_CREATE))
		return fail_absent(&opener->name);
	ret = pp_name_relock(&opener->name, 0);
	return ret > 0 ? pp_name_unlink(&opener->name) : ret;
}

/*
 * Joins the pool that the name file refers to. Returns as try_open() does. It
 * unlocks the name first, so that several processes can map and register the
 * pool in parallel.
 */
static int join(struct pp_opener *opener, struct pinpool **pool)
{
	struct pp_name *name = &opener->name;
	unsigned int flags = opener->opts.flags;
	struct pp_ticket ticket;
	int ret;

	pp_name_unlock(name);
	ret = pp_name_ticket(name, &ticket);
	if (ret)
		return ret;
	if (opener->opts.backend && opener->opts.backend != ticket.backend &&
	    pp_name_is_stale(name))
		return clear_stale(opener);
	*pool = pp_pool_join(&ticket, &opener->opts, false);
	if (!*pool) {
		ret = -errno;
		if (pp_is_stale(&ticket, ret))
			return clear_stale(opener);
		return pp_fail(ret, "cannot open %s: %s", name->shown,
			       pinpool_last_error());
	}
	if (flags & PINPOOL_EXCLUSIVE)
		return pp_fail(EEXIST,
			       "cannot create %s: it names pool %" PRIu64
			       "; remove that, or choose another name",
			       name->shown, ticket.pool);
	ret = check_pool_owner(opener, *pool);
	if (!ret && opener->check)
		ret = opener->check(opener, *pool);
	if (ret)
		return ret;
	bear_name(opener, *pool);
	if (!(flags & PINPOOL_PERSISTENT))
		return offer(opener, *pool) ?: 1;
	ret = pp_name_relock(name, 0);
	if (ret <= 0)
		return ret;
	return offer(opener, *pool) ?: persist(opener, *pool) ?: 1;
}

/*
 * Returns 1 on success, 0 if the caller should try again, or a negative errno.
 * *@pool may be set in any of these cases, and the caller then owns it.
 */
static int try_open(struct pp_opener *opener, struct pinpool **pool)
{
	bool creating = opener->opts.flags & PINPOOL_CREATE;
	struct pp_name *name = &opener->name;
	int ret;

	ret = pp_name_acquire(name,
			      opener->trust | (creating ? PP_NAME_CREATE : 0),
			      opener->opts.mode ?: PP_NAME_DEFAULT_MODE);
	if (ret)
		return ret;
	if (pp_name_is_empty(name))
		return creating ? create(opener, pool) : fail_absent(name);
	ret = opener->is_current ? opener->is_current(opener) : 1;
	if (ret > 0)
		return join(opener, pool);
	if (!ret)
		ret = pp_remove_locked(name, NULL);
	/* An outdated copy on memfd needs no more than its name taken away. */
	return ret == -EHOSTUNREACH ? pp_name_unlink(name) : ret;
}

struct pinpool *pp_open_named(struct pp_opener *opener)
{
	int ret = 0, tries;

	pp_name_anchor(&opener->name);
	for (tries = 0; !ret && tries < PP_NAME_TRIES; tries++) {
		struct pinpool *pool = NULL;

		ret = try_open(opener, &pool);
		pp_name_release(&opener->name);
		if (ret > 0)
			return pool;
		pinpool_close(pool);
	}
	if (ret)
		errno = -ret;
	else
		pp_fail(EAGAIN,
			"cannot open %s: its pool was replaced %d times meanwhile",
			opener->name.shown, tries);
	return NULL;
}

static struct pinpool *make_pool(struct pp_opener *opener)
{
	return pp_create_evicting(&opener->opts, NULL);
}

static int check_open_flags(unsigned int flags)
{
	if ((flags & PINPOOL_READ_ONLY) &&
	    (flags & (PINPOOL_CREATE | PINPOOL_PERSISTENT)))
		return pp_fail(
			EINVAL,
			"a read-only member can neither create nor keep a pool; drop PINPOOL_READ_ONLY");
	if ((flags & PINPOOL_EXCLUSIVE) && !(flags & PINPOOL_CREATE))
		return pp_fail(
			EINVAL,
			"PINPOOL_EXCLUSIVE is for making a pool; add PINPOOL_CREATE");
	return 0;
}

int pp_opener_init(struct pp_opener *opener, const char *name,
		   const struct pinpool_opts *from, unsigned int more_flags,
		   const char *call)
{
	struct pinpool_opts *opts = &opener->opts;

	if (pp_opts_load(opts, from, OPEN_FLAGS | more_flags, call) ||
	    check_open_flags(opts->flags) || pp_check_mode(opts->mode) ||
	    pp_name_locate(&opener->name, name, "") || pp_check_keep(opts))
		return pp_negative(-errno);
	if ((opts->flags & PINPOOL_EVICTABLE) && strchr(name, '/'))
		return pp_fail(
			EINVAL,
			"cannot make %s evictable: only the folders of names are searched for such pools; use a name without a slash, and set PINPOOL_DIR to choose its folder",
			opener->name.shown);
	if (opts->flags & PINPOOL_ANY_OWNER)
		opener->trust = PP_NAME_ANYONES;
	if (!opts->title)
		opts->title = pp_title(name);
	return 0;
}

struct pinpool *pinpool_open(const char *name, const struct pinpool_opts *from)
{
	struct pp_opener opener = { .make = make_pool };

	if (pp_opener_init(&opener, name, from, 0, __func__))
		return NULL;
	return pp_open_named(&opener);
}
