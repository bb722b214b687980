/* SPDX-License-Identifier: MIT */
/*
 * The parts of pinpool_load(). A copy is named after its file's device and
 * inode, so every path to the file finds the same copy. The name file also
 * records hashes of the path that was loaded. That is how an old copy is found
 * once the path names a different file.
 */
#ifndef PP_LOAD_H
#define PP_LOAD_H

#include "persist/named.h"

/* How the files that belong to a user's copies start. */
#define PP_COPY_PREFIX PP_NAME_COPY "%u-"
#define PP_LINK_PREFIX ".path-%u-"
#define PP_COPY_NAME_SIZE 80

/* load_source.c */

struct pp_source {
	int fd;
	struct pp_file_version version; /* as of the last fstat() */
	const char *path;
};

/* Opens a regular file with the caller's rights. */
int pp_source_open(struct pp_source *source, const char *path);

/*
 * Refreshes source->version. Returns 1 if it equals @version, 0 if not, or a
 * negative errno.
 */
int pp_source_is(struct pp_source *source,
		 const struct pp_file_version *version);

/*
 * Refreshes source->version, and waits until any later change to the file is
 * sure to give it a different version.
 */
int pp_source_settle(struct pp_source *source);

/*
 * Reads the file to its end. Returns 1 if it holds exactly the @size bytes at
 * @data, 0 if not, or a negative errno. Heeds the progress callback and
 * PINPOOL_DROP_CACHE in @opts.
 */
int pp_source_equals(const struct pp_source *source, const char *data,
		     uint64_t size, const struct pinpool_opts *opts);

/* load_origin.c */

/*
 * Returns a number that, together with its version, identifies the file's
 * contents. Returns 0 if its file system offers none.
 */
uint64_t pp_source_origin(const struct pp_source *source);

/* Returns the 64-bit FNV-1a hash of @text. */
static inline uint64_t pp_hash_text(const char *text)
{
	uint64_t value = 0xcbf29ce484222325;

	for (; *text; text++)
		value = (value ^ (unsigned char)*text) * 0x100000001b3;
	return value;
}

/* load_gone.c */

/* Notes which memfd pools exist now. It costs a search of /proc. */
void pp_copies_survey(void);

/* Returns whether the last survey shows that the copy behind @name is gone. */
bool pp_copy_is_known_gone(const struct pp_name *name);

/* load_names.c */

/*
 * Hashes @path as given and as resolved, into @paths. Sets @resolved to its
 * realpath(), or to the absolute form of @path if that fails.
 */
void pp_hash_paths(const char *path, struct pp_file_paths *paths,
		   char resolved[PATH_MAX]);

int pp_copy_locate(struct pp_name *name, enum pinpool_backend backend,
		   const struct pp_file_version *version);

/*
 * Records in @name, which is not acquired, that its copy has been compared with
 * a file of this @origin. It does nothing if the name is locked or has changed.
 */
void pp_copy_vouch(struct pp_name *name, uint64_t origin);

/* Lets the persistent copy in @name's record be found by its paths. */
void pp_copy_index(const struct pp_name *name);

/*
 * Sets @base to the name of the copy that was indexed under the path with this
 * @hash, in the folder of @name. Returns false if there is none.
 */
bool pp_copy_look_up(const struct pp_name *name, uint64_t hash,
		     char base[PP_COPY_NAME_SIZE]);

/* Removes the links that pp_copy_index() made to @name. */
void pp_copy_unindex(const struct pp_name *name);

/* load_sweep.c */

/*
 * Removes this user's outdated copies from the folder of @name: those that were
 * loaded through one of @paths, and are not of @version. Now and then it also
 * deletes names whose pools are gone. Returns 0 or -EINTR. Other errors are
 * ignored, so an old copy that cannot be removed does not stop a load.
 */
int pp_copy_supersede(const struct pp_name *name,
		      const struct pp_file_version *version,
		      const struct pp_file_paths *paths);

#endif /* PP_LOAD_H */
