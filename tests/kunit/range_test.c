// SPDX-License-Identifier: GPL-2.0
/* The allocator, against a model that keeps an owner for every 64 bytes. */

#include <kunit/test.h>
#include <linux/pinpool.h>
#include <linux/prandom.h>

#include "range.h"

#define UNIT PINPOOL_MIN_ALIGN
#define UNITS 128
#define RANGES 16
#define SPANS 6
#define SEEDS 8
#define STEPS 2000

/* The model counts in units. */
struct world {
	struct kunit *test;
	struct rnd_state random;

	struct pinpool_space space;
	struct pinpool_span store[SPANS];
	struct pinpool_span *spans[SPANS]; /* those in use come first */
	struct pinpool_range ranges[RANGES];

	struct pinpool_range *owner[UNITS];
	u32 ends[SPANS];
	u32 nr_spans;
	u32 size;
};

static int place(struct pinpool_space *space, struct pinpool_range *range,
		 u64 size, u64 align)
{
	struct pinpool_search search = {};
	int ret;

	do {
		ret = pinpool_range_alloc(space, range, size, align, &search);
	} while (ret == -EINPROGRESS);
	return ret;
}

static u32 below(struct world *w, u32 limit)
{
	return prandom_u32_state(&w->random) % limit;
}

static u32 span_end(const struct world *w, u32 unit)
{
	const u32 *end = w->ends;

	while (*end <= unit)
		end++;
	return *end;
}

/* Finds the first hole at or after *@start, and returns its length or 0. */
static u32 next_hole(const struct world *w, u32 *start)
{
	u32 end, limit;

	while (*start < w->size && w->owner[*start])
		++*start;
	if (*start == w->size)
		return 0;
	limit = span_end(w, *start);
	for (end = *start; end < limit && !w->owner[end]; end++)
		;
	return end - *start;
}

static u32 model_top(const struct world *w)
{
	u32 top = w->size;

	while (top && !w->owner[top - 1])
		top--;
	return top;
}

/* Gives @range, in the model, what the allocator says that it has. */
static void record(struct world *w, struct pinpool_range *range)
{
	u32 unit, end = (range->start + range->size) / UNIT;

	KUNIT_ASSERT_LE(w->test, end, w->size);
	for (unit = 0; unit < w->size; unit++)
		if (w->owner[unit] == range)
			w->owner[unit] = NULL;
	for (unit = range->start / UNIT; unit < end; unit++) {
		KUNIT_ASSERT_NULL(w->test, w->owner[unit]);
		w->owner[unit] = range;
	}
	if (range->size)
		KUNIT_ASSERT_EQ(w->test, pinpool_range_span_end(range),
				span_end(w, end - 1) * UNIT);
}

static void step_alloc(struct world *w, struct pinpool_range *range)
{
	u32 size = 1 + below(w, 1 << below(w, 6)), align = 1 << below(w, 5);
	u32 start, length, best = 0, best_length = U32_MAX;
	int ret;

	for (start = 0; (length = next_hole(w, &start)); start += length) {
		if (ALIGN(start, align) + size <= start + length &&
		    length < best_length) {
			best = start;
			best_length = length;
		}
	}
	ret = place(&w->space, range, size * UNIT, align * UNIT);
	KUNIT_ASSERT_EQ(w->test, ret, best_length == U32_MAX ? -ENOSPC : 0);
	if (ret)
		return;

	start = range->start / UNIT;
	KUNIT_ASSERT_EQ(w->test, range->size, size * UNIT);
	KUNIT_ASSERT_EQ(w->test, range->start % (align * UNIT), 0);
	KUNIT_ASSERT_LE(w->test, start + size, span_end(w, start));
	if (align == 1)
		KUNIT_ASSERT_EQ(w->test, start, best);
	record(w, range);
}

static void step_resize(struct world *w, struct pinpool_range *range)
{
	u32 start = range->start / UNIT, size = below(w, 1 << below(w, 8));
	bool fits = start + size <= w->size;
	u64 old = range->size;
	u32 unit;

	for (unit = start; fits && unit < start + size; unit++)
		fits = !w->owner[unit] || w->owner[unit] == range;
	KUNIT_ASSERT_EQ(w->test,
			pinpool_range_resize(&w->space, range, size * UNIT),
			fits ? 0 : -ENOSPC);
	KUNIT_ASSERT_EQ(w->test, range->size, fits ? size * UNIT : old);
	KUNIT_ASSERT_EQ(w->test, range->start, range->size ? start * UNIT : 0);
	record(w, range);
}

static void step_extend(struct world *w)
{
	if (w->nr_spans == SPANS || w->size == UNITS)
		return;
	w->size += 1 + below(w, min(UNITS - w->size, 40U));
	w->ends[w->nr_spans] = w->size;
	pinpool_space_extend(&w->space, w->spans[w->nr_spans++],
			     w->size * UNIT);
}

static void step_trim(struct world *w)
{
	u32 start, lowest;

	if (!w->nr_spans)
		return;
	start = w->nr_spans > 1 ? w->ends[w->nr_spans - 2] : 0;
	lowest = max(start, model_top(w));
	w->size = lowest + below(w, 2) * below(w, w->size - lowest + 1);
	w->ends[w->nr_spans - 1] = w->size;
	pinpool_space_trim(&w->space, w->spans[w->nr_spans - 1],
			   w->size * UNIT);
	w->nr_spans -= w->size == start;
}

static void step_merge(struct world *w)
{
	u32 i, start, unit, end;

	if (w->nr_spans < 2)
		return;
	i = 1 + below(w, w->nr_spans - 1);
	start = w->ends[i - 1];
	for (unit = start; unit < w->ends[i] && !w->owner[unit]; unit++)
		;
	KUNIT_ASSERT_EQ(w->test, pinpool_span_is_empty(w->spans[i]),
			unit == w->ends[i]);
	if (unit < w->ends[i])
		return;

	end = unit - below(w, 2) * below(w, unit - start);
	pinpool_space_merge(&w->space, w->spans[i - 1], w->spans[i],
			    end * UNIT);
	w->ends[i - 1] = end;
	if (end < unit)
		return;
	for (w->nr_spans--; i < w->nr_spans; i++) {
		swap(w->spans[i], w->spans[i + 1]);
		w->ends[i] = w->ends[i + 1];
	}
}

static void compare(struct world *w)
{
	u32 start, length, free = 0, holes = 0, largest = 0;
	struct pinpool_space *space = &w->space;

	for (start = 0; (length = next_hole(w, &start)); start += length) {
		free += length;
		holes++;
		largest = max(largest, length);
	}
	KUNIT_ASSERT_EQ(w->test, space->size, w->size * UNIT);
	KUNIT_ASSERT_EQ(w->test, space->used, (w->size - free) * UNIT);
	KUNIT_ASSERT_EQ(w->test, space->nr_holes, holes);
	KUNIT_ASSERT_EQ(w->test, pinpool_space_largest(space), largest * UNIT);
	KUNIT_ASSERT_EQ(w->test, pinpool_space_top(space), model_top(w) * UNIT);
	KUNIT_ASSERT_GE(w->test, space->reach, model_top(w) * UNIT);
	space->reach = model_top(w) * UNIT;
}

static void step(struct world *w)
{
	struct pinpool_range *range = &w->ranges[below(w, RANGES)];
	u32 choice = below(w, 16);

	if (choice == 0) {
		step_extend(w);
	} else if (choice == 1) {
		step_trim(w);
	} else if (choice == 2) {
		step_merge(w);
	} else if (choice < 7) {
		step_resize(w, range);
	} else if (range->size) {
		pinpool_range_free(&w->space, range);
		KUNIT_ASSERT_EQ(w->test, range->size, 0);
		record(w, range);
	} else {
		step_alloc(w, range);
	}
	compare(w);
}

static void random_operations_agree_with_the_model(struct kunit *test)
{
	struct world *w = kunit_kmalloc(test, sizeof(*w), GFP_KERNEL);
	unsigned int seed, i;

	KUNIT_ASSERT_NOT_NULL(test, w);
	for (seed = 1; seed <= SEEDS; seed++) {
		memset(w, 0, sizeof(*w));
		w->test = test;
		prandom_seed_state(&w->random, seed);
		pinpool_space_init(&w->space);
		for (i = 0; i < SPANS; i++)
			w->spans[i] = &w->store[i];
		for (i = 0; i < STEPS; i++)
			step(w);
		cond_resched();
	}
}

static void the_largest_sizes_and_alignments_do_not_overflow(struct kunit *test)
{
	const u64 all = PINPOOL_SIZE_MAX, half = all / 2;
	struct pinpool_range first, second;
	struct pinpool_space space;
	struct pinpool_span span;

	pinpool_space_init(&space);
	pinpool_space_extend(&space, &span, all);
	KUNIT_ASSERT_EQ(test, place(&space, &first, all, all), 0);
	KUNIT_ASSERT_EQ(test, pinpool_range_resize(&space, &first, UNIT), 0);
	KUNIT_ASSERT_EQ(test, place(&space, &second, UNIT, all), -ENOSPC);
	KUNIT_ASSERT_EQ(test, place(&space, &second, half, half), 0);
	KUNIT_EXPECT_EQ(test, second.start, half);
	KUNIT_EXPECT_EQ(test, pinpool_range_resize(&space, &second, all),
			-ENOSPC);
	KUNIT_EXPECT_EQ(test, pinpool_space_largest(&space), half - UNIT);
}

static unsigned int height(const struct rb_root *root)
{
	unsigned int depth, deepest = 0;
	struct rb_node *rb, *up;

	for (rb = rb_first(root); rb; rb = rb_next(rb)) {
		for (depth = 0, up = rb; up; up = rb_parent(up))
			depth++;
		deepest = max(deepest, depth);
	}
	return deepest;
}

static void the_search_among_equal_holes_is_logarithmic(struct kunit *test)
{
	const unsigned int holes = 1024;
	struct pinpool_range *ranges;
	struct pinpool_space space;
	struct pinpool_span span;
	unsigned int i;

	ranges = kunit_kcalloc(test, 2 * holes, sizeof(*ranges), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, ranges);
	pinpool_space_init(&space);
	pinpool_space_extend(&space, &span, 2 * holes * UNIT);
	for (i = 0; i < 2 * holes; i++)
		place(&space, &ranges[i], UNIT, UNIT);
	for (i = 0; i < 2 * holes; i += 2)
		pinpool_range_free(&space, &ranges[i]);
	KUNIT_EXPECT_EQ(test, space.nr_holes, holes);
	KUNIT_EXPECT_LE(test, height(&space.holes), 2 * ilog2(holes));
}

static struct kunit_case cases[] = {
	KUNIT_CASE(random_operations_agree_with_the_model),
	KUNIT_CASE(the_largest_sizes_and_alignments_do_not_overflow),
	KUNIT_CASE(the_search_among_equal_holes_is_logarithmic),
	{}
};

static struct kunit_suite pinpool_range = {
	.name = "pinpool_range",
	.test_cases = cases,
};

kunit_test_suite(pinpool_range);
