/* SPDX-License-Identifier: MIT */
/*
 * What a memfd pool needs once it has a name: a sign of life that other
 * containers can see, and a way for a keeper to hold its files.
 *
 * Each member tethers one byte of the name file, and a keeper the next. The
 * offset comes from the pool's id. So whoever can read the name can tell that
 * its pool is alive, even without any way to reach a member.
 *
 * A function that fails returns a negative errno, and sets no message.
 */
#ifndef PP_MEMFD_NAMED_H
#define PP_MEMFD_NAMED_H

#include "backend/backend.h"
#include "backend/memfd/tether.h"
#include "base/ticket.h"

/* The value of pp_control.keep_ms for a pool that has no idle limit. */
#define PP_KEEP_FOR_EVER UINT64_MAX

/* The two numbers may be equal, for a pool that is one file. */
struct pp_memfd_files {
	int control, data;
};

/* For members. @conn must be a memfd connection that has joined. */

/*
 * Tethers the name file at @path, until @conn is closed. Members that join later
 * with a ticket do the same. A failure is ignored: the pool works without it.
 */
void pp_memfd_bear_name(struct pp_conn *conn, const char *path);

/* Sets @files to @conn's own descriptors, which the caller must not close. */
int pp_memfd_lend(struct pp_conn *conn, struct pp_memfd_files *files);

/* Returns whether a keeper holds the pool now. */
bool pp_memfd_is_kept(struct pp_conn *conn);

/* Returns whether the pool was made persistent. Its keeper may have died since. */
bool pp_memfd_wants_keeping(struct pp_conn *conn);

/* For those who want to join. @name_fd is a descriptor of the name file. */

/* Returns whether any member or keeper has tethered the name of @pool. */
bool pp_memfd_is_alive(int name_fd, uint64_t pool);

/*
 * Like pp_memfd_is_alive(), but first waits for processes that are exiting. Such
 * a process keeps its tether for a while after /proc has ceased to show its files.
 */
bool pp_memfd_stays_alive(int name_fd, uint64_t pool);

/* Returns a hint that makes a join use @files, which this process has open. */
uint64_t pp_memfd_hint(const struct pp_memfd_files *files);

/*
 * Makes an observer of @pool, as pp_memfd_for_each_pool() does. *@conn must be NULL
 * at first, and the caller closes it even after a failure.
 */
int pp_memfd_observe(uint64_t pool, uint64_t hint, struct pp_conn **conn);

void pp_memfd_close_files(struct pp_memfd_files *files);

/*
 * For a keeper. It is no member, and neither maps the tables nor takes their
 * mutex. So no member can stop it or crash it.
 */

struct pp_memfd_kept {
	struct pp_memfd_files files;
	struct pp_tether control, name;
	uint64_t tables_at; /* their offset in the control file */
	uint64_t last_member; /* as of the last pp_memfd_is_used() */
};

/* Opens the files of @ticket's pool through /proc. */
int pp_memfd_find(const struct pp_ticket *ticket, struct pp_memfd_files *files);

/*
 * Starts to hold @kept->files, which it closes on failure. Returns -ESTALE unless
 * they are those of @ticket's pool, and -EPROTO if their layout is another
 * version's. A nonzero @keep_ms makes the pool persistent, and @evictable if that
 * is set, unless it is persistent already.
 */
int pp_memfd_keep(struct pp_memfd_kept *kept, const struct pp_ticket *ticket,
		  int name_fd, uint64_t keep_ms, bool evictable);

/* Returns whether the pool has a member, or has had one since the last call. */
bool pp_memfd_is_used(struct pp_memfd_kept *kept, int name_fd, uint64_t pool);

/* Returns how long the pool should last without members. */
uint64_t pp_memfd_keep_ms(const struct pp_memfd_kept *kept);

void pp_memfd_let_go(struct pp_memfd_kept *kept);

#endif /* PP_MEMFD_NAMED_H */
