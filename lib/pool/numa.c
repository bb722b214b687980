// SPDX-License-Identifier: MIT
/* Applying a pool's NUMA placement. */
#include <limits.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/nodes.h"
#include "pool/grow.h"

#define LONG_BITS (CHAR_BIT * sizeof(long))

/* Those of the node's CPUs that the caller may use. */
static void choose_cpus(unsigned int node, struct pp_cpus *cpus)
{
	const size_t size = sizeof(cpus->mask);
	struct pp_cpus allowed;
	char text[4096];

	if (sched_getaffinity(0, size, allowed.mask))
		return;
	pp_read_text(text, sizeof(text), PP_NODE_DIR "/node%u/cpulist", node);
	pp_parse_list(text, cpus->mask, size);
	CPU_AND_S(size, cpus->mask, cpus->mask, allowed.mask);
	cpus->chosen = CPU_COUNT_S(size, cpus->mask);
}

static long get_policy(int *mode, unsigned long *nodes, long flags)
{
	return syscall(SYS_get_mempolicy, mode, nodes, PP_NODES_MAX + 1UL, NULL,
		       flags);
}

int pp_numa_place(const struct pinpool *pool, struct pp_cpus *cpus)
{
	unsigned long nodes[PP_NODES_MAX / LONG_BITS] = { 0 };
	bool required = pool->numa == PINPOOL_NUMA_REQUIRE;
	bool on_node = required || pool->numa == PINPOOL_NUMA_PREFER;
	int mode = required ? MPOL_BIND : MPOL_PREFERRED;

	cpus->chosen = false;
	if (on_node) {
		if (pool->node >= PP_NODES_MAX)
			return 0;
		nodes[pool->node / LONG_BITS] = 1UL << (pool->node % LONG_BITS);
	} else if (pool->numa == PINPOOL_NUMA_INTERLEAVE) {
		mode = MPOL_INTERLEAVE;
		if (get_policy(NULL, nodes, MPOL_F_MEMS_ALLOWED))
			return 0;
	} else {
		/*
		 * Set the caller's own policy explicitly. Otherwise NUMA
		 * balancing would keep faulting on pinned pages, which it
		 * cannot move.
		 */
		if (get_policy(&mode, nodes, 0))
			return 0;
		if (mode == MPOL_DEFAULT)
			mode = MPOL_LOCAL;
	}
	if (!syscall(SYS_mbind, pool->base, (size_t)pool->max_size, (long)mode,
		     nodes, PP_NODES_MAX + 1UL, 0L))
		return 0;
	if (errno == EINVAL && required)
		return pp_fail(
			ENODEV,
			"cannot grow the pool: this process's cpuset does not allow NUMA node %u; add it to cpuset.mems, or only prefer the node",
			pool->node);
	/*
	 * Container runtimes may block mbind(). Run the threads on the node
	 * instead.
	 */
	if (on_node)
		choose_cpus(pool->node, cpus);
	return 0;
}
