// SPDX-License-Identifier: MIT
#include <fnmatch.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "calls.h"
#include "ledger.h"
#include "machine.h"

#define TESTS_MAX 64
#define EXIT_SKIPPED 77

struct test {
	const char *name;
	void (*body)(void);
};

static struct test registered[TESTS_MAX];
static size_t nr_registered;

void add_test(const char *name, void (*body)(void))
{
	if (nr_registered == TESTS_MAX)
		fail_msg("more than %d tests in one file", TESTS_MAX);
	registered[nr_registered++] = (struct test){ name, body };
}

void skip_test(const char *reason)
{
	dprintf(STDOUT_FILENO, "# %s\n", reason);
	_exit(EXIT_SKIPPED);
}

static const char *error_of(long result)
{
	return result < 0 ? strerror(-result) : "no error";
}

long expect_at(long got, long want, const char *text, const char *file,
	       int line)
{
	if (got == want)
		return got;
	print_error("%s is %ld (%s), not %ld (%s)\n", text, got, error_of(got),
		    want, error_of(want));
	_fail(file, line);
	abort();
}

long ok_at(long got, const char *text, const char *file, int line)
{
	return got < 0 ? expect_at(got, 0, text, file, line) : got;
}

__u64 monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static void run_body(struct child *runner, void *data)
{
	const struct test *test = data;

	close(runner->fd);
	ok(sys(setpgid(0, 0)));
	become(TESTER_UID);
	test->body();
}

/* Returns the test's wait status, once all its descendants are gone too. */
static int run_isolated(struct test *test)
{
	struct child child;
	int status;

	child_start(&child, run_body, test);
	close(child.fd);
	ok(sys(waitpid(child.pid, &status, 0)));
	kill(-child.pid, SIGKILL);
	while (wait(NULL) > 0)
		;
	return status;
}

static void judge(void **state)
{
	struct ledger before;
	const char *leak;
	int status;

	read_ledger(&before);
	status = run_isolated(*state);
	if (status)
		remove_all_pools();
	leak = await_ledger(&before);
	restore_machine();

	if (leak)
		fail_msg("left behind: %s", leak);
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
		skip();
	if (status)
		fail_msg("the test ended with wait status %#x", status);
}

/* An argument is a shell pattern that picks tests by name. */
int main(int argc, char **argv)
{
	const struct rlimit memlock = { 8 * MIB, 8 * MIB };
	static struct CMUnitTest tests[TESTS_MAX];
	size_t i, count = 0;

	if (!in_vm() || geteuid()) {
		puts("1..0 # SKIP it changes the machine's settings, so it runs only as root under tests/vm/run");
		return 0;
	}
	ok(sys(setrlimit(RLIMIT_MEMLOCK, &memlock)));
	ok(sys(prctl(PR_SET_CHILD_SUBREAPER, 1)));
	prepare_machine();

	for (i = 0; i < nr_registered; i++) {
		if (argc > 1 && fnmatch(argv[1], registered[i].name, 0))
			continue;
		tests[count++] = (struct CMUnitTest){
			.name = registered[i].name,
			.test_func = judge,
			.initial_state = &registered[i],
		};
	}
	return _cmocka_run_group_tests(program_invocation_short_name, tests,
				       count, NULL, NULL) != 0;
}
