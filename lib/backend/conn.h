/* SPDX-License-Identifier: MIT */
/*
 * Opening a connection, and asking it about pools. These functions return a
 * negative errno on failure.
 */
#ifndef PP_BACKEND_CONN_H
#define PP_BACKEND_CONN_H

#include "backend/backend.h"
#include "base/ticket.h"

/*
 * Runs the ioctl @command on @conn's back end, and returns its result, which is
 * a count for PINPOOL_IOC_LIST and PINPOOL_IOC_BATCH. It is thread-safe.
 */
static inline int pp_conn_call(struct pp_conn *conn, unsigned int command,
			       void *arg)
{
	return conn->backend->call(conn, command, arg);
}

/* Closes and frees @conn, preserving errno. It is a no-op for NULL. */
void pp_conn_close(struct pp_conn *conn);

/* The next four functions also set the message for pinpool_last_error(). */

/*
 * Opens the back end that a new pool would use. Sets *@reason to a static
 * string that explains the choice.
 */
int pp_backend_open_default(struct pp_conn **conn, const char **reason);

/* Opens the back end @id, or the default one for PINPOOL_BACKEND_AUTO. */
int pp_backend_open(enum pinpool_backend id, struct pp_conn **conn);

/* Returns which back end pp_backend_open() would open for @id. */
int pp_backend_for(enum pinpool_backend id);

/* Joins the ticket's pool without mapping it. @flags are PINPOOL_JOIN_*. */
int pp_conn_join(const struct pp_ticket *ticket, unsigned int flags,
		 struct pp_conn **conn);

/*
 * If set, pp_conn_join() calls this after a memfd join has failed with @err, and
 * returns its result. lib/keep sets it, to get the pool's files from a keeper.
 */
extern int (*pp_conn_detour)(const struct pp_ticket *ticket,
			     struct pp_conn *conn, struct pinpool_ioc_join *arg,
			     int err);

/* Asks what the back end offers. @conn need not have joined a pool. */
int pp_conn_info(struct pp_conn *conn, struct pinpool_ioc_info *info);

/*
 * Like pp_conn_info(), but only @info's thp_shift and hugetlb_shifts are valid,
 * and the cost does not depend on how many pools there are.
 */
int pp_conn_pages(struct pp_conn *conn, struct pinpool_ioc_info *info);

/*
 * Reads the record whose id is @id into the @size bytes at @rec. Returns
 * -ESTALE if there is none. @pool, @kind and @member are as for
 * PINPOOL_IOC_LIST.
 */
int pp_conn_record(struct pp_conn *conn, uint64_t pool, uint32_t kind,
		   uint64_t member, uint64_t id, void *rec, size_t size);

/* Reads the record of the pool @id, or returns -ESTALE. */
static inline int pp_conn_query(struct pp_conn *conn, uint64_t id,
				struct pinpool_pool_rec *rec)
{
	return pp_conn_record(conn, id, PINPOOL_LIST_POOLS, 0, id, rec,
			      sizeof(*rec));
}

struct pp_records {
	void *items;
	size_t count;
};

/*
 * Reads every record of one kind into @all, in order of id. The caller must
 * free @all->items even after a failure, when it holds the records read so far.
 */
int pp_conn_list(struct pp_conn *conn, uint64_t pool, uint32_t kind,
		 uint64_t member, size_t size, struct pp_records *all);

/*
 * Describes a member that keeps the segments of @pool from changing, for an
 * error message. Returns @text, which needs PP_FIXER_SIZE bytes.
 */
#define PP_FIXER_SIZE 256
const char *pp_conn_fixer(struct pp_conn *conn, uint64_t pool, char *text);

/* Trims @pool, and returns the bytes freed. Sets the error message. */
int64_t pp_conn_trim(struct pp_conn *conn, uint64_t pool, uint64_t keep);

#endif /* PP_BACKEND_CONN_H */
