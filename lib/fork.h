/* SPDX-License-Identifier: MIT */
/*
 * Fork. The core's handlers are registered when the library is loaded, so code
 * that calls into the core can use pthread_atfork() later: it prepares before
 * the core, and wakes up in the child after it. A back end, which the core calls
 * into, needs the opposite order, and registers from constructor(101).
 */
#ifndef PP_FORK_H
#define PP_FORK_H

/* Rises in each forked child. Whatever bears an older one is inherited. */
extern unsigned int pp_generation;

#endif /* PP_FORK_H */
