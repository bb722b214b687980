// SPDX-License-Identifier: GPL-2.0
/* Accounting, at the real limits: the pools here have charges but no pages. */

#include <kunit/test.h>
#include <linux/cred.h>

#include "pinpool.h"

/* Returned locked. */
static struct pinpool_pool *bare_pool(struct kunit *test)
{
	struct pinpool_pool *pool;

	pool = kunit_kzalloc(test, sizeof(*pool), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, pool);
	mutex_init(&pool->lock);
	mutex_lock(&pool->lock);
	return pool;
}

static struct pinpool_ioc_info figures(void)
{
	struct pinpool_ioc_info info = {};

	pinpool_account_info(&info);
	return info;
}

/* The test's thread ends with the test. */
static void become(struct kunit *test, uid_t uid)
{
	struct cred *cred = prepare_creds();

	KUNIT_ASSERT_NOT_NULL(test, cred);
	cred->euid = KUIDT_INIT(uid);
	commit_creds(cred);
}

static struct pinpool_account *charge(struct kunit *test,
				      struct pinpool_pool *pool, u64 bytes)
{
	struct pinpool_bound bound = pinpool_bound(bytes);
	struct pinpool_account *account;

	account = pinpool_charge(pool, &bound);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, account);
	return account;
}

static void expect_refusal(struct kunit *test, struct pinpool_pool *pool,
			   u64 bytes, u64 cause, u64 available)
{
	struct pinpool_bound bound = pinpool_bound(bytes);
	u64 before = figures().bytes;

	KUNIT_EXPECT_EQ(test, PTR_ERR(pinpool_charge(pool, &bound)), -EDQUOT);
	KUNIT_EXPECT_EQ(test, bound.least.cause, cause);
	KUNIT_EXPECT_EQ(test, bound.least.available, available);
	KUNIT_EXPECT_EQ(test, figures().bytes, before);
}

static void finish(struct kunit *test, struct pinpool_pool *pool)
{
	KUNIT_EXPECT_EQ(test, pool->charged, 0);
	KUNIT_EXPECT_EQ(test, figures().bytes, 0);
	KUNIT_EXPECT_EQ(test, figures().persistent_bytes, 0);
	mutex_unlock(&pool->lock);
}

static void the_tightest_limit_is_exact_and_named(struct kunit *test)
{
	struct pinpool_pool *pool = bare_pool(test);
	u64 share = figures().max_user_bytes;
	u64 rest = figures().max_bytes - share;
	struct pinpool_account *first, *second;

	become(test, 1000);
	expect_refusal(test, pool, U64_MAX, PINPOOL_CAUSE_MAX_USER_BYTES,
		       share);
	first = charge(test, pool, share);
	expect_refusal(test, pool, 1, PINPOOL_CAUSE_MAX_USER_BYTES, 0);

	become(test, 1001);
	expect_refusal(test, pool, rest + 1, PINPOOL_CAUSE_MAX_BYTES, rest);
	second = charge(test, pool, rest);

	/* Whoever asks for a refund, it goes to the one who paid. */
	pinpool_refund(pool, first, share);
	KUNIT_EXPECT_EQ(test, figures().user_bytes, rest);
	pinpool_refund(pool, second, rest);
	finish(test, pool);
}

static void persistence_counts_old_and_new_charges(struct kunit *test)
{
	struct pinpool_pool *pool = bare_pool(test);
	u64 limit = figures().max_persistent_bytes;
	struct pinpool_account *account = charge(test, pool, limit + 1);
	struct pinpool_shortage shortage;

	KUNIT_EXPECT_EQ(test, pinpool_charge_persistent(pool, &shortage),
			-EDQUOT);
	KUNIT_EXPECT_FALSE(test, pool->persistent);
	pinpool_refund(pool, account, 2);
	KUNIT_EXPECT_EQ(test, pinpool_charge_persistent(pool, &shortage), 0);
	expect_refusal(test, pool, 2, PINPOOL_CAUSE_MAX_PERSISTENT_BYTES, 1);
	charge(test, pool, 1);
	KUNIT_EXPECT_EQ(test, figures().persistent_bytes, limit);

	pinpool_refund_persistent(pool);
	pinpool_refund(pool, account, limit);
	finish(test, pool);
}

static void a_limit_that_can_never_be_met_is_the_one_named(struct kunit *test)
{
	struct pinpool_bound bound = pinpool_bound(100);

	pinpool_bound_by(&bound, PINPOOL_CAUSE_MEMORY, 1, 1000, 990);
	KUNIT_EXPECT_FALSE(test, bound.hopeless);
	pinpool_bound_by(&bound, PINPOOL_CAUSE_CGROUP, 50, 100, 99);
	pinpool_bound_by(&bound, PINPOOL_CAUSE_NODE, 0, 200, 190);
	KUNIT_EXPECT_TRUE(test, bound.hopeless);
	KUNIT_EXPECT_EQ(test, bound.least.cause, PINPOOL_CAUSE_CGROUP);
	KUNIT_EXPECT_EQ(test, bound.least.available, 50);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(the_tightest_limit_is_exact_and_named),
	KUNIT_CASE(persistence_counts_old_and_new_charges),
	KUNIT_CASE(a_limit_that_can_never_be_met_is_the_one_named),
	{}
};

static struct kunit_suite pinpool_accounts = {
	.name = "pinpool_accounts",
	.test_cases = cases,
};

kunit_test_suite(pinpool_accounts);
