/* SPDX-License-Identifier: MIT */
/*
 * Where names live, whose are followed, and the life of a name file.
 *
 * A name file is made empty, written once and unlinked, and all three happen
 * under its flock. So a locked file that is still linked and still empty was
 * left by a creator that died, and one inode never names two pools.
 *
 * Everything here words its errors.
 */
#ifndef PP_NAME_H
#define PP_NAME_H

#include <limits.h>
#include <pinpool/named.h>
#include <sys/stat.h>

#include "base/errors.h"
#include "base/fork.h"
#include "name/format.h"

#define PP_NAME_DEFAULT_MODE 0600

/* Each retry means that another process got ahead, so this many is a fault. */
#define PP_NAME_TRIES 10000

struct pp_name {
	char path[PATH_MAX];
	char shown[PP_QUOTE_SIZE]; /* @path, for sentences */
	size_t base; /* where the last part of @path starts */

	/* From pp_name_acquire() to pp_name_release(). */
	struct pp_clofork *file;
	struct stat st;
	struct pp_name_record record; /* unless @st says that it is empty */
};

/* Refuses a mode that would lock a name's owner out. Zero is the default. */
int pp_check_mode(unsigned int mode);

/* Finds the file of the name @text, with @suffix appended. */
int pp_name_locate(struct pp_name *name, const char *text, const char *suffix);

/* The same for a file of the library's own, whose name starts with a dot. */
int pp_name_locate_hidden(struct pp_name *name, const char *base);

/*
 * Makes the path absolute, for a name that is used after the program may have
 * changed its folder. It stays relative if it cannot be reached that way.
 */
void pp_name_anchor(struct pp_name *name);

/* The file in the folder of @of that is called @base and then @suffix. */
int pp_name_sibling(struct pp_name *name, const struct pp_name *of,
		    const char *base, const char *suffix);

#define PP_NAME_MINE (1U << 0) /* trust only the caller, not even root */
#define PP_NAME_ANYONES (1U << 1)
#define PP_NAME_CREATE (1U << 2) /* an absent file is made, empty */
#define PP_NAME_NOWAIT (1U << 3) /* EWOULDBLOCK if it is locked */
#define PP_NAME_UNLOCKED (1U << 4) /* only look; it may be half written */
#define PP_NAME_DAMAGED_OK (1U << 5) /* treat a damaged file as empty */

/* @what, as in "the pool behind", stands before the path in the sentence. */
int pp_name_check_owner(const struct pp_name *name, const char *what, uid_t uid,
			unsigned int how);

/* Refuses a file that is not of the S_IF* @type, or has the wrong owner. */
int pp_name_check_file(const struct pp_name *name, const struct stat *st,
		       mode_t type, unsigned int how);

/*
 * Opens, locks and reads the file. With PP_NAME_CREATE an empty one is the
 * caller's own, is writable and has @mode.
 */
int pp_name_acquire(struct pp_name *name, unsigned int how, mode_t mode);

static inline bool pp_name_is_empty(const struct pp_name *name)
{
	return !name->st.st_size;
}

void pp_name_unlock(struct pp_name *name);

/* Returns 1, or 0 if the file was unlinked in the meantime. */
int pp_name_relock(struct pp_name *name, unsigned int how);

/* Whether the path still leads to the acquired file. Unworded. */
bool pp_name_is_linked(const struct pp_name *name);

/* These need the lock. pp_name_discard() keeps errno and the sentence. */
int pp_name_write(struct pp_name *name);
int pp_name_unlink(struct pp_name *name);
void pp_name_discard(struct pp_name *name);

/* Keeps errno. */
void pp_name_release(struct pp_name *name);

#endif /* PP_NAME_H */
