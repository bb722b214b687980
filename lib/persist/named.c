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
#include "persist/named.h"
#include "pool/verbs.h"

#define OPEN_FLAGS                                                 \
	(PINPOOL_CREATE | PINPOOL_EXCLUSIVE | PINPOOL_PERSISTENT | \
	 PINPOOL_ANY_OWNER | PINPOOL_READ_ONLY | PINPOOL_CUDA |    \
	 PINPOOL_REQUIRE_PAGES | PINPOOL_NEAR_GPU | PINPOOL_FIXED_SEGMENTS)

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
	int backend;

	if (!(opts->flags & PINPOOL_PERSISTENT))
		return opts->idle_limit_ms ?
			       pp_fail(EINVAL,
				       "an idle time is only for a persistent pool; add PINPOOL_PERSISTENT") :
			       0;
	backend = pp_backend_for(opts->backend);
	if (backend == PINPOOL_BACKEND_MEMFD)
		return pp_fail_call(EOPNOTSUPP, "make a pool persistent");
	return backend < 0 ? backend : 0;
}

static int persist(struct pp_opener *opener, struct pinpool *pool)
{
	struct pinpool_ioc_persist arg = {
		.size = sizeof(arg),
		.idle_limit_ms = opener->opts.idle_limit_ms,
	};
	struct pinpool_pool_rec rec;
	int err;

	if (!(opener->opts.flags & PINPOOL_PERSISTENT))
		return 0;
	err = pp_call(pool, PINPOOL_IOC_PERSIST, &arg);
	if (!err)
		return 0;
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
	*pool = opener->make(opener);
	err = *pool ? 0 : -errno;
	if (!err)
		err = pinpool_invite(*pool, 0, &name->record.ticket) ?:
			      pp_name_write(name)		     ?:
			      persist(opener, *pool);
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
	ret = pp_ticket_decode(&name->record.ticket, &ticket);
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
	if (ret || !(flags & PINPOOL_PERSISTENT))
		return ret ?: 1;
	ret = pp_name_relock(name, 0);
	return ret > 0 ? persist(opener, *pool) ?: 1 : ret;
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
	return ret ?: pp_remove_locked(name, NULL);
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
	return pp_pool_create(&opener->opts);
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

struct pinpool *pinpool_open(const char *name, const struct pinpool_opts *from)
{
	struct pp_opener opener = { .make = make_pool };
	struct pinpool_opts *opts = &opener.opts;

	if (pp_opts_load(opts, from, OPEN_FLAGS, __func__) ||
	    check_open_flags(opts->flags) || pp_check_mode(opts->mode) ||
	    pp_name_locate(&opener.name, name, "") || pp_check_keep(opts))
		return NULL;
	if (opts->flags & PINPOOL_ANY_OWNER)
		opener.trust = PP_NAME_ANYONES;
	if (!opts->title)
		opts->title = pp_title(name);
	return pp_open_named(&opener);
}
