// SPDX-License-Identifier: MIT
/* Small things are cheap: in descriptors, in addresses, and however many. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "names.h"
#include "pools.h"

#define USUAL_FDS 1024
#define BUFFERS 10000
#define FILES 600
#define OWN_POOLS 128

static struct pinpool_buf *bufs[BUFFERS];

static void limit_descriptors(void)
{
	const struct rlimit limit = { USUAL_FDS, USUAL_FDS };

	assert_return_code(setrlimit(RLIMIT_NOFILE, &limit), errno);
}

/* These tests are about the library, so one of the guest's kernels is enough. */
static void skip_on_further_kernels(void)
{
	const char *kernel = getenv("PINPOOL_VM_KERNEL");

	if (kernel && strcmp(kernel, "6.12") != 0 &&
	    strcmp(kernel, "host") != 0)
		skip_because("it is slow, and runs on the default kernel");
}

static uint64_t address_space(void)
{
	return file_field("/proc/self/status", "VmSize");
}

static struct pinpool_buf *lone(size_t len)
{
	return must(pinpool_alloc_big(len, NULL));
}

static const char *file(unsigned int number)
{
	char base[16];

	snprintf(base, sizeof(base), "%u", number);
	return names_path(base);
}

static void write_files(unsigned int count)
{
	unsigned int i;

	for (i = 0; i < count; i++)
		write_pattern(file(i), KIB, i);
}

static void load_files(unsigned int count)
{
	unsigned int i;

	for (i = 0; i < count; i++) {
		bufs[i] = must(load_with(file(i), 0));
		assert_pattern(bufs[i], KIB, i);
	}
}

static void hold_many_buffers(struct child *parent, void *arg UNUSED)
{
	unsigned int i, fds = count_fds();
	uint64_t before = address_space();

	limit_descriptors();
	for (i = 0; i < BUFFERS; i++) {
		bufs[i] = lone(64);
		assert_int_equal((uintptr_t)pinpool_data(bufs[i]) %
					 getpagesize(),
				 0);
		memset(pinpool_data(bufs[i]), (int)i, 64);
	}
	assert_in_range(count_fds() - fds, OWN_POOLS, 2 * OWN_POOLS + 32);
	assert_true(SANITIZED || address_space() - before < 4 * GIB);
	for (i = 0; i < BUFFERS; i++)
		send_to(parent, bufs[i], 0, 0);
	child_await(parent);
	pinpool_flush();
}

static void take_many_buffers(struct child *parent UNUSED, void *arg UNUSED)
{
	struct child maker;
	unsigned int i;

	child_start(&maker, hold_many_buffers, NULL);
	limit_descriptors();
	for (i = 0; i < BUFFERS; i++)
		bufs[i] = claim_from(&maker);
	child_step(&maker);
	child_finish(&maker);
	for (i = 0; i < BUFFERS; i++)
		assert_true(is_all(bufs[i], i & 0xff));
}

static void ten_thousand_lone_buffers_are_held_and_sent_under_the_usual_limit(
	void **state UNUSED)
{
	skip_on_further_kernels();
	run_in_child(take_many_buffers, NULL);
}

static int start_packing(void **state UNUSED)
{
	unsigned int i;

	/* The last keeps the pack. */
	for (i = 0; i <= OWN_POOLS; i++)
		bufs[i] = lone(1);
	return 0;
}

static int stop_packing(void **state UNUSED)
{
	unsigned int fds = count_fds();

	pinpool_release_many(bufs, OWN_POOLS + 1);
	return fds - count_fds() <= OWN_POOLS;
}

#define packing_test(test) \
	cmocka_unit_test_setup_teardown(test, start_packing, stop_packing)

static bool is_packed(const struct pinpool_buf *buf)
{
	return copy_id(buf) == copy_id(bufs[OWN_POOLS]);
}

static void a_packed_buffer_has_whole_zeroed_pages(void **state UNUSED)
{
	static const size_t sizes[] = { 1, 4097, MIB };
	struct pinpool_buf *buf;
	size_t i, at, mapped;
	char *data;

	for (i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		buf = lone(sizes[i / 2]);
		assert_true(is_packed(buf));
		data = pinpool_data(buf);
		mapped = pinpool_mapped_size(buf);
		assert_int_equal(mapped % getpagesize(), 0);
		for (at = 0; at < mapped; at++)
			assert_false(data[at]);
		memset(data, 'x', mapped);
		pinpool_release(buf);
	}
	assert_true(is_all(bufs[OWN_POOLS], 0));
}

static void a_larger_buffer_or_one_with_options_has_its_own_pool(
	void **state UNUSED)
{
	struct pinpool_buf *own[] = {
		lone(MIB + 1),
		must(pinpool_alloc_big(1, OPTS(.title = "secret"))),
		must(pinpool_alloc_big(1, OPTS(.grace_ms = 5))),
	};
	size_t i;

	assert_false(is_packed(bufs[OWN_POOLS - 1]));
	for (i = 0; i < ARRAY_SIZE(own); i++)
		assert_false(is_packed(own[i]));
	pinpool_release_many(own, ARRAY_SIZE(own));
}

static void a_full_pack_is_followed_by_another(void **state UNUSED)
{
	struct pinpool_buf *more[70];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(more); i++)
		more[i] = lone(MIB);
	assert_true(is_packed(more[0]));
	assert_false(is_packed(more[68]));
	assert_int_equal(copy_id(more[68]), copy_id(more[69]));
	pinpool_release_many(more, ARRAY_SIZE(more));
}

static void read_later(struct child *parent, void *data)
{
	child_await(parent);
	assert_string_equal(data, "before");
}

static void a_forked_child_never_sees_a_packed_buffer_reused(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child reader;
	int claimed;

	for (claimed = 0; claimed < 2; claimed++) {
		buf = lone(64);
		memcpy(pinpool_data(buf), "before", 7);
		if (claimed) {
			assert_ok(pinpool_send(buf, &ticket));
			buf = claim(&ticket);
		}
		child_start(&reader, read_later, pinpool_data(buf));
		pinpool_release(buf);
		buf = lone(64);
		child_step(&reader);
		child_finish(&reader);
		pinpool_release(buf);
	}
}

static void hold_many_files(struct child *parent, void *arg UNUSED)
{
	uint64_t before = address_space(), ids[FILES];
	unsigned int i;

	limit_descriptors();
	load_files(FILES);
	assert_true(SANITIZED || address_space() - before < GIB);
	for (i = 0; i < FILES; i++)
		ids[i] = copy_id(bufs[i]);
	child_write(parent, ids, sizeof(ids));
	child_await(parent);
}

/* The first rank is killed, so the second finds only stale names. */
static void six_hundred_files_are_held_and_shared_under_the_usual_limit(
	void **state UNUSED)
{
	uint64_t ids[3][FILES];
	struct child ranks[3];
	int i;

	skip_on_further_kernels();
	write_files(FILES);
	for (i = 0; i < 3; i++) {
		child_start(&ranks[i], hold_many_files, NULL);
		child_read(&ranks[i], ids[i], sizeof(ids[i]));
		if (!i)
			child_kill(&ranks[0]);
	}
	assert_memory_equal(ids[1], ids[2], sizeof(ids[1]));
	child_kill(&ranks[1]);
	child_kill(&ranks[2]);
}

static void hold_one_file(struct child *parent, void *number)
{
	uint64_t id = copy_id(must(load_with(file((uintptr_t)number), 0)));

	child_write(parent, &id, sizeof(id));
	child_await(parent);
}

/* Loading file 0 again makes a survey, which sees the copy of 1 but not of 2. */
static void a_living_copy_is_never_taken_for_gone(void **state UNUSED)
{
	struct child holders[3];
	uint64_t ids[3];
	uintptr_t i;

	write_files(3);
	for (i = 1; i < 3; i++) {
		child_start(&holders[i], hold_one_file, (void *)i);
		child_read(&holders[i], &ids[i], sizeof(ids[i]));
		usleep(20000);
		if (i == 1) {
			pinpool_release(must(load_with(file(0), 0)));
			pinpool_release(must(load_with(file(0), 0)));
		}
	}
	load_files(3);
	for (i = 1; i < 3; i++) {
		assert_int_equal(copy_id(bufs[i]), ids[i]);
		child_kill(&holders[i]);
	}
	pinpool_release_many(bufs, 3);
}

static void address_space_follows_max_size(void **state UNUSED)
{
	static const uint64_t sizes[] = { 4 * KIB, 16 * MIB, GIB };
	struct pinpool *pool;
	uint64_t before;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		before = address_space();
		pool = create(OPTS(.max_size = sizes[i]));
		assert_in_range(address_space() - before, sizes[i],
				5 * sizes[i] + 20 * MIB);
		pinpool_close(pool);
	}
}

static void a_small_copy_that_has_all_its_tickets_out_can_be_claimed(
	void **state UNUSED)
{
	struct pinpool_ticket ticket, last = { 0 };
	struct pinpool_buf *buf, *again;
	unsigned int count = 0;

	write_pattern(file(0), MIB, 1);
	buf = must(
		pinpool_load(file(0), OPTS(.backend = PINPOOL_BACKEND_MEMFD)));
	for (; !pinpool_send_many(&buf, 1, 0, PINPOOL_KEEP, &ticket); count++)
		last = ticket;
	assert_int_equal(errno, ENOBUFS);
	assert_said("in a pool of this size");
	assert_int_equal(count, 8192);
	again = claim(&last);
	assert_pattern(again, MIB, 1);
	/* This makes the first release ask for an upgrade. */
	assert_true(last.bytes[3] & 0x40);
	pinpool_release(again);
	pinpool_release(buf);
}

static uint64_t reads_to_load(unsigned int number, unsigned int flags)
{
	uint64_t before = file_field("/proc/self/io", "syscr");

	pinpool_release(must(load_with(file(number), flags)));
	return file_field("/proc/self/io", "syscr") - before;
}

static void a_load_does_not_read_the_names_of_those_before_it(
	void **state UNUSED)
{
	unsigned int i, keep = keep_if_possible();
	uint64_t first;

	write_files(200);
	first = reads_to_load(0, keep);
	for (i = 1; i < 199; i++)
		reads_to_load(i, keep);
	assert_in_range(reads_to_load(199, keep), 1, first + 10);
}

static void a_kept_copy_among_many_is_replaced_and_unloaded(void **state UNUSED)
{
	uint64_t kept;
	unsigned int i;

	skip_without_module();
	write_files(101);
	for (i = 0; i < 100; i++)
		reads_to_load(i, PINPOOL_PERSISTENT);
	kept = kept_bytes();
	assert_return_code(rename(file(100), file(50)), errno);
	reads_to_load(50, PINPOOL_PERSISTENT);
	assert_int_equal(names_count(".copy"), 100);
	eventually(kept_bytes() == kept);

	for (i = 0; i < 100; i++) {
		if (i % 2)
			assert_return_code(unlink(file(i)), errno);
		assert_ok(pinpool_unload(file(i), NULL));
	}
	assert_int_equal(names_count(".copy") + names_count(".path"), 0);
}

static void the_names_of_dropped_copies_do_not_pile_up(void **state UNUSED)
{
	unsigned int i;

	if (in_vm())
		skip_because("it takes minutes on an emulated machine");
	write_files(5000);
	load_files(1);
	for (i = 1; i < 5000; i++)
		reads_to_load(i, 0);
	assert_in_range(names_count(".copy"), 1, 4200);
	bufs[1] = must(load_with(file(0), 0));
	assert_int_equal(copy_id(bufs[1]), copy_id(bufs[0]));
	pinpool_release_many(bufs, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			ten_thousand_lone_buffers_are_held_and_sent_under_the_usual_limit),
		packing_test(a_packed_buffer_has_whole_zeroed_pages),
		packing_test(
			a_larger_buffer_or_one_with_options_has_its_own_pool),
		packing_test(a_full_pack_is_followed_by_another),
		packing_test(a_forked_child_never_sees_a_packed_buffer_reused),
		names_test(
			six_hundred_files_are_held_and_shared_under_the_usual_limit),
		names_test(a_living_copy_is_never_taken_for_gone),
		cmocka_unit_test(address_space_follows_max_size),
		names_test(a_load_does_not_read_the_names_of_those_before_it),
		names_test(a_kept_copy_among_many_is_replaced_and_unloaded),
		names_test(the_names_of_dropped_copies_do_not_pile_up),
		names_test(
			a_small_copy_that_has_all_its_tickets_out_can_be_claimed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
