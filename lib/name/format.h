/* SPDX-License-Identifier: MIT */
/* The contents of a name file, as docs/formats.md describes them. */
#ifndef PP_NAME_FORMAT_H
#define PP_NAME_FORMAT_H

#include <pinpool/ticket.h>
#include <stdbool.h>

#define PP_NAME_FILE_MAX 4096

/* Identifies a file, and the state of it that a shared copy holds. */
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
	bool is_copy; /* if false, the fields below are zero */
	struct pp_file_version version;
	struct pp_file_paths paths;
	uint64_t origin; /* see pp_source_origin(); 0 if there is none */
};

/*
 * Parses a name file into @record. Returns 0, -ENOMSG if it is not a name file,
 * -EBADMSG if it is damaged, or -EPROTONOSUPPORT if it is of a later version.
 * The caller sets the error message.
 */
int pp_name_parse(const void *bytes, size_t len, struct pp_name_record *record);

/* Writes @record to @text, and returns the length. Its ticket must be valid. */
size_t pp_name_format(const struct pp_name_record *record,
		      char text[PP_NAME_FILE_MAX]);

#endif /* PP_NAME_FORMAT_H */
