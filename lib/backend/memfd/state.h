/* SPDX-License-Identifier: MIT */
/* The process-local state of a connection to a memfd pool. */
#ifndef PP_MEMFD_STATE_H
#define PP_MEMFD_STATE_H

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/types.h>

#include "backend/memfd/control.h"
#include "backend/memfd/grant.h"
#include "backend/memfd/memfd.h"
#include "backend/memfd/tether.h"
#include "base/fd.h"
#include "base/limits.h"
#include "base/util.h"

/* How many generations of forked children can wait for the mutex at once. */
#define PP_LINEAGE 8

/*
 * A growth in progress. It is freed when all its threads have read the result.
 */
struct pp_growth;

/* A segment that has been committed, and is to be added to the tables. */
struct pp_outcome {
	uint64_t target; /* its end, or 0 if the growth failed */
	uint64_t huge_bytes;
	bool locked;
};

/* The tasks that wait for the pool's mutex; see deferred.c. */
struct pp_deferred {
	pthread_mutex_t lock; /* guards the rest; taken after the pool's mutex */
	struct pp_task *tasks;
	size_t capacity, done;
	atomic_size_t count;
	struct pp_tether ancestors; /* see pp_lifeline_extend() */
	/* Signalled when the tasks are dropped, and when the thread ends. */
	pthread_cond_t changed;
	atomic_bool running;
};

/*
 * The state that belongs only to the process that joined. It is mapped with
 * MADV_WIPEONFORK, so a forked child sees @member as NULL, and knows without a
 * system call that it is not a member.
 */
struct pp_self {
	uint64_t id; /* of the member, or 0 */
	struct pp_member *member; /* NULL until it is in the tables */
	struct pp_process about;
	struct pp_tether lifeline; /* see lifeline.c */
	uint32_t token; /* 0, unless it is a visitor; see visitor.h */
	struct pp_tether visit;
	atomic_uint heirs_seen; /* pp_control.heirs, when it last had no heir */
	struct pp_deferred deferred;
	struct pp_outcome outcome; /* belongs to whoever marked the pool */

	pthread_mutex_t files_mutex; /* see pp_memfd_has_files(); taken last */
	bool files_lost;

	/* Guards the fields below. Take it before the pool's mutex. */
	pthread_mutex_t mutex;
	pthread_cond_t progress; /* signalled when @growth starts or ends */
	struct pp_growth *growth;
	struct pp_contest contest; /* belongs to @growth */
	/* where it maps the pages that it has locked */
	char *_Atomic locked_base;
};

struct pp_memfd {
	struct pp_conn conn;
	struct pp_control *ctl; /* NULL until the connection has a pool */
	int control_fd;
	int data_fd; /* the same number, if conn.one_file */
	uint64_t tables_at,
		capacity; /* the range of control_fd that @ctl maps */
	struct pp_fd control, data; /* these guard those two */
	bool read_only; /* a forked child that rejoins inherits this */
	bool observer;
	uint64_t pid_namespace;
	uint64_t lineage[PP_LINEAGE]; /* the ids: its own, its parent's, ... */
	struct pp_self *self;

	/* See named.h. These are guarded by @self->files_mutex. */
	struct pp_tether name;
	dev_t name_device;
	ino_t name_inode;
};

static inline uint64_t pp_page_size(const struct pp_control *ctl)
{
	return 1ULL << ctl->made.page_shift;
}

/* Returns -ENOBUFS. The module's limits are parameters, but these are fixed. */
#define pp_table_full(most, what, remedy)                                    \
	pp_blame(ENOBUFS, "the memfd back end allows %lu " what "; " remedy, \
		 (unsigned long)(most))

/* control.c */
int pp_memfd_take_files(struct pp_memfd *m);
bool pp_memfd_has_files(struct pp_memfd *m);
void pp_memfd_detach(struct pp_memfd *m);
int pp_file_resize(int fd, uint64_t length);
int pp_file_lengthen(const struct pp_memfd *m, int fd, uint64_t length);
int pp_control_init(struct pp_memfd *m);
void pp_rollback(struct pp_control *ctl);

/* self.c */
struct pp_self *pp_self_new(void);
void pp_self_free(struct pp_self *self);

/* lock.c */
int pp_control_lock(struct pp_memfd *m, bool hurried);
void pp_control_unlock(struct pp_control *ctl);
void pp_control_yield(struct pp_control *ctl);

#endif /* PP_MEMFD_STATE_H */
