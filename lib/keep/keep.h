/* SPDX-License-Identifier: MIT */
/*
 * The library's side of a keeper: the "pinpool-ctl keep" process that holds the
 * files of a named memfd pool, and hands them to those who cannot reach a member.
 * The library never starts one. A function that fails returns a negative errno.
 */
#ifndef PP_KEEP_H
#define PP_KEEP_H

#include "handle/pool.h"
#include "keep/protocol.h"

/* How long a keeper has to answer, if the caller needs it and if it does not. */
#define PP_KEEP_NEEDED_NS (5 * PP_NS_PER_S)
#define PP_KEEP_OPTIONAL_NS PP_NS_PER_S

/* ask.c. These two leave no useful message; see PP_KEEP_TROUBLE(). */

/*
 * Sends a request to the keeper of @name. @files is the input of PP_KEEP_PUT and
 * the result of PP_KEEP_GET. Returns -ECONNREFUSED if there is no keeper.
 */
int pp_keep_ask(const struct pp_name *name, enum pp_keep_verb verb,
		const struct pp_ticket *ticket, struct pp_memfd_files *files,
		uint64_t timeout_ns);

/*
 * Asks every keeper in the folders of names for @ticket's pool. If none has it,
 * returns -ETIMEDOUT if one did not answer, and otherwise -ESTALE.
 */
int pp_keep_search(const struct pp_ticket *ticket,
		   struct pp_memfd_files *files);

/*
 * Returns what to tell a user about @err, which came from the keeper of @name.
 * The result is valid until the end of the enclosing block.
 */
#define PP_KEEP_TROUBLE(name, err) \
	pp_keep_trouble((char[PP_ERROR_SIZE / 2]){ 0 }, name, err)
const char *pp_keep_trouble(char *out, const struct pp_name *name, int err);

/* reach.c */

/*
 * Decodes the ticket in the acquired @name. A join with the result asks the name's
 * keeper if it can reach no member. If the pool is alive but out of reach, that
 * join fails with EHOSTUNREACH or EACCES, and never with ESTALE.
 */
int pp_name_ticket(const struct pp_name *name, struct pp_ticket *ticket);

/* offer.c */

/*
 * Gives the memfd @pool to the keeper of @name, which must hold the pool's ticket.
 * Returns as pp_keep_ask() does. Once there has been a keeper, a thread gives the
 * pool to each of its successors, for as long as this process is a member.
 */
int pp_keep_offer(struct pinpool *pool, const struct pp_name *name,
		  uint64_t timeout_ns);

#endif /* PP_KEEP_H */
