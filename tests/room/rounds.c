// SPDX-License-Identifier: MIT
/*
 * usage: rounds COUNT SEED FIRST
 *
 * In each round the ranks of a job ask together for more memory than there is.
 * As many must succeed as fit, and the others be told which limit is in the way.
 * Nobody may be killed, throttled or held up by a stopped rank, and afterwards
 * nothing may be left. The seed fixes each round's plan, but not the timing.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "round.h"

#define PARAMETERS "/sys/module/pinpool/parameters/"
#define HUGE_PAGE (2 * MIB)

/* How far the kernel's counters and the ranks' own needs can move the room. */
#define SLACK (6 * MIB)

static unsigned int count, seed, first;

static char unfinished[256]; /* describes the round that is being played */

static struct tally {
	unsigned int served, refused, timed_out, stopped_in_call;
} tally;

struct round {
	struct plan plan;
	struct child neighbour, ranks[RANKS_MAX];
	struct pinpool *pool;
	uint64_t room; /* the least that any rank saw */
	uint64_t size; /* of each request */
	bool cgroup_binds;
	unsigned int served;
};

static struct plan draw_plan(unsigned int number)
{
	uint64_t mixed = ((uint64_t)seed << 32 | (number + 1)) *
			 0x9e3779b97f4a7c15;
	unsigned short state[3] = { mixed >> 16, mixed >> 32, mixed >> 48 };
	struct plan plan;

#define DRAW(choices) ((unsigned int)(erand48(state) * (choices)))
	plan.ranks = 2 + DRAW(RANKS_MAX - 1);
	plan.fitting = DRAW(6) ? 1 + DRAW(MIN(plan.ranks, 4)) : 0;
	plan.pages = DRAW(6) ? PINPOOL_PAGES_THP : PINPOOL_PAGES_BASE;
	plan.node = DRAW(2);
	plan.placement = DRAW(PLACEMENTS);
	plan.cpuset = !DRAW(3) && plan.placement != BOUND_IN_TURN;
	plan.one_pool = !DRAW(5) && plan.placement < BOUND_IN_TURN;
	plan.memory_max = DRAW(3) ? 0 : (32 + DRAW(64)) * MIB;
	plan.memory_high = DRAW(3) ? 0 : (32 + DRAW(64)) * MIB;
	plan.page_cache = DRAW(4) ? 0 : (4 + DRAW(16)) * MIB;
	plan.neighbour_bytes = (1 + DRAW(40)) * HUGE_PAGE;
	plan.neighbour_in_job = !DRAW(3);
	plan.stop = DRAW(2) ? NO_STOP : 1 + DRAW(STOPS - 1);
	plan.stop_after_us = DRAW(1 << (11 + DRAW(7)));
	return plan;
}

static void describe(const struct round *round, unsigned int number)
{
	const struct plan *plan = &round->plan;

	snprintf(
		unfinished, sizeof(unfinished),
		"round %u: %u x %llu of %llu MiB, pages %d, one pool %d, node %u, cpuset %d, placement %d, max %llu, high %llu, cache %llu, neighbour %llu (in job %d), stop %d\n",
		number, plan->ranks, round->size / MIB, round->room / MIB,
		plan->pages, plan->one_pool, plan->node, plan->cpuset,
		plan->placement, plan->memory_max / MIB,
		plan->memory_high / MIB, plan->page_cache / MIB,
		plan->neighbour_bytes / MIB, plan->neighbour_in_job,
		plan->stop);
}

static int show_failed_round(void **state UNUSED)
{
	print_message("%s", unfinished);
	return 0;
}

static void start(struct round *round)
{
	const struct plan *plan = &round->plan;
	struct role role = { .plan = plan };

	host_set_up(plan);
	child_start(&round->neighbour, run_neighbour, &role);
	if (plan->one_pool)
		round->pool =
			create(OPTS(.max_size = 4 * GIB, .pages = plan->pages));
	role.pool = round->pool;
	for (; role.rank < plan->ranks; role.rank++)
		child_start(&round->ranks[role.rank], run_rank, &role);
	while (role.rank--)
		child_await(&round->ranks[role.rank]);
	child_await(&round->neighbour);
	host_limit(plan);
}

static uint64_t cgroup_limit(const struct plan *plan)
{
	return MIN(plan->memory_max ?: UINT64_MAX,
		   plan->memory_high ?: UINT64_MAX);
}

/* Asks the ranks how much they can have, and holds that against the plan. */
static void measure(struct round *round)
{
	const struct plan *plan = &round->plan;
	uint64_t free, none = 0, limit = cgroup_limit(plan);
	unsigned int rank;

	round->room = UINT64_MAX;
	for (rank = 0; rank < MIN(plan->ranks, 2); rank++) {
		child_write(&round->ranks[rank], &none, sizeof(none));
		child_read(&round->ranks[rank], &free, sizeof(free));
		assert_in_range(free, 8 * MIB,
				MIN(zone_bytes(node_of(plan, rank), false),
				    limit));
		round->room = MIN(round->room, free);
	}
	round->cgroup_binds = round->room + 2 * SLACK > limit;
	round->size = plan->fitting ?
			      round->room * 2 / (2 * plan->fitting + 1) :
			      round->room + 2 * SLACK;
	round->size = MAX(round->size & -HUGE_PAGE, HUGE_PAGE);
}

static bool has_answered(const struct child *rank)
{
	int bytes;

	assert_return_code(ioctl(rank->fd, FIONREAD, &bytes), errno);
	return bytes;
}

static void stop_first_rank(struct round *round)
{
	pid_t pid = round->ranks[0].pid;

	usleep(round->plan.stop_after_us);
	if (round->plan.stop == STOP_BY_FREEZER)
		write_number(1, JOB "/0/cgroup.freeze");
	else
		assert_return_code(kill(pid, SIGSTOP), errno);
	tally.stopped_in_call += !has_answered(&round->ranks[0]);
}

static const char *node_limit(const struct plan *plan)
{
	if (plan->placement == REQUIRED)
		return "the required NUMA node leaves";
	if (plan->cpuset)
		return "in this process's cpuset leaves";
	if (node_of(plan, 0) >= 0)
		return "the memory policy binds it to leaves";
	return "the host's memory that can be pinned leaves";
}

static bool names_a_limit(const struct plan *plan, const char *message)
{
	uint64_t limit = cgroup_limit(plan);

	return strstr(message, node_limit(plan)) ||
	       (limit == plan->memory_max &&
		strstr(message, "raise memory.max")) ||
	       (limit == plan->memory_high &&
		strstr(message, "raise memory.high"));
}

/* child_read() fails the test if the rank has been killed, or hangs. */
static void hear(struct round *round, unsigned int rank)
{
	struct answer answer;

	child_read(&round->ranks[rank], &answer, sizeof(answer));
	if (!answer.err) {
		round->served++;
		tally.served++;
	} else if (answer.err == ETIMEDOUT && round->plan.one_pool) {
		tally.timed_out++;
	} else if (answer.err == ENOMEM &&
		   names_a_limit(&round->plan, answer.message)) {
		tally.refused++;
	} else {
		fail_msg("rank %u got error %d: %s", rank, answer.err,
			 answer.message);
	}
}

/* The others have to answer while the first rank is still stopped. */
static void race(struct round *round)
{
	const struct plan *plan = &round->plan;
	unsigned int rank;

	for (rank = 0; rank < plan->ranks; rank++)
		child_write(&round->ranks[rank], &round->size,
			    sizeof(round->size));
	if (plan->stop)
		stop_first_rank(round);
	for (rank = 1; rank < plan->ranks; rank++)
		hear(round, rank);
	if (plan->stop == STOP_AND_KILL)
		return;
	if (plan->stop == STOP_BY_FREEZER)
		write_number(0, JOB "/0/cgroup.freeze");
	else if (plan->stop)
		assert_return_code(kill(round->ranks[0].pid, SIGCONT), errno);
	hear(round, 0);
}

static void judge_count(const struct round *round)
{
	const struct plan *plan = &round->plan;
	uint64_t least = MIN((round->room - SLACK) / round->size, plan->ranks);
	uint64_t most = (round->room + SLACK) / round->size;

	/* A stopped rank keeps what it has taken, and may then lose the rest. */
	if (plan->stop && least)
		least--;
	/* Whoever waits for another's growth can reach its timeout. */
	if (plan->one_pool)
		least = 0;
	/* memfd's pages can lie in movable memory, which leaves the room as it was. */
	if (!round->cgroup_binds &&
	    (!on_module() || plan->placement == BOUND_IN_TURN))
		most = plan->fitting || plan->placement == BOUND_IN_TURN ?
			       plan->ranks :
			       0;
	if (round->served < least || round->served > most)
		fail_msg("%u ranks were served, not %" PRIu64 " to %" PRIu64,
			 round->served, least, most);
}

static void judge_and_end(struct round *round, struct baseline baseline)
{
	const struct plan *plan = &round->plan;
	unsigned int rank;
	char lock;
	int fd;

	assert_int_equal(file_field("/proc/vmstat", "oom_kill"), 0);
	/* Page cache is reclaimed by reaching a limit. */
	if (!plan->page_cache) {
		assert_int_equal(file_field(JOB "/memory.events", "high"), 0);
		assert_int_equal(file_field(JOB "/memory.events", "max"), 0);
	}
	judge_count(round);

	assert_int_equal(waitpid(round->neighbour.pid, NULL, WNOHANG), 0);
	child_kill(&round->neighbour);
	for (rank = 0; rank < plan->ranks; rank++)
		child_kill(&round->ranks[rank]);
	pinpool_close(round->pool);
	assert_back_at(baseline);
	host_tear_down(plan);

	/* On memfd, members and promises are file locks. */
	fd = open("/proc/locks", O_RDONLY | O_CLOEXEC);
	assert_int_equal(read(fd, &lock, 1), 0);
	close(fd);
}

static void play(const char *backend)
{
	struct baseline baseline = take_baseline();
	unsigned int number;

	need_vm();
	/* A failed round leaves its processes and its cgroups to be looked at. */
	assert_int_equal(access(JOB, F_OK), -1);
	assert_true(zone_bytes(-1, true) >= 64 * MIB);
	setenv("PINPOOL_BACKEND", backend, 1);
	tally = (struct tally){ 0 };
	for (number = first; number < first + count; number++) {
		struct round round = { .plan = draw_plan(number) };

		describe(&round, number);
		start(&round);
		measure(&round);
		describe(&round, number);
		race(&round);
		judge_and_end(&round, baseline);
	}
	unfinished[0] = '\0';
	print_message(
		"%s, seed %u: %u rounds, %u requests served, %u refused, %u timed out, %u stopped in mid-call\n",
		backend, seed, count, tally.served, tally.refused,
		tally.timed_out, tally.stopped_in_call);
}

static void on_the_module_nobody_is_killed_or_held_up(void **state UNUSED)
{
	write_number(PINPOOL_SIZE_MAX, PARAMETERS "max_bytes");
	write_number(PINPOOL_SIZE_MAX, PARAMETERS "max_user_bytes");
	play("module");
}

static void on_memfd_nobody_is_killed_or_held_up(void **state UNUSED)
{
	play("memfd");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			on_the_module_nobody_is_killed_or_held_up,
			show_failed_round),
		cmocka_unit_test_teardown(on_memfd_nobody_is_killed_or_held_up,
					  show_failed_round),
	};

	if (argc != 4) {
		fprintf(stderr, "usage: %s COUNT SEED FIRST\n", argv[0]);
		return 2;
	}
	count = strtoul(argv[1], NULL, 10);
	seed = strtoul(argv[2], NULL, 10);
	first = strtoul(argv[3], NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
