// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "keep.h"

/* This many descriptors stay free, so that the keeper can go on answering. */
#define SPARE_DESCRIPTORS 16

struct kept {
	LIST_ENTRY(kept) link;
	struct pp_name name; /* acquired, but not locked */
	struct pp_ticket ticket;
	struct pp_memfd_kept pool;
	uint64_t idle_since_ms; /* 0 while it has members */
};

static LIST_HEAD(, kept) pools;

static struct kept *find(uint64_t id)
{
	struct kept *kept;

	LIST_FOREACH(kept, &pools, link)
		if (kept->ticket.pool == id)
			break;
	return kept;
}

/*
 * Reads the name into @kept. It takes no lock, because a member that offers its
 * pool may hold that. The caller must release the name, even after a failure.
 */
static int read_name(struct kept *kept, const struct pp_name *name)
{
	unsigned int trust = geteuid() ? PP_NAME_MINE : PP_NAME_ANYONES;
	int err;

	kept->name = *name;
	err = pp_name_acquire(&kept->name, trust | PP_NAME_UNLOCKED, 0);
	if (err == -ENOENT || (!err && pp_name_is_empty(&kept->name)))
		return -ESTALE;
	if (!err)
		err = pp_ticket_decode(&kept->name.record.ticket,
				       &kept->ticket);
	if (err)
		return err == -EACCES ? -EPERM : err;
	if (kept->ticket.backend != PINPOOL_BACKEND_MEMFD)
		return -EXDEV;
	return pp_memfd_is_alive(kept->name.file->fd, kept->ticket.pool) ?
		       0 :
		       -ESTALE;
}

int kept_look(const struct pp_name *name)
{
	struct kept kept;
	int err = read_name(&kept, name);

	pp_name_release(&kept.name);
	return err;
}

/* Moves @found to the list, with its name and its files. */
static int hold(const struct request *request, struct kept *found,
		uint64_t keep_ms)
{
	struct kept *kept;
	int err;

	if (found->pool.files.data > getdtablesize() - SPARE_DESCRIPTORS) {
		pp_memfd_close_files(&found->pool.files);
		return -EMFILE;
	}
	err = pp_memfd_keep(&found->pool, &found->ticket, found->name.file->fd,
			    keep_ms, request->opts.flags & PINPOOL_EVICTABLE);
	if (err)
		return err;
	kept = must(malloc(sizeof(*kept)));
	*kept = *found;
	kept->idle_since_ms = 0;
	found->name.file = NULL;
	LIST_INSERT_HEAD(&pools, kept, link);
	tell(request, "%s: keeping pool %" PRIu64, kept->name.path,
	     kept->ticket.pool);
	return 0;
}

int kept_take_over(const struct request *request, const struct pp_name *name,
		   uint64_t keep_ms)
{
	struct kept found;
	int err = read_name(&found, name);

	if (!err && !find(found.ticket.pool)) {
		err = pp_memfd_find(&found.ticket, &found.pool.files);
		if (!err)
			err = hold(request, &found, keep_ms);
		else if (err == -ESTALE || err == -EACCES)
			err = kept_look(name) ?: -EHOSTUNREACH;
	}
	pp_name_release(&found.name);
	return err;
}

/* Compares in constant time, since any user may connect to the socket. */
static bool has_secret(const struct kept *kept, const struct pp_ticket *ticket)
{
	unsigned int i, differs = 0;

	for (i = 0; i < sizeof(ticket->secret); i++)
		differs |= ticket->secret[i] ^ kept->ticket.secret[i];
	return !differs;
}

int kept_accept(const struct request *request, const struct pp_name *name,
		uint64_t keep_ms, const struct pp_ticket *ticket, int parcel)
{
	struct kept found;
	int err = read_name(&found, name);

	if (!err && !has_secret(&found, ticket))
		err = -ESTALE;
	if (!err && !find(found.ticket.pool))
		err = pp_parcel_open(parcel, &found.pool.files) ?:
			      hold(request, &found, keep_ms);
	else if (parcel >= 0)
		close(parcel);
	pp_name_release(&found.name);
	return err;
}

static bool is_owner(const struct kept *kept, uid_t uid)
{
	return !uid || uid == kept->name.st.st_uid;
}

/*
 * The descriptors can write to the pool. So they go only to those who have the
 * secret that is in the name, or who could read it there. A read-only ticket
 * does not get them for another user.
 */
int kept_hand_out(const struct pp_ticket *ticket, uid_t uid)
{
	const struct kept *kept = find(ticket->pool);

	if (!kept)
		return -ESTALE;
	if (!has_secret(kept, ticket) && !is_owner(kept, uid))
		return -EPERM;
	return pp_parcel_wrap(&kept->pool.files);
}

static void let_go(const struct request *request, struct kept *kept,
		   const char *reason)
{
	pp_memfd_let_go(&kept->pool);
	tell(request, "%s: let pool %" PRIu64 " go; %s", kept->name.path,
	     kept->ticket.pool, reason);
	pp_name_release(&kept->name);
	LIST_REMOVE(kept, link);
	free(kept);
}

int kept_drop(const struct request *request, const struct pp_ticket *ticket,
	      uid_t uid)
{
	struct kept *kept = find(ticket->pool);

	if (!kept)
		return -ESTALE;
	if (!is_owner(kept, uid))
		return -EPERM;
	let_go(request, kept, "it was removed");
	return 0;
}

void kept_review(const struct request *request)
{
	struct kept *kept, *next;
	uint64_t now = now_ms();

	for (kept = LIST_FIRST(&pools); kept; kept = next) {
		next = LIST_NEXT(kept, link);
		if (!pp_name_is_linked(&kept->name)) {
			let_go(request, kept, "its name was deleted");
		} else if (pp_memfd_is_used(&kept->pool, kept->name.file->fd,
					    kept->ticket.pool)) {
			kept->idle_since_ms = 0;
		} else {
			kept->idle_since_ms = kept->idle_since_ms ?: now;
			if (now - kept->idle_since_ms >=
			    pp_memfd_keep_ms(&kept->pool))
				let_go(request, kept, "it has no members");
		}
	}
}
