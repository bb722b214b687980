/* SPDX-License-Identifier: MIT */
/* The guest's users and settings. The runner undoes what a test sets. */
#ifndef TESTS_IOCTL_MACHINE_H
#define TESTS_IOCTL_MACHINE_H

#include "runner.h"

/* Like the tester, it is in the device's group. */
#define STRANGER_UID 61002

#define HUGE_2M "2048kB"
#define HUGE_1G "1048576kB"
#define NODE_2M_PAGES(node)                                                   \
	"/sys/devices/system/node/node" #node "/hugepages/hugepages-" HUGE_2M \
	"/nr_hugepages"
#define SHMEM_ENABLED "/sys/kernel/mm/transparent_hugepage/shmem_enabled"
#define TEST_CGROUP "/sys/fs/cgroup/ioctl-test"
#define CHILD_CGROUP TEST_CGROUP "/child"

void prepare_machine(void);
void restore_machine(void);

/*
 * Changes the calling thread's user. Only the saved id stays root, which
 * leaves no effective capability, and a way back.
 */
void become(uid_t uid);

char *get_text(const char *path, char *text, size_t size);

/* These write as root, whoever calls them. */
int try_put(const char *path, const char *text);
__attribute__((format(printf, 2, 3))) void put(const char *path,
					       const char *format, ...);
void set_limit(const char *parameter, __u64 value);
void set_quota(const char *cgroup, __u64 max_bytes, __u64 max_persistent_bytes);
void remove_all_quotas(void);
void reserve_2m_pages(int node, int count);
void enter_test_cgroup(void);
void leave_test_cgroup(void);

/* @which is "nr" or "free". */
long huge_page_count(const char *size, const char *which);

#endif
