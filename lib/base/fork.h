/* SPDX-License-Identifier: MIT */
/* Telling a forked child from its parent, and closing descriptors in it. */
#ifndef PP_BASE_FORK_H
#define PP_BASE_FORK_H

#include <sys/queue.h>

#include "base/fd.h"

/*
 * Goes up by one in each forked child. An object that records an older value
 * was inherited from the parent.
 */
extern unsigned int pp_generation;

/*
 * A close-on-fork descriptor, which Linux has no flag for. If a child kept a
 * flock or a socket open, other processes would not notice its parent's death.
 */
struct pp_clofork {
	LIST_ENTRY(pp_clofork) link;
	struct pp_fd kept;
	int fd; /* -1 in a forked child */
};

/*
 * fork() blocks between these two calls. pp_clofork_end() registers @fd and
 * returns its handle. It returns NULL if @fd is negative, leaving errno
 * unchanged, or if memory runs out, after closing @fd.
 */
void pp_clofork_begin(void);
struct pp_clofork *pp_clofork_end(int fd);

/*
 * Evaluates @call, such as open(...), and registers the descriptor before any
 * thread can fork. @call must not block. Returns NULL with errno set on
 * failure.
 */
#define pp_clofork(call) (pp_clofork_begin(), pp_clofork_end(call))

/*
 * Returns the descriptor, or -1 if @file is NULL, if this is a forked child, or
 * if the program has closed it. Use this wherever the program's own code may have
 * run since the descriptor was opened.
 */
int pp_clofork_fd(const struct pp_clofork *file);

/* Closes and frees @file, preserving errno. It is a no-op for NULL. */
void pp_clofork_close(struct pp_clofork *file);

#endif /* PP_BASE_FORK_H */
