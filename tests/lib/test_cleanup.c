// SPDX-License-Identifier: MIT
/*
 * A call that fails leaves no buffer, ticket or reference behind. This program
 * is linked with the library's objects, so that it can wrap their calls to libc.
 * A leaked reference on a pool shows as a descriptor that is never closed.
 */
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

#include "base/ticket.h"
#include "pools.h"

#define COUNT 3
#define MANY 256
#define REPEATS 256

/* If it is not zero, the wrapped calls fail from that one on. */
static _Thread_local unsigned int countdown;
static bool fired;

/* If set, this thread's next mprotect() posts the first and awaits the second. */
static _Thread_local sem_t *pause_with;

static bool should_fail(void)
{
	if (countdown != 1) {
		countdown -= !!countdown;
		return false;
	}
	fired = true;
	errno = ENOMEM;
	return true;
}

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
int __real_fallocate(int fd, int mode, off_t offset, off_t length);
int __real_mprotect(void *start, size_t length, int access);

/* With a sanitizer, the linker wants to offer these to shared libraries too. */
#pragma GCC visibility push(default)

void *__wrap_malloc(size_t size)
{
	return should_fail() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return should_fail() ? NULL : __real_calloc(count, size);
}

int __wrap_fallocate(int fd, int mode, off_t offset, off_t length)
{
	return should_fail() ? -1 : __real_fallocate(fd, mode, offset, length);
}

int __wrap_mprotect(void *start, size_t length, int access)
{
	if (pause_with) {
		sem_post(&pause_with[0]);
		sem_wait(&pause_with[1]);
		pause_with = NULL;
	}
	return should_fail() ? -1 : __real_mprotect(start, length, access);
}

#pragma GCC visibility pop

static unsigned int nth, fds;

/* Evaluates @call with the sweep's current failure armed. */
#define disturbed(call)                  \
	({                               \
		__typeof__(call) result; \
                                         \
		countdown = nth;         \
		result = (call);         \
		countdown = 0;           \
		result;                  \
	})

static int note_fds(void **state UNUSED)
{
	fds = count_fds();
	return 0;
}

static void assert_no_pool_is_left(void)
{
	pinpool_flush();
	assert_int_equal(count_fds(), fds);
}

/* Runs @round with its wrapped calls failing from the first, the second, ... */
static void sweep(void (*round)(void))
{
	nth = 0;
	do {
		nth++;
		fired = false;
		round();
		assert_no_pool_is_left();
	} while (fired);
	assert_true(nth > 1);
}

static struct pinpool *growing_pool(void)
{
	return create(OPTS(.max_size = 8 * MIB, .pages = PINPOOL_PAGES_BASE));
}

static void allocate_several(void)
{
	const size_t lens[COUNT] = { 1, 4096, 100 };
	struct pinpool_buf *bufs[COUNT] = { 0 }, *none[COUNT] = { 0 };
	struct pinpool *pool = growing_pool();

	if (disturbed(pinpool_alloc_many(pool, lens, COUNT, 0, 0, 0, bufs))) {
		assert_int_equal(errno, ENOMEM);
		assert_memory_equal(bufs, none, sizeof(bufs));
	} else {
		pinpool_release_many(bufs, COUNT);
	}
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void a_failed_allocation_holds_nothing(void **state UNUSED)
{
	sweep(allocate_several);
}

/* So many tickets that memfd's tables have to grow part of the way through. */
static void send_many(void)
{
	struct pinpool *pool = growing_pool();
	struct pinpool_buf *buf = alloc(pool, 1), *bufs[MANY];
	struct pinpool_ticket tickets[MANY];
	size_t i;
	int err;

	for (i = 0; i < MANY; i++)
		bufs[i] = buf;
	err = disturbed(pinpool_send_many(bufs, MANY, 0,
					  PINPOOL_KEEP | PINPOOL_NO_GRACE,
					  tickets));
	assert_int_equal(stats_of(pool).tickets, err ? 0 : MANY);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void a_failed_send_leaves_no_ticket(void **state UNUSED)
{
	sweep(send_many);
}

static void grow_and_send(struct child *parent, void *pool)
{
	size_t i;

	for (i = 0; i < COUNT; i++)
		send_to(parent, filled(pool, MIB, (int)i + 1), 0,
			PINPOOL_NO_GRACE);
	child_await(parent);
}

/* The buffers lie in memory that the claimer has yet to map. */
static void claim_several(void)
{
	struct pinpool *pool = growing_pool();
	struct pinpool_ticket tickets[COUNT];
	struct pinpool_buf *bufs[COUNT];
	struct child sender;
	int claimed, rest, i;

	child_start(&sender, grow_and_send, pool);
	child_read(&sender, tickets, sizeof(tickets));
	claimed = disturbed(pinpool_claim_many(tickets, COUNT, 0, bufs));
	if (claimed < COUNT)
		assert_int_equal(errno, ENOMEM);
	claimed = claimed < 0 ? 0 : claimed;
	rest = COUNT - claimed;
	assert_int_equal(stats_of(pool).tickets, rest);
	assert_int_equal(pinpool_claim_many(tickets + claimed, rest, 0,
					    bufs + claimed),
			 rest);
	child_kill(&sender);
	for (i = 0; i < COUNT; i++)
		assert_true(is_all(bufs[i], i + 1));
	pinpool_release_many(bufs, COUNT);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

static void a_failed_claim_gives_its_cause_and_loses_nothing(void **state UNUSED)
{
	sweep(claim_several);
}

static void make_a_growable_buffer(void)
{
	pinpool_release(disturbed(pinpool_alloc_growable(MIB, 0, NULL)));
}

static void a_growable_buffer_takes_its_pool_with_it(void **state UNUSED)
{
	sweep(make_a_growable_buffer);
}

static int cancel_if(uint64_t done UNUSED, uint64_t total UNUSED, void *wanted)
{
	return *(bool *)wanted;
}

static void a_cancelled_growth_keeps_no_buffer_or_access(void **state UNUSED)
{
	const size_t lens[] = { MIB / 2, MIB };
	struct pinpool_buf *bufs[2];
	struct pinpool *pool;
	bool cancel = false;

	pool = create(OPTS(.size = MIB, .max_size = 8 * MIB,
			   .pages = PINPOOL_PAGES_BASE, .progress = cancel_if,
			   .progress_arg = &cancel));
	cancel = true;
	assert_fails(pinpool_alloc_many(pool, lens, 2, 0, 0, 0, bufs),
		     ECANCELED, "cancelled");
	assert_int_equal(stats_of(pool).buffers, 0);
	/* All that is past the end is one mapping again, with no access. */
	assert_int_equal(smaps((char *)pinpool_base(pool) + MIB, 1, "Size"),
			 7 * MIB);
	pinpool_close(pool);
}

static struct pinpool_ticket with_wrong_secret(struct pinpool_ticket ticket)
{
	struct pp_ticket fields;

	assert_ok(pp_ticket_decode(&ticket, &fields));
	fields.secret[0] ^= 1;
	pp_ticket_encode(&fields, &ticket);
	return ticket;
}

static void a_wrong_secret_does_not_keep_the_pool(void **state UNUSED)
{
	struct pinpool_buf *buf = pinpool_alloc_big(1, NULL);
	struct pinpool_ticket ticket;

	assert_ok(pinpool_share(buf, 0, &ticket));
	ticket = with_wrong_secret(ticket);
	assert_refused(pinpool_claim(&ticket, 0), EKEYREJECTED, "secret");
	assert_refused(pinpool_join(&ticket, NULL), EKEYREJECTED, "secret");
	pinpool_release(buf);
	assert_no_pool_is_left();
}

static void refuse_a_join_and_two_pools(const struct pinpool_ticket *stale)
{
	assert_refused(pinpool_join(stale, NULL), ESTALE, "no longer exists");
	assert_refused(pinpool_create(OPTS(.size = 1, .node = 1023,
					   .placement = PINPOOL_PLACE_REQUIRE)),
		       ENODEV, "no NUMA node");
	assert_refused(pinpool_create(OPTS(.size = 1, .page_size = 2,
					   .pages = PINPOOL_PAGES_HUGETLB,
					   .flags = PINPOOL_REQUIRE_PAGES)),
		       EOPNOTSUPP, "no hugetlb pages");
}

/* A connection with no pool is a descriptor on the module, and a page on memfd. */
static void a_refused_pool_leaves_no_connection(void **state UNUSED)
{
	struct pinpool *pool = growing_pool();
	struct pinpool_ticket stale;
	uint64_t mapped;
	int i;

	assert_ok(pinpool_invite(pool, 0, &stale));
	pinpool_close(pool);
	refuse_a_join_and_two_pools(&stale);
	mapped = file_field("/proc/self/status", "VmSize");
	for (i = 0; i < REPEATS; i++)
		refuse_a_join_and_two_pools(&stale);
	assert_no_pool_is_left();
	assert_true(SANITIZED || file_field("/proc/self/status", "VmSize") <
					 mapped + REPEATS / 2 * 4 * KIB);
}

static void serve_a_reader(struct child *parent, void *arg UNUSED)
{
	struct pinpool *pool = growing_pool();
	uint64_t reader;

	invite(parent, pool, PINPOOL_READ_ONLY);
	invite(parent, pool, 0);
	child_read(parent, &reader, sizeof(reader));
	send_to(parent, alloc(pool, 1), reader, PINPOOL_READ_ONLY);
	child_await(parent);
}

/* Claiming and revoking each try the writer first, and then the reader. */
static void both_memberships_of_a_process_end(void **state UNUSED)
{
	struct pinpool *reader, *writer;
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child server;
	uint64_t member;

	child_start(&server, serve_a_reader, NULL);
	reader = join_from(&server);
	writer = join_from(&server);
	assert_ptr_not_equal(reader, writer);
	member = stats_of(reader).member;
	child_write(&server, &member, sizeof(member));
	buf = claim_from(&server);
	assert_ok(pinpool_send(buf, &ticket));
	assert_ok(pinpool_revoke(&ticket));
	pinpool_close(reader);
	pinpool_close(writer);
	child_kill(&server);
	assert_no_pool_is_left();
}

static void label_and_send(struct child *parent, void *arg UNUSED)
{
	struct pinpool_buf *buf = alloc(growing_pool(), 1);

	assert_ok(pinpool_label(buf, "kept", 0));
	send_to(parent, buf, 0, 0);
	child_await(parent);
}

static void a_label_does_not_keep_the_last_guest(void **state UNUSED)
{
	struct child sender;

	child_start(&sender, label_and_send, NULL);
	pinpool_release(claim_from(&sender));
	child_kill(&sender);
	eventually(count_fds() == fds);
}

static sem_t steps[2];

static void *grow_with_a_pause(void *pool)
{
	pause_with = steps;
	return pinpool_grow(pool, MIB) ? pool : NULL;
}

static void allocate_with_growth(struct child *parent UNUSED, void *pool)
{
	alloc(pool, 2 * MIB);
}

/* The growth calls mprotect() with both of the pool's locks held. */
static void a_child_is_not_left_with_a_growth_s_locks(void **state UNUSED)
{
	struct pinpool *pool = growing_pool();
	pthread_t thread;
	void *failed;

	sem_init(&steps[0], 0, 0);
	sem_init(&steps[1], 0, 0);
	assert_int_equal(pthread_create(&thread, NULL, grow_with_a_pause, pool),
			 0);
	sem_wait(&steps[0]);
	run_in_child(allocate_with_growth, pool);
	sem_post(&steps[1]);
	pthread_join(thread, &failed);
	assert_null(failed);
	pinpool_close(pool);
}

#define test(name) cmocka_unit_test_setup(name, note_fds)

int main(void)
{
	const struct CMUnitTest tests[] = {
		test(a_failed_allocation_holds_nothing),
		test(a_failed_send_leaves_no_ticket),
		test(a_failed_claim_gives_its_cause_and_loses_nothing),
		test(a_growable_buffer_takes_its_pool_with_it),
		test(a_cancelled_growth_keeps_no_buffer_or_access),
		test(a_wrong_secret_does_not_keep_the_pool),
		test(a_refused_pool_leaves_no_connection),
		test(both_memberships_of_a_process_end),
		test(a_label_does_not_keep_the_last_guest),
		test(a_child_is_not_left_with_a_growth_s_locks),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
