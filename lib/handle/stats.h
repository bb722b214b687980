/* SPDX-License-Identifier: MIT */
/* Querying the back end about a handle's pool. */
#ifndef PP_HANDLE_STATS_H
#define PP_HANDLE_STATS_H

#include "handle/pool.h"

int pp_pool_query(struct pinpool *pool, struct pinpool_pool_rec *rec);

/*
 * Reads all of the pool's records of one PINPOOL_LIST_* kind, @stride bytes
 * each, and returns how many there are. On success the caller frees *@records.
 */
int pp_pool_list(struct pinpool *pool, uint32_t kind, size_t stride,
		 void **records);

void pp_member_stats(const struct pinpool_member_rec *rec,
		     struct pinpool_member_stats *stats);

/*
 * These check, and store one record in, a caller's array whose elements are
 * @stride bytes apart.
 */
int pp_members_check(const struct pinpool_member_stats *members, size_t stride,
		     const char *call);
void pp_members_store(struct pinpool_member_stats *members, size_t slot,
		      size_t stride, const struct pinpool_member_rec *rec);

#endif /* PP_HANDLE_STATS_H */
