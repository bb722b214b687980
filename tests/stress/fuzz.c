// SPDX-License-Identifier: MIT
/*
 * The ioctl fuzzer's supervisor. Between rounds it stops the workers, audits
 * every pool and kills a worker. PINPOOL_FUZZ_SEED fixes each thread's choices,
 * though not their interleaving; PINPOOL_FUZZ_CALLS is how long it runs.
 */
#include "fuzz.h"
#include "ioctl/machine.h"

#define WORKERS 4
#define ROUND_CALLS 4000

struct campaign {
	struct board *board;
	pid_t workers[WORKERS];
	__u64 seed;
	__u64 started;
	__u64 kills;
	__u64 evictions; /* summed over the audits, so some count twice */
};

static __u64 setting(const char *name, __u64 fallback)
{
	const char *text = getenv(name);
	__u64 value;
	char *end;

	if (!text)
		return fallback;
	value = strtoull(text, &end, 10);
	if (end == text || *end || value > UINT32_MAX)
		fail_msg("%s must be a number below 2^32", name);
	return value;
}

/* Low enough that the workers keep running into them. */
static void lower_limits(void)
{
	set_limit("max_bytes", 24 * MIB);
	set_limit("max_user_bytes", 16 * MIB);
	set_limit("max_persistent_bytes", 4 * MIB);
	set_limit("max_user_kernel_bytes", 96 * KIB);
	set_limit("max_container_bytes", 2 * MIB);
	set_limit("max_container_persistent_bytes", 64 * KIB);
	set_limit("max_pools", 12);
	set_limit("max_members", 12);
	set_limit("max_buffers", 48);
	set_limit("max_tickets", 12);
	set_limit("max_labels", 4);
	set_limit("max_segments", 4);
	reserve_2m_pages(0, 3);
}

static void start_worker(struct campaign *c, int index)
{
	/* Only root's worker can set quotas. */
	static const uid_t users[WORKERS] = { STRANGER_UID, TESTER_UID,
					      TESTER_UID, 0 };

	c->started++;
	c->workers[index] = ok(sys(fork()));
	if (c->workers[index])
		return;
	if (index % 2)
		put(TEST_CGROUP "/cgroup.procs", "0");
	become(users[index]);
	run_worker(c->board, c->seed | c->started << 32);
}

/* Returns whether the worker is there. One that ran a program exits with 0. */
static bool check_worker(struct campaign *c, int index, int options)
{
	int status;

	if (!ok(sys(waitpid(c->workers[index], &status, options))) ||
	    WIFSTOPPED(status))
		return true;
	expect(status, 0);
	c->workers[index] = 0;
	return false;
}

static bool reached(struct campaign *c, __u64 calls)
{
	int i;

	for (i = 0; i < WORKERS; i++)
		if (!c->workers[i] || !check_worker(c, i, WNOHANG))
			start_worker(c, i);
	return c->board->calls >= calls;
}

static void signal_workers(struct campaign *c, int number)
{
	int i;

	for (i = 0; i < WORKERS; i++)
		if (c->workers[i])
			ok(sys(kill(c->workers[i], number)));
}

/* Timers and the workers' children still run, so one bad sum proves nothing. */
static void audit(struct campaign *c)
{
	uint64_t start = now_ms();
	const char *fault;
	int i;

	signal_workers(c, SIGSTOP);
	for (i = 0; i < WORKERS; i++)
		if (c->workers[i])
			check_worker(c, i, WUNTRACED);
	while ((fault = audit_pools(&c->evictions)))
		if (!keep_polling(start))
			fail_msg("%s", fault);
	signal_workers(c, SIGCONT);
}

static void kill_worker(struct campaign *c, int index)
{
	int status;

	ok(sys(kill(c->workers[index], SIGKILL)));
	ok(sys(waitpid(c->workers[index], &status, 0)));
	assert_true(!status || status == SIGKILL);
	c->workers[index] = 0;
	c->kills++;
}

/* Mutation can give a pool or a ticket a life that is longer than the test. */
static bool all_pools_removed(void)
{
	remove_all_pools();
	return !module_info().pools;
}

static void report(const struct campaign *c)
{
	const struct board *board = c->board;
	const struct command *command;
	__u64 successes = 0;
	int op;

	for (command = commands; command->name; command++) {
		if (!board->successes[command - commands] ||
		    !board->failures[command - commands])
			fail_msg("%s did not both succeed and fail",
				 command->name);
		successes += board->successes[command - commands];
	}
	if (!board->trims)
		fail_msg("no TRIM freed any memory");
	for (op = 0; op < KEY_OPS; op++)
		if (!board->entries[op])
			fail_msg("operation %d of KEYS never succeeded", op);
	if (!c->evictions)
		fail_msg("no audit met a cache that had evicted");
	printf("# %llu calls, %llu successful; %llu trims, %llu forks, %llu execs, %llu audits and kills\n",
	       board->calls, successes, board->trims, board->forks,
	       board->execs, c->kills);
}

TEST(random_calls_from_many_threads_and_processes_break_nothing)
{
	__u64 goal, calls = setting("PINPOOL_FUZZ_CALLS", 40000);
	struct campaign c = { .seed = setting("PINPOOL_FUZZ_SEED", 1) };
	int i;

	dprintf(STDOUT_FILENO, "# seed %llu\n", c.seed);
	lower_limits();
	enter_test_cgroup();
	leave_test_cgroup();
	become(0);
	c.board = mmap(NULL, sizeof(*c.board), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ok(sys((long)c.board));

	while (c.board->calls < calls) {
		goal = c.board->calls + ROUND_CALLS / 2;
		eventually(reached(&c, goal));
		audit(&c);
		/* It dies in the middle of its calls, not while it is stopped. */
		goal = c.board->calls + ROUND_CALLS / 2;
		eventually(reached(&c, goal));
		kill_worker(&c, c.kills % WORKERS);
		if (c.kills % 4 == 0)
			remove_all_pools();
	}
	report(&c);

	for (i = 0; i < WORKERS; i++)
		if (c.workers[i])
			kill_worker(&c, i);
	eventually(all_pools_removed());
}
