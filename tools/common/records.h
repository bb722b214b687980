/* SPDX-License-Identifier: MIT */
/* Asking a back end what it has, without joining any pool. */
#ifndef TOOLS_RECORDS_H
#define TOOLS_RECORDS_H

#include <stdbool.h>

#include "backend/conn.h"

#define DEVICE_PATH "/dev/pinpool"

/*
 * Opens the device and reads its figures. On failure returns NULL and sets
 * errno. Whoever keeps the connection keeps the module from unloading.
 */
struct pp_conn *open_device(struct pinpool_ioc_info *info);

struct records {
	void *items; /* the caller frees it */
	size_t count, item_size;
	int error; /* the errno that cut the list short, or 0 */
};

/* All records of one kind. @pool and @member are as for PINPOOL_IOC_LIST. */
struct records list_records(struct pp_conn *conn, enum pinpool_list_kind kind,
			    uint64_t pool, uint64_t member);

/* The module's figures and the pools in sight. Sets .error if it cannot. */
struct records module_pools(struct pinpool_ioc_info *info);

/* The accounts or quotas in sight. A module that is too old has none. */
struct records module_records(enum pinpool_list_kind kind);

/* Appends to records that were started empty, with their item_size. */
void add_record(struct records *records, const void *item);

/* For a list in the order of its ids, as those of a back end are. */
void *find_record(const struct records *records, uint64_t id);

/* Whether @text is its name or its id. */
bool pool_is_called(const struct pinpool_pool_rec *pool, const char *text);

#define for_each_record(item, records)                                 \
	for ((item) = (records).items;                                 \
	     (item) &&                                                 \
	     (item) < (typeof(item))(records).items + (records).count; \
	     (item)++)

#endif /* TOOLS_RECORDS_H */
