// SPDX-License-Identifier: MIT
#include <sys/random.h>

#include "backend/memfd/futex.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/visitor.h"

/* These bytes of the control file are far past those of the members. */
#define TOKEN_BYTE(token) (1ULL << 62 | (token))

int pp_visitor_arrive(struct pp_memfd *m)
{
	uint32_t token;
	uint64_t byte;
	int err;

	m->pid_namespace = pp_proc_pid_namespace();
	if (m->self->token ||
	    (m->pid_namespace && m->pid_namespace == m->ctl->pid_namespace))
		return 0;
	if (getrandom(&token, sizeof(token), 0) < 0)
		return -errno;
	token = PP_VISITOR | token % PP_VISITOR;
	byte = TOKEN_BYTE(token);
	err = pp_tether_tie(&m->self->visit, m->control_fd, &byte, 1, false);
	if (!err)
		m->self->token = token;
	return err;
}

int pp_visitor_trylock(struct pp_memfd *m)
{
	_Atomic uint32_t *word = pp_mutex_word(m->ctl);
	uint32_t old = atomic_load_explicit(word, memory_order_relaxed);

	if ((old & FUTEX_TID_MASK) ||
	    !atomic_compare_exchange_strong(word, &old,
					    m->self->token |
						    (old & FUTEX_WAITERS)))
		return EBUSY;
	atomic_store_explicit(&m->ctl->visitor_pid, m->self->about.pid,
			      memory_order_relaxed);
	return old & FUTEX_OWNER_DIED ? EOWNERDEAD : 0;
}

void pp_visitor_unlock(struct pp_control *ctl)
{
	if (atomic_exchange(pp_mutex_word(ctl), 0) & FUTEX_WAITERS)
		pp_futex_wake(pp_mutex_word(ctl));
}

bool pp_visitor_evict(struct pp_memfd *m, uint32_t word)
{
	if (!(word & PP_VISITOR) || !pp_memfd_has_files(m) ||
	    pp_tether_find(m->control_fd, TOKEN_BYTE(word & FUTEX_TID_MASK), 1))
		return false;
	atomic_compare_exchange_strong(pp_mutex_word(m->ctl), &word,
				       FUTEX_OWNER_DIED |
					       (word & FUTEX_WAITERS));
	return true;
}
