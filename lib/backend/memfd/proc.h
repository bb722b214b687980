/* SPDX-License-Identifier: MIT */
/* Finding a pool's files in other processes, and telling who is alive. */
#ifndef PP_MEMFD_PROC_H
#define PP_MEMFD_PROC_H

#include "backend/memfd/state.h"

/* proc.c */
int pp_proc_create(uint64_t pool, bool control, unsigned int flags);
int pp_proc_reopen(int fd, int mode);
bool pp_proc_is_one_file(int control_fd);
uint64_t pp_proc_describe(int control_fd, char comm[16]);
uint64_t pp_proc_pid_namespace(void);
int pp_proc_find(struct pp_memfd *m, uint64_t pool, uint64_t hint);
int pp_proc_walk(int (*found)(pid_t pid, int fd, uint64_t pool, void *arg),
		 void *arg);
void pp_proc_await_exits(bool (*goes_on)(void *arg), void *arg);
int pp_proc_open(struct pp_memfd *m, uint64_t pool, pid_t pid, int fd);

/* lifeline.c */
int pp_lifeline_open(struct pp_memfd *m, uint64_t member,
		     struct pp_tether *lifeline);
int pp_lifeline_extend(struct pp_memfd *m, struct pp_tether *lifeline);

/*
 * Returns whether @member's process is alive. Costs one system call, except for
 * the caller's own member. Returns true when it cannot tell, because a leak does
 * less harm than reusing a buffer that is in use.
 */
bool pp_member_is_alive(struct pp_memfd *m, uint64_t member);

/* Returns whether a forked child still relies on the caller's references. */
bool pp_member_has_heir(struct pp_memfd *m);

#endif /* PP_MEMFD_PROC_H */
