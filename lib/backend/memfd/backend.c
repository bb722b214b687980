// SPDX-License-Identifier: MIT
/* The memfd back end's connections: opening, joining, observing, closing. */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/named.h"
#include "backend/memfd/proc.h"
#include "backend/memfd/visitor.h"
#include "base/errors.h"

const unsigned int pp_memfd_layout = PP_LAYOUT;

struct survey {
	int (*visit)(struct pp_conn *conn, void *arg);
	void (*unreadable)(uint64_t pool, pid_t pid, void *arg);
	void *arg;
	void *seen; /* a tsearch(3) tree of ids */
};

static int memfd_open(struct pp_conn **conn)
{
	struct pp_memfd *m;
	struct pp_self *self;

	if (access("/proc/thread-self/fd", F_OK))
		return pp_fail(
			errno,
			"cannot use the memfd back end: /proc/thread-self/fd: %m; mount /proc");
	self = pp_self_new();
	if (!self)
		return pp_fail_call(pp_blame_mapping(getpagesize()),
				    "use the memfd back end");
	m = calloc(1, sizeof(*m));
	if (!m) {
		pp_self_free(self);
		return pp_fail_no_memory();
	}
	m->conn.backend = &pp_memfd_backend;
	m->conn.poll_fd = -1;
	m->control_fd = -1;
	m->data_fd = -1;
	m->self = self;
	*conn = &m->conn;
	return 0;
}

static void memfd_close(struct pp_conn *conn)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;

	if (m->self->id)
		pp_member_leave(m);
	pp_tether_cut(&m->name);
	pp_tether_cut(&m->self->visit);
	pp_memfd_detach(m);
	pp_self_free(m->self);
	free(m);
}

static int enter_with(struct pp_memfd *m, const struct pinpool_ioc_join *arg)
{
	if (!memcmp(arg->secret, m->ctl->secret_rw, PINPOOL_SECRET_SIZE))
		return pp_member_enter(m, arg->flags);
	if (!memcmp(arg->secret, m->ctl->secret_ro, PINPOOL_SECRET_SIZE))
		return pp_member_enter(m, arg->flags | PINPOOL_JOIN_READ_ONLY);
	return -EKEYREJECTED;
}

static int fail_to_join(int err, uint64_t pool)
{
	const char *cause;

	if (err == -ESTALE)
		cause = "it no longer exists; on the memfd back end a pool ends with its last process, and other users and containers reach it only if it has a name and a keeper (pinpool-ctl keep)";
	else if (err == -EACCES)
		cause = "it is on the memfd back end, in a process of another user or one that is not dumpable; run both as one user, give the pool a name and a keeper (pinpool-ctl keep), or install the pinpool module";
	else if (err == -EPROTO)
		cause = "it is on the memfd back end of another version or word size of libpinpool; use the same library in every process";
	else
		return pp_fail_call(err, "join pool %" PRIu64, pool);
	return pp_fail(err, "cannot join pool %" PRIu64 ": %s", pool, cause);
}

static int memfd_join(struct pp_conn *conn, struct pinpool_ioc_join *arg,
		      uint64_t hint)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;
	int err;

	err = pp_proc_find(m, arg->pool, hint);
	if (!err)
		err = pp_memfd_attach(m, arg->pool);
	if (!err)
		err = enter_with(m, arg);
	if (!err) {
		pp_memfd_follow_name(m);
		return 0;
	}
	/* The caller may try again with other files. */
	pp_tether_cut(&m->self->visit);
	m->self->token = 0;
	pp_memfd_detach(m);
	return fail_to_join(err, arg->pool);
}

static int memfd_rejoin(struct pp_conn *conn, unsigned int flags)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;

	if (!m->ctl || m->observer || !pp_memfd_has_files(m))
		return -ENOTCONN;
	pp_memfd_follow_name(m);
	/* An earlier attempt may have joined, and then failed further on. */
	return m->self->id ? 0 : pp_member_enter(m, flags);
}

const struct pp_backend pp_memfd_backend = {
	.id = PINPOOL_BACKEND_MEMFD,
	.name = "memfd",
	.open = memfd_open,
	.call = pp_memfd_call,
	.join = memfd_join,
	.rejoin = memfd_rejoin,
	.close = memfd_close,
};

static int compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t));
}

static int remember(struct survey *survey, uint64_t pool)
{
	uint64_t *id = malloc(sizeof(*id));

	if (!id)
		return -ENOMEM;
	*id = pool;
	if (tsearch(id, &survey->seen, compare_ids))
		return 0;
	free(id);
	return -ENOMEM;
}

/* Completes the observer @m, whose files are open. */
static int start_observing(struct pp_memfd *m, uint64_t pool)
{
	m->observer = true;
	return pp_memfd_attach(m, pool) ?: pp_visitor_arrive(m);
}

int pp_memfd_observe(uint64_t pool, uint64_t hint, struct pp_conn **conn)
{
	struct pp_memfd *m;
	int err = memfd_open(conn);

	if (!*conn)
		return err;
	m = (struct pp_memfd *)*conn;
	return pp_proc_find(m, pool, hint) ?: start_observing(m, pool);
}

/*
 * The pp_proc_walk() callback that visits each pool once. A pool that cannot be
 * opened through @pid is not marked as seen, because it may still be opened
 * through another process.
 */
static int observe(pid_t pid, int fd, uint64_t pool, void *arg)
{
	struct survey *survey = arg;
	struct pp_conn *conn = NULL;
	struct pp_memfd *m;
	int ret, err;

	if (tfind(&pool, &survey->seen, compare_ids))
		return 0;
	ret = memfd_open(&conn);
	if (!conn)
		return ret;
	m = (struct pp_memfd *)conn;
	err = pp_proc_open(m, pool, pid, fd) ?: start_observing(m, pool);
	if (!err || err == -EPROTO)
		ret = remember(survey, pool);
	if (!ret && !err)
		ret = survey->visit(conn, survey->arg);
	else if (!ret && err == -EPROTO && survey->unreadable)
		survey->unreadable(pool, pid, survey->arg);
	memfd_close(conn);
	return ret;
}

int pp_memfd_for_each_pool(int (*visit)(struct pp_conn *conn, void *arg),
			   void (*unreadable)(uint64_t pool, pid_t pid,
					      void *arg),
			   void *arg)
{
	struct survey survey = { .visit = visit,
				 .unreadable = unreadable,
				 .arg = arg };
	int ret = pp_proc_walk(observe, &survey);

	tdestroy(survey.seen, free);
	return ret;
}

static int note_id(pid_t pid, int fd, uint64_t pool, void *arg)
{
	struct pp_records *ids = arg;
	uint64_t *items = ids->items;

	(void)pid;
	(void)fd;
	/* The array is full whenever its count is a power of two. */
	if (!(ids->count & (ids->count - 1)))
		items = reallocarray(items, 2 * ids->count + 1, sizeof(*items));
	if (!items)
		return -ENOMEM;
	items[ids->count++] = pool;
	ids->items = items;
	return 0;
}

/* It walks twice, because a pool can be handed on behind the first walk. */
int pp_memfd_pool_ids(struct pp_records *ids)
{
	*ids = (struct pp_records){ 0 };
	return pp_proc_walk(note_id, ids) ?: pp_proc_walk(note_id, ids);
}
