/* SPDX-License-Identifier: MIT */
/*
 * Descriptors that the library keeps from one call to the next.
 *
 * A program may close every descriptor, as a daemon does, and then open files of
 * its own under the same numbers. So the library asks whether a number is still
 * its own before it closes it, or does anything else that could harm a file.
 * These functions set no message.
 */
#ifndef PP_BASE_FD_H
#define PP_BASE_FD_H

#include <stdbool.h>
#include <sys/types.h>

/* What one descriptor was opened on. All zeros means that there is none. */
struct pp_fd {
	int *number; /* the owner's variable */
	dev_t device;
	ino_t inode;
};

/*
 * Starts to guard the new descriptor in *@number, which it moves if that is the
 * number of a standard stream. *@number becomes -1 when the library gets the
 * same number for another file. On failure the descriptor is closed, *@number is
 * -1, and a negative errno is returned.
 */
int pp_fd_keep(struct pp_fd *kept, int *number);

/* Returns whether the number still leads to the same file. Preserves errno. */
bool pp_fd_is_ours(const struct pp_fd *kept);

/* Stops guarding the descriptor, and sets the owner's variable to -1. */
void pp_fd_forget(struct pp_fd *kept);

/* Does the same, and closes it if it is still ours. Preserves errno. */
void pp_fd_close(struct pp_fd *kept);

/* Called once, so that fork() holds the lock of fd.c inside all others. */
void pp_fd_watch_forks(void);

#endif /* PP_BASE_FD_H */
