// SPDX-License-Identifier: MIT
/*
 * The table of ioctls, and the checks and the locking that they share. Requests
 * come only from the layers above, which have already validated the program's
 * arguments. So this back end checks only what depends on the pool's state.
 */
#include "backend/memfd/call.h"
#include "backend/memfd/tables.h"

enum {
	MEMBER = 1 << 0, /* the calling process must have joined */
	WRITER = 1 << 1, /* the member must not be read-only */
	LOCKED = 1 << 2, /* runs with the pool's mutex; rolls back on error */
	CELLS = 1 << 3, /* allocates cells, so they are reserved first */
	FILES = 1 << 4, /* uses control_fd or data_fd */
};

struct op {
	int (*run)(struct pp_memfd *m, void *arg); /* NULL if unsupported */
	unsigned int traits;
};

static int batch(struct pp_memfd *m, void *arg);

#define OP(command, function, traits) \
	[PINPOOL_IOC_##command - PINPOOL_IOC_INFO] = { function, traits }

static const struct op ops[] = {
	OP(INFO, pp_memfd_info, 0),
	OP(LIST, pp_memfd_list, 0),
	OP(CREATE, pp_memfd_create, 0),
	OP(SELF, pp_memfd_self, MEMBER),
	OP(OPEN, pp_memfd_open_data, MEMBER | FILES),
	OP(GROW, pp_memfd_grow, MEMBER | FILES | WRITER),
	OP(SHRINK, pp_memfd_shrink, MEMBER | FILES | WRITER | LOCKED),
	OP(ALLOC, pp_memfd_alloc, MEMBER | WRITER | LOCKED | CELLS),
	OP(HOLD, pp_memfd_hold, MEMBER | LOCKED | CELLS),
	OP(RELEASE, pp_memfd_release, MEMBER | LOCKED),
	OP(RESIZE, pp_memfd_resize, MEMBER | WRITER | LOCKED | CELLS),
	OP(SEND, pp_memfd_send, MEMBER | LOCKED | CELLS),
	OP(CLAIM, pp_memfd_claim, MEMBER | LOCKED | CELLS),
	OP(REVOKE, pp_memfd_revoke, MEMBER | LOCKED),
	OP(BATCH, batch, MEMBER),
	OP(LABEL, pp_memfd_label, MEMBER | WRITER | LOCKED),
	OP(LOOKUP, pp_memfd_lookup, MEMBER | LOCKED | CELLS),
};

static int check(struct pp_memfd *m, const struct op *op)
{
	if ((op->traits & MEMBER) && !m->self->member)
		return -ENOTCONN;
	if ((op->traits & FILES) && !pp_memfd_has_files(m))
		return -ENOTCONN;
	if ((op->traits & WRITER) && m->read_only)
		return -EROFS;
	return 0;
}

static int attempt(struct pp_memfd *m, const struct op *op, void *arg)
{
	int err = 0;

	if (op->traits & CELLS)
		err = pp_cells_reserve(m);
	if (!err)
		err = op->run(m, arg);
	if (err)
		pp_rollback(m->ctl);
	return err;
}

/* Returns whether reaping dead members might cure the error @err. */
static bool may_blame_the_dead(int err)
{
	return err == -ENOSPC || err == -ENOBUFS || err == -ENOMEM ||
	       err == -EBUSY;
}

static bool should_wait(const struct op *op, const void *arg, int err)
{
	const struct pinpool_ioc_alloc *alloc = arg;

	return err == -ENOSPC && op->run == pp_memfd_alloc && alloc->deadline;
}

static int run_locked(struct pp_memfd *m, const struct op *op, void *arg)
{
	const struct pinpool_ioc_alloc *alloc = arg;
	int err;

	for (;;) {
		err = pp_memfd_lock(m);
		if (err)
			return err;
		err = attempt(m, op, arg);
		if (may_blame_the_dead(err) && pp_members_sweep(m))
			err = attempt(m, op, arg);
		if (!should_wait(op, arg, err))
			break;
		if (pp_now() >= alloc->deadline) {
			err = -ETIMEDOUT;
			break;
		}
		err = pp_control_sleep(m->ctl, alloc->deadline);
		if (err)
			return err;
	}
	pp_control_unlock(m->ctl);
	return err;
}

static int batch(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_batch *request = arg;
	char *item = (char *)(uintptr_t)request->args;
	int done, err = 0;

	for (done = 0; done < (int)request->count; done++) {
		err = pp_memfd_call(&m->conn, request->command, item);
		if (err)
			break;
		item += request->stride;
	}
	return done ?: err;
}

int pp_memfd_call(struct pp_conn *conn, unsigned int command, void *arg)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;
	unsigned int index = command - PINPOOL_IOC_INFO;
	const struct op *op;
	int err;

	if (index >= PP_ARRAY_SIZE(ops) || !ops[index].run)
		return -EOPNOTSUPP;
	op = &ops[index];
	err = check(m, op);
	if (err)
		return err;
	return op->traits & LOCKED ? run_locked(m, op, arg) : op->run(m, arg);
}
