// SPDX-License-Identifier: MIT
/* Pools that outlive their members. */
#include <sys/syscall.h>

#include "actors.h"
#include "machine.h"

static long remove_pool(const struct pool *pool)
{
	int fd = open_device();
	long result = ioc(fd, remove, .pool = pool->id);

	close(fd);
	return result;
}

TEST(a_persistent_pool_keeps_its_labels_and_data_after_a_kill)
{
	struct child loader;
	struct pool pool;
	int fd;

	if (in_child(&loader)) {
		make_small_pool(&pool);
		memset(pool.base, 0x5a, PAGE);
		ok(set_label(pool.fd, "done", alloc(pool.fd, PAGE).buffer, 0));
		alloc(pool.fd, PAGE);
		ok(ioc(pool.fd, persist));
		child_write(&loader, &pool, sizeof(pool));
		pause();
	}
	child_read(&loader, &pool, sizeof(pool));
	child_kill(&loader);
	expect(module_info().persistent_bytes, SMALL_POOL);

	fd = join(&pool, 0);
	assert_true(pool_rec(fd).state & PINPOOL_POOL_PERSISTENT);
	expect(pool_rec(fd).buffers, 1);
	ok(lookup(fd, "done"));
	assert_true(all_bytes_are(map_file(ok(plain(fd, PINPOOL_IOC_OPEN, 0)),
					   PAGE, PAGE, PROT_READ),
				  PAGE, 0x5a));
	ok(remove_pool(&pool));
}

TEST(a_persistent_pool_keeps_the_module_loaded)
{
	struct pool pool;

	make_small_pool(&pool);
	ok(ioc(pool.fd, persist));
	drop_pool(&pool);
	become(0);
	expect(sys(syscall(SYS_delete_module, "pinpool", O_NONBLOCK)),
	       -EWOULDBLOCK);
	ok(remove_pool(&pool));
}

TEST(a_removed_pool_serves_its_members_to_the_end)
{
	struct pool pool;

	make_small_pool(&pool);
	ok(ioc(pool.fd, persist));
	ok(ioc(pool.fd, persist));
	ok(remove_pool(&pool));
	ok(remove_pool(&pool));
	expect(module_info().persistent_bytes, 0);
	alloc(pool.fd, 1);
	drop_pool(&pool);
	eventually(!pool_exists(&pool));
	expect(remove_pool(&pool), -ESTALE);
}

TEST(only_the_owner_or_an_administrator_persists_and_removes)
{
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	become(STRANGER_UID);
	fd = join(&pool, 0);
	expect(ioc(fd, persist), -EPERM);
	become(0);
	ok(ioc(fd, persist));
	become(STRANGER_UID);
	expect(ioc(fd, remove, .pool = pool.id), -EPERM);
	expect(remove_pool(&pool), -EPERM);
	expect(module_info().persistent_bytes, SMALL_POOL);
	become(0);
	ok(remove_pool(&pool));
}

TEST(the_idle_time_runs_only_while_there_is_no_member)
{
	struct pool pool;
	__u64 earliest;

	make_small_pool(&pool);
	ok(ioc(pool.fd, persist, .idle_limit_ms = 50));
	expect(pool_rec(pool.fd).idle_limit_ms, 50);
	eventually(pool_rec(pool.fd).age_ms > 100);
	expect(pool_rec(pool.fd).idle_ms, 0);
	assert_true(pool_rec(pool.fd).state & PINPOOL_POOL_PERSISTENT);

	/* A timer may be one tick of 10 ms early. */
	earliest = in_ms(40);
	drop_pool(&pool);
	eventually(!pool_exists(&pool));
	assert_true(monotonic_ns() >= earliest);
}

TEST(persisting_again_sets_a_new_idle_time)
{
	struct pinpool_pool_rec rec[1];
	int fd = open_device();
	struct pool pool;

	make_small_pool(&pool);
	expect(ioc(pool.fd, persist, .idle_limit_ms = PINPOOL_IDLE_MAX_MS + 1),
	       -EINVAL);
	ok(ioc(pool.fd, persist, .idle_limit_ms = 1));
	ok(ioc(pool.fd, persist, .idle_limit_ms = PINPOOL_IDLE_MAX_MS));
	drop_pool(&pool);
	eventually(expect(list(fd, POOLS, rec), 1) && rec[0].idle_ms > 50);

	pool.fd = join(&pool, 0);
	ok(ioc(pool.fd, persist, .idle_limit_ms = 1));
	close(pool.fd);
	eventually(!pool_exists(&pool));
}

TEST(max_persistent_bytes_bounds_persisting_and_later_growth)
{
	struct pinpool_ioc_persist arg = ARG(persist);
	struct pool kept, refused;

	set_limit("max_persistent_bytes", SMALL_POOL + PAGE);
	make_small_pool(&kept);
	make_small_pool(&refused);
	ok(ioc(kept.fd, persist));
	expect(call(refused.fd, PINPOOL_IOC_PERSIST, &arg), -EDQUOT);
	expect(arg.shortage.cause, PINPOOL_CAUSE_MAX_PERSISTENT_BYTES);
	expect(arg.shortage.available, PAGE);
	expect(arg.shortage.limit, SMALL_POOL + PAGE);

	expect(grow(&kept, SMALL_MAX), -EDQUOT);
	expect(kept.shortage.cause, PINPOOL_CAUSE_MAX_PERSISTENT_BYTES);
	ok(grow(&kept, SMALL_POOL + PAGE));
	ok(ioc(kept.fd, shrink, .target = PAGE));
	expect(module_info().persistent_bytes, PAGE);
	ok(ioc(refused.fd, persist, .idle_limit_ms = 1));
	ok(remove_pool(&kept));
}

TEST(a_limit_of_zero_keeps_not_even_an_empty_pool)
{
	struct pool pool;

	make_pool(&pool, .max_size = PAGE);
	set_limit("max_persistent_bytes", 0);
	expect(ioc(pool.fd, persist, .idle_limit_ms = 1), -EDQUOT);
}

static long evict_pool(const struct pool *pool)
{
	int fd = open_device();
	long result = ioc(fd, remove, .flags = PINPOOL_REMOVE_EVICT,
			  .pool = pool->id);

	close(fd);
	return result;
}

TEST(only_a_pool_that_is_marked_evictable_can_be_evicted)
{
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	ok(ioc(pool.fd, persist, .flags = PINPOOL_PERSIST_EVICTABLE));
	assert_true(pool_rec(pool.fd).state & PINPOOL_POOL_EVICTABLE);
	ok(ioc(pool.fd, persist));
	assert_false(pool_rec(pool.fd).state & PINPOOL_POOL_EVICTABLE);
	drop_pool(&pool);
	expect(evict_pool(&pool), -EBUSY);

	fd = join(&pool, 0);
	ok(ioc(fd, persist, .flags = PINPOOL_PERSIST_EVICTABLE));
	close(fd);
	become(STRANGER_UID);
	expect(evict_pool(&pool), -EPERM);
	become(TESTER_UID);
	ok(evict_pool(&pool));
	expect(module_info().persistent_bytes, 0);
	expect(try_join(open_device(), pool.id, pool.self.secret_rw, 0),
	       -ESTALE);
	expect(evict_pool(&pool), -ESTALE);
}

TEST(a_member_a_ticket_or_an_inherited_descriptor_prevents_an_eviction)
{
	struct pinpool_ioc_send ticket;
	struct child heir;
	struct pool pool;
	int fd;

	make_pool(&pool, .max_size = MIB, .grace_ms = PINPOOL_GRACE_MAX_MS);
	ok(ioc(pool.fd, persist, .flags = PINPOOL_PERSIST_EVICTABLE));
	expect(evict_pool(&pool), -EBUSY);
	ticket = send_buffer(pool.fd, alloc(pool.fd, 0).buffer, 0, 0);
	drop_pool(&pool);
	expect(evict_pool(&pool), -EBUSY);

	fd = join(&pool, PINPOOL_JOIN_READ_ONLY);
	ok(claim(fd, &ticket));
	if (in_child(&heir))
		tell_and_stay(&heir, 0);
	hear(&heir);
	close(fd);
	expect(evict_pool(&pool), -EBUSY);
	child_kill(&heir);
	ok(evict_pool(&pool));
}

TEST(the_memory_of_an_evicted_pool_serves_the_very_next_growth)
{
	struct pool old, fresh;

	set_limit("max_user_bytes", SMALL_POOL);
	make_small_pool(&old);
	ok(ioc(old.fd, persist, .flags = PINPOOL_PERSIST_EVICTABLE));
	drop_pool(&old);
	make_pool(&fresh, .backing = PINPOOL_BACKING_BASE,
		  .max_size = SMALL_POOL);
	expect(grow(&fresh, SMALL_POOL), -EDQUOT);
	ok(evict_pool(&old));
	ok(grow(&fresh, SMALL_POOL));
}
