// SPDX-License-Identifier: MIT
/* Joining a memfd pool whose members /proc does not show. */
#include <inttypes.h>

#include "backend/conn.h"
#include "keep/keep.h"

static int join_with(struct pp_conn *conn, struct pinpool_ioc_join *arg,
		     struct pp_memfd_files *files)
{
	int err = conn->backend->join(conn, arg, pp_memfd_hint(files));

	pp_memfd_close_files(files);
	errno = -err;
	return err;
}

static int join_by_search(const struct pp_ticket *ticket, struct pp_conn *conn,
			  struct pinpool_ioc_join *arg)
{
	struct pp_memfd_files files;
	struct pp_error before;
	int err;

	pp_error_save(&before);
	err = pp_keep_search(ticket, &files);
	if (err == -ETIMEDOUT)
		return pp_fail(
			EHOSTUNREACH,
			"cannot join pool %" PRIu64
			": no member is in reach, and a keeper that may have it does not answer; resume or restart pinpool-ctl keep",
			ticket->pool);
	return err ? pp_error_restore(&before) : join_with(conn, arg, &files);
}

static int join_by_name(const struct pp_ticket *ticket, struct pp_conn *conn,
			struct pinpool_ioc_join *arg, int err)
{
	const struct pp_name *name = ticket->name;
	int trouble, fd = pp_clofork_fd(name->file);
	struct pp_memfd_files files;

	if (!pp_memfd_is_alive(fd, ticket->pool))
		return err;
	trouble = pp_keep_ask(name, PP_KEEP_GET, ticket, &files,
			      PP_KEEP_NEEDED_NS);
	if (!trouble)
		return join_with(conn, arg, &files);
	if (!pp_memfd_stays_alive(fd, ticket->pool))
		return pp_fail_join(-ESTALE, ticket->pool);

	/* A scan of /proc misses members that come and go while it runs. */
	err = conn->backend->join(conn, arg, ticket->hint);
	if (err != -ESTALE && err != -EACCES)
		return err;
	if (!pp_memfd_is_alive(fd, ticket->pool))
		return pp_fail_join(-ESTALE, ticket->pool);
	return pp_fail(
		err == -EACCES ? EACCES : EHOSTUNREACH,
		"pool %" PRIu64
		" is alive but out of reach, as it is on the memfd back end, in processes that belong to another container or user, or are not dumpable; %s, or install the pinpool module",
		ticket->pool, PP_KEEP_TROUBLE(name, trouble));
}

/* See pp_conn_detour. */
static int detour(const struct pp_ticket *ticket, struct pp_conn *conn,
		  struct pinpool_ioc_join *arg, int err)
{
	if (err != -ESTALE && err != -EACCES)
		return err;
	return ticket->name ? join_by_name(ticket, conn, arg, err) :
			      join_by_search(ticket, conn, arg);
}

/* A static program that uses no names does not link this file. */
__attribute__((constructor)) static void start(void)
{
	pp_conn_detour = detour;
}

int pp_name_ticket(const struct pp_name *name, struct pp_ticket *ticket)
{
	int err = pp_ticket_decode(&name->record.ticket, ticket);

	ticket->name = name;
	return err;
}
