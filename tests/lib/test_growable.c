// SPDX-License-Identifier: MIT
/* Growable buffers on the host. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cuda/seeded.h"

#define TIB (1ULL << 40)

static uint64_t committed(struct pinpool_buf *buf)
{
	return stats_of_buf(buf).size;
}

static void pieces_follow_each_other_at_an_address_that_stays(void **state)
{
	static const size_t lens[] = { 1, 0, 4097, 3 * MIB, 77, 2 * MIB };
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	char *data = pinpool_data(buf);
	size_t i, size = 0;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(lens); i++) {
		assert_ptr_equal(pinpool_extend(buf, lens[i], 0), data + size);
		fill_seeded(data + size, lens[i], 1, size);
		size += lens[i];
		assert_int_equal(pinpool_size(buf), size);
		assert_ptr_equal(pinpool_data(buf), data);
	}
	assert_seeded(data, size, 1, 0);
	pinpool_release(buf);
}

static void a_terabyte_costs_nothing_until_it_is_used(void **state)
{
	uint64_t tables = file_field("/proc/self/status", "VmPTE");
	struct pinpool_buf *buf;

	(void)state;
#ifdef __SANITIZE_THREAD__
	skip_because("ThreadSanitizer leaves a program less address space");
#endif
	buf = pinpool_alloc_growable(TIB, 64 * MIB, NULL);
	assert_non_null(buf);
	assert_int_equal(pinpool_settle(buf), 0);
	assert_int_equal(committed(buf), 0);
	assert_int_equal(smaps(pinpool_data(buf), TIB, "Rss"), 0);
	assert_true(file_field("/proc/self/status", "VmPTE") < tables + MIB);
	pinpool_release(buf);
}

static void the_maximum_is_exact_and_an_error_of_its_own(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(10000, MIB, NULL);
	char *piece = pinpool_extend(buf, 9000, 0);

	(void)state;
	fill_seeded(piece, 9000, 1, 0);
	assert_refused_null(pinpool_extend(buf, 1001, 0), EFBIG, "maximum");
	assert_refused_null(pinpool_extend(buf, SIZE_MAX, 0), EFBIG, "maximum");
	assert_refused_null(pinpool_replace_last(buf, 10001, 0), EFBIG,
			    "maximum");
	assert_int_equal(pinpool_size(buf), 9000);
	assert_ptr_equal(pinpool_replace_last(buf, 10000, 0), piece);
	assert_seeded(piece, 9000, 1, 0);
	assert_int_equal(pinpool_settle(buf), 0);
	pinpool_release(buf);
}

static int cancel_if(uint64_t done, uint64_t total, void *cancel)
{
	(void)done;
	(void)total;
	return *(bool *)cancel;
}

static void an_extend_that_fails_changes_nothing(void **state)
{
	bool cancel = false;
	struct pinpool_buf *buf = pinpool_alloc_growable(
		GIB, 0, OPTS(.progress = cancel_if, .progress_arg = &cancel));
	char *piece = pinpool_extend(buf, 100, 0);
	uint64_t before = committed(buf);

	(void)state;
	cancel = true;
	assert_null(pinpool_extend(buf, 32 * MIB, 0));
	assert_int_equal(errno, ECANCELED);
	assert_int_equal(pinpool_size(buf), 100);
	assert_int_equal(committed(buf), before);
	cancel = false;
	assert_ptr_equal(pinpool_replace_last(buf, 200, 0), piece);
	pinpool_release(buf);
}

static void run_out_of_memory(struct child *parent, void *cgroup)
{
	struct pinpool_buf *buf;

	(void)parent;
	cgroup_enter(cgroup);
	buf = pinpool_alloc_growable(GIB, GIB, NULL);
	assert_refused_null(pinpool_extend(buf, 512 * MIB, 0), ENOMEM,
			    "cgroup");
	assert_int_equal(committed(buf), 0);

	/* A prewarm that cannot be had fails no extend. */
	assert_non_null(pinpool_extend(buf, 1, 0));
	assert_refused(pinpool_settle(buf), ENOMEM, "cgroup");
	assert_int_equal(pinpool_settle(buf), 0);
	assert_non_null(pinpool_extend(buf, 2 * MIB, 0));
	pinpool_release(buf);
}

static void running_out_of_memory_is_an_error(void **state)
{
	struct test_cgroup cgroup;

	(void)state;
	if (!in_vm() || getuid())
		skip_because("making a cgroup needs root in the VM");
	cgroup_create(&cgroup, 64 * MIB);
	run_in_child(run_out_of_memory, &cgroup);
	cgroup_remove(&cgroup);
}

static void the_last_piece_is_replaced_in_place(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	char *first = pinpool_replace_last(buf, 100, 0);
	char *last = pinpool_extend(buf, 5000, 0);

	(void)state;
	assert_ptr_equal(first, pinpool_data(buf));
	fill_seeded(first, 5100, 1, 0);
	assert_ptr_equal(pinpool_replace_last(buf, 5 * MIB, 0), last);
	assert_int_equal(pinpool_size(buf), 100 + 5 * MIB);
	assert_seeded(first, 5100, 1, 0);

	assert_ptr_equal(pinpool_replace_last(buf, 50, 0), last);
	assert_seeded(first, 150, 1, 0);
	eventually(committed(buf) <= 2 * MIB);

	/* Truncating uncovers the piece before. */
	assert_int_equal(pinpool_truncate(buf, 100), 0);
	assert_ptr_equal(pinpool_replace_last(buf, 10, 0), first);
	pinpool_release(buf);
}

static void truncating_gives_the_memory_back_by_itself(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 2 * MIB, NULL);
	char *data = pinpool_extend(buf, 6 * MIB, 0);

	(void)state;
	fill_seeded(data, 6 * MIB, 1, 0);
	assert_int_equal(pinpool_truncate(buf, 2 * MIB), 0);
	assert_int_equal(pinpool_size(buf), 2 * MIB);
	eventually(committed(buf) == 2 * MIB &&
		   smaps(data, GIB, "Rss") == 2 * MIB);
	assert_seeded(data, 2 * MIB, 1, 0);

	assert_int_equal(pinpool_truncate(buf, 0), 0);
	assert_int_equal(pinpool_settle(buf), 0);
	assert_int_equal(committed(buf), 0);
	assert_ptr_equal(pinpool_extend(buf, 3 * MIB, 0), data);
	assert_all_bytes(data, 3 * MIB, 0);
	pinpool_release(buf);
}

static void zero_clears_what_an_earlier_piece_left(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	char *data = pinpool_extend(buf, 3000, 0);

	(void)state;
	memset(data, 7, 3000);
	assert_int_equal(pinpool_truncate(buf, 1000), 0);
	assert_non_null(pinpool_extend(buf, 500, PINPOOL_ZERO));
	memset(data + 1000, 8, 100);
	assert_non_null(pinpool_replace_last(buf, 9000, PINPOOL_ZERO));
	assert_all_bytes(data, 1000, 7);
	assert_all_bytes(data + 1000, 100, 8);
	assert_all_bytes(data + 1100, 8900, 0);
	pinpool_release(buf);
}

static int count_calls(uint64_t done, uint64_t total, void *calls)
{
	(void)done;
	(void)total;
	++*(int *)calls;
	return 0;
}

static void a_prewarmed_extend_commits_nothing_on_the_callers_thread(
	void **state)
{
	int calls = 0;
	struct pinpool_buf *buf =
		pinpool_alloc_growable(GIB, 4 * MIB,
				       OPTS(.progress = count_calls,
					    .progress_arg = &calls));

	(void)state;
	assert_non_null(pinpool_extend(buf, 2 * MIB, 0));
	assert_true(calls > 0);
	calls = 0;
	assert_int_equal(pinpool_settle(buf), 0);
	assert_int_equal(committed(buf), 6 * MIB);
	assert_non_null(pinpool_extend(buf, 4 * MIB, 0));
	eventually(committed(buf) == 10 * MIB);
	pinpool_release(buf);
	assert_int_equal(calls, 0);
}

static void the_background_thread_takes_no_signal_and_ends(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 4 * MIB, NULL);
	unsigned int threads;
	sigset_t usr1, old;

	(void)state;
	assert_non_null(pinpool_extend(buf, 1, 0));
	assert_int_equal(pinpool_settle(buf), 0);
	threads = count_threads();

	/* A thread that had it unblocked would die of it, and all with it. */
	sigemptyset(&usr1);
	sigaddset(&usr1, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &usr1, &old);
	kill(getpid(), SIGUSR1);
	assert_int_equal(pinpool_truncate(buf, 0), 0);
	assert_int_equal(pinpool_settle(buf), 0);
	assert_int_equal(sigwaitinfo(&usr1, NULL), SIGUSR1);
	pthread_sigmask(SIG_SETMASK, &old, NULL);

	pinpool_release(buf);
	eventually(count_threads() < threads);
}

static void a_buffer_that_others_hold_grows_but_is_not_cut(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL), *other;
	struct pinpool_ticket ticket;

	(void)state;
	assert_non_null(pinpool_extend(buf, 100, 0));
	assert_int_equal(pinpool_share(buf, 0, &ticket), 0);
	other = pinpool_claim(&ticket, 0);
	assert_non_null(other);

	assert_refused_null(pinpool_extend(other, 1, 0), EINVAL, "not from");
	assert_refused(pinpool_truncate(buf, 0), EBUSY, "resize");
	assert_refused_null(pinpool_replace_last(buf, 1, 0), EBUSY, "resize");
	assert_non_null(pinpool_extend(buf, 100, 0));
	assert_int_equal(pinpool_size(other), 100);
	pinpool_release(other);
	assert_int_equal(pinpool_truncate(buf, 0), 0);
	pinpool_release(buf);
}

static void stay_a_member(struct child *parent, void *pool)
{
	assert_int_equal(stats_of_pool(pool).members, 2);
	child_step(parent);
	child_await(parent);
}

static void memory_goes_back_only_once_no_other_member_maps_it(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, 0, NULL);
	struct pinpool *pool = pinpool_pool_of(buf);
	struct child child;

	(void)state;
	assert_non_null(pinpool_extend(buf, 100, 0));
	child_start(&child, stay_a_member, pool);
	child_await(&child);
	assert_int_equal(pinpool_truncate(buf, 0), 0);
	assert_refused(pinpool_settle(buf), EBUSY, "shrink");
	assert_true(committed(buf) > 0);

	child_step(&child);
	child_finish(&child);
	eventually(stats_of_pool(pool).members == 1);
	assert_int_equal(pinpool_truncate(buf, 0), 0);
	assert_int_equal(pinpool_settle(buf), 0);
	assert_int_equal(committed(buf), 0);
	pinpool_close(pool);
	pinpool_release(buf);
}

static void keep_reading(struct child *parent, void *buf)
{
	assert_refused_null(pinpool_extend(buf, 1, 0), EPERM, "forked child");
	child_step(parent);
	child_await(parent);
	assert_seeded(pinpool_data(buf), MIB, 1, 0);
	pinpool_release(buf);
}

static void an_inheriting_child_keeps_the_memory_but_cannot_resize(void **state)
{
	struct pinpool_buf *buf =
		pinpool_alloc_growable(GIB, 16 * MIB,
				       OPTS(.flags = PINPOOL_INHERIT));
	struct child child;

	(void)state;
	/* The fork comes while the prewarming is under way. */
	fill_seeded(pinpool_extend(buf, MIB, 0), MIB, 1, 0);
	child_start(&child, keep_reading, buf);
	child_await(&child);
	assert_refused(pinpool_truncate(buf, 0), EBUSY, "resize");
	pinpool_release(buf);
	child_step(&child);
	child_finish(&child);
}

#define PIECES 100
#define PIECE 10007

static void *extend_often(void *buf)
{
	char *piece;
	int i;

	for (i = 0; i < PIECES; i++) {
		piece = pinpool_extend(buf, PIECE, 0);
		if (!piece)
			return buf;
		fill_seeded(piece, PIECE, 1, piece - (char *)pinpool_data(buf));
	}
	return NULL;
}

static void threads_get_pieces_of_their_own(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(GIB, MIB, NULL);
	pthread_t threads[4];
	void *failed;
	size_t i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, extend_often,
						buf),
				 0);
	for (i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &failed);
		assert_null(failed);
	}
	assert_int_equal(pinpool_size(buf),
			 ARRAY_SIZE(threads) * PIECES * PIECE);
	assert_seeded(pinpool_data(buf), pinpool_size(buf), 1, 0);
	pinpool_release(buf);
}

static void bad_arguments_are_refused(void **state)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(MIB, 0, NULL);

	(void)state;
	assert_refused_null(pinpool_alloc_growable(0, 0, NULL), EINVAL,
			    "0 bytes");
	assert_refused_null(pinpool_alloc_growable(SIZE_MAX, 0, NULL), EFBIG,
			    "64 TiB");
	assert_refused_null(pinpool_alloc_growable(1, 0, OPTS(.size = 1)),
			    EINVAL, "have a size");
	assert_refused_null(pinpool_extend(buf, 1, PINPOOL_KEEP), EINVAL,
			    "pinpool_extend");
	assert_refused_null(pinpool_extend(NULL, 1, 0), EINVAL, "NULL");
	assert_refused(pinpool_truncate(buf, 1), ERANGE, "only 0");
	assert_refused(pinpool_settle(NULL), EINVAL, "NULL");
	pinpool_release(buf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			pieces_follow_each_other_at_an_address_that_stays),
		cmocka_unit_test(a_terabyte_costs_nothing_until_it_is_used),
		cmocka_unit_test(the_maximum_is_exact_and_an_error_of_its_own),
		cmocka_unit_test(an_extend_that_fails_changes_nothing),
		cmocka_unit_test(running_out_of_memory_is_an_error),
		cmocka_unit_test(the_last_piece_is_replaced_in_place),
		cmocka_unit_test(truncating_gives_the_memory_back_by_itself),
		cmocka_unit_test(zero_clears_what_an_earlier_piece_left),
		cmocka_unit_test(
			a_prewarmed_extend_commits_nothing_on_the_callers_thread),
		cmocka_unit_test(
			the_background_thread_takes_no_signal_and_ends),
		cmocka_unit_test(
			a_buffer_that_others_hold_grows_but_is_not_cut),
		cmocka_unit_test(
			an_inheriting_child_keeps_the_memory_but_cannot_resize),
		cmocka_unit_test(
			memory_goes_back_only_once_no_other_member_maps_it),
		cmocka_unit_test(threads_get_pieces_of_their_own),
		cmocka_unit_test(bad_arguments_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
