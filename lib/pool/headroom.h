/* SPDX-License-Identifier: MIT */
/* How much memory can be had, asked before any is taken. */
#ifndef PP_POOL_HEADROOM_H
#define PP_POOL_HEADROOM_H

#include "handle/pool.h"

/* Returns the bytes of free hugetlb pages of that size. @total gets all of them. */
uint64_t pp_hugetlb_free(uint64_t page_size, uint64_t *total);

/* Puts the reserve's figures into @shortage, if it has less than @bytes. */
void pp_count_huge_pages(const struct pinpool *pool, uint64_t bytes,
			 struct pinpool_shortage *shortage);

/* Finds the tightest limit past which a growth would wake the OOM killer. */
void pp_headroom(const struct pinpool *pool, struct pinpool_shortage *room);

/*
 * Waits until the module has freed the pools that were closed, and returns
 * true. Returns false on memfd, where closing frees a pool at once.
 */
bool pp_await_frees(struct pp_conn *conn);

#endif /* PP_POOL_HEADROOM_H */
