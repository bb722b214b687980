// SPDX-License-Identifier: MIT
/* Removing pools, by name and by id. Nothing here maps a pool. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "handle/stats.h"
#include "keep/keep.h"
#include "persist/named.h"

/* A pool to inspect or remove, and a connection that can list it. */
struct target {
	struct pp_conn *conn;
	uint64_t id;
	uint64_t member; /* @conn's member id, or 0 if it has not joined */
	struct pinpool_pool_rec rec;
};

bool pp_is_stale(const struct pp_ticket *ticket, int err)
{
	if (err == -ESTALE || err == -EKEYREJECTED)
		return true;
	/*
	 * The pool is also gone if the module is not loaded. Ask sysfs, because
	 * a container may lack /dev/pinpool while the pool lives on.
	 */
	return ticket->backend == PINPOOL_BACKEND_MODULE &&
	       access("/sys/module/pinpool", F_OK) && errno == ENOENT &&
	       !access("/sys/module/kernel", F_OK);
}

static void disconnect(struct target *target)
{
	pp_conn_close(target->conn);
	target->conn = NULL;
}

/*
 * Reads the pool's record into target->rec. Returns -ESTALE if the caller sees
 * no such pool, or it is being freed. Does not set the error message.
 */
static int describe(struct target *target)
{
	int err = target->id ? pp_conn_query(target->conn, target->id,
					     &target->rec) :
			       -ESTALE;

	return !err && (target->rec.state & PINPOOL_POOL_FREEING) ? -ESTALE :
								    err;
}

/*
 * Joins the ticket's pool as a guest, and reads its record. Ids restart when
 * the module is reloaded, so only a join, which checks the secret, proves that
 * this is the ticket's pool.
 */
static int join(struct target *target, const struct pp_ticket *ticket)
{
	struct pinpool_ioc_self self = { .size = sizeof(self) };
	struct pp_conn *conn;
	int err;

	err = pp_conn_join(ticket, PINPOOL_JOIN_GUEST | PINPOOL_JOIN_FOLLOW,
			   &conn);
	if (err)
		return err;
	target->conn = conn;
	target->id = ticket->pool;
	err = pp_conn_call(target->conn, PINPOOL_IOC_SELF, &self) ?:
		      describe(target);
	target->member = self.member;
	return err ? pp_fail_call(err, "look at pool %" PRIu64, target->id) : 0;
}

/* Like describe(), for the pool of @ticket, which it does not join. */
static int look(const struct pp_ticket *ticket)
{
	struct target target = { .id = ticket->pool };
	int err;

	if (ticket->backend != PINPOOL_BACKEND_MODULE)
		return -EOPNOTSUPP;
	err = pp_backend_open(ticket->backend, &target.conn) ?:
							       describe(&target);
	disconnect(&target);
	return err;
}

bool pp_name_is_foreign(const struct pp_name *name)
{
	struct pp_ticket ticket;

	return !pp_ticket_decode(&name->record.ticket, &ticket) &&
	       look(&ticket) == -EPERM;
}

bool pp_name_is_stale(const struct pp_name *name)
{
	struct target target = { 0 };
	struct pp_ticket ticket;
	int err;

	/* Look first: joining would reset a persistent pool's idle timer. */
	if (pp_name_ticket(name, &ticket) || !look(&ticket))
		return false;
	if (ticket.backend == PINPOOL_BACKEND_MEMFD &&
	    pp_memfd_is_alive(pp_clofork_fd(name->file), ticket.pool))
		return false;
	err = join(&target, &ticket);
	disconnect(&target);
	return err && pp_is_stale(&ticket, err);
}

/*
 * Appends the pool's other members to @removal->holders, as far as they fit.
 * Returns how many there are, or a negative errno.
 */
static int list_holders(struct target *target, struct pinpool_removal *removal)
{
	struct pinpool_member_rec *recs;
	struct pp_records all;
	int err, holders = 0;
	size_t i, slot;

	err = pp_conn_list(target->conn, target->id, PINPOOL_LIST_MEMBERS, 0,
			   sizeof(*recs), &all);
	for (recs = all.items, i = 0; i < all.count; i++) {
		if (recs[i].id == target->member)
			continue;
		slot = removal->members + holders++;
		if (removal->holders && slot < removal->count)
			pp_members_store(removal->holders, slot,
					 removal->stride, &recs[i]);
	}
	free(recs);
	return err ?: holders;
}

static int remove_pool(struct target *target, struct pinpool_removal *removal)
{
	struct pinpool_ioc_remove arg = {
		.size = sizeof(arg),
		.pool = target->id,
	};
	int holders = removal ? list_holders(target, removal) : 0;
	int err = holders < 0 ? holders : 0;

	if (!err && target->conn->backend->id == PINPOOL_BACKEND_MODULE)
		err = pp_conn_call(target->conn, PINPOOL_IOC_REMOVE, &arg);
	if (err == -EPERM)
		return pp_fail(err,
			       "cannot remove pool %" PRIu64
			       ": only its owner, user %u, or root may",
			       target->id, target->rec.uid);
	if (err)
		return pp_fail_call(err, "remove pool %" PRIu64, target->id);
	if (removal) {
		removal->id = target->id;
		removal->members += holders;
	}
	return 0;
}

/*
 * The caller must check whether the pool is really @gone. A descriptor that a
 * child inherited keeps a pool alive even when it has no members.
 */
static void add_bytes(struct pinpool_removal *removal, uint64_t size, bool gone)
{
	if (gone)
		removal->freed_bytes += size;
	else
		removal->held_bytes += size;
}

static int remove_named_pool(struct pp_name *name,
			     struct pinpool_removal *removal)
{
	struct target target = { 0 };
	struct pp_ticket ticket;
	int err;

	err = pp_name_ticket(name, &ticket);
	if (err)
		return err;
	/*
	 * A memfd pool ends with its members, so unless the caller wants a
	 * report, its name can go even while a stopped process blocks it.
	 */
	err = removal ? join(&target, &ticket) :
			pp_hurried(join(&target, &ticket));
	if (err) {
		disconnect(&target);
		return pp_is_stale(&ticket, err) || err == -ETIMEDOUT ? 0 : err;
	}
	if (target.rec.uid != name->st.st_uid)
		/*
		 * Otherwise a user could trick root into removing another's
		 * pool.
		 */
		err = pp_fail(
			EPERM,
			"cannot remove %s: it belongs to user %u, but leads to pool %" PRIu64
			" of user %u; remove that by its id if you mean to",
			name->shown, name->st.st_uid, target.id,
			target.rec.uid);
	else
		err = remove_pool(&target, removal);
	disconnect(&target);
	/* A keeper that misses this lets go when it sees that the name is gone. */
	if (!err && ticket.backend == PINPOOL_BACKEND_MEMFD)
		pp_keep_ask(name, PP_KEEP_DROP, &ticket, NULL,
			    PP_KEEP_OPTIONAL_NS);
	if (!err && removal)
		add_bytes(removal, target.rec.size, pp_name_is_stale(name));
	return err;
}

int pp_remove_locked(struct pp_name *name, struct pinpool_removal *removal)
{
	struct pp_name folder;
	int err;

	err = pp_name_sibling(&folder, name, "", "");
	if (err)
		return err;
	if (faccessat(AT_FDCWD, folder.path, W_OK, AT_EACCESS))
		return pp_fail(
			errno,
			"cannot remove %s: its folder cannot be written to: %m",
			name->shown);
	if (!pp_name_is_empty(name))
		err = remove_named_pool(name, removal);
	return err ?: pp_name_unlink(name);
}

int pp_removal_load(struct pinpool_removal *removal,
		    const struct pinpool_removal *from, const char *call)
{
	if (pp_sized_load(removal, from, sizeof(*removal), call))
		return -errno;
	if (removal->holders && removal->count &&
	    pp_members_check(removal->holders, removal->stride, call))
		return -errno;
	removal->id = 0;
	removal->freed_bytes = 0;
	removal->held_bytes = 0;
	removal->members = 0;
	return 0;
}

int pinpool_remove(const char *text, struct pinpool_removal *removal)
{
	unsigned int trust = geteuid() ? PP_NAME_MINE : PP_NAME_ANYONES;
	struct pinpool_removal ours;
	struct pp_name name;
	int err;

	err = pp_removal_load(&ours, removal, __func__);
	if (err)
		return err;
	err = pp_name_locate(&name, text, "") ?:
		      pp_name_acquire(&name, trust | PP_NAME_DAMAGED_OK, 0);
	if (!err) {
		err = pp_remove_locked(&name, removal ? &ours : NULL);
		pp_name_release(&name);
	}
	pp_sized_return(removal, &ours);
	return err;
}

static int remove_id(uint64_t id, struct pinpool_removal *removal)
{
	struct target target = { .id = id };
	uint64_t size;
	int err;

	err = pp_backend_open(PINPOOL_BACKEND_AUTO, &target.conn);
	if (err)
		return err;
	err = target.conn->backend->id == PINPOOL_BACKEND_MODULE ?
		      describe(&target) :
		      -EOPNOTSUPP;
	if (err == -ESTALE || err == -EPERM)
		err = pp_fail(
			err,
			"cannot remove pool %" PRIu64
			": you have no pool with that id; see pinpool-stat, as the host's root for other users' and containers'",
			id);
	else if (err)
		pp_fail_call(err, "remove pool %" PRIu64 " by its id", id);
	else
		err = remove_pool(&target, removal);
	size = target.rec.size;
	if (!err && removal)
		add_bytes(removal, size, describe(&target) == -ESTALE);
	disconnect(&target);
	return err;
}

int pinpool_remove_id(uint64_t id, struct pinpool_removal *removal)
{
	struct pinpool_removal ours;
	int err;

	err = pp_removal_load(&ours, removal, __func__);
	if (err)
		return err;
	err = remove_id(id, removal ? &ours : NULL);
	pp_sized_return(removal, &ours);
	return err;
}
