// SPDX-License-Identifier: MIT
/* The pool's mutex between PID namespaces, whose thread ids are the same. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backend/memfd/visitor.h"
#include "inside.h"

#define WORKERS 3
#define KILLS 150

/* A process that is PID 1 of a namespace of its own, and its parent. */
struct container {
	struct child outer;
	pid_t pid;
	struct pp_memfd *m;
	void (*run)(struct child *test, struct pp_memfd *m);
};

static void run_inside(struct child *test, void *arg)
{
	const struct container *container = arg;
	struct pp_memfd *m = container->m;
	pid_t pid = -1;

	if (!unshare(CLONE_NEWPID) || !unshare(CLONE_NEWUSER | CLONE_NEWPID))
		pid = fork();
	if (pid) {
		child_write(test, &pid, sizeof(pid));
		waitpid(pid, NULL, 0);
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	child_await(test);
	assert_int_equal(getpid(), 1);
	assert_int_equal(pp_memfd_backend.rejoin(&m->conn, 0), 0);
	container->run(test, m);
}

/* Returns once the process inside has reported that it is under way. */
static void start(struct container *container)
{
	child_start(&container->outer, run_inside, container);
	child_read(&container->outer, &container->pid, sizeof(pid_t));
	if (container->pid < 0) {
		child_finish(&container->outer);
		skip_because("PID namespaces cannot be made here");
	}
	child_step(&container->outer);
	child_await(&container->outer);
}

static void stop(struct container *container)
{
	assert_int_equal(kill(container->pid, SIGKILL), 0);
	child_finish(&container->outer);
}

static void stall_in_mid_step(struct child *test, struct pp_memfd *m)
{
	assert_int_equal(pp_memfd_lock(m), 0);
	pp_set(m->ctl, m->ctl->used, 12345);
	child_step(test);
	pause();
}

static void a_visitor_s_thread_id_never_stands_in_the_mutex(void **state UNUSED)
{
	struct pp_memfd *m = create(MIB, 0);
	struct container holder = { .m = m, .run = stall_in_mid_step };
	uint32_t word;

	start(&holder);
	word = *pp_mutex_word(m->ctl);
	/* Linux's thread ids are below 2^22. */
	assert_true(word >= 1U << 22);
	assert_false(pp_visitor_evict(m, word));
	assert_int_equal(pthread_mutex_trylock(&m->ctl->mutex), EBUSY);

	stop(&holder);
	assert_int_equal(query(m).used, 0);
	assert_int_equal(query(m).members, 1);
	audit(m);
	leave(m);
}

static void churn(struct child *test, struct pp_memfd *m)
{
	child_step(test);
	for (;;)
		release(m, alloc(m, 64));
}

static void churn_at_home(struct child *test, void *arg)
{
	struct pp_memfd *m = arg;

	assert_int_equal(pp_memfd_backend.rejoin(&m->conn, 0), 0);
	churn(test, m);
}

static void kills_in_rival_containers_leave_the_pool_whole(void **state UNUSED)
{
	struct pp_memfd *m = create(MIB, 0);
	struct container workers[WORKERS];
	struct child native;
	int i;

	grow(m, MIB);
	for (i = 0; i < WORKERS; i++) {
		workers[i] = (struct container){ .m = m, .run = churn };
		start(&workers[i]);
	}
	for (i = 0; i < KILLS; i++) {
		child_start(&native, churn_at_home, m);
		child_await(&native);
		/* A worker that a damaged pool has crashed fails here. */
		stop(&workers[i % WORKERS]);
		start(&workers[i % WORKERS]);
		child_kill(&native);
	}
	for (i = 0; i < WORKERS; i++)
		stop(&workers[i]);
	assert_int_equal(query(m).members, 1);
	assert_int_equal(query(m).used, 0);
	audit(m);
	leave(m);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_visitor_s_thread_id_never_stands_in_the_mutex),
		cmocka_unit_test(
			kills_in_rival_containers_leave_the_pool_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
