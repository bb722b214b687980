// SPDX-License-Identifier: MIT
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "round.h"

#define TIMEOUT_MS 100
#define CHURN (512 * KIB)
#define CHURN_INTERVAL_US 20000

int node_of(const struct plan *plan, unsigned int rank)
{
	if (plan->placement == BOUND_IN_TURN)
		return (int)(plan->node + rank) % 2;
	if (plan->cpuset || plan->placement == BOUND ||
	    plan->placement == REQUIRED)
		return (int)plan->node;
	return -1;
}

static void set_policy(int mode, unsigned long nodes)
{
	assert_return_code(syscall(SYS_set_mempolicy, mode, &nodes,
				   8 * sizeof(nodes)),
			   errno);
}

static void follow_plan(const struct plan *plan, unsigned int rank)
{
	write_number(0, JOB "/%u/cgroup.procs", rank);
	if (plan->placement == PREFERRED)
		set_policy(MPOL_PREFERRED, 1UL << plan->node);
	else if (plan->placement == INTERLEAVED)
		set_policy(MPOL_INTERLEAVE, 3);
	else if (plan->placement != ANYWHERE)
		set_policy(MPOL_BIND, 1UL << node_of(plan, rank));
	become_tester();
}

static struct pinpool_buf *ask(const struct role *role, size_t size)
{
	struct pinpool_opts *opts = OPTS(.pages = role->plan->pages);
	struct pinpool_buf *buf = NULL;

	if (role->pool) {
		pinpool_alloc_many(role->pool, &size, 1, 0, 0, TIMEOUT_MS,
				   &buf);
		return buf;
	}
	if (role->plan->placement == REQUIRED) {
		/* The binding served only to learn the node's free bytes. */
		set_policy(MPOL_DEFAULT, 0);
		opts->placement = PINPOOL_PLACE_REQUIRE;
		opts->node = role->plan->node;
	}
	return pinpool_alloc_big(size, opts);
}

void run_rank(struct child *parent, void *arg)
{
	const struct role *role = arg;
	struct answer answer = { 0 };
	struct pinpool_buf *buf;
	uint64_t size, free;

	follow_plan(role->plan, role->rank);
	child_step(parent);
	for (;;) {
		child_read(parent, &size, sizeof(size));
		if (size)
			break;
		free = system_now().free_bytes;
		child_write(parent, &free, sizeof(free));
	}

	buf = ask(role, size);
	if (buf) {
		((char *)pinpool_data(buf))[size - 1] = 1;
	} else {
		answer.err = errno;
		snprintf(answer.message, sizeof(answer.message), "%s",
			 pinpool_last_error());
	}
	child_write(parent, &answer, sizeof(answer));
	child_await(parent);
}

static void *take(size_t size)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

/* The cache of a block device lasts as long as the device is open. */
static void fill_page_cache(uint64_t bytes)
{
	int fd = open(getenv("PINPOOL_VM_SWAP"), O_RDONLY | O_CLOEXEC);
	static char block[64 * KIB];

	assert_return_code(fd, errno);
	for (; bytes; bytes -= sizeof(block))
		assert_int_equal(read(fd, block, sizeof(block)), sizeof(block));
}

void run_neighbour(struct child *parent, void *arg)
{
	const struct plan *plan = ((const struct role *)arg)->plan;

	write_number(1000, "/proc/self/oom_score_adj");
	write_number(0, JOB "/%u/cgroup.procs", plan->ranks);
	if (plan->page_cache)
		fill_page_cache(plan->page_cache);
	if (!plan->neighbour_in_job)
		write_number(0, OTHER_JOB "/cgroup.procs");
	take(plan->neighbour_bytes);
	child_step(parent);
	for (;;) {
		munmap(take(CHURN), CHURN);
		usleep(CHURN_INTERVAL_US);
	}
}
