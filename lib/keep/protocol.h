/* SPDX-License-Identifier: MIT */
/*
 * What the library and "pinpool-ctl keep" say to each other. A keeper is a daemon
 * as in lib/rpc. Each request is a struct pp_keep_request, and each reply an
 * int32_t that is 0 or a negative errno.
 */
#ifndef PP_KEEP_PROTOCOL_H
#define PP_KEEP_PROTOCOL_H

#include "backend/memfd/named.h"
#include "name/name.h"

/* The keeper of the name NAME is the daemon NAME.keep, in the same folder. */
#define PP_KEEP_SUFFIX ".keep"
#define PP_KEEP_SOCKET PP_KEEP_SUFFIX ".sock"

/* The keeper of a user's copies of files is the daemon .copies-UID.keep. */
#define PP_KEEP_COPIES ".copies-%u"

enum pp_keep_verb {
	PP_KEEP_PING = 1,
	PP_KEEP_PUT, /* hold the pool whose parcel comes with the request */
	PP_KEEP_GET, /* reply with the pool's parcel */
	PP_KEEP_DROP, /* let the pool go */
};

struct pp_keep_request {
	uint64_t verb;
	struct pinpool_ticket ticket; /* of the pool; unused by PING */
	char name[NAME_MAX + 1]; /* for PUT: its file, in the socket's folder */
};

/*
 * A message carries one descriptor, and a pool has two. So they travel in a
 * parcel, which is a socket in which both wait to be received.
 *
 * pp_parcel_wrap() returns a new parcel, and the caller keeps @files.
 * pp_parcel_open() returns 0, and always closes @parcel. Both return a negative
 * errno on failure, and set no message.
 */
int pp_parcel_wrap(const struct pp_memfd_files *files);
int pp_parcel_open(int parcel, struct pp_memfd_files *files);

/* Set by a keeper, so that the library does not wait for its own process. */
extern bool pp_is_keeper;

#endif /* PP_KEEP_PROTOCOL_H */
