// SPDX-License-Identifier: MIT
/* Many buffers in one call. */
#include "actors.h"

#define BATCH(type, array)                                                \
	ARG(batch, .command = command_##type, .args = (uintptr_t)(array), \
	    .count = ARRAY_SIZE(array), .stride = sizeof((array)[0]))
#define run_batch(fd, type, array) \
	call(fd, PINPOOL_IOC_BATCH, &BATCH(type, array))

TEST(a_full_batch_goes_through_every_step_of_a_buffers_life)
{
	static struct pinpool_ioc_alloc allocs[PINPOOL_BATCH_MAX];
	static struct pinpool_ioc_hold holds[PINPOOL_BATCH_MAX];
	static struct pinpool_ioc_send sends[PINPOOL_BATCH_MAX];
	static struct pinpool_ioc_claim claims[PINPOOL_BATCH_MAX];
	static struct pinpool_ioc_revoke revokes[PINPOOL_BATCH_MAX];
	static struct pinpool_ioc_release releases[PINPOOL_BATCH_MAX];
	const long count = PINPOOL_BATCH_MAX;
	struct pool pool;
	int i, other;

	make_small_pool(&pool);
	other = join(&pool, PINPOOL_JOIN_READ_ONLY);
	for (i = 0; i < count; i++)
		allocs[i] = ARG(alloc, .length = 1 + i % PINPOOL_MIN_ALIGN);
	expect(run_batch(pool.fd, alloc, allocs), count);
	for (i = 0; i < count; i++) {
		holds[i] = ARG(hold, .buffer = allocs[i].extent.buffer);
		releases[i] = ARG(release, .buffer = holds[i].buffer);
		sends[i] = ARG(send, .buffer = holds[i].buffer,
			       .flags = PINPOOL_SEND_MOVE);
	}

	expect(run_batch(pool.fd, hold, holds), count);
	expect(run_batch(pool.fd, send, sends), count);
	for (i = 0; i < count; i++)
		revokes[i] = ARG(revoke, .ticket = sends[i].ticket);
	expect(run_batch(pool.fd, revoke, revokes), count);

	expect(run_batch(pool.fd, send, sends), count);
	for (i = 0; i < count; i++)
		claims[i] = ARG(claim, .ticket = sends[i].ticket,
				.key = sends[i].key);
	expect(run_batch(other, claim, claims), count);
	for (i = 0; i < count; i++)
		assert_memory_equal(&claims[i].extent, &allocs[i].extent,
				    sizeof(claims[i].extent));
	expect(run_batch(other, release, releases), count);
	expect(pool_rec(pool.fd).buffers, 0);
}

TEST(a_batch_stops_at_its_first_failure)
{
	struct pinpool_ioc_alloc allocs[] = {
		ARG(alloc, .length = SMALL_POOL / 2 + 1),
		ARG(alloc, .length = SMALL_POOL / 2),
		ARG(alloc, .length = 1),
	};
	struct pool pool;

	make_small_pool(&pool);
	expect(run_batch(pool.fd, alloc, allocs), 1);
	expect(run_batch(pool.fd, alloc, allocs), -ENOSPC);
	expect(pool_rec(pool.fd).buffers, 1);
}

TEST(a_batch_that_runs_off_its_memory_keeps_only_what_it_reported)
{
	char *page = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct pinpool_ioc_alloc *allocs = (void *)(page + PAGE);
	struct pool pool;

	make_small_pool(&pool);
	allocs[-1] = ARG(alloc, .length = 1);
	allocs[0] = allocs[-1];
	ok(sys(mprotect(allocs, PAGE, PROT_READ)));
	expect(ioc(pool.fd, batch, .command = PINPOOL_IOC_ALLOC,
		   .args = (uintptr_t)(allocs - 1), .count = 2,
		   .stride = sizeof(*allocs)),
	       1);
	expect(pool_rec(pool.fd).buffers, 1);
}

TEST(a_batch_leaves_the_bytes_between_its_arguments_alone)
{
	struct {
		struct pinpool_ioc_alloc arg;
		char mine[24];
	} spaced[2];
	struct pool pool;

	make_small_pool(&pool);
	memset(spaced, 0xa5, sizeof(spaced));
	spaced[0].arg = ARG(alloc, .length = 1);
	spaced[1].arg = ARG(alloc, .length = 2);
	expect(run_batch(pool.fd, alloc, spaced), 2);
	expect(spaced[1].arg.extent.length, 2);
	assert_true(
		all_bytes_are(spaced[0].mine, sizeof(spaced[0].mine), 0xa5));
}

TEST(a_batch_gives_a_read_only_member_no_more_rights)
{
	struct pinpool_ioc_alloc allocs[] = { ARG(alloc, .length = 1) };
	struct pool pool;

	make_small_pool(&pool);
	expect(run_batch(join(&pool, PINPOOL_JOIN_READ_ONLY), alloc, allocs),
	       -EROFS);
}

TEST(a_malformed_batch_is_refused)
{
	struct pinpool_ioc_alloc allocs[] = { ARG(alloc, .length = 1) };
	struct pinpool_ioc_batch bad[8];
	struct pool pool;
	size_t i;

	make_small_pool(&pool);
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = BATCH(alloc, allocs);
	bad[0].count = 0;
	bad[1].count = PINPOOL_BATCH_MAX + 1;
	bad[2].stride = 0;
	bad[3].stride = sizeof(allocs[0]) - 8;
	bad[4].stride = 4097;
	bad[5].command = PINPOOL_IOC_BATCH;
	bad[6].command = PINPOOL_IOC_GROW;
	bad[7].command = 0;
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		expect(call(pool.fd, PINPOOL_IOC_BATCH, &bad[i]), -EINVAL);
	expect(pool_rec(pool.fd).buffers, 0);
}

TEST(an_interrupted_batch_reports_what_it_did)
{
	struct pinpool_ioc_alloc allocs[] = {
		ARG(alloc, .length = SMALL_POOL),
		ARG(alloc, .length = 1, .deadline = FOREVER),
	};
	struct pinpool_ioc_batch arg = BATCH(alloc, allocs);
	struct pending waiter;
	struct pool pool;

	make_small_pool(&pool);
	start_wait(&waiter, pool.fd, PINPOOL_IOC_BATCH, &arg);
	expect(interrupt_call(&waiter), 1);
}
