// SPDX-License-Identifier: MIT
/* Once a pool is mapped, passing buffers costs one call each and nothing else. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "filter.h"
#include "pools.h"

#define WINDOW 50
#define LENGTH_MAX (64 * KIB)

static int rounds;
static _Thread_local uint64_t ioctls;

/* Stands in front of the C library's, to count. */
__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request,
						 ...)
{
	va_list args;
	void *arg;

	va_start(args, request);
	arg = va_arg(args, void *);
	va_end(args);
	ioctls++;
	return (int)syscall(SYS_ioctl, fd, request, arg);
}

static void on_forbidden_call(int signal UNUSED, siginfo_t *info,
			      void *context UNUSED)
{
	dprintf(STDERR_FILENO, "forbidden system call %d\n", info->si_syscall);
	_exit(1);
}

/* None of these maps anything. Only fcntl could make a descriptor. */
static void forbid_other_calls(void)
{
	static const unsigned int allowed[] = {
		SYS_ioctl,     SYS_futex,      SYS_fcntl,	  SYS_getrandom,
		SYS_read,      SYS_write,      SYS_sendto,	  SYS_ppoll,
		SYS_getrusage, SYS_exit_group, SYS_clock_gettime,
#ifdef SYS_poll
		SYS_poll,
#endif
	};
	struct sigaction action = {
		.sa_sigaction = on_forbidden_call,
		.sa_flags = SA_SIGINFO,
	};

	sigaction(SIGSYS, &action, NULL);
	filter_calls(allowed, ARRAY_SIZE(allowed), SECCOMP_RET_ALLOW,
		     SECCOMP_RET_TRAP);
}

/* The warm-up is of tiny buffers, so that it touches next to none of the pool. */
static size_t length_of(int round)
{
	return round < 0 ? 1 : 1 + round * 2654435761U % LENGTH_MAX;
}

static void produce_window(struct child *peer, struct pinpool *pool, int first)
{
	struct pinpool_ticket tickets[WINDOW];
	int i;

	for (i = 0; i < WINDOW; i++) {
		size_t len = length_of(first + i), at;
		struct pinpool_buf *buf = alloc(pool, len);
		char *data = pinpool_data(buf);

		for (at = 0; at < len; at += 4 * KIB)
			data[at] = (char)(first + i);
		assert_ok(pinpool_send(buf, &tickets[i]));
	}
	child_write(peer, tickets, sizeof(tickets));
	child_await(peer);
}

static void consume_window(struct child *peer, struct pinpool *pool UNUSED,
			   int first)
{
	struct pinpool_ticket tickets[WINDOW];
	int i;

	child_read(peer, tickets, sizeof(tickets));
	for (i = 0; i < WINDOW; i++) {
		struct pinpool_buf *buf = claim(&tickets[i]);
		const char *data = pinpool_data(buf);
		size_t len = pinpool_size(buf), at;

		assert_int_equal(len, length_of(first + i));
		for (at = 0; at < len; at += 4 * KIB)
			assert_true(data[at] == (char)(first + i));
		pinpool_release(buf);
	}
	child_step(peer);
}

static void measure(struct child *peer, struct pinpool *pool,
		    void (*window)(struct child *, struct pinpool *, int))
{
	uint64_t calls = on_module() ? 2 * rounds : 0, faults;
	int next_fd, first;

	/* NUMA balancing would fault on the stack and the heap. */
	syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0);
	for (first = -4 * WINDOW; first < 0; first += WINDOW)
		window(peer, pool, first);
	next_fd = fcntl(peer->fd, F_DUPFD, 0);
	close(next_fd);
	forbid_other_calls();

	ioctls = 0;
	faults = count_faults();
	for (first = 0; first < rounds; first += WINDOW)
		window(peer, pool, first);
	faults = count_faults() - faults;
	assert_int_equal(faults, 0);
	assert_int_equal(ioctls, calls);
	assert_int_equal(fcntl(peer->fd, F_DUPFD, 0), next_fd);
}

static void consume(struct child *producer, void *arg UNUSED)
{
	measure(producer, NULL, consume_window);
	child_step(producer);
}

static void produce(struct child *parent UNUSED, void *pages)
{
	struct child consumer;
	struct pinpool *pool;

	child_start(&consumer, consume, NULL);
	pool = create(OPTS(.size = 4 * MIB, .pages = *(uint32_t *)pages));
	measure(&consumer, pool, produce_window);
	child_await(&consumer);
}

static void ten_thousand_rounds_need_no_fault_mapping_or_descriptor(
	void **state UNUSED)
{
	uint32_t pages[] = { PINPOOL_PAGES_AUTO, PINPOOL_PAGES_BASE };

	if (SANITIZED)
		skip_because(
			"a sanitizer maps and faults in memory of its own");
	rounds = 10000;
	run_in_child(produce, &pages[0]);
	/* Here a page that was missed would show at once. */
	rounds = 500;
	run_in_child(produce, &pages[1]);
}

static void many_buffers_take_few_calls(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	uint64_t calls = on_module() ? 5 : 0;
	struct pinpool_ticket tickets[WINDOW];
	struct pinpool_buf *bufs[WINDOW];
	size_t lens[WINDOW] = { 1, 2, 3 };

	ioctls = 0;
	assert_ok(pinpool_alloc_many(pool, lens, WINDOW, 0, 0, 0, bufs));
	assert_ok(pinpool_send_many(bufs, WINDOW, 0, 0, tickets));
	assert_int_equal(pinpool_claim_many(tickets, WINDOW, 0, bufs), WINDOW);
	pinpool_release_many(bufs, WINDOW);
	assert_int_equal(ioctls, calls);
	assert_int_equal(stats_of(pool).buffers, 0);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			ten_thousand_rounds_need_no_fault_mapping_or_descriptor),
		cmocka_unit_test(many_buffers_take_few_calls),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
