// SPDX-License-Identifier: MIT
/* The table of ioctls, and the checks and the locking that they share. */
#include "backend/memfd/call.h"
#include "backend/memfd/tables.h"

#define ARG_SIZE_MAX 4096

enum {
	MEMBER = 1 << 0, /* only for the process that joined */
	WRITER = 1 << 1, /* and not if it is read-only */
	LOCKED = 1 << 2, /* runs with the mutex; is rolled back if it fails */
	CELLS = 1 << 3, /* takes some */
	BATCH = 1 << 4,
	FILES = 1 << 5, /* uses the descriptors */
};

struct op {
	int (*run)(struct pp_memfd *m, void *arg); /* NULL: needs the module */
	uint32_t size;
	uint32_t flags;
	unsigned int traits;
};

static int batch(struct pp_memfd *m, void *arg);

#define OP(command, function, type, flags, traits)                         \
	[PINPOOL_IOC_##command - PINPOOL_IOC_INFO] = {                     \
		function, sizeof(struct pinpool_ioc_##type), flags, traits \
	}

static const struct op ops[PINPOOL_IOC_EVENT - PINPOOL_IOC_INFO + 1] = {
	OP(INFO, pp_memfd_info, info, 0, 0),
	OP(LIST, pp_memfd_list, list, 0, 0),
	OP(CREATE, pp_memfd_create, create, PINPOOL_CREATE_REQUIRE_PAGES, 0),
	OP(SELF, pp_memfd_self, self, 0, MEMBER),
	OP(OPEN, pp_memfd_open_data, plain, PINPOOL_OPEN_WRITE, MEMBER | FILES),
	OP(GROW, pp_memfd_grow, grow, PINPOOL_GROW_CANCEL,
	   MEMBER | FILES | WRITER),
	OP(SHRINK, pp_memfd_shrink, shrink, 0,
	   MEMBER | FILES | WRITER | LOCKED),
	OP(ALLOC, pp_memfd_alloc, alloc, 0,
	   MEMBER | WRITER | LOCKED | CELLS | BATCH),
	OP(HOLD, pp_memfd_hold, hold, 0, MEMBER | LOCKED | CELLS | BATCH),
	OP(RELEASE, pp_memfd_release, release, 0, MEMBER | LOCKED | BATCH),
	OP(RESIZE, pp_memfd_resize, resize, 0,
	   MEMBER | WRITER | LOCKED | CELLS),
	OP(SEND, pp_memfd_send, send, PINPOOL_SEND_MOVE | PINPOOL_SEND_NO_GRACE,
	   MEMBER | LOCKED | CELLS | BATCH),
	OP(CLAIM, pp_memfd_claim, claim, 0, MEMBER | LOCKED | CELLS | BATCH),
	OP(REVOKE, pp_memfd_revoke, revoke, 0, MEMBER | LOCKED | BATCH),
	OP(BATCH, batch, batch, 0, MEMBER),
	OP(LABEL, pp_memfd_label, label, PINPOOL_LABEL_EXCLUSIVE,
	   MEMBER | WRITER | LOCKED),
	OP(LOOKUP, pp_memfd_lookup, lookup, 0, MEMBER | LOCKED | CELLS),
	OP(REMOVE, pp_memfd_remove, remove, 0, MEMBER | WRITER | LOCKED),
};

static const struct op *find_op(unsigned int command)
{
	unsigned int index = command - PINPOOL_IOC_INFO;

	return index < PP_ARRAY_SIZE(ops) ? &ops[index] : NULL;
}

static int check(const struct pp_memfd *m, const struct op *op, const void *arg)
{
	const struct pinpool_ioc_plain *head = arg;
	uint32_t i;

	if (head->size < op->size || (head->flags & ~op->flags))
		return -EINVAL;
	for (i = op->size; i < head->size; i++)
		if (i >= ARG_SIZE_MAX || ((const char *)arg)[i])
			return -E2BIG;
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

/* The refusals that what a dead member still holds could be the cause of. */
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
	const struct op *op = find_op(request->command);
	char *item = (char *)(uintptr_t)request->args;
	int done, err = 0;

	if (!op || !(op->traits & BATCH) || !request->count ||
	    request->count > PINPOOL_BATCH_MAX || request->stride < op->size ||
	    request->stride > ARG_SIZE_MAX)
		return -EINVAL;
	if (!item)
		return -EFAULT;
	for (done = 0; done < (int)request->count; done++) {
		if (((struct pinpool_ioc_plain *)item)->size > request->stride)
			err = -EINVAL;
		else
			err = check(m, op, item) ?: run_locked(m, op, item);
		if (err)
			break;
		item += request->stride;
	}
	return done ?: err;
}

int pp_memfd_call(struct pp_conn *conn, unsigned int command, void *arg)
{
	struct pp_memfd *m = (struct pp_memfd *)conn;
	const struct op *op = find_op(command);
	int err;

	if (!op)
		return -ENOTTY;
	if (!op->run)
		return -EOPNOTSUPP;
	err = check(m, op, arg);
	if (err)
		return err;
	return op->traits & LOCKED ? run_locked(m, op, arg) : op->run(m, arg);
}
