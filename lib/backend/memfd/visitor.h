/* SPDX-License-Identifier: MIT */
/*
 * How a process in another PID namespace than the pool's creator, called a
 * visitor, takes the pool's mutex.
 *
 * A robust mutex holds its owner's thread id, and two containers use the same
 * ids. If a thread were killed while it locked or unlocked, Linux would see that
 * thread's id in the mutex, and would free it under the other container's thread.
 *
 * So a visitor writes a random token, which is never a thread id, into the mutex's
 * futex word. It tethers a byte that the token numbers. If it dies with the mutex,
 * a waiter sees that the tether has gone, and marks the word as Linux would.
 */
#ifndef PP_MEMFD_VISITOR_H
#define PP_MEMFD_VISITOR_H

#include "backend/memfd/state.h"

/* The bit of the futex word that is set in every token. */
#define PP_VISITOR (1U << 29)

static inline _Atomic uint32_t *pp_mutex_word(struct pp_control *ctl)
{
	return (_Atomic uint32_t *)&ctl->mutex.__data.__lock;
}

/*
 * Sets m->pid_namespace, and m->self->token if this process is a visitor. It must
 * be called before the mutex is first taken. Returns 0 or a negative errno.
 */
int pp_visitor_arrive(struct pp_memfd *m);

/* Like pthread_mutex_trylock(), returns 0, EOWNERDEAD or EBUSY. */
int pp_visitor_trylock(struct pp_memfd *m);
void pp_visitor_unlock(struct pp_control *ctl);

/* Returns whether @word is the token of a dead visitor, after freeing the mutex. */
bool pp_visitor_evict(struct pp_memfd *m, uint32_t word);

#endif /* PP_MEMFD_VISITOR_H */
