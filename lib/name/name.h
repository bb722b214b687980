/* SPDX-License-Identifier: MIT */
/*
 * Name files: where they are, whose are trusted, and how they are locked.
 *
 * A name file is created empty. It is written at most once and later unlinked,
 * both under its flock. So if a process gets the lock of a file that is still
 * linked and still empty, no creator is at work on it, and one inode never
 * names two pools.
 *
 * A function that fails returns a negative errno, and sets the message for
 * pinpool_last_error().
 */
#ifndef PP_NAME_H
#define PP_NAME_H

#include <limits.h>
#include <pinpool/named.h>
#include <string.h>
#include <sys/stat.h>

#include "base/errors.h"
#include "base/fork.h"
#include "name/format.h"

#define PP_NAME_DEFAULT_MODE 0600

/* A retry means that another process won a race. This many indicate a fault. */
#define PP_NAME_TRIES 10000

/* The name of every shared copy of a file starts with this. */
#define PP_NAME_COPY ".copy-"

struct pp_name {
	char path[PATH_MAX];
	char shown[PP_QUOTE_SIZE]; /* @path, quoted for error messages */
	size_t base; /* the offset in @path of its last component */
	bool overrides_tmpdir; /* it is in /tmp only because it exists there */

	/* These are valid from pp_name_acquire() until pp_name_release(). */
	struct pp_clofork *file;
	struct stat st;
	struct pp_name_record record; /* valid unless pp_name_is_empty() */
};

/*
 * Refuses a mode that the owner could not read and write. 0 means the default.
 */
int pp_check_mode(unsigned int mode);

/* Sets name->path to the file for the name @text, with @suffix appended. */
int pp_name_locate(struct pp_name *name, const char *text, const char *suffix);

/*
 * Like pp_name_locate(), for the library's own names. @base must include the
 * leading dot, and is not checked.
 */
int pp_name_locate_hidden(struct pp_name *name, const char *base);

static inline bool pp_name_is_copy(const char *base)
{
	return !strncmp(base, PP_NAME_COPY, strlen(PP_NAME_COPY));
}

/*
 * If name->overrides_tmpdir is set, moves name->path to where a new name belongs,
 * and returns true. Call it once the name in /tmp is known to be of no use.
 */
bool pp_name_move_on(struct pp_name *name);

/*
 * Sets folder->path to one of the folders in which a name without a slash may be.
 * @place counts from 0. Returns false if the caller has no such folder. Creates
 * nothing.
 */
#define PP_NAME_PLACES 3
bool pp_name_folder(struct pp_name *folder, int place);

/*
 * Makes name->path absolute, so that it survives a chdir(). The path stays
 * relative if the absolute one would be too long or is not accessible.
 */
void pp_name_anchor(struct pp_name *name);

/* Sets name->path to the file @base + @suffix, in the same folder as @of. */
int pp_name_sibling(struct pp_name *name, const struct pp_name *of,
		    const char *base, const char *suffix);

#define PP_NAME_MINE (1U << 0) /* trust only the caller, not even root */
#define PP_NAME_ANYONES (1U << 1) /* trust any owner */
#define PP_NAME_CREATE (1U << 2) /* create an empty file if there is none */
#define PP_NAME_NOWAIT (1U << 3) /* fail with EWOULDBLOCK if it is locked */
#define PP_NAME_UNLOCKED (1U << 4) /* do not lock; it may be half written */
#define PP_NAME_DAMAGED_OK (1U << 5) /* treat a damaged file as empty */
#define PP_NAME_WRITABLE (1U << 6) /* for pp_name_write() on a written file */

/*
 * Returns -EPERM unless the owner @uid is trusted. By default the caller and
 * root are, and PP_NAME_MINE or PP_NAME_ANYONES in @how changes that. @what
 * goes before the path in the message, as in "the pool behind".
 */
int pp_name_check_owner(const struct pp_name *name, const char *what, uid_t uid,
			unsigned int how);

/* Refuses a file that is not of the S_IF* @type, or has the wrong owner. */
int pp_name_check_file(const struct pp_name *name, const struct stat *st,
		       mode_t type, unsigned int how);

/*
 * Opens, locks and reads the file. @how is PP_NAME_* flags. With
 * PP_NAME_CREATE, an empty file is guaranteed to be the caller's, to be open
 * for writing and to have @mode.
 */
int pp_name_acquire(struct pp_name *name, unsigned int how, mode_t mode);

static inline bool pp_name_is_empty(const struct pp_name *name)
{
	return !name->st.st_size;
}

/* Drops the file's lock, but keeps the file open for pp_name_relock(). */
void pp_name_unlock(struct pp_name *name);

/* Returns the process that has the file @st locked, or 0 if none is visible. */
pid_t pp_name_holder(const struct stat *st);

/*
 * Locks the acquired file and refreshes name->st, but not name->record. Only
 * PP_NAME_NOWAIT matters in @how. Returns 1 if the file is still at name->path,
 * 0 if it has been unlinked or replaced, or a negative errno. The lock is held
 * after both 1 and 0.
 */
int pp_name_relock(struct pp_name *name, unsigned int how);

/*
 * Returns whether name->path is still the acquired file. Sets no error message.
 */
bool pp_name_is_linked(const struct pp_name *name);

/*
 * These three need the file's lock. pp_name_write() writes name->record to the
 * empty file. pp_name_unlink() unlinks name->path, and succeeds if it is
 * already gone. pp_name_discard() is for cleaning up: it unlinks the file if it
 * is still linked, and preserves errno and the error message.
 */
int pp_name_write(struct pp_name *name);
int pp_name_unlink(struct pp_name *name);
void pp_name_discard(struct pp_name *name);

/* Unlocks and closes the file, if it is open. Preserves errno. */
void pp_name_release(struct pp_name *name);

#endif /* PP_NAME_H */
