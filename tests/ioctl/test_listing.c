// SPDX-License-Identifier: MIT
/* What can be seen from outside: INFO, LIST, fdinfo and tracepoints. */
#include "actors.h"
#include "machine.h"

#define TRACING "/sys/kernel/tracing/"
#define KINDS (PINPOOL_LIST_CACHE + 1)

/* A pool with a record of every kind but waiters. */
struct busy_pool {
	struct pool pool;
	struct pinpool_extent first;
	struct pinpool_extent second;
	struct pinpool_ioc_send ticket;
	__u64 reader;
};

static void make_busy_pool(struct busy_pool *busy)
{
	int fd, reader;

	make_small_pool(&busy->pool);
	fd = busy->pool.fd;
	reader = join(&busy->pool, PINPOOL_JOIN_READ_ONLY);
	busy->reader = self_of(reader).member;
	busy->first = alloc(fd, 100);
	busy->second = alloc(fd, 1000);
	ok(hold(reader, busy->second.buffer));
	ok(hold(reader, busy->second.buffer));
	busy->ticket = send_buffer(fd, busy->second.buffer, busy->reader, 0);
	ok(set_label(fd, "weights", busy->second.buffer, 0));
	take_lock(fd, 5);
}

/* The sizes that sysfs has, each of which is a power of two. */
static __u64 hugetlb_sizes(void)
{
	__u64 size, sizes = 0;
	char path[64];

	for (size = PAGE; size <= 64 * GIB; size *= 2) {
		snprintf(path, sizeof(path),
			 "/sys/kernel/mm/hugepages/hugepages-%llukB",
			 size / KIB);
		sizes |= access(path, F_OK) ? 0 : size;
	}
	return sizes;
}

TEST(info_describes_the_machine_and_counts_what_exists)
{
	struct pinpool_ioc_info info;
	struct busy_pool busy;

	make_busy_pool(&busy);
	info = module_info();
	expect(info.features,
	       (2 * PINPOOL_FEATURE_ANCHOR - 1) | PINPOOL_FEATURE_CONTAINERS |
		       PINPOOL_FEATURE_CACHE | PINPOOL_FEATURE_EVICT);
	expect(info.hugetlb_shifts, hugetlb_sizes());
	expect(1L << info.base_shift, sysconf(_SC_PAGESIZE));
	expect(info.bytes, SMALL_POOL);
	expect(info.pools, 1);
	expect(info.members, 2);
	expect(info.buffers, 2);
	expect(info.tickets, 1);
	assert_in_range(info.free_bytes, 1, info.max_user_bytes - SMALL_POOL);
}

TEST(members_are_listed_with_what_they_hold)
{
	struct pinpool_member_rec members[3];
	struct pinpool_buffer_rec buffers[3];
	struct busy_pool busy;

	make_busy_pool(&busy);
	expect(list(busy.pool.fd, MEMBERS, members), 2);
	expect(members[0].pid, getpid());
	expect(members[0].uid, TESTER_UID);
	assert_string_equal(members[0].comm, "test_listing");
	expect(members[0].buffers, 2);
	expect(members[0].bytes, 1100);
	expect(members[0].locks, 1);
	expect(members[0].tickets, 0);
	expect(members[1].state, PINPOOL_MEMBER_READ_ONLY);
	expect(members[1].bytes, 1000);
	expect(members[1].tickets, 1);

	expect(list(busy.pool.fd, BUFFERS, buffers, .member = busy.reader), 1);
	expect(buffers[0].id, busy.second.buffer);
	expect(buffers[0].offset, busy.second.offset);
	expect(buffers[0].length, 1000);
	expect(buffers[0].refs, 4);
	expect(buffers[0].held, 2);
	expect(list(busy.pool.fd, BUFFERS, buffers, .member = ~0ULL), -ESRCH);
}

TEST(tickets_labels_and_locks_are_listed)
{
	struct pinpool_ticket_rec tickets[2];
	struct pinpool_label_rec labels[2];
	struct pinpool_lock_rec locks[2];
	struct busy_pool busy;

	make_busy_pool(&busy);
	expect(list(busy.pool.fd, TICKETS, tickets), 1);
	expect(tickets[0].id, busy.ticket.ticket);
	expect(tickets[0].buffer, busy.second.buffer);
	expect(tickets[0].sender, busy.pool.self.member);
	expect(tickets[0].to, busy.reader);
	expect(tickets[0].expires_ms, 0);

	expect(list(busy.pool.fd, LABELS, labels), 1);
	expect(labels[0].length, 1000);
	assert_string_equal(labels[0].name, "weights");

	expect(list(busy.pool.fd, LOCKS, locks), 1);
	expect(locks[0].id, 5);
	expect(locks[0].holder, busy.pool.self.member);
	expect(locks[0].sequence, 1);
}

TEST(no_record_holds_a_secret_or_a_key)
{
	const struct pinpool_ioc_self *self;
	static char records[8][512];
	struct busy_pool busy;
	__u32 kind;

	make_busy_pool(&busy);
	self = &busy.pool.self;
	for (kind = 0; kind < KINDS; kind++) {
		ok(ioc(busy.pool.fd, list, .kind = kind, .count = 8,
		       .records = (uintptr_t)records, .stride = 512));
		assert_null(
			memmem(records, sizeof(records), self->secret_ro, 8));
		assert_null(
			memmem(records, sizeof(records), self->secret_rw, 8));
		assert_null(
			memmem(records, sizeof(records), &busy.ticket.key, 8));
	}
}

TEST(a_long_listing_comes_in_order_and_whole)
{
	static __u64 ids[1001], listed[1001];
	struct pool pool;
	int i;

	make_small_pool(&pool);
	for (i = 0; i < 1000; i++)
		ids[i] = alloc(pool.fd, 1).buffer;
	expect(list(pool.fd, BUFFERS, listed), 1000);
	assert_memory_equal(listed, ids, sizeof(ids));
	expect(list(pool.fd, BUFFERS, listed, .member = pool.self.member,
		    .start = ids[900]),
	       100);
	expect(list(pool.fd, BUFFERS, listed, .start = ~0ULL), 0);
}

TEST(records_are_cut_or_padded_to_the_stride)
{
	const size_t size = sizeof(struct pinpool_buffer_rec);
	struct pinpool_ioc_list arg;
	struct busy_pool busy;
	char records[2][4096];

	make_busy_pool(&busy);
	memset(records, 0xa5, sizeof(records));
	arg = ARG(list, .kind = PINPOOL_LIST_BUFFERS, .count = 1, .stride = 8,
		  .records = (uintptr_t)records);
	expect(call(busy.pool.fd, PINPOOL_IOC_LIST, &arg), 1);
	assert_true(all_bytes_are(records[0] + 8, 4096 - 8, 0xa5));
	arg.stride = 4096;
	expect(call(busy.pool.fd, PINPOOL_IOC_LIST, &arg), 1);
	assert_true(all_bytes_are(records[0] + size, 4096 - size, 0));
	assert_true(all_bytes_are(records[1], 4096, 0xa5));
}

TEST(a_malformed_listing_is_refused)
{
	struct pool pool;
	__u64 ids[1];

	make_small_pool(&pool);
	expect(ioc(pool.fd, list, .count = 1, .stride = 7), -EINVAL);
	expect(ioc(pool.fd, list, .count = 1, .stride = 4097), -EINVAL);
	expect(ioc(pool.fd, list, .count = 1, .stride = 8, .kind = KINDS),
	       -EINVAL);
	expect(ioc(pool.fd, list, .count = ~0U, .stride = 4096), -EFAULT);
	expect(list(pool.fd, LOCKS, ids, .member = pool.self.member), -EINVAL);
	expect(list(pool.fd, ACCOUNTS, ids, .pool = pool.id), -EINVAL);
	expect(list(pool.fd, MEMBERS, ids, .pool = ~0ULL), -ESTALE);
	expect(list(open_device(), MEMBERS, ids), -ENOTCONN);
}

TEST(a_caller_sees_what_it_owns_or_has_joined_and_root_sees_all)
{
	int fd = open_device(), member;
	struct pool mine, theirs;
	__u64 ids[3];
	__u32 kind;

	make_small_pool(&mine);
	become(STRANGER_UID);
	make_small_pool(&theirs);
	become(TESTER_UID);
	expect(list(fd, POOLS, ids), 1);
	expect(ids[0], mine.id);
	expect(list(fd, MEMBERS, ids, .pool = mine.id), 1);
	for (kind = 0; kind < PINPOOL_LIST_ACCOUNTS; kind++)
		expect(ioc(fd, list, .kind = kind, .pool = theirs.id,
			   .count = 1, .stride = 8, .records = (uintptr_t)ids),
		       -EPERM);

	member = join(&theirs, PINPOOL_JOIN_READ_ONLY);
	expect(list(member, POOLS, ids), 2);
	expect(list(member, MEMBERS, ids, .pool = theirs.id), 2);
	become(0);
	expect(list(fd, POOLS, ids), 2);
	expect(list(fd, MEMBERS, ids, .pool = theirs.id), 2);
}

TEST(fdinfo_shows_what_a_member_holds)
{
	struct busy_pool busy;
	char path[64];

	make_busy_pool(&busy);
	send_buffer(busy.pool.fd, busy.first.buffer, 0, 0);
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", busy.pool.fd);
	expect(file_field(path, "pinpool-pool"), busy.pool.id);
	expect(file_field(path, "pinpool-member"), busy.pool.self.member);
	expect(file_field(path, "pinpool-buffers"), 2);
	expect(file_field(path, "pinpool-bytes"), 1100);
	expect(file_field(path, "pinpool-tickets"), 1);
	expect(file_field(path, "pinpool-locks"), 1);

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", open_device());
	assert_true(file_field(path, "flags"));
}

TEST(tracepoints_follow_a_pools_life)
{
	static const char *const events[] = {
		" pinpool_grow: ", " pinpool_alloc: ", " pinpool_free: ",
		" pinpool_member_exit: "
	};
	char trace[8192], id[32];
	const char *at;
	struct pool pool;
	size_t i;

	if (access(TRACING, F_OK) && errno == ENOENT)
		skip_test("the kernel has no tracing");
	put(TRACING "trace", "\n");
	put(TRACING "events/pinpool/enable", "1");
	make_small_pool(&pool);
	ok(release(pool.fd, alloc(pool.fd, 12345).buffer));
	drop_pool(&pool);
	put(TRACING "events/pinpool/enable", "0");

	snprintf(id, sizeof(id), "pool=%llu ", pool.id);
	become(0);
	at = get_text(TRACING "trace", trace, sizeof(trace));
	for (i = 0; i < ARRAY_SIZE(events); i++) {
		at = strstr(at, events[i]);
		if (!at)
			fail_msg("no%sin its place in: %s", events[i], trace);
		assert_memory_equal(at + strlen(events[i]), id, strlen(id));
	}
	assert_non_null(strstr(trace, "12345"));
}
