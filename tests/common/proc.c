// SPDX-License-Identifier: MIT
/* What /proc and /sys say. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "testing.h"

#define FORMAT_PATH(path, fmt)                            \
	do {                                              \
		va_list args;                             \
                                                          \
		va_start(args, fmt);                      \
		vsnprintf(path, sizeof(path), fmt, args); \
		va_end(args);                             \
	} while (0)

static FILE *open_file(const char *path)
{
	FILE *file = fopen(path, "re");

	if (!file)
		fail_msg("cannot open %s: %s", path, strerror(errno));
	return file;
}

uint64_t read_number(const char *fmt, ...)
{
	char path[PATH_MAX], line[64];
	FILE *file;

	FORMAT_PATH(path, fmt);
	file = open_file(path);
	assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return strtoull(line, NULL, 10);
}

void write_text(const char *text, const char *fmt, ...)
{
	char path[PATH_MAX];
	int fd;

	FORMAT_PATH(path, fmt);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		fail_msg("cannot write %s to %s: %s", text, path,
			 strerror(errno));
	close(fd);
}

void write_number(uint64_t value, const char *fmt, ...)
{
	char path[PATH_MAX], text[24];

	FORMAT_PATH(path, fmt);
	snprintf(text, sizeof(text), "%" PRIu64, value);
	write_text(text, "%s", path);
}

static bool parse_field(const char *line, const char *key, uint64_t *value)
{
	size_t length = strlen(key);
	char *unit;

	if (strncmp(line, key, length) != 0 || !strchr(": ", line[length]))
		return false;
	*value = strtoull(line + length + 1, &unit, 10);
	if (!strncmp(unit, " kB", 3))
		*value *= KIB;
	return true;
}

uint64_t file_field(const char *path, const char *key)
{
	FILE *file = open_file(path);
	bool found = false;
	uint64_t value = 0;
	char line[256];

	while (!found && fgets(line, sizeof(line), file))
		found = parse_field(line, key, &value);
	fclose(file);
	if (!found)
		fail_msg("%s has no %s", path, key);
	return value;
}

uint64_t meminfo(const char *key)
{
	return file_field("/proc/meminfo", key);
}

uint64_t smaps(const void *start, size_t length, const char *key)
{
	FILE *file = open_file("/proc/self/smaps");
	char line[PATH_MAX + 128], *end;
	uint64_t sum = 0, value;
	bool inside = false;

	while (fgets(line, sizeof(line), file)) {
		uint64_t from = strtoull(line, &end, 16);

		if (*end == '-')
			inside = from < (uintptr_t)start + length &&
				 strtoull(end + 1, NULL, 16) > (uintptr_t)start;
		else if (inside && parse_field(line, key, &value))
			sum += value;
	}
	fclose(file);
	return sum;
}

unsigned int count_fds(void)
{
	DIR *dir = opendir("/proc/self/fd");
	unsigned int count = 0;
	struct dirent *entry;

	assert_non_null(dir);
	while ((entry = readdir(dir)))
		count += entry->d_name[0] != '.';
	closedir(dir);
	return count - 1;
}

unsigned int count_threads(void)
{
	return file_field("/proc/self/status", "Threads");
}

uint64_t count_faults(void)
{
	struct rusage usage;

	assert_return_code(getrusage(RUSAGE_THREAD, &usage), errno);
	return usage.ru_minflt + usage.ru_majflt;
}
