/* SPDX-License-Identifier: MIT */
/*
 * The parts of pinpool_load(). A copy's name is made of its file's device and
 * inode, so that every path to the file leads to it. The name also remembers
 * the paths that it was loaded by, to be found once they lead elsewhere.
 */
#ifndef PP_LOAD_H
#define PP_LOAD_H

#include "persist/named.h"

/* load_source.c */

struct pp_source {
	int fd;
	struct pp_file_version version; /* when it was last looked at */
	const char *path;
};

/* Opens a regular file with the caller's rights. */
int pp_source_open(struct pp_source *source, const char *path);

/* Looks at the file again. Returns whether it is as @version says. */
int pp_source_is(struct pp_source *source,
		 const struct pp_file_version *version);

/* Looks at the file, and waits until any change would alter its version. */
int pp_source_settle(struct pp_source *source);

/* load_names.c */

/* @resolved gets the real path, or the absolute one if there is no such file. */
void pp_hash_paths(const char *path, struct pp_file_paths *paths,
		   char resolved[PATH_MAX]);

int pp_copy_locate(struct pp_name *name, enum pinpool_backend backend,
		   const struct pp_file_version *version);

/*
 * Removes this user's copies, in the folder of @name, of what @paths led to
 * before they led to @version. Names that have long been stale go too. Fails
 * only with EINTR: an old copy that cannot be removed does not stop a load.
 */
int pp_copy_supersede(const struct pp_name *name,
		      const struct pp_file_version *version,
		      const struct pp_file_paths *paths);

#endif /* PP_LOAD_H */
