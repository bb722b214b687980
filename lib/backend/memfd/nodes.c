// SPDX-License-Identifier: MIT
/*
 * Finds which NUMA nodes a pool's pages are on. This reads numa_maps, because
 * container runtimes block the system calls that report it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/memfd/pages.h"

/* The line ends in words like "N0=512 N1=1024 kernelpagesize_kB=4". */
static void add_counts(const char *line, uint64_t unit, uint64_t *bytes)
{
	unsigned long node;
	char *end;

	while ((line = strstr(line, " N"))) {
		node = strtoul(line + 2, &end, 10);
		if (*end == '=' && node < PP_NODES_MAX)
			bytes[node] = strtoull(end + 1, NULL, 10) * unit;
		line = end;
	}
}

static int count_mapping(const void *map, uint64_t unit, uint64_t *bytes)
{
	FILE *maps = fopen("/proc/thread-self/numa_maps", "re");
	char *line = NULL;
	size_t size = 0;
	int err = -EIO;

	if (!maps)
		return -errno;
	while (err && getline(&line, &size, maps) > 0) {
		if (strtoull(line, NULL, 16) != (uintptr_t)map)
			continue;
		add_counts(line, unit, bytes);
		err = 0;
	}
	free(line);
	fclose(maps);
	return err;
}

/*
 * Sets @bytes[n] to the number of bytes from @start to @end that are on node n.
 * Returns 0 or a negative errno.
 *
 * The range is mapped separately, so that it gets its own line in numa_maps.
 * The mapping is aligned, so that the kernel can handle each huge page as a
 * whole.
 */
int pp_nodes_count(struct pp_memfd *m, uint64_t start, uint64_t end,
		   uint64_t bytes[PP_NODES_MAX])
{
	bool hugetlb = m->ctl->made.backing == PINPOOL_BACKING_HUGETLB;
	uint64_t page = pp_page_size(m->ctl), length = end - start;
	char *room, *map;
	int err;

	memset(bytes, 0, PP_NODES_MAX * sizeof(*bytes));
	if (pp_host()->only_node >= 0)
		bytes[pp_host()->only_node] = length;
	if (pp_host()->only_node >= 0 || !length)
		return 0;

	room = mmap(NULL, length + 2 * page, PROT_NONE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (room == MAP_FAILED)
		return pp_blame_mapping(length + 2 * page);
	map = mmap(room + page - ((uintptr_t)room & (page - 1)), length,
		   PROT_READ,
		   MAP_SHARED | MAP_FIXED | MAP_NORESERVE | MAP_POPULATE,
		   m->data_fd, (off_t)start);
	if (map == MAP_FAILED)
		err = pp_blame_mapping(0);
	else
		err = count_mapping(map,
				    hugetlb ? page :
					      1ULL << pp_host()->base_shift,
				    bytes);
	munmap(room, length + 2 * page);
	return err;
}
