// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/conn.h"
#include "base/errors.h"

/* LIST holds the pool's mutex while it runs, so keep each call short. */
#define RECORDS_PER_CALL 256

int (*pp_conn_detour)(const struct pp_ticket *ticket, struct pp_conn *conn,
		      struct pinpool_ioc_join *arg, int err);

/* Returns the enum pinpool_backend that $PINPOOL_BACKEND names, or -EINVAL. */
static int backend_from_environment(void)
{
	const char *text = secure_getenv("PINPOOL_BACKEND");

	if (!text || pp_is_word(text, "") || pp_is_word(text, "auto"))
		return PINPOOL_BACKEND_AUTO;
	if (pp_is_word(text, "module"))
		return PINPOOL_BACKEND_MODULE;
	if (pp_is_word(text, "memfd"))
		return PINPOOL_BACKEND_MEMFD;
	return pp_fail(EINVAL,
		       "PINPOOL_BACKEND is %s; set it to module, memfd or auto",
		       PP_QUOTE(text));
}

static int open_named(int id, struct pp_conn **conn)
{
	if (id == PINPOOL_BACKEND_MODULE)
		return pp_module_backend.open(conn);
	return pp_memfd_backend.open(conn);
}

int pp_backend_open_default(struct pp_conn **conn, const char **reason)
{
	int id = backend_from_environment();
	struct pp_error before;
	int err;

	if (id < 0)
		return id;
	if (id != PINPOOL_BACKEND_AUTO) {
		*reason =
			id == PINPOOL_BACKEND_MEMFD ?
				"PINPOOL_BACKEND asks for memfd; unset it to use the module where it is present" :
				"PINPOOL_BACKEND asks for the module; unset it to fall back to memfd where it is absent";
		return open_named(id, conn);
	}
	*reason =
		"/dev/pinpool is present; set PINPOOL_BACKEND=memfd to do without it";
	pp_error_save(&before);
	err = open_named(PINPOOL_BACKEND_MODULE, conn);
	if (!err)
		return 0;
	/*
	 * A transient error, such as EMFILE, must not cause a fallback to
	 * memfd.
	 */
	*reason = pp_module_trouble(err);
	if (!*reason)
		return err;
	pp_error_restore(&before);
	return open_named(PINPOOL_BACKEND_MEMFD, conn);
}

int pp_backend_open(enum pinpool_backend id, struct pp_conn **conn)
{
	const char *reason;

	if (id == PINPOOL_BACKEND_AUTO)
		return pp_backend_open_default(conn, &reason);
	return open_named(id, conn);
}

int pp_backend_for(enum pinpool_backend id)
{
	struct pp_conn *conn;
	int ret;

	ret = pp_backend_open(id, &conn);
	if (ret)
		return ret;
	ret = conn->backend->id;
	pp_conn_close(conn);
	return ret;
}

void pp_conn_close(struct pp_conn *conn)
{
	int saved = errno;

	if (conn)
		conn->backend->close(conn);
	errno = saved;
}

int pp_conn_join(const struct pp_ticket *ticket, unsigned int flags,
		 struct pp_conn **conn)
{
	struct pinpool_ioc_join arg = {
		.size = sizeof(arg),
		.flags = flags |
			 (ticket->read_only ? PINPOOL_JOIN_READ_ONLY : 0),
		.pool = ticket->pool,
	};
	int err = pp_backend_open(ticket->backend, conn);

	if (err && ticket->backend == PINPOOL_BACKEND_MODULE)
		return pp_fail(err, "the ticket's pool is on the module: %s",
			       pinpool_last_error());
	if (err)
		return err;
	memcpy(arg.secret, ticket->secret, sizeof(arg.secret));
	err = (*conn)->backend->join(*conn, &arg, ticket->hint);
	if (err && ticket->backend == PINPOOL_BACKEND_MEMFD && pp_conn_detour)
		err = pp_conn_detour(ticket, *conn, &arg, err);
	if (err)
		pp_conn_close(*conn);
	return err;
}

int pp_conn_info(struct pp_conn *conn, struct pinpool_ioc_info *info)
{
	int err;

	*info = (struct pinpool_ioc_info){ .size = sizeof(*info) };
	err = pp_conn_call(conn, PINPOOL_IOC_INFO, info);
	return err ? pp_fail_call(err, "ask what the back end offers") : 0;
}

/* The module's answer is fixed until a reboot. That of memfd follows sysfs. */
static atomic_uint_least64_t hugetlb_shifts;
static atomic_uint thp_shift;
static atomic_bool known;

int pp_conn_pages(struct pp_conn *conn, struct pinpool_ioc_info *info)
{
	bool module = conn->backend->id == PINPOOL_BACKEND_MODULE;
	int err;

	if (module && known) {
		*info = (struct pinpool_ioc_info){
			.hugetlb_shifts = hugetlb_shifts,
			.thp_shift = thp_shift,
		};
		return 0;
	}
	err = pp_conn_info(conn, info);
	if (module && !err) {
		hugetlb_shifts = info->hugetlb_shifts;
		thp_shift = info->thp_shift;
		known = true;
	}
	return err;
}

int pp_conn_record(struct pp_conn *conn, uint64_t pool, uint32_t kind,
		   uint64_t member, uint64_t id, void *rec, size_t size)
{
	struct pinpool_ioc_list arg = {
		.size = sizeof(arg),
		.kind = kind,
		.count = 1,
		.pool = pool,
		.member = member,
		.start = id,
		.records = (uintptr_t)rec,
		.stride = size,
	};
	int count;

	memset(rec, 0, size);
	count = pp_conn_call(conn, PINPOOL_IOC_LIST, &arg);
	if (count < 0)
		return count;
	return count && !memcmp(rec, &id, sizeof(id)) ? 0 : -ESTALE;
}

int pp_conn_list(struct pp_conn *conn, uint64_t pool, uint32_t kind,
		 uint64_t member, size_t size, struct pp_records *all)
{
	struct pinpool_ioc_list arg = {
		.size = sizeof(arg),
		.kind = kind,
		.count = RECORDS_PER_CALL,
		.pool = pool,
		.member = member,
		.stride = size,
	};
	char *items = NULL;
	size_t room = 0;
	int got;

	*all = (struct pp_records){ 0 };
	do {
		if (!items || all->count + arg.count > room) {
			room = 2 * all->count + arg.count;
			items = reallocarray(items, room, size);
			if (!items)
				return -ENOMEM;
			all->items = items;
		}
		arg.records = (uintptr_t)(items + all->count * size);
		got = pp_conn_call(conn, PINPOOL_IOC_LIST, &arg);
		if (got <= 0)
			return got;
		all->count += got;
		memcpy(&arg.start, items + (all->count - 1) * size,
		       sizeof(arg.start));
	} while (++arg.start);
	return 0;
}

const char *pp_conn_fixer(struct pp_conn *conn, uint64_t pool, char *text)
{
	const struct pinpool_member_rec *member = NULL;
	char comm[sizeof(member->comm) + 1] = "";
	struct pp_records all;
	size_t i;

	pp_conn_list(conn, pool, PINPOOL_LIST_MEMBERS, 0, sizeof(*member),
		     &all);
	snprintf(text, PP_FIXER_SIZE, "a member needed fixed segments");
	for (i = 0, member = all.items; i < all.count; i++, member++) {
		if (member->state & PINPOOL_MEMBER_FOLLOWS)
			continue;
		memcpy(comm, member->comm, sizeof(member->comm));
		snprintf(
			text, PP_FIXER_SIZE,
			"%s (%s %" PRIu64
			") needs fixed segments, because it asked for them or its pinpool is older",
			PP_QUOTE(comm), member->pid ? "pid" : "member",
			(uint64_t)(member->pid ?: member->id));
		break;
	}
	free(all.items);
	return text;
}

int64_t pp_conn_trim(struct pp_conn *conn, uint64_t pool, uint64_t keep)
{
	struct pinpool_ioc_trim arg = { .size = sizeof(arg),
					.pool = pool,
					.keep = keep };
	int err = pp_conn_call(conn, PINPOOL_IOC_TRIM, &arg);
	char fixer[PP_FIXER_SIZE];

	if (err == -EBUSY)
		return pp_fail(err,
			       "cannot trim pool %" PRIu64
			       ": %s; try again when that has left",
			       pool, pp_conn_fixer(conn, pool, fixer));
	if (err == -ENOTTY)
		return pp_fail(
			EOPNOTSUPP,
			"cannot trim pool %" PRIu64
			": the loaded module is too old for that; load the new one",
			pool);
	if (err)
		return pp_fail_call(err, "trim pool %" PRIu64, pool);
	return (int64_t)arg.freed;
}
