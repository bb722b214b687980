/* SPDX-License-Identifier: MIT */
/*
 * Fork. The core's handlers are registered when the library is loaded, so code
 * that calls into the core can use pthread_atfork() later: it prepares before
 * the core, and wakes up in the child after it.
 */
#ifndef PP_FORK_H
#define PP_FORK_H

/* Rises in each forked child. Whatever bears an older one is inherited. */
extern unsigned int pp_generation;

/*
 * For a back end, which the core calls into: @prepare runs after the core has
 * taken its locks, and @parent and @child before the core does anything else.
 */
struct pp_fork_hooks {
	void (*prepare)(void);
	void (*parent)(void);
	void (*child)(void);
};

/* There is room for one set. Call it from a constructor. */
void pp_fork_set_hooks(const struct pp_fork_hooks *hooks);

#endif /* PP_FORK_H */
