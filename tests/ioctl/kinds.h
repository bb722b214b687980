/* SPDX-License-Identifier: MIT */
/* The kinds of pages that a pool can have. */
#ifndef TESTS_IOCTL_KINDS_H
#define TESTS_IOCTL_KINDS_H

#include "calls.h"
#include "machine.h"

/* The size of the pools below, which may grow to twice that. */
#define KIND_POOL (2 * HUGE_PAGE)

static inline void make_pool_of(struct pool *pool, __u32 backing)
{
	bool hugetlb = backing == PINPOOL_BACKING_HUGETLB;

	if (hugetlb)
		reserve_2m_pages(0, 8);
	make_pool(pool, .backing = backing, .page_shift = hugetlb ? 21 : 0,
		  .max_size = 2 * KIND_POOL);
	ok(grow(pool, KIND_POOL));
}

static inline void with_pool_of(__u32 backing, void (*body)(struct pool *pool))
{
	struct pool pool;

	make_pool_of(&pool, backing);
	body(&pool);
}

/* Three tests, whose body gets a pool of each kind. */
#define TEST_EACH_KIND(name)                                 \
	static void name(struct pool *pool);                 \
	TEST(name##_on_thp)                                  \
	{                                                    \
		need_thp();                                  \
		with_pool_of(PINPOOL_BACKING_THP, name);     \
	}                                                    \
	TEST(name##_on_hugetlb)                              \
	{                                                    \
		with_pool_of(PINPOOL_BACKING_HUGETLB, name); \
	}                                                    \
	TEST(name##_on_base_pages)                           \
	{                                                    \
		with_pool_of(PINPOOL_BACKING_BASE, name);    \
	}                                                    \
	static void name(struct pool *pool)

#endif
