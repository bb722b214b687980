// SPDX-License-Identifier: MIT
/* Arguments that mostly make sense, with a few bytes that do not. */
#include "fuzz.h"

#define ANY(f, array) ((array)[below(f, ARRAY_SIZE(array))])

static __u64 edge_value(struct fuzzer *f)
{
	__u64 power = 1ULL << below(f, 64);

	return (one_in(f, 2) ? power : -power) + below(f, 3) - 1;
}

static __u64 any_length(struct fuzzer *f)
{
	return one_in(f, 8) ? 0 : below(f, 1ULL << below(f, 17));
}

/* A wait for ever ends at the thread's next timer signal. */
static __u64 any_deadline(struct fuzzer *f)
{
	if (!one_in(f, 40))
		return 0;
	return one_in(f, 8) ? FOREVER : monotonic_ns() + below(f, NS_PER_MS);
}

/* One member that does not follow keeps its pool's segments as they are. */
static __u32 following(struct fuzzer *f, __u32 flag)
{
	return one_in(f, 10) ? 0 : flag;
}

static void invent_create(struct fuzzer *f, struct pinpool_ioc_create *arg)
{
	arg->backing = one_in(f, 4) ? below(f, 2) : PINPOOL_BACKING_BASE;
	arg->page_shift = arg->backing == PINPOOL_BACKING_HUGETLB ? 21 : 0;
	arg->max_size = 1 + below(f, WINDOW);
	arg->numa = below(f, 4);
	arg->grace_ms = 1 + below(f, 20);
	arg->trim_ms = below(f, 2);
	arg->trim_keep = below(f, 16 * PAGE);
	arg->flags |= following(f, PINPOOL_CREATE_FOLLOW);
}

/* A quota of nothing would keep the other calls from succeeding for long. */
static __u64 any_quota(struct fuzzer *f)
{
	return one_in(f, 2) ? PINPOOL_NO_QUOTA : MIB + below(f, 16 * MIB);
}

static void invent_quota(struct fuzzer *f, struct pinpool_ioc_quota *arg)
{
	static const char *const paths[] = {
		"/", "/ioctl-test", "/ioctl-test/", "/ioctl", "/a/../b", ""
	};

	arg->max_bytes = any_quota(f);
	arg->max_persistent_bytes = any_quota(f);
	strcpy(arg->cgroup, ANY(f, paths));
}

static void invent_batch(struct fuzzer *f, struct pinpool_ioc_batch *arg)
{
	static const unsigned long batched[] = {
		PINPOOL_IOC_ALLOC, PINPOOL_IOC_HOLD,  PINPOOL_IOC_RELEASE,
		PINPOOL_IOC_SEND,  PINPOOL_IOC_CLAIM, PINPOOL_IOC_REVOKE,
	};
	union argument *items = (void *)f->scratch;
	__u32 i;

	arg->command = ANY(f, batched);
	arg->count = 1 + below(f, 4);
	arg->stride = sizeof(*items);
	for (i = 0; i < arg->count; i++)
		invent_argument(f, find_command(arg->command), &items[i]);
}

/* Keys are prefixes of this, so that a few of them come up again and again. */
static const char key_bytes[PINPOOL_KEY_MAX];

static void invent_entry(struct fuzzer *f, struct pinpool_keys_entry *entry)
{
	entry->key = one_in(f, 60) ? 0 : (uintptr_t)key_bytes;
	entry->key_size = one_in(f, 30) ? edge_value(f) : 15 * below(f, 18);
	entry->extent.buffer = ANY(f, f->rumours->buffers);
	entry->extent.length = one_in(f, 30) ? edge_value(f) :
					       any_length(f) << below(f, 3);
}

static void invent_keys(struct fuzzer *f, struct pinpool_ioc_keys *arg)
{
	struct pinpool_keys_entry *entries = (void *)f->scratch;
	__u32 i;

	arg->op = one_in(f, 4) ? PINPOOL_KEYS_RESERVE : below(f, KEY_OPS);
	arg->count = 1 + below(f, 4);
	for (i = 0; i < arg->count; i++)
		invent_entry(f, &entries[i]);
}

static void invent_fields(struct fuzzer *f, unsigned long number,
			  union argument *arg)
{
	const struct pinpool_ioc_self *pool = &ANY(f, f->board->pools).self;
	const struct pinpool_ioc_send *ticket = &ANY(f, f->rumours->tickets);
	__u64 buffer = ANY(f, f->rumours->buffers);

	switch (number) {
	case PINPOOL_IOC_LIST:
		arg->list.kind = below(f, PINPOOL_LIST_CACHE + 1);
		arg->list.count = below(f, 40);
		arg->list.pool = one_in(f, 2) ? pool->pool : 0;
		arg->list.member = one_in(f, 8) ? ANY(f, f->rumours->members) :
						  0;
		arg->list.stride = 8 + below(f, 512);
		break;
	case PINPOOL_IOC_CREATE:
		invent_create(f, &arg->create);
		break;
	case PINPOOL_IOC_JOIN:
		arg->join.pool = pool->pool;
		memcpy(arg->join.secret,
		       one_in(f, 8) ? pool->secret_ro : pool->secret_rw,
		       PINPOOL_SECRET_SIZE);
		/* fallthrough */
	case PINPOOL_IOC_REJOIN:
		arg->plain.flags |= following(f, PINPOOL_JOIN_FOLLOW);
		break;
	case PINPOOL_IOC_GROW:
		arg->grow.target = one_in(f, 200) ? WINDOW :
						    8 * PAGE * below(f, 8);
		break;
	case PINPOOL_IOC_SHRINK:
		arg->shrink.target = below(f, 64 * PAGE);
		break;
	case PINPOOL_IOC_TRIM:
		arg->trim.pool = one_in(f, 4) ? pool->pool :
						f->rumours->self.pool;
		arg->trim.keep = any_length(f);
		break;
	case PINPOOL_IOC_ALLOC:
		arg->alloc.length = any_length(f);
		arg->alloc.align = 1ULL << below(f, 16) >> 1;
		arg->alloc.deadline = any_deadline(f);
		arg->alloc.total = one_in(f, 8) ? any_length(f) : 0;
		break;
	case PINPOOL_IOC_HOLD:
		arg->hold.buffer = buffer;
		break;
	case PINPOOL_IOC_RELEASE:
		arg->release.buffer = buffer;
		break;
	case PINPOOL_IOC_RESIZE:
		arg->resize.buffer = buffer;
		arg->resize.length = any_length(f);
		break;
	case PINPOOL_IOC_SEND:
		arg->send.buffer = buffer;
		arg->send.to = one_in(f, 3) ? ANY(f, f->rumours->members) : 0;
		break;
	case PINPOOL_IOC_CLAIM:
		arg->claim.ticket = ticket->ticket;
		arg->claim.key = ticket->key;
		arg->claim.limit = one_in(f, 4) ? below(f, 1 << 20) : 0;
		break;
	case PINPOOL_IOC_REVOKE:
		arg->revoke.ticket = ticket->ticket;
		break;
	case PINPOOL_IOC_BATCH:
		invent_batch(f, &arg->batch);
		break;
	case PINPOOL_IOC_LABEL:
		arg->label.buffer = one_in(f, 4) ? 0 : buffer;
		arg->label.name[0] = 'a' + below(f, 6);
		break;
	case PINPOOL_IOC_LOOKUP:
		arg->lookup.name[0] = 'a' + below(f, 6);
		break;
	case PINPOOL_IOC_PERSIST:
		arg->persist.idle_limit_ms = below(f, 20);
		break;
	case PINPOOL_IOC_REMOVE:
		arg->remove.pool = pool->pool;
		break;
	case PINPOOL_IOC_LOCK:
		arg->lock.lock = below(f, 2);
		arg->lock.deadline = any_deadline(f);
		break;
	case PINPOOL_IOC_UNLOCK:
		arg->unlock.lock = below(f, 2);
		break;
	case PINPOOL_IOC_RESUME:
		arg->resume.anchor = (uintptr_t)f->anchor;
		break;
	case PINPOOL_IOC_QUOTA:
		invent_quota(f, &arg->quota);
		break;
	case PINPOOL_IOC_CACHE:
		arg->cache.tag[0] = one_in(f, 8);
		break;
	case PINPOOL_IOC_KEYS:
		invent_keys(f, &arg->keys);
		break;
	case PINPOOL_IOC_EVENT:
		arg->event.deadline = any_deadline(f);
		break;
	}
}

/* After the mutation, so that the module never writes over the fuzzer. */
static void aim_pointers(struct fuzzer *f, unsigned long number,
			 union argument *arg)
{
	__u64 memory = (uintptr_t)f->scratch;

	if (one_in(f, 30))
		memory += SCRATCH - below(f, 64);
	if (number == PINPOOL_IOC_LIST)
		arg->list.records = memory;
	if (number == PINPOOL_IOC_BATCH)
		arg->batch.args = memory;
	if (number == PINPOOL_IOC_KEYS)
		arg->keys.entries = memory;
	if (number == PINPOOL_IOC_GROW)
		arg->grow.addr = (uintptr_t)f->window + one_in(f, 30) * PAGE;
}

void invent_argument(struct fuzzer *f, const struct command *command,
		     union argument *arg)
{
	__u64 edge = edge_value(f);

	memset(arg, 0, sizeof(*arg));
	arg->plain.size = command->size;
	if (one_in(f, 4))
		arg->plain.flags = below(f, 16) & command->flags;
	invent_fields(f, command->number, arg);
	if (one_in(f, 16))
		memcpy(arg->bytes + 4 * below(f, command->size / 4), &edge,
		       one_in(f, 2) ? 4 : 8);
	aim_pointers(f, command->number, arg);
}

static void learn_extent(struct fuzzer *f, const struct pinpool_extent *extent)
{
	assert_true(extent->buffer);
	expect(extent->offset % PINPOOL_MIN_ALIGN, 0);
	assert_true(extent->segment_start <= extent->offset);
	assert_true(extent->offset + extent->length <= extent->segment_end);
	ANY(f, f->rumours->buffers) = extent->buffer;
}

bool is_documented(long error)
{
	static const int errors[] = {
		E2BIG,	      EBUSY,	ECANCELED,  EDQUOT, EEXIST,
		EFAULT,	      EFBIG,	EINTR,	    EINVAL, EISCONN,
		EKEYREJECTED, ENOBUFS,	ENODEV,	    ENOENT, ENOMEM,
		ENOSPC,	      ENOTCONN, EOPNOTSUPP, EPERM,  EROFS,
		ESRCH,	      ESTALE,	ETIMEDOUT,  ENXIO,  ENODATA,
		EINPROGRESS,
	};
	size_t i;

	for (i = 0; i < ARRAY_SIZE(errors); i++)
		if (errors[i] == -error)
			return true;
	return false;
}

static void learn_entries(struct fuzzer *f, const struct pinpool_ioc_keys *arg,
			  long done)
{
	struct pinpool_keys_entry entry;
	long i;

	assert_in_range(done, 1, arg->count);
	for (i = 0; i < done; i++) {
		/* The array may be misaligned. */
		memcpy(&entry,
		       (char *)(uintptr_t)arg->entries + i * sizeof(entry),
		       sizeof(entry));
		if (entry.result) {
			assert_true(is_documented(entry.result));
			continue;
		}
		f->board->entries[arg->op]++;
		if (arg->op == PINPOOL_KEYS_GET ||
		    arg->op == PINPOOL_KEYS_RESERVE)
			learn_extent(f, &entry.extent);
	}
}

void learn_from_reply(struct fuzzer *f, const struct command *command,
		      const union argument *arg, long result)
{
	switch (command->number) {
	case PINPOOL_IOC_KEYS:
		learn_entries(f, &arg->keys, result);
		break;
	case PINPOOL_IOC_ALLOC:
		expect(arg->alloc.extent.length, arg->alloc.length);
		expect(arg->alloc.extent.offset % (arg->alloc.align ?: 1), 0);
		/* fallthrough */
	case PINPOOL_IOC_HOLD:
	case PINPOOL_IOC_RESIZE:
	case PINPOOL_IOC_CLAIM:
	case PINPOOL_IOC_LOOKUP:
		learn_extent(f, (const void *)(arg->bytes + command->reply));
		break;
	case PINPOOL_IOC_TRIM:
		expect(arg->trim.freed % PAGE, 0);
		f->board->trims += !!arg->trim.freed;
		break;
	case PINPOOL_IOC_SEND:
		ANY(f, f->rumours->tickets) = arg->send;
		break;
	}
}
