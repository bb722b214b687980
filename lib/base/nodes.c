// SPDX-License-Identifier: MIT
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/nodes.h"

/* A test of this file points it at a tree of its own. */
#ifndef PROC
#define PROC "/proc"
#define NODE_DIR PP_NODE_DIR
#endif

#define NODES_MARGIN (32 * PP_MIB)

void pp_parse_list(const char *text, cpu_set_t *set, size_t size)
{
	char *at = (char *)text;

	CPU_ZERO_S(size, set);
	while (*at >= '0' && *at <= '9') {
		unsigned long n = strtoul(at, &at, 10);
		unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : n;

		for (; n <= last && n < 8 * size; n++)
			CPU_SET_S(n, size, set);
		at += *at == ',';
	}
}

static void confine(struct pp_nodes *nodes, const cpu_set_t *to,
		    enum pinpool_cause cause)
{
	int before = CPU_COUNT(&nodes->set);
	cpu_set_t both;

	/* The kernel, too, ignores a binding that the cpuset contradicts. */
	CPU_AND(&both, &nodes->set, to);
	if (!CPU_COUNT(&both) || CPU_COUNT(&both) == before)
		return;
	nodes->set = both;
	nodes->cause = cause;
}

static void confine_by_cpuset(struct pp_nodes *nodes)
{
	static const char key[] = "\nMems_allowed_list:\t";
	char status[16384];
	const char *list;
	cpu_set_t set;

	pp_read_text(status, sizeof(status), PROC "/thread-self/status");
	list = strstr(status, key);
	if (!list)
		return;
	pp_parse_list(list + strlen(key), &set, sizeof(set));
	confine(nodes, &set, PINPOOL_CAUSE_CPUSET);
}

/*
 * Container run times filter get_mempolicy(2), and it does not resolve relative
 * nodes. A line of numa_maps starts like "55e4 bind=static:0-1 ", and the first
 * mapping, which is the program's text, follows the thread's policy.
 */
static void read_binding(cpu_set_t *set)
{
	char line[128], *policy;

	pp_read_text(line, sizeof(line), PROC "/thread-self/numa_maps");
	policy = line + strcspn(line, " ");
	if (strncmp(policy, " bind", strlen(" bind")) == 0 &&
	    strchr(policy, ':'))
		pp_parse_list(strchr(policy, ':') + 1, set, sizeof(*set));
	else
		CPU_ZERO(set);
}

static void confine_by_policy(struct pp_nodes *nodes, void *address)
{
	const int flags = MPOL_F_STATIC_NODES | MPOL_F_RELATIVE_NODES;
	int mode = MPOL_DEFAULT;
	cpu_set_t set;

	if (address)
		syscall(SYS_get_mempolicy, &mode, &set, CPU_SETSIZE + 1UL,
			address, (long)MPOL_F_ADDR);
	if (mode == MPOL_DEFAULT || (mode & flags))
		read_binding(&set);
	else if ((mode & 0xff) != MPOL_BIND)
		return;
	confine(nodes, &set, PINPOOL_CAUSE_POLICY);
}

int pp_nodes_allowed(struct pp_nodes *nodes, void *address, int required)
{
	char list[4096];
	int length = pp_read_text(list, sizeof(list), NODE_DIR "/has_memory");
	bool allowed;

	if (length == -EMFILE || length == -ENFILE)
		return length;
	/* Without /sys, /proc/zoneinfo still tells which of them exist. */
	pp_parse_list(length > 0 ? list : "0-1023", &nodes->set,
		      sizeof(nodes->set));
	nodes->cause = PINPOOL_CAUSE_MEMORY;
	if (CPU_COUNT(&nodes->set) > 1) {
		confine_by_cpuset(nodes);
		confine_by_policy(nodes, address);
	}
	if (required < 0)
		return 0;
	allowed = CPU_ISSET(required, &nodes->set);
	CPU_ZERO(&nodes->set);
	if (allowed)
		CPU_SET(required, &nodes->set);
	nodes->cause = PINPOOL_CAUSE_NODE;
	return 0;
}

struct supply {
	uint64_t free, total;
};

/*
 * /proc/zoneinfo takes milliseconds on a large machine. Where no zone is movable,
 * a node's own figures less a quarter of its size are safely below the truth.
 */
static struct supply estimate(const struct pp_nodes *nodes)
{
	struct supply supply = { 0 };
	char text[16384];
	int length = pp_read_text(text, sizeof(text), PROC "/buddyinfo");
	int node, left = CPU_COUNT(&nodes->set);
	uint64_t total;

	if (length <= 0 || length == sizeof(text) - 1 ||
	    strstr(text, "Movable"))
		return supply;
	for (node = 0; left; node++) {
		if (!CPU_ISSET(node, &nodes->set))
			continue;
		if (pp_read_text(text, sizeof(text), NODE_DIR "/node%d/meminfo",
				 node) < 0)
			return (struct supply){ 0 };
		total = pp_text_field(text, "MemTotal:");
		supply.total += total * PP_KIB;
		supply.free +=
			pp_excess(pp_text_field(text, "MemFree:") +
					  pp_text_field(text, "Active(file):") +
					  pp_text_field(text,
							"Inactive(file):"),
				  total / 4) *
			PP_KIB;
		left--;
	}
	return supply;
}

/* The figures of one zone in /proc/zoneinfo, in pages. */
enum {
	FREE,
	LOW,
	HIGH,
	MANAGED,
	CACHE,
	CMA,
	SLAB,
	PROTECTION,
	FIGURES
};

static const struct {
	const char *key;
	int figure;
} zone_keys[] = {
	{ "pages free ", FREE },
	{ "count: ", FREE }, /* of one CPU's list of free pages */
	{ "low ", LOW },
	{ "high ", HIGH },
	{ "managed ", MANAGED },
	{ "nr_zone_inactive_file ", CACHE },
	{ "nr_zone_active_file ", CACHE },
	{ "nr_free_cma ", CMA },
	{ "nr_slab_reclaimable ", SLAB }, /* the node's, in its first zone */
};

static void read_figure(char *line, uint64_t *zone)
{
	size_t i;

	line += strspn(line, " ");
	if (!strncmp(line, "protection:", strlen("protection:"))) {
		while ((line = strpbrk(line, "(,")))
			zone[PROTECTION] = pp_max(zone[PROTECTION],
						  strtoull(++line, NULL, 10));
		return;
	}
	for (i = 0; i < PP_ARRAY_SIZE(zone_keys); i++) {
		size_t length = strlen(zone_keys[i].key);

		if (!strncmp(line, zone_keys[i].key, length))
			zone[zone_keys[i].figure] += strtoull(line + length,
							      NULL, 10);
	}
}

/* The rule of the module's room.c, which says why. */
static void add_zone(struct supply *supply, const uint64_t *zone)
{
	uint64_t cache = zone[CACHE] - pp_min(zone[CACHE] / 2, zone[LOW]);
	uint64_t spare = pp_excess(zone[FREE] + cache,
				   zone[CMA] + zone[HIGH] + zone[PROTECTION]);

	supply->free += (spare + zone[SLAB] / 2) * getpagesize();
	supply->total += zone[MANAGED] * getpagesize();
}

/* A zone's first line is like "Node 0, zone   Normal". */
static bool is_pinnable(const struct pp_nodes *nodes, const char *line)
{
	return CPU_ISSET(strtoul(line + strlen("Node "), NULL, 10),
			 &nodes->set) &&
	       !strstr(line, "Movable") && !strstr(line, "Device");
}

static bool read_zones(const struct pp_nodes *nodes, struct supply *supply)
{
	FILE *file = fopen(PROC "/zoneinfo", "re");
	bool counts = false, found = false;
	uint64_t zone[FIGURES] = { 0 };
	char line[256];

	if (!file)
		return false;
	*supply = (struct supply){ 0 };
	while (fgets(line, sizeof(line), file)) {
		if (!strncmp(line, "Node ", strlen("Node "))) {
			add_zone(supply, zone);
			memset(zone, 0, sizeof(zone));
			counts = is_pinnable(nodes, line);
			found = true;
		} else if (counts) {
			read_figure(line, zone);
		}
	}
	add_zone(supply, zone);
	fclose(file);
	return found;
}

struct pp_bound pp_nodes_bound(const struct pp_nodes *nodes,
			       const struct pp_bounds *bounds)
{
	struct supply supply = estimate(nodes);
	char text[8192];

	if (pp_less_margin(bounds, supply.free, NODES_MARGIN) <=
		    bounds->enough &&
	    !read_zones(nodes, &supply)) {
		/* Sandboxes have no zones, and some have no figures at all. */
		pp_read_text(text, sizeof(text), PROC "/meminfo");
		supply.free = pp_text_field(text, "MemAvailable:") * PP_KIB;
		supply.total = pp_text_field(text, "MemTotal:") * PP_KIB;
		if (!supply.total)
			supply = (struct supply){ UINT64_MAX, UINT64_MAX };
	}
	return (struct pp_bound){
		.left = { nodes->cause,
			  pp_less_margin(bounds, supply.free, NODES_MARGIN),
			  supply.total },
		.at_best = pp_less_margin(bounds, supply.total, NODES_MARGIN),
		.scope = PP_SCOPE_NODES,
	};
}
