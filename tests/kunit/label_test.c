// SPDX-License-Identifier: GPL-2.0
/* Labels. */

#include <linux/prandom.h>

#include "fixture.h"

#define NAMES 24

/* Each name is a prefix of the next. */
static void make_name(char *text, int name)
{
	memset(text, 'x', name + 1);
}

static noinline void expect_lookup(struct kunit *test, int name, u64 buffer)
{
	struct pinpool_ioc_lookup lookup = {};

	make_name(lookup.name, name);
	expect_ioctl(test, 1, LOOKUP, &lookup, buffer ? 0 : -ENOENT);
	KUNIT_ASSERT_EQ(test, lookup.extent.buffer, buffer);
	if (buffer)
		expect_ioctl(test, 1, RELEASE, ARG(release, .buffer = buffer),
			     0);
}

/* The label takes over member 0's reference. */
static noinline void relabel(struct kunit *test, int name, u64 old, u64 buffer)
{
	struct pinpool_ioc_label label = { .buffer = buffer };

	make_name(label.name, name);
	expect_ioctl(test, 0, LABEL, &label, buffer || old ? 0 : -ENOENT);
	if (buffer)
		expect_ioctl(test, 0, RELEASE, ARG(release, .buffer = buffer),
			     0);
}

static void random_labelling_agrees_with_a_model(struct kunit *test)
{
	u64 model[NAMES] = {}, buffer;
	struct rnd_state random;
	unsigned int live = 0;
	int i, name;

	prandom_seed_state(&random, 1);
	for (i = 0; i < 500; i++) {
		name = prandom_u32_state(&random) % NAMES;
		expect_lookup(test, name, model[name]);

		buffer = 0;
		if (prandom_u32_state(&random) % 3)
			buffer = buffer_new(test, 0, 1);
		relabel(test, name, model[name], buffer);
		live += !!buffer - !!model[name];
		model[name] = buffer;
		KUNIT_ASSERT_EQ(test, pool_of(test)->labels.count, live);
		KUNIT_ASSERT_EQ(test, pool_of(test)->buffers.count, live);
	}
}

static void each_label_is_one_reference_that_no_death_drops(struct kunit *test)
{
	u64 id = buffer_new(test, 0, 1);
	struct pinpool_ioc_label label = { .buffer = id, .name = "a" };

	expect_ioctl(test, 0, LABEL, &label, 0);
	expect_ioctl(test, 0, LABEL, &label, 0);
	label.name[0] = 'b';
	expect_ioctl(test, 0, LABEL, &label, 0);
	member_die(test, 0, SIGKILL);
	KUNIT_EXPECT_EQ(test, buffer_refs(test, id), 2);
}

static struct kunit_case cases[] = {
	KUNIT_CASE(random_labelling_agrees_with_a_model),
	KUNIT_CASE(each_label_is_one_reference_that_no_death_drops),
	{}
};

FIXTURE_SUITE(pinpool_labels, cases);
