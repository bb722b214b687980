// SPDX-License-Identifier: MIT
/* The allocator against a model, and what the tables cost and guarantee. */
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "inside.h"

#define UNIT PINPOOL_MIN_ALIGN
#define POOL_MAX (256 * KIB)
#define UNITS (POOL_MAX / UNIT)
#define SLOTS 64
#define SEEDS 8
#define ROUNDS 2500

/* The pool as one flag for every 64 bytes. */
struct model {
	struct pp_memfd *m;
	unsigned int seed;
	uint64_t size;
	bool taken[UNITS];
	bool starts_segment[UNITS];
	struct pinpool_extent buffers[SLOTS];
};

static uint64_t below(struct model *model, uint64_t bound)
{
	return rand_r(&model->seed) % bound;
}

static uint64_t units(uint64_t bytes)
{
	return (bytes + UNIT - 1) / UNIT;
}

static bool is_free(const struct model *model, uint64_t from, uint64_t to,
		    bool one_segment)
{
	uint64_t i;

	for (i = from; i < to; i++)
		if (i >= units(model->size) || model->taken[i] ||
		    (one_segment && i > from && model->starts_segment[i]))
			return false;
	return true;
}

static void mark(struct model *model, const struct pinpool_extent *extent,
		 bool taken)
{
	memset(model->taken + units(extent->offset), taken,
	       units(extent->length));
}

static void model_alloc(struct model *model, struct pinpool_extent *slot)
{
	uint64_t align = below(model, 3) ? UNIT : UNIT << below(model, 8);
	uint64_t length = below(model, 1 << below(model, 15)), at;
	struct pinpool_ioc_alloc *arg = ARG(alloc, .length = length,
					    .align = align);
	bool fits = !length;

	for (at = 0; at < UNITS && !fits; at += units(align))
		fits = is_free(model, at, at + units(length), true);
	assert_int_equal(CALL(model->m, ALLOC, arg), fits ? 0 : -ENOSPC);
	if (!fits)
		return;
	*slot = arg->extent;
	at = units(slot->offset);
	assert_int_equal(slot->offset % align, 0);
	assert_true(is_free(model, at, at + units(length), true));
	assert_true(slot->segment_start <= slot->offset);
	assert_true(slot->offset + length <= slot->segment_end);
	mark(model, slot, true);
}

static void model_resize(struct model *model, struct pinpool_extent *slot)
{
	uint64_t length = below(model, 1 << below(model, 17));
	struct pinpool_ioc_resize *arg = ARG(resize, .buffer = slot->buffer,
					     .length = length);
	uint64_t at = units(slot->offset);
	bool fits = is_free(model, at + units(slot->length), at + units(length),
			    false);

	assert_int_equal(CALL(model->m, RESIZE, arg), fits ? 0 : -ENOSPC);
	if (!fits)
		return;
	assert_int_equal(arg->extent.offset, length ? slot->offset : 0);
	mark(model, slot, false);
	*slot = arg->extent;
	mark(model, slot, true);
}

static void model_set_size(struct model *model)
{
	uint64_t page = getpagesize();
	uint64_t size = pp_min(pp_excess(model->size + below(model, 8) * page,
					 3 * page),
			       POOL_MAX);
	bool can_shrink = is_free(model, units(size), units(model->size),
				  false);

	if (size > model->size) {
		grow(model->m, size);
		model->starts_segment[units(model->size)] = true;
	} else {
		assert_int_equal(CALL(model->m, SHRINK,
				      ARG(shrink, .target = size)),
				 can_shrink ? 0 : -EBUSY);
		if (!can_shrink)
			return;
		memset(model->starts_segment + units(size), 0,
		       UNITS - units(size));
	}
	model->size = size;
}

static void compare(struct model *model)
{
	struct pinpool_pool_rec rec = query(model->m);
	uint64_t i, run = 0, largest = 0, ranges = 0, used = 0;

	for (i = 0; i < units(model->size); i++) {
		run = model->starts_segment[i] ? 0 : run;
		run = model->taken[i] ? 0 : run + 1;
		ranges += run == 1;
		used += model->taken[i];
		largest = pp_max(largest, run);
	}
	assert_int_equal(rec.size, model->size);
	assert_int_equal(rec.used, used * UNIT);
	assert_int_equal(rec.free_ranges, ranges);
	assert_int_equal(rec.largest_free, largest * UNIT);
	audit(model->m);
}

static void model_round(struct model *model)
{
	struct pinpool_extent *slot = &model->buffers[below(model, SLOTS)];

	if (!below(model, 25)) {
		model_set_size(model);
	} else if (!slot->buffer) {
		model_alloc(model, slot);
	} else if (below(model, 2)) {
		model_resize(model, slot);
	} else {
		release(model->m, slot->buffer);
		mark(model, slot, false);
		slot->buffer = 0;
	}
	compare(model);
}

static void the_allocator_agrees_with_a_model(void **state)
{
	unsigned int seed, round;

	(void)state;
	for (seed = 1; seed <= SEEDS; seed++) {
		struct model model = { .m = create(POOL_MAX, 0), .seed = seed };

		for (round = 0; round < ROUNDS; round++)
			model_round(&model);
		leave(model.m);
	}
}

static void a_buffer_can_span_more_segments_than_a_step_can_log(void **state)
{
	uint64_t i, page = getpagesize(), size = PP_STEP_WRITES * page;
	struct pp_memfd *m = create(size, 0);
	uint64_t buffer = alloc(m, 0);

	(void)state;
	for (i = page; i <= size; i += page)
		grow(m, i);
	MUST(m, RESIZE, ARG(resize, .buffer = buffer, .length = size));
	audit(m);
	release(m, buffer);
	audit(m);
	assert_int_equal(query(m).free_ranges, PP_STEP_WRITES);
	leave(m);
}

static void a_million_buffers_cost_under_256_bytes_each(void **state)
{
	const uint64_t count = 1000000;
	struct pp_memfd *m = create(count * UNIT, 0), *holder = join(m, 0);
	struct stat control;
	uint64_t i;

	(void)state;
	grow(m, count * UNIT);
	for (i = 0; i < count; i++)
		alloc(holder, 1);
	assert_int_equal(fstat(m->control_fd, &control), 0);
	assert_in_range(control.st_blocks * 512, count, count * 256);
	leave(holder);
	assert_int_equal(query(m).free_ranges, 1);
	assert_int_equal(query(m).used, 0);
	leave(m);
}

static void a_cell_that_runs_out_of_ids_is_not_used_again(void **state)
{
	struct pp_memfd *m = create(POOL_MAX, 0);
	uint64_t id = alloc(m, 0);
	struct pp_cell *cell = pp_cell_find(m->ctl, PP_CELL_BUFFER, id);
	int i;

	(void)state;
	cell->uses = PP_USES_MAX;
	id = pp_cell_id(m->ctl, cell);
	release(m, id);
	for (i = 0; i < 100; i++)
		alloc(m, 0);
	assert_int_equal(cell->type, PP_CELL_UNUSED);
	assert_int_equal(CALL(m, HOLD, ARG(hold, .buffer = id)), -ESTALE);
	audit(m);
	leave(m);
}

static void trade(struct pp_memfd *m)
{
	struct pinpool_ioc_claim claim = send_to(m, alloc(m, 100), 0);

	MUST(m, CLAIM, &claim);
	release(m, claim.extent.buffer);
}

/* Strict mode kills the caller for any system call but read, write and exit. */
static void trade_in_strict_mode(struct child *parent, void *arg)
{
	struct pp_memfd *m = arg;
	int i;

	assert_int_equal(pp_memfd_backend.rejoin(&m->conn, 0), 0);
	trade(m);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)) {
		child_write(parent, &(bool){ false }, sizeof(bool));
		pause();
		return;
	}
	for (i = 0; i < 1000; i++)
		trade(m);
	syscall(SYS_write, parent->fd, &(bool){ true }, sizeof(bool));
	/* Stays until it is killed, which is the end that the parent expects. */
	syscall(SYS_read, parent->fd, &i, sizeof(i));
}

static void alloc_send_claim_and_release_make_no_system_call(void **state)
{
	struct pp_memfd *m = create(POOL_MAX, 0);
	struct child child;
	bool confined;

	(void)state;
	grow(m, POOL_MAX);
	child_start(&child, trade_in_strict_mode, m);
	child_read(&child, &confined, sizeof(confined));
	child_kill(&child);
	leave(m);
	if (!confined)
		skip_because("seccomp's strict mode is not available here");
}

static void a_read_only_member_cannot_change_the_pool(void **state)
{
	struct pp_memfd *m = create(POOL_MAX, 0);
	struct pp_memfd *reader = join(m, PINPOOL_JOIN_READ_ONLY);
	uint64_t id = alloc(m, 0);

	(void)state;
	MUST(reader, HOLD, ARG(hold, .buffer = id));
	assert_int_equal(CALL(reader, ALLOC, ARG(alloc)), -EROFS);
	assert_int_equal(CALL(reader, GROW, ARG(grow)), -EROFS);
	assert_int_equal(CALL(reader, SHRINK, ARG(shrink)), -EROFS);
	assert_int_equal(CALL(reader, RESIZE, ARG(resize, .buffer = id)),
			 -EROFS);
	assert_int_equal(CALL(reader, LABEL,
			      ARG(label, .buffer = id, .name = "a")),
			 -EROFS);
	assert_int_equal(CALL(reader, OPEN,
			      ARG(plain, .flags = PINPOOL_OPEN_WRITE)),
			 -EROFS);
	leave(reader);
	leave(m);
}

static int note_pool(struct pp_conn *conn, void *arg)
{
	struct pinpool_pool_rec *wanted = arg;
	struct pp_memfd *m = (struct pp_memfd *)conn;

	if (m->ctl->id == wanted->id)
		wanted->members += query(m).members;
	return 0;
}

static void a_survey_sees_a_pool_once_and_does_not_join_it(void **state)
{
	struct pp_memfd *m = create(POOL_MAX, 0), *other = join(m, 0);
	struct pinpool_pool_rec seen = { .id = m->ctl->id };

	(void)state;
	assert_int_equal(pp_memfd_for_each_pool(note_pool, NULL, &seen), 0);
	assert_int_equal(seen.members, 2);
	leave(other);
	leave(m);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_allocator_agrees_with_a_model),
		cmocka_unit_test(
			a_buffer_can_span_more_segments_than_a_step_can_log),
		cmocka_unit_test(a_million_buffers_cost_under_256_bytes_each),
		cmocka_unit_test(a_cell_that_runs_out_of_ids_is_not_used_again),
		cmocka_unit_test(
			alloc_send_claim_and_release_make_no_system_call),
		cmocka_unit_test(a_read_only_member_cannot_change_the_pool),
		cmocka_unit_test(
			a_survey_sees_a_pool_once_and_does_not_join_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
