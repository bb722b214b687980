/* SPDX-License-Identifier: MIT */
/* What /proc, /sys and the user database say about this host. */
#ifndef TOOLS_HOST_H
#define TOOLS_HOST_H

#include <inttypes.h>
#include <linux/capability.h>

#include "cli.h"

#define MODULE_DIR "/sys/module/pinpool"
#define PROC_TEXT_MAX 8192

/* The first line of a small file, or "" if it cannot be read. */
#define LINE_MAX_SIZE 256
#define READ_LINE(path) read_line((char[LINE_MAX_SIZE]){ 0 }, path)
const char *read_line(char line[LINE_MAX_SIZE], const char *path);

bool exists(const char *path);

/* A figure of /proc/meminfo, such as "MemTotal:", in bytes. */
uint64_t meminfo(const char *key);

static inline bool module_is_loaded(void)
{
	return exists(MODULE_DIR);
}

/* The name, or else the number. It lasts until the next call. */
const char *user_name(uid_t uid);

/* "sudo " unless the caller is root: what to put before a remedy. */
const char *sudo(void);

const char *package_manager(void);

/* The path of a process's memory cgroup, to be freed, or NULL. */
char *cgroup_of(pid_t pid);

/* Whether the caller has it in the host's user namespace. */
bool has_capability(unsigned int capability);

/* Takes the page size in KiB. */
#define HUGETLB_DIR "/sys/kernel/mm/hugepages/hugepages-%" PRIu64 "kB"

/* The hugetlb pages of one size, in bytes. */
struct hugetlb {
	bool exists;
	uint64_t reserved, spare;
};

struct hugetlb hugetlb_of(uint64_t page_size);

#endif /* TOOLS_HOST_H */
