/* SPDX-License-Identifier: MIT */
/* What the files of the memfd back end share. */
#ifndef PP_MEMFD_INTERNAL_H
#define PP_MEMFD_INTERNAL_H

#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/types.h>

#include "../util.h"
#include "control.h"
#include "memfd.h"

/* Newer than some C libraries. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* Nothing announces a death, so whoever waits looks for one this often. */
#define PP_TICK_NS (10 * PP_NS_PER_MS)

/* One growth, which lives until the last of its threads has its result. */
struct pp_growth;

/*
 * What belongs to the process that joined. A forked child finds it zeroed,
 * which is how a call knows without a system call that it is no member.
 */
struct pp_self {
	struct pp_member *member;
	uint64_t hint;
	void *lifeline; /* see pp_lifeline_open() */

	pthread_mutex_t mutex; /* guards the rest; taken before the pool's */
	pthread_cond_t progress; /* of the growth */
	struct pp_growth *growth;
	char *locked_base; /* where it maps the segments that it has locked */
};

struct pp_inode {
	dev_t device;
	ino_t number;
};

struct pp_memfd {
	struct pp_conn conn;
	struct pp_control *ctl; /* NULL until it has a pool */
	int control_fd;
	int data_fd;
	struct pp_inode control, data; /* what those two were opened on */
	bool read_only; /* and so is a child that rejoins */
	bool observer;
	struct pp_self *self;
};

static inline uint64_t pp_page_size(const struct pp_control *ctl)
{
	return 1ULL << ctl->made.page_shift;
}

/*
 * A function named pp_memfd_* that takes a void * is the ioctl of that name.
 * The table in call.c says which of them run with the pool's mutex. Whatever
 * takes only a struct pp_control needs the mutex.
 */

/* call.c */
int pp_memfd_lock(struct pp_memfd *m);
int pp_memfd_call(struct pp_conn *conn, unsigned int command, void *arg);

/* cell.c */
int pp_cells_reserve(struct pp_memfd *m);

/* pool.c */
int pp_memfd_create(struct pp_memfd *m, void *arg);
int pp_memfd_self(struct pp_memfd *m, void *arg);
int pp_memfd_open_data(struct pp_memfd *m, void *arg);
int pp_memfd_attach(struct pp_memfd *m, uint64_t pool);
bool pp_memfd_has_files(const struct pp_memfd *m);
void pp_memfd_detach(struct pp_memfd *m);

/* proc.c */
int pp_proc_create(uint64_t pool, bool control, unsigned int flags);
int pp_proc_reopen(int fd, int mode);
uint64_t pp_proc_describe(int control_fd, char comm[16]);
uint64_t pp_proc_pid_namespace(void);
int pp_proc_find(struct pp_memfd *m, uint64_t pool, uint64_t hint);
int pp_proc_walk(int (*found)(pid_t pid, int fd, uint64_t pool, void *arg),
		 void *arg);
int pp_proc_open(struct pp_memfd *m, uint64_t pool, pid_t pid, int fd);

/* lifeline.c */
int pp_lifeline_open(int control_fd, uint64_t member, void **lifeline);
void pp_lifeline_close(void *lifeline);
bool pp_lifeline_exists(int control_fd, uint64_t member);

/* member.c */
int pp_member_enter(struct pp_memfd *m, unsigned int flags);
void pp_member_leave(struct pp_memfd *m);
struct pp_member *pp_member_find(struct pp_control *ctl, uint64_t id);
bool pp_member_is_alive(struct pp_memfd *m, const struct pp_member *member);
bool pp_members_sweep(struct pp_memfd *m);

/* space.c */
struct pp_block *pp_space_take(struct pp_control *ctl, uint64_t span,
			       uint64_t align);
bool pp_space_can_extend(struct pp_control *ctl, struct pp_block *buffer,
			 uint64_t span);
bool pp_space_extend(struct pp_control *ctl, struct pp_block *buffer,
		     uint64_t span);
bool pp_space_trim(struct pp_control *ctl, struct pp_block *buffer,
		   uint64_t span);
void pp_space_free(struct pp_control *ctl, struct pp_block *block);
struct pp_segment *pp_space_grow(struct pp_control *ctl, uint64_t end);
bool pp_space_is_free_from(struct pp_control *ctl, uint64_t offset);
void pp_space_shrink(struct pp_control *ctl, uint64_t target);

/* buffer.c */
int pp_memfd_alloc(struct pp_memfd *m, void *arg);
int pp_memfd_hold(struct pp_memfd *m, void *arg);
int pp_memfd_release(struct pp_memfd *m, void *arg);
int pp_memfd_resize(struct pp_memfd *m, void *arg);
int pp_buffer_hold(struct pp_memfd *m, struct pp_block *buffer,
		   struct pinpool_extent *extent);
void pp_buffer_put(struct pp_control *ctl, struct pp_block *buffer);
void pp_buffer_settle(struct pp_control *ctl);
struct pp_hold *pp_hold_find(struct pp_control *ctl, struct pp_member *member,
			     uint64_t buffer);
void pp_hold_put(struct pp_control *ctl, struct pp_hold *hold, uint32_t count);

/* ticket.c */
int pp_memfd_send(struct pp_memfd *m, void *arg);
int pp_memfd_claim(struct pp_memfd *m, void *arg);
int pp_memfd_revoke(struct pp_memfd *m, void *arg);
int pp_memfd_remove(struct pp_memfd *m, void *arg);
void pp_ticket_abandon(struct pp_control *ctl, struct pp_ticket_cell *ticket);
bool pp_tickets_expire(struct pp_control *ctl);

/* label.c */
int pp_memfd_label(struct pp_memfd *m, void *arg);
int pp_memfd_lookup(struct pp_memfd *m, void *arg);
void pp_label_name(struct pp_control *ctl, const struct pp_label *label,
		   char name[PINPOOL_NAME_SIZE]);

/* list.c */
int pp_memfd_list(struct pp_memfd *m, void *arg);

/* grow.c */
int pp_memfd_grow(struct pp_memfd *m, void *arg);
int pp_memfd_shrink(struct pp_memfd *m, void *arg);
void pp_growth_discard(struct pp_memfd *m);

/* pages.c */
int pp_file_resize(int fd, uint64_t length);
int pp_pages_check(struct pp_memfd *m, uint64_t bytes,
		   struct pinpool_shortage *shortage);
int pp_pages_reserve(struct pp_memfd *m, uint64_t start, uint64_t end,
		     struct pinpool_shortage *shortage);
int64_t pp_pages_commit(struct pp_memfd *m, char *base, uint64_t start,
			uint64_t end, struct pinpool_shortage *shortage);
int pp_pages_check_node(struct pp_memfd *m, uint64_t start, uint64_t end,
			struct pinpool_shortage *shortage);

/* nodes.c */
#define PP_MAX_NODES 1024

int pp_nodes_count(struct pp_memfd *m, uint64_t start, uint64_t end,
		   uint64_t bytes[PP_MAX_NODES]);

/* host.c */
struct pp_host {
	unsigned int base_shift;
	unsigned int thp_shift; /* 0 if a memfd cannot have such pages */
	bool thp_on_fault; /* shmem_enabled gives them without a collapse */
	int only_node; /* the one node that has memory, or -1 */
};

int pp_memfd_info(struct pp_memfd *m, void *arg);
const struct pp_host *pp_host(void);
uint64_t pp_host_hugetlb_shifts(void);
void pp_host_hugetlb_room(unsigned int shift, int node,
			  struct pinpool_shortage *room);
bool pp_host_has_node(unsigned int node);
void pp_host_room(int node, struct pinpool_shortage *room);

#endif /* PP_MEMFD_INTERNAL_H */
