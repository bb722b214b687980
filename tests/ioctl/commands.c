// SPDX-License-Identifier: MIT
#include <poll.h>

#include "commands.h"
#include "keys.h"
#include "machine.h"

static void prepare_list(struct scene *s)
{
	s->arg.list = ARG(list, .kind = PINPOOL_LIST_LABELS, .pool = s->pool.id,
			  .count = 1, .records = (uintptr_t)&s->memory,
			  .stride = sizeof(s->memory));
}

static void prepare_create(struct scene *s)
{
	s->arg.create.max_size = MIB;
	if (!module_info().thp_shift)
		s->arg.create.backing = PINPOOL_BACKING_BASE;
}

static void prepare_join(struct scene *s)
{
	s->arg.join.pool = s->pool.id;
	memcpy(s->arg.join.secret, s->pool.self.secret_rw, PINPOOL_SECRET_SIZE);
}

static void prepare_grow(struct scene *s)
{
	s->arg.grow.target = SMALL_POOL + 2 * PAGE;
	s->arg.grow.addr = (uintptr_t)s->pool.base;
}

static void prepare_shrink(struct scene *s)
{
	s->arg.shrink.target = PAGE;
}

static void prepare_trim(struct scene *s)
{
	follow(&s->pool);
	s->arg.trim.pool = s->pool.id;
}

/* The alignment leaves a free range on either side. */
static void prepare_alloc(struct scene *s)
{
	s->arg.alloc.length = 100;
	s->arg.alloc.align = PAGE;
}

static void prepare_hold(struct scene *s)
{
	s->arg.hold.buffer = s->buffer;
}

static __u64 held_buffer(struct scene *s)
{
	ok(hold(s->fd, s->buffer));
	return s->buffer;
}

/* It is the last reference, so that the call frees a buffer. */
static void prepare_release(struct scene *s)
{
	s->arg.release.buffer = held_buffer(s);
	ok(set_label(s->fd, "old", 0, 0));
}

static void prepare_resize(struct scene *s)
{
	ok(grow(&s->pool, 2 * SMALL_POOL));
	s->arg.resize.buffer = held_buffer(s);
	s->arg.resize.length = SMALL_POOL + 1;
}

static void prepare_send(struct scene *s)
{
	s->arg.send.buffer = held_buffer(s);
	s->arg.send.flags = PINPOOL_SEND_MOVE;
}

static void prepare_claim(struct scene *s)
{
	struct pinpool_ioc_send ticket = send_new(s->fd, 0);

	s->arg.claim.ticket = ticket.ticket;
	s->arg.claim.key = ticket.key;
}

static void prepare_revoke(struct scene *s)
{
	s->arg.revoke.ticket = send_new(s->fd, 0).ticket;
}

static void prepare_batch(struct scene *s)
{
	s->memory.hold = ARG(hold, .buffer = s->buffer);
	s->arg.batch = ARG(batch, .command = PINPOOL_IOC_HOLD, .count = 1,
			   .args = (uintptr_t)&s->memory,
			   .stride = sizeof(s->memory));
}

static void prepare_label(struct scene *s)
{
	s->arg.label = ARG(label, .buffer = held_buffer(s), .name = "new");
}

static void prepare_lookup(struct scene *s)
{
	s->arg.lookup = ARG(lookup, .name = "old");
}

static void prepare_persist(struct scene *s)
{
	s->arg.persist.idle_limit_ms = 1;
}

static void prepare_remove(struct scene *s)
{
	ok(ioc(s->fd, persist, .idle_limit_ms = 1));
	s->arg.remove.pool = s->pool.id;
}

/* One that was never taken, so that a failure must leave no trace of it. */
static void prepare_lock(struct scene *s)
{
	s->arg.lock.lock = 1;
}

static void prepare_unlock(struct scene *s)
{
	take_lock(s->fd, 0);
}

static void prepare_event(struct scene *s)
{
	ok(plain(s->fd, PINPOOL_IOC_SUBSCRIBE, 0));
	join(&s->pool, 0);
}

static void prepare_resume(struct scene *s)
{
	s->anchor = map_anchor(s->fd);
	s->arg.resume.anchor = (uintptr_t)s->anchor;
}

static void prepare_quota(struct scene *s)
{
	become(0);
	s->arg.quota = ARG(quota, .max_bytes = MIB, .cgroup = "/scene");
}

static void prepare_cache(struct scene *s)
{
	s->arg.cache = ARG(cache, .version = 1, .tag = "model");
}

/* The key "old" is present and has all the room, and "new" is absent. */
static void fill_cache(struct scene *s)
{
	ok(ioc(s->fd, cache));
	put_block(s->fd, "old", SMALL_POOL - pool_rec(s->fd).used);
}

void prepare_keys_op(struct scene *s, __u32 op)
{
	fill_cache(s);
	s->memory.entry = entry_for("old");
	if (op == PINPOOL_KEYS_RESERVE) {
		s->memory.entry = entry_for("new");
		s->memory.entry.extent.length = 100;
	} else if (op == PINPOOL_KEYS_PUBLISH || op == PINPOOL_KEYS_CANCEL) {
		s->memory.entry.extent.buffer =
			ok(reserve_key(s->fd, "new", 1));
	}
	s->arg.keys = ARG(keys, .op = op, .count = 1,
			  .entries = (uintptr_t)&s->memory);
}

static void prepare_keys(struct scene *s)
{
	prepare_keys_op(s, PINPOOL_KEYS_RESERVE);
}

#define KEYS_FLAGS \
	(PINPOOL_KEYS_STOP | PINPOOL_KEYS_RELEASE | PINPOOL_KEYS_AT_MAX)
#define CREATE_FLAGS (PINPOOL_CREATE_REQUIRE_PAGES | PINPOOL_CREATE_FOLLOW)
#define JOIN_FLAGS \
	(PINPOOL_JOIN_READ_ONLY | PINPOOL_JOIN_GUEST | PINPOOL_JOIN_FOLLOW)
#define NEEDS_WRITER (NEEDS_MEMBER | NEEDS_WRITE)
#define OUT(type, field) offsetof(struct pinpool_ioc_##type, field)
#define COMMAND(name, type, flags, traits, reply, prepare)                    \
	{                                                                     \
#name, PINPOOL_IOC_##name, sizeof(struct pinpool_ioc_##type), \
			flags, traits, reply, prepare                         \
	}

const struct command commands[] = {
	COMMAND(INFO, info, 0, 0, OUT(info, features), NULL),
	COMMAND(LIST, list, 0, 0, 0, prepare_list),
	COMMAND(CREATE, create, CREATE_FLAGS, NEEDS_UNJOINED, 0,
		prepare_create),
	COMMAND(JOIN, join, JOIN_FLAGS, NEEDS_UNJOINED, 0, prepare_join),
	COMMAND(REJOIN, plain, JOIN_FLAGS, GIVES_FD, 0, NULL),
	COMMAND(SELF, self, 0, NEEDS_MEMBER, OUT(self, pool), NULL),
	COMMAND(OPEN, plain, PINPOOL_OPEN_WRITE, NEEDS_MEMBER | GIVES_FD, 0,
		NULL),
	COMMAND(GROW, grow,
		PINPOOL_GROW_CANCEL | PINPOOL_GROW_NOWAIT | PINPOOL_GROW_TEST,
		NEEDS_WRITER, OUT(grow, shortage), prepare_grow),
	COMMAND(SHRINK, shrink, 0, NEEDS_WRITER, 0, prepare_shrink),
	COMMAND(ALLOC, alloc, PINPOOL_ALLOC_AT_MAX | PINPOOL_ALLOC_TURN_ONLY,
		NEEDS_WRITER, OUT(alloc, extent), prepare_alloc),
	COMMAND(HOLD, hold, 0, NEEDS_MEMBER, OUT(hold, extent), prepare_hold),
	COMMAND(RELEASE, release, 0, NEEDS_MEMBER, 0, prepare_release),
	COMMAND(RESIZE, resize, 0, NEEDS_WRITER, OUT(resize, extent),
		prepare_resize),
	COMMAND(SEND, send, PINPOOL_SEND_MOVE | PINPOOL_SEND_NO_GRACE,
		NEEDS_MEMBER, OUT(send, ticket), prepare_send),
	COMMAND(CLAIM, claim, 0, NEEDS_MEMBER, OUT(claim, extent),
		prepare_claim),
	COMMAND(REVOKE, revoke, 0, NEEDS_MEMBER, 0, prepare_revoke),
	COMMAND(BATCH, batch, 0, NEEDS_MEMBER, 0, prepare_batch),
	COMMAND(LABEL, label, PINPOOL_LABEL_EXCLUSIVE, NEEDS_WRITER, 0,
		prepare_label),
	COMMAND(LOOKUP, lookup, 0, NEEDS_MEMBER, OUT(lookup, extent),
		prepare_lookup),
	COMMAND(PERSIST, persist, PINPOOL_PERSIST_EVICTABLE, NEEDS_WRITER,
		OUT(persist, shortage), prepare_persist),
	COMMAND(REMOVE, remove, PINPOOL_REMOVE_EVICT, NEEDS_WRITE, 0,
		prepare_remove),
	COMMAND(LOCK, lock, 0, NEEDS_WRITER, OUT(lock, state), prepare_lock),
	COMMAND(UNLOCK, unlock, 0, NEEDS_WRITER, 0, prepare_unlock),
	COMMAND(HEARTBEAT, plain, 0, NEEDS_MEMBER, 0, NULL),
	COMMAND(SUBSCRIBE, plain, 0, NEEDS_MEMBER, 0, NULL),
	COMMAND(EVENT, event, 0, NEEDS_MEMBER, OUT(event, member),
		prepare_event),
	COMMAND(REGISTER, plain, 0, NEEDS_MEMBER, 0, NULL),
	COMMAND(TRIM, trim, 0, NEEDS_WRITE, OUT(trim, freed), prepare_trim),
	COMMAND(RESUME, resume, 0, GIVES_FD, 0, prepare_resume),
	COMMAND(QUOTA, quota, 0, 0, 0, prepare_quota),
	COMMAND(CACHE, cache, 0, NEEDS_WRITER, 0, prepare_cache),
	COMMAND(KEYS, keys, KEYS_FLAGS, NEEDS_WRITER, OUT(keys, layout),
		prepare_keys),
	COMMAND(CLEAR, plain, 0, NEEDS_WRITER, 0, fill_cache),
	{ 0 },
};

const struct command *find_command(unsigned long number)
{
	const struct command *command;

	for (command = commands; command->name; command++)
		if (command->number == number)
			return command;
	return NULL;
}

__u32 released_size(const struct command *command)
{
	switch (command->number) {
	case PINPOOL_IOC_INFO:
		return OUT(info, user_kernel_bytes);
	case PINPOOL_IOC_CREATE:
		return OUT(create, trim_ms);
	case PINPOOL_IOC_GROW:
		return OUT(grow, exact_cause);
	case PINPOOL_IOC_PERSIST:
		return OUT(persist, exact_cause);
	case PINPOOL_IOC_ALLOC:
	case PINPOOL_IOC_HOLD:
	case PINPOOL_IOC_RESIZE:
	case PINPOOL_IOC_CLAIM:
	case PINPOOL_IOC_LOOKUP:
		return command->reply + sizeof(struct pinpool_extent);
	}
	return command->size;
}

void open_scene(struct scene *s, const struct command *command)
{
	memset(s, 0, sizeof(*s));
	s->user = geteuid();
	make_small_pool(&s->pool);
	s->buffer = alloc(s->pool.fd, 100).buffer;
	ok(set_label(s->pool.fd, "old", s->buffer, 0));
	ok(release(s->pool.fd, s->buffer));
	s->fd = command->traits & NEEDS_UNJOINED ? open_device() : s->pool.fd;
	s->arg.plain.size = command->size;
	if (command->prepare)
		command->prepare(s);
}

long play_scene(struct scene *s, const struct command *command)
{
	long result = call(s->fd, command->number, &s->arg);

	if (command->number == PINPOOL_IOC_KEYS && result == 1)
		return s->memory.entry.result;
	return result;
}

static int next_fd(void)
{
	int fd = ok(sys(dup(STDOUT_FILENO)));

	close(fd);
	return fd;
}

/* Also closes what was opened since the scene was. */
void close_scene(struct scene *s)
{
	int fd;

	if (s->anchor)
		munmap(s->anchor, PAGE);
	for (fd = s->pool.file + 1; fd < s->pool.file + 8; fd++)
		close(fd);
	drop_pool(&s->pool);
	eventually(!module_info().pools);
	if (!geteuid())
		remove_all_quotas();
	become(s->user);
}

void take_snapshot(struct scene *s, struct snapshot *shot)
{
	struct pollfd events = { .fd = s->pool.fd, .events = POLLIN };
	int fd = s->pool.fd;
	__u64 accounts[4];
	size_t i;

	memset(shot, 0, sizeof(*shot));
	shot->info = module_info();
	ok(list(fd, POOLS, shot->pool, .pool = s->pool.id));
	ok(list(fd, MEMBERS, shot->members));
	ok(list(fd, BUFFERS, shot->buffers));
	ok(list(fd, TICKETS, shot->tickets));
	ok(list(fd, LABELS, shot->labels));
	ok(list(fd, CACHE, shot->cache));
	ok(list(fd, LOCKS, shot->lock));
	ok(list(fd, QUOTAS, shot->quotas));
	shot->accounts = ok(list(fd, ACCOUNTS, accounts));
	shot->next_fd = next_fd();
	shot->readable = poll(&events, 1, 0);

	/* A pool keeps the last object of a kind that was freed, as a spare. */
	shot->info.user_kernel_bytes = 0;
	shot->info.top_kernel_bytes = 0;

	/* These change by themselves. */
	shot->info.free_bytes = 0;
	shot->pool[0].age_ms = 0;
	shot->lock[0].held_ms = 0;
	for (i = 0; i < ARRAY_SIZE(shot->members); i++) {
		shot->members[i].age_ms = 0;
		shot->members[i].heartbeat_ms = 0;
	}
	for (i = 0; i < ARRAY_SIZE(shot->tickets); i++)
		shot->tickets[i].age_ms = 0;
}

bool scene_matches(struct scene *s, const struct snapshot *snapshot)
{
	struct snapshot now;

	take_snapshot(s, &now);
	return !memcmp(&now, snapshot, sizeof(now));
}
