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

/* Three tests, whose body gets a pool of each kind. */
#define TEST_EACH_KIND(name)                                 \
	static void name(struct pool *pool);                 \
	TEST_KIND(name, on_thp, PINPOOL_BACKING_THP)         \
	TEST_KIND(name, on_hugetlb, PINPOOL_BACKING_HUGETLB) \
	TEST_KIND(name, on_base_pages, PINPOOL_BACKING_BASE) \
	static void name(struct pool *pool)

#define TEST_KIND(name, suffix, backing)      \
	TEST(name##_##suffix)                 \
	{                                     \
		struct pool pool;             \
                                              \
		make_pool_of(&pool, backing); \
		name(&pool);                  \
	}

#endif
