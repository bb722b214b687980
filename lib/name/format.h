/* SPDX-License-Identifier: MIT */
/* The contents of a name file, as docs/persistence.md describes them. */
#ifndef PP_NAME_FORMAT_H
#define PP_NAME_FORMAT_H

#include <pinpool/ticket.h>
#include <stdbool.h>

#define PP_NAME_FILE_MAX 4096

/* Which state of which file a shared copy holds. */
struct pp_file_version {
	uint64_t device, inode, size;
	uint64_t mtime_ns, ctime_ns; /* modulo 2^64 */
};

/* Hashes of the paths that a file was loaded by. */
struct pp_file_paths {
	uint64_t given, resolved;
};

struct pp_name_record {
	struct pinpool_ticket ticket;
	bool is_copy; /* otherwise the rest is zero */
	struct pp_file_version version;
	struct pp_file_paths paths;
};

/*
 * Leaves the wording to its caller. -ENOMSG: not a name file. -EBADMSG: a
 * damaged one. -EPROTONOSUPPORT: one of a later version.
 */
int pp_name_parse(const void *bytes, size_t len, struct pp_name_record *record);

/* Returns the length. The ticket must be a valid one. */
size_t pp_name_format(const struct pp_name_record *record,
		      char text[PP_NAME_FILE_MAX]);

#endif /* PP_NAME_FORMAT_H */
