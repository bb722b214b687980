// SPDX-License-Identifier: GPL-2.0

#include <linux/delay.h>
#include <linux/mman.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "fixture.h"

long fixture_call(struct kunit *test, int who, unsigned int command, void *arg,
		  size_t size)
{
	struct fixture *f = test->priv;
	long ret;

	*(u32 *)arg = size;
	KUNIT_ASSERT_EQ(test, copy_to_user(f->user, arg, size), 0);
	ret = pinpool_ioctl(&f->files[who], command, (unsigned long)f->user);
	KUNIT_ASSERT_EQ(test, copy_from_user(arg, f->user, size), 0);
	return ret;
}

static void member_open(struct kunit *test, int who)
{
	struct fixture *f = test->priv;

	f->files[who].f_mode |= FMODE_WRITE;
	KUNIT_ASSERT_EQ(test, pinpool_member_open(NULL, &f->files[who]), 0);
}

void member_join(struct kunit *test, int who)
{
	struct pinpool_ioc_join join = { .pool = pool_of(test)->node.id };

	memcpy(join.secret, pool_of(test)->secret_rw, sizeof(join.secret));
	member_open(test, who);
	expect_ioctl(test, who, JOIN, &join, 0);
}

void member_leave(struct kunit *test, int who)
{
	struct fixture *f = test->priv;

	if (f->files[who].private_data)
		pinpool_member_release(NULL, &f->files[who]);
	f->files[who].private_data = NULL;
}

void member_die(struct kunit *test, int who, int status)
{
	struct pinpool_member *member = member_of(test, who);

	/* The lock keeps the worker from reaping it between the two steps. */
	mutex_lock(&member->pool->lock);
	member->exit_status = status;
	WRITE_ONCE(member->dead, true);
	pinpool_pool_note_death(member->pool);
	mutex_unlock(&member->pool->lock);
}

u64 buffer_new(struct kunit *test, int who, u64 length)
{
	struct pinpool_ioc_alloc alloc = { .length = length };

	expect_ioctl(test, who, ALLOC, &alloc, 0);
	return alloc.extent.buffer;
}

unsigned long buffer_refs(struct kunit *test, u64 id)
{
	struct pinpool_pool *pool = pool_of(test);
	struct pinpool_buffer *buffer;
	unsigned long refs;

	pinpool_pool_lock(pool);
	buffer = pinpool_find(&pool->buffers, id, struct pinpool_buffer);
	refs = buffer ? buffer->refs : 0;
	mutex_unlock(&pool->lock);
	return refs;
}

static unsigned long map(struct kunit *test, struct file *file, size_t size)
{
	unsigned long addr;

	addr = kunit_vm_mmap(test, file, 0, size, PROT_READ | PROT_WRITE,
			     file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
			     0);
	KUNIT_ASSERT_TRUE(test, addr && !IS_ERR_VALUE(addr));
	return addr;
}

int fixture_init(struct kunit *test)
{
	struct pinpool_ioc_create create = {
		.backing = PINPOOL_BACKING_BASE,
		.max_size = FIXTURE_SIZE,
		.grace_ms = PINPOOL_GRACE_MAX_MS,
	};
	struct pinpool_ioc_grow grow = { .target = FIXTURE_SIZE };
	struct fixture *f = kunit_kzalloc(test, sizeof(*f), GFP_KERNEL);
	int who;

	if (!f)
		return -ENOMEM;
	test->priv = f;
	f->user = (void __user *)map(test, NULL, PAGE_SIZE);

	member_open(test, 0);
	expect_ioctl(test, 0, CREATE, &create, 0);
	f->pool = member_of(test, 0)->pool;
	grow.addr = map(test, f->pool->file, FIXTURE_SIZE);
	expect_ioctl(test, 0, GROW, &grow, 0);
	for (who = 1; who < FIXTURE_MEMBERS; who++)
		member_join(test, who);
	return 0;
}

/* Whatever the test has left, the last close gives every byte back. */
void fixture_exit(struct kunit *test)
{
	unsigned long deadline = jiffies + 30 * HZ;
	struct pinpool_ioc_info info = {};
	struct fixture *f = test->priv;
	int who;

	if (!f || !f->pool)
		return;
	mutex_lock(&f->pool->lock);
	f->pool->grace_ms = 0;
	mutex_unlock(&f->pool->lock);
	for (who = 0; who < FIXTURE_MEMBERS; who++)
		member_leave(test, who);
	/* The members stay until the test's thread has fully exited. */
	do {
		msleep(20);
		pinpool_account_info(&info);
	} while (info.bytes && time_before(jiffies, deadline));
	KUNIT_EXPECT_EQ(test, info.bytes, 0);
}

MODULE_DESCRIPTION("KUnit tests of pinpool");
MODULE_LICENSE("GPL");
