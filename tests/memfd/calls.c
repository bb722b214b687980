// SPDX-License-Identifier: MIT
#include <stdio.h>
#include <string.h>

#include "inside.h"

static struct pp_memfd *connect_to_backend(void)
{
	struct pp_conn *conn;

	assert_int_equal(pp_memfd_backend.open(&conn), 0);
	return (struct pp_memfd *)conn;
}

struct pp_memfd *create(uint64_t max_size, uint64_t grace_ms)
{
	struct pp_memfd *m = connect_to_backend();

	MUST(m, CREATE,
	     ARG(create, .max_size = max_size, .backing = PINPOOL_BACKING_BASE,
		 .grace_ms = grace_ms));
	return m;
}

struct pp_memfd *join(struct pp_memfd *member, unsigned int flags)
{
	struct pinpool_ioc_join *arg = ARG(join, .flags = flags,
					   .pool = member->ctl->id);
	struct pp_memfd *m = connect_to_backend();

	memcpy(arg->secret, member->ctl->secret_rw, sizeof(arg->secret));
	assert_int_equal(pp_memfd_backend.join(&m->conn, arg,
					       member->conn.hint),
			 0);
	return m;
}

void leave(struct pp_memfd *m)
{
	pp_memfd_backend.close(&m->conn);
}

void grow(struct pp_memfd *m, uint64_t target)
{
	void *base = mmap(NULL, target, PROT_READ | PROT_WRITE, MAP_SHARED,
			  m->data_fd, 0);

	assert_ptr_not_equal(base, MAP_FAILED);
	MUST(m, GROW, ARG(grow, .target = target, .addr = (uintptr_t)base));
	munmap(base, target);
}

uint64_t alloc(struct pp_memfd *m, uint64_t length)
{
	struct pinpool_ioc_alloc *arg = ARG(alloc, .length = length);

	MUST(m, ALLOC, arg);
	return arg->extent.buffer;
}

void release(struct pp_memfd *m, uint64_t buffer)
{
	MUST(m, RELEASE, ARG(release, .buffer = buffer));
}

void label(struct pp_memfd *m, const char *name, uint64_t buffer)
{
	struct pinpool_ioc_label *arg = ARG(label, .buffer = buffer);

	snprintf(arg->name, sizeof(arg->name), "%s", name);
	MUST(m, LABEL, arg);
}

struct pinpool_ioc_claim send_to(struct pp_memfd *m, uint64_t buffer,
				 uint64_t to)
{
	struct pinpool_ioc_send *arg = ARG(send, .flags = PINPOOL_SEND_MOVE,
					   .buffer = buffer, .to = to);

	MUST(m, SEND, arg);
	return *ARG(claim, .ticket = arg->ticket, .key = arg->key);
}

int list(struct pp_memfd *m, uint32_t kind, void *records, size_t stride,
	 uint32_t count)
{
	int listed = CALL(m, LIST,
			  ARG(list, .kind = kind, .count = count,
			      .records = (uintptr_t)records, .stride = stride));

	assert_in_range(listed, 0, count);
	return listed;
}

struct pinpool_pool_rec query(struct pp_memfd *m)
{
	struct pinpool_pool_rec rec;

	assert_int_equal(list(m, PINPOOL_LIST_POOLS, &rec, sizeof(rec), 1), 1);
	return rec;
}

struct pinpool_cache_rec query_cache(struct pp_memfd *m)
{
	struct pinpool_cache_rec rec = { 0 };

	list(m, PINPOOL_LIST_CACHE, &rec, sizeof(rec), 1);
	return rec;
}

int on_key(struct pp_memfd *m, enum pinpool_keys_op op, const char *key,
	   struct pinpool_extent *extent)
{
	struct pinpool_keys_entry entry = { .key = (uintptr_t)key,
					    .key_size = strlen(key) };

	if (extent)
		entry.extent = *extent;
	assert_int_equal(CALL(m, KEYS,
			      ARG(keys, .entries = (uintptr_t)&entry, .op = op,
				  .count = 1)),
			 1);
	if (extent)
		*extent = entry.extent;
	return entry.result;
}

void put(struct pp_memfd *m, const char *key, uint64_t length)
{
	struct pinpool_extent extent = { .length = length };

	assert_int_equal(on_key(m, PINPOOL_KEYS_RESERVE, key, &extent), 0);
	assert_int_equal(on_key(m, PINPOOL_KEYS_PUBLISH, key, &extent), 0);
	release(m, extent.buffer);
}
