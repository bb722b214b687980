// SPDX-License-Identifier: MIT
/*
 * The table of ioctls, and the checks and the locking that they share. Requests
 * come only from the layers above, which have already validated the program's
 * arguments. So this back end checks only what depends on the pool's state.
 */
#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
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
	OP(SHRINK, pp_memfd_shrink, MEMBER | FILES | WRITER),
	OP(ALLOC, pp_memfd_alloc, MEMBER | WRITER),
	OP(HOLD, pp_memfd_hold, MEMBER),
	OP(RELEASE, pp_memfd_release, MEMBER),
	OP(RESIZE, pp_memfd_resize, MEMBER | WRITER | LOCKED | CELLS),
	OP(SEND, pp_memfd_send, MEMBER | LOCKED | CELLS),
	OP(CLAIM, pp_memfd_claim, MEMBER | LOCKED | CELLS),
	OP(REVOKE, pp_memfd_revoke, MEMBER),
	OP(BATCH, batch, MEMBER),
	OP(LABEL, pp_memfd_label, MEMBER | WRITER | LOCKED),
	OP(PERSIST, pp_memfd_persist, MEMBER | WRITER),
	OP(REMOVE, pp_memfd_remove, 0),
	OP(LOOKUP, pp_memfd_lookup, MEMBER | LOCKED | CELLS),
	OP(REGISTER, pp_memfd_register, MEMBER),
	OP(TRIM, pp_memfd_trim, FILES | WRITER),
	OP(CACHE, pp_memfd_cache, MEMBER | WRITER | LOCKED),
	OP(KEYS, pp_memfd_keys, MEMBER),
	OP(CLEAR, pp_memfd_clear, MEMBER | WRITER),
};

static int check(struct pp_memfd *m, const struct op *op)
{
	if ((op->traits & MEMBER) && !m->self->id)
		return -ENOTCONN;
	if ((op->traits & FILES) && !pp_memfd_has_files(m))
		return -ENOTCONN;
	if ((op->traits & WRITER) && m->read_only)
		return -EROFS;
	return 0;
}

static int attempt(struct pp_memfd *m, const struct op *op, void *arg)
{
	int err = pp_memfd_lock_member(m);

	if (err)
		return err;
	if (op->traits & CELLS)
		err = pp_cells_reserve(m);
	if (!err)
		err = op->run(m, arg);
	if (err)
		pp_rollback(m->ctl);
	pp_control_unlock(m->ctl);
	return err;
}

static int run_locked(struct pp_memfd *m, const struct op *op, void *arg)
{
	int err = attempt(m, op, arg);

	if (!pp_may_blame_the_dead(err))
		return err;
	return pp_members_sweep(m) ?: attempt(m, op, arg);
}

static int batch(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_batch *request = arg;
	char *item = (char *)(uintptr_t)request->args;
	int done = 0, err = 0;

	if (request->command == PINPOOL_IOC_RELEASE)
		done = pp_memfd_release_many(m, item, request->stride,
					     request->count);
	for (item += (size_t)done * request->stride; done < (int)request->count;
	     done++) {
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
