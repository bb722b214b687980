// SPDX-License-Identifier: MIT
/* Seeded growths, allocations and trims in a flexible pool, with audits. */
#include <stdlib.h>

#include "inside.h"

#define MAX_SIZE (64 * PAGE)
#define SLOTS 5
#define STEPS 3000

struct slot {
	struct pinpool_extent extent;
	uint64_t serial;
};

struct world {
	struct pp_memfd *m;
	bool registered;
	unsigned short seed[3];
	struct slot slots[SLOTS];
	unsigned int merges, trims;
};

static uint64_t below(struct world *w, uint64_t bound)
{
	return nrand48(w->seed) % bound;
}

static struct pinpool_segment_rec segment_at(struct world *w, uint64_t start)
{
	struct pinpool_segment_rec rec;

	assert_int_equal(CALL(w->m, LIST,
			      ARG(list, .kind = PINPOOL_LIST_SEGMENTS,
				  .count = 1, .start = start,
				  .records = (uintptr_t)&rec,
				  .stride = sizeof(rec))),
			 1);
	assert_int_equal(rec.id, start);
	return rec;
}

static void step_alloc(struct world *w, struct slot *slot)
{
	struct pinpool_pool_rec before = query(w->m);
	struct pinpool_ioc_alloc *arg =
		ARG(alloc, .length = 1 + below(w, MAX_SIZE >> below(w, 6)));
	int err = CALL(w->m, ALLOC, arg);

	if (err) {
		assert_int_equal(err, -ENOSPC);
		assert_true(arg->length > before.free_tail);
		assert_true(arg->length > before.largest_free);
		assert_int_equal(query(w->m).layout, before.layout);
		return;
	}
	assert_int_equal(arg->layout, query(w->m).layout);
	w->merges += arg->layout != before.layout;
	slot->extent = arg->extent;
	slot->serial = segment_at(w, arg->extent.segment_start).serial;
}

static void step_trim(struct world *w)
{
	struct pinpool_ioc_trim *arg = ARG(trim, .keep = below(w, MAX_SIZE));
	struct pinpool_pool_rec before = query(w->m), after;
	uint64_t keep = pp_max(arg->keep, before.size - before.free_tail);

	MUST(w->m, TRIM, arg);
	after = query(w->m);
	assert_int_equal(after.size,
			 pp_min(before.size, pp_round_up(keep, PAGE)));
	assert_int_equal(arg->freed, before.size - after.size);
	assert_int_equal(after.layout > before.layout, arg->freed > 0);
	w->trims += arg->freed > 0;
}

static void check(struct world *w)
{
	struct pinpool_segment_rec segment;
	const struct slot *slot;

	audit(w->m);
	if (!w->registered) {
		assert_in_range(query(w->m).segments, 0, 1);
		return;
	}
	for (slot = w->slots; slot < w->slots + SLOTS; slot++) {
		if (!slot->extent.buffer)
			continue;
		segment = segment_at(w, slot->extent.segment_start);
		assert_int_equal(segment.id + segment.bytes,
				 slot->extent.segment_end);
		assert_int_equal(segment.serial, slot->serial);
	}
}

static void run(struct world *w)
{
	struct pp_memfd *maker = create(MAX_SIZE, 0);
	struct slot *slot;
	int step;

	w->m = join(maker, PINPOOL_JOIN_FOLLOW);
	leave(maker);
	if (w->registered)
		MUST(w->m, REGISTER, ARG(plain));
	for (step = 0; step < STEPS; step++) {
		slot = &w->slots[below(w, SLOTS)];
		if (!below(w, 4)) {
			grow(w->m, pp_min(MAX_SIZE,
					  query(w->m).size +
						  PAGE * (1 + below(w, 6))));
		} else if (!below(w, 16)) {
			step_trim(w);
		} else if (slot->extent.buffer) {
			release(w->m, slot->extent.buffer);
			slot->extent.buffer = 0;
		} else {
			step_alloc(w, slot);
		}
		check(w);
	}
	assert_true(w->trims > 10);
	leave(w->m);
}

static void a_pool_that_nobody_registers_stays_one_segment(void **state UNUSED)
{
	run(&(struct world){ .seed = { 1 } });
}

static void a_registered_segment_changes_only_when_empty(void **state UNUSED)
{
	struct world world = { .seed = { 2 }, .registered = true };

	run(&world);
	assert_true(world.merges > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_pool_that_nobody_registers_stays_one_segment),
		cmocka_unit_test(a_registered_segment_changes_only_when_empty),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
