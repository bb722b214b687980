// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/util.h"

/* One call can need this many more mappings, and may have undone some. */
#define MAPPINGS_SLACK 4

static uint64_t soft_limit(int resource)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY)
		return UINT64_MAX;
	return limit.rlim_cur;
}

/* Without stdio, because malloc() may be failing for the same reason. */
static uint64_t count_mappings(void)
{
	int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	uint64_t lines = 0;
	char text[4096];
	ssize_t got;

	if (fd < 0)
		return 0;
	while ((got = read(fd, text, sizeof(text))) > 0)
		while (got--)
			lines += text[got] == '\n';
	close(fd);
	return lines;
}

static const struct {
	int err, resource;
	const char *name, *use, *remedy;
} mapping_limits[] = {
	{ ENOMEM, RLIMIT_AS, "RLIMIT_AS", "VmSize:",
	  "raise ulimit -v, or lower max_size, all of which is mapped at once" },
	{ ENOMEM, RLIMIT_DATA, "RLIMIT_DATA", "VmData:", "raise ulimit -d" },
	{ EAGAIN, RLIMIT_MEMLOCK, "RLIMIT_MEMLOCK", "VmLck:",
	  "raise ulimit -l, or do not call mlockall() with MCL_FUTURE" },
};

int pp_note_mapping(uint64_t bytes)
{
	uint64_t most = UINT64_MAX, left;
	char status[4096];
	int err = errno;
	size_t i;

	pp_read_number(&most, "/proc/sys/vm/max_map_count");
	if (err == ENOMEM && count_mappings() + MAPPINGS_SLACK >= most)
		return pp_blame(
			err,
			"this process has the %" PRIu64
			" mappings that vm.max_map_count allows; close some pools, or raise it with sysctl",
			most);

	pp_read_text(status, sizeof(status), "/proc/thread-self/status");
	for (i = 0; i < PP_ARRAY_SIZE(mapping_limits); i++) {
		most = soft_limit(mapping_limits[i].resource);
		left = pp_excess(most,
				 pp_text_field(status, mapping_limits[i].use) *
					 PP_KIB);
		if (err == mapping_limits[i].err && bytes > left)
			return pp_blame(
				err,
				"that takes %s of address space, and %s leaves %s of %s; %s",
				PP_BYTES(bytes), mapping_limits[i].name,
				PP_BYTES(left), PP_BYTES(most),
				mapping_limits[i].remedy);
	}
	if (err != ENOMEM)
		return -err;
	return pp_blame(
		err,
		"this process has no %s of address space in one piece, or vm.overcommit_memory=2 refuses it; close some pools, or lower max_size",
		PP_BYTES(bytes));
}

int pp_check_file_size(uint64_t length)
{
	uint64_t most = soft_limit(RLIMIT_FSIZE);

	if (length <= most)
		return 0;
	return pp_blame(
		EFBIG,
		"on the memfd back end that needs a file of %s, and RLIMIT_FSIZE is %s; raise ulimit -f, or use the pinpool module",
		PP_BYTES(length), PP_BYTES(most));
}
