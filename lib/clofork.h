/* SPDX-License-Identifier: MIT */
/*
 * Descriptors that a forked child closes, which Linux has no flag for. A child
 * that kept a flock or a socket would hide its parent's death from the others.
 */
#ifndef PP_CLOFORK_H
#define PP_CLOFORK_H

#include <sys/queue.h>

struct pp_clofork {
	LIST_ENTRY(pp_clofork) link;
	int fd; /* -1 in a forked child */
};

void pp_clofork_begin(void);
struct pp_clofork *pp_clofork_end(int fd);

/*
 * Makes @call, which returns a descriptor and does not wait, with no fork in
 * between. NULL with errno set if it fails.
 */
#define pp_clofork(call) (pp_clofork_begin(), pp_clofork_end(call))

/* Keeps errno. NULL is allowed. */
void pp_clofork_close(struct pp_clofork *file);

#endif /* PP_CLOFORK_H */
