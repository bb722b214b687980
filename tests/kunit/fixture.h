/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A real pool with real members, driven through pinpool_ioctl(). From inside,
 * a test can read the counts, set them to their edges, and kill a member.
 */
#ifndef PINPOOL_TEST_FIXTURE_H
#define PINPOOL_TEST_FIXTURE_H

#include <kunit/test.h>
#include <linux/fs.h>
#include <linux/sizes.h>

#include "pinpool.h"

#define FIXTURE_MEMBERS 3
#define FIXTURE_SIZE SZ_64K

/* In test->priv. Members are named by their index. */
struct fixture {
	struct pinpool_pool *pool;
	struct file files[FIXTURE_MEMBERS];
	void __user *user;
};

int fixture_init(struct kunit *test);
void fixture_exit(struct kunit *test);

#define FIXTURE_SUITE(suite, cases)         \
	static struct kunit_suite suite = { \
		.name = #suite,             \
		.init = fixture_init,       \
		.exit = fixture_exit,       \
		.test_cases = cases,        \
	};                                  \
	kunit_test_suite(suite)

long fixture_call(struct kunit *test, int who, unsigned int command, void *arg,
		  size_t size);

/* @arg points to the argument, whose size is filled in. */
#define ioctl_as(test, who, command, arg) \
	fixture_call(test, who, PINPOOL_IOC_##command, arg, sizeof(*(arg)))
#define ARG(type, ...) (&(struct pinpool_ioc_##type){ __VA_ARGS__ })

#define expect_ioctl(test, who, command, arg, result) \
	KUNIT_ASSERT_EQ(test, ioctl_as(test, who, command, arg), (long)(result))

static inline struct pinpool_pool *pool_of(struct kunit *test)
{
	return ((struct fixture *)test->priv)->pool;
}

static inline struct pinpool_member *member_of(struct kunit *test, int who)
{
	return ((struct fixture *)test->priv)->files[who].private_data;
}

void member_join(struct kunit *test, int who);
void member_leave(struct kunit *test, int who);
/* Does what the end of its process would, and no more. */
void member_die(struct kunit *test, int who, int status);

u64 buffer_new(struct kunit *test, int who, u64 length);
/* Zero for a buffer that is gone. */
unsigned long buffer_refs(struct kunit *test, u64 id);

#endif /* PINPOOL_TEST_FIXTURE_H */
