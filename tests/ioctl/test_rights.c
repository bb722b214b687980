// SPDX-License-Identifier: MIT
/* Who may join a pool, and with which rights. */
#include <grp.h>
#include <sched.h>

#include "actors.h"
#include "machine.h"

TEST(the_device_is_closed_to_users_outside_its_group)
{
	become(0);
	ok(sys(setgroups(0, NULL)));
	become(TESTER_UID);
	expect(sys(open("/dev/pinpool", O_RDONLY)), -EACCES);
}

TEST(every_bit_of_the_secret_counts_even_for_root)
{
	__u8 secret[PINPOOL_SECRET_SIZE] = { 0 };
	int bit, fd = open_device();
	struct pool pool;

	make_small_pool(&pool);
	become(0);
	expect(try_join(fd, pool.id, secret, 0), -EKEYREJECTED);
	for (bit = 0; bit < 8 * PINPOOL_SECRET_SIZE; bit++) {
		memcpy(secret, pool.self.secret_rw, sizeof(secret));
		secret[bit / 8] ^= 1 << bit % 8;
		expect(try_join(fd, pool.id, secret, 0), -EKEYREJECTED);
	}
	ok(try_join(fd, pool.id, pool.self.secret_rw, 0));
}

TEST(one_pools_secret_does_not_open_another)
{
	struct pool first, second;

	make_small_pool(&first);
	make_small_pool(&second);
	expect(try_join(open_device(), second.id, first.self.secret_rw, 0),
	       -EKEYREJECTED);
	expect(try_join(open_device(), second.id, first.self.secret_ro, 0),
	       -EKEYREJECTED);
}

TEST(a_pool_that_is_gone_is_stale_and_its_id_is_not_reused)
{
	struct pool old, pool;

	make_small_pool(&old);
	drop_pool(&old);
	make_small_pool(&pool);
	assert_int_not_equal(pool.id, old.id);
	expect(try_join(open_device(), old.id, old.self.secret_rw, 0), -ESTALE);
}

static void expect_read_only(int fd, const struct pool *pool)
{
	struct pinpool_ioc_self self = self_of(fd);

	expect(self.state, PINPOOL_MEMBER_READ_ONLY);
	assert_memory_equal(self.secret_ro, pool->self.secret_ro,
			    sizeof(self.secret_ro));
	assert_true(all_bytes_are(self.secret_rw, sizeof(self.secret_rw), 0));
	expect(plain(fd, PINPOOL_IOC_OPEN, PINPOOL_OPEN_WRITE), -EROFS);
	expect(ioc(fd, alloc, .length = 1), -EROFS);
}

TEST(no_way_of_joining_turns_read_only_into_read_write)
{
	int fd = open_device();
	struct pool pool;

	make_small_pool(&pool);
	ok(try_join(fd, pool.id, pool.self.secret_ro, 0));
	expect_read_only(fd, &pool);
	expect_read_only(ok(plain(fd, PINPOOL_IOC_REJOIN, 0)), &pool);
	expect_read_only(join(&pool, PINPOOL_JOIN_READ_ONLY), &pool);
	expect_read_only(ok(plain(pool.fd, PINPOOL_IOC_REJOIN,
				  PINPOOL_JOIN_READ_ONLY)),
			 &pool);
}

TEST(a_read_only_member_can_pass_a_buffer_on)
{
	struct pinpool_ioc_send ticket;
	struct pool pool;
	int reader;

	make_small_pool(&pool);
	reader = join(&pool, PINPOOL_JOIN_READ_ONLY);
	ticket = send_new(pool.fd, 0);
	ok(claim(reader, &ticket));
	ticket = send_buffer(reader, ticket.buffer, 0, PINPOOL_SEND_MOVE);
	ok(claim(pool.fd, &ticket));
	expect(refs_of(reader, ticket.buffer), 1);
}

TEST(no_member_can_use_anothers_reference)
{
	struct pool pool;
	__u64 buffer;
	int other;

	make_small_pool(&pool);
	other = join(&pool, 0);
	buffer = alloc(pool.fd, 1).buffer;
	expect(release(other, buffer), -EPERM);
	expect(ioc(other, send, .buffer = buffer), -EPERM);
	expect(set_label(other, "mine", buffer, 0), -EPERM);
	ok(hold(other, buffer));
	ok(release(other, buffer));
	expect(release(other, buffer), -EPERM);
	expect(refs_of(pool.fd, buffer), 1);
}

TEST(guests_are_counted_among_the_members)
{
	struct pool pool;
	int guest;

	make_small_pool(&pool);
	guest = join(&pool, PINPOOL_JOIN_GUEST);
	expect(self_of(guest).state, PINPOOL_MEMBER_GUEST);
	expect(pool_rec(pool.fd).members, 2);
	expect(pool_rec(pool.fd).guests, 1);
	close(guest);
	expect(pool_rec(pool.fd).guests, 0);
}

TEST(a_ticket_works_for_another_user_in_other_namespaces)
{
	struct pinpool_member_rec members[3];
	struct pinpool_ioc_send ticket;
	struct child peer;
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	memset(pool.base, 0x5a, PAGE);
	ticket = send_new(pool.fd, 0);
	if (in_child(&peer)) {
		drop_pool(&pool);
		become(0);
		ok(sys(unshare(CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS)));
		become(STRANGER_UID);
		peer.pid = ok(sys(fork()));
		if (peer.pid)
			tell_and_stay(&peer, peer.pid);

		hear(&peer);
		fd = join(&pool, 0);
		ok(claim(fd, &ticket));
		assert_true(all_bytes_are(
			map_file(ok(plain(fd, PINPOOL_IOC_OPEN, 0)), PAGE, PAGE,
				 PROT_READ),
			PAGE, 0x5a));
		expect(list(fd, MEMBERS, members), 2);
		expect(members[0].pid, 0);
		expect(members[1].pid, 1);
		tell(&peer, 0);
		hear(&peer);
		_exit(0);
	}
	peer.pid = hear(&peer);
	tell(&peer, 0);
	hear(&peer);
	expect(list(pool.fd, MEMBERS, members), 2);
	expect(members[1].pid, peer.pid);
	expect(members[1].uid, STRANGER_UID);
	expect(members[1].buffers, 1);
	tell(&peer, 0);
	eventually(!refs_of(pool.fd, ticket.buffer));
}

TEST(root_of_a_user_namespace_is_no_administrator)
{
	struct pinpool_pool_rec recs[1];
	struct pool pool;
	int fd;

	make_small_pool(&pool);
	become(STRANGER_UID);
	fd = open_device();
	if (unshare(CLONE_NEWUSER))
		skip_test("this kernel gives users no namespaces");
	expect(list(fd, POOLS, recs), 0);
	expect(ioc(fd, remove, .pool = pool.id), -EPERM);
}

TEST(a_device_opened_for_reading_only_answers_questions)
{
	int fd = ok(sys(open("/dev/pinpool", O_RDONLY)));
	struct pool pool;

	make_small_pool(&pool);
	ok(ioc(fd, info, .flags = 0));
	expect(create_base(fd, .max_size = PAGE), -EPERM);
	expect(try_join(fd, pool.id, pool.self.secret_rw, 0), -EPERM);
	expect(ioc(fd, remove, .pool = pool.id), -EPERM);
}
