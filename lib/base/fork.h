/* SPDX-License-Identifier: MIT */
/* Telling a forked child from its parent, and closing descriptors in it. */
#ifndef PP_BASE_FORK_H
#define PP_BASE_FORK_H

#include <sys/queue.h>

/*
 * Goes up by one in each forked child. An object that records an older value
 * was inherited from the parent.
 */
extern unsigned int pp_generation;

/*
 * A descriptor that a forked child closes, which Linux has no flag for. A child
 * that kept a flock or a socket would hide its parent's death from the others.
 */
struct pp_clofork {
	LIST_ENTRY(pp_clofork) link;
	int fd; /* -1 in a forked child */
};

/*
 * No thread can fork between these two calls. The second registers @fd, or
 * returns NULL with errno unchanged if @fd is negative.
 */
void pp_clofork_begin(void);
struct pp_clofork *pp_clofork_end(int fd);

/*
 * Makes @call, which returns a descriptor and does not wait, with no fork in
 * between. NULL with errno set if it fails.
 */
#define pp_clofork(call) (pp_clofork_begin(), pp_clofork_end(call))

/* Keeps errno. NULL is allowed. */
void pp_clofork_close(struct pp_clofork *file);

#endif /* PP_BASE_FORK_H */
