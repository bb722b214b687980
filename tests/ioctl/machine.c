// SPDX-License-Identifier: MIT
#include <grp.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "calls.h"
#include "machine.h"

#define PARAMETERS "/sys/module/pinpool/parameters/"

static struct setting {
	const char *path;
	char value[64];
} settings[] = {
	{ .path = PARAMETERS "max_bytes" },
	{ .path = PARAMETERS "max_user_bytes" },
	{ .path = PARAMETERS "max_persistent_bytes" },
	{ .path = PARAMETERS "max_user_kernel_bytes" },
	{ .path = PARAMETERS "max_container_bytes" },
	{ .path = PARAMETERS "max_container_persistent_bytes" },
	{ .path = PARAMETERS "max_pools" },
	{ .path = PARAMETERS "max_members" },
	{ .path = PARAMETERS "max_buffers" },
	{ .path = PARAMETERS "max_tickets" },
	{ .path = PARAMETERS "max_labels" },
	{ .path = PARAMETERS "max_segments" },
	{ .path = "/sys/kernel/mm/hugepages/hugepages-" HUGE_2M
		  "/nr_hugepages" },
	{ .path = SHMEM_ENABLED },
};

/* Shared with the tests' processes, so that most need no restoring. */
static bool *changed;

static void remember(struct setting *setting)
{
	char text[sizeof(setting->value)];
	char *chosen = strchr(get_text(setting->path, text, sizeof(text)), '[');

	/* Of a list of choices, the one in brackets. */
	strcpy(setting->value, chosen ? strtok(chosen, "[]") : text);
}

void prepare_machine(void)
{
	struct stat device;
	size_t i;

	ok(sys(stat("/dev/pinpool", &device)));
	ok(sys(setgroups(1, &device.st_gid)));
	ok(sys(setresgid(TESTER_UID, TESTER_UID, TESTER_UID)));
	for (i = 0; i < ARRAY_SIZE(settings); i++)
		remember(&settings[i]);
	changed = mmap(NULL, sizeof(*changed), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(changed, MAP_FAILED);
}

void restore_machine(void)
{
	size_t i;

	if (!*changed)
		return;
	for (i = 0; i < ARRAY_SIZE(settings); i++)
		put(settings[i].path, "%s", settings[i].value);
	remove_all_quotas();
	if (!access(CHILD_CGROUP, F_OK))
		eventually(!rmdir(CHILD_CGROUP));
	if (!access(TEST_CGROUP, F_OK))
		eventually(!rmdir(TEST_CGROUP));
	*changed = false;
}

void become(uid_t uid)
{
	if (geteuid() == uid)
		return;
	/* The C library's call would interrupt the other threads' waits. */
	ok(sys(syscall(SYS_setresuid, 0, 0, 0)));
	ok(sys(syscall(SYS_setresuid, uid, uid, 0)));
	/* Otherwise the process's own files in /proc would be root's. */
	ok(sys(prctl(PR_SET_DUMPABLE, 1)));
}

char *get_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	size_t length = 0;
	long got;

	if (fd < 0)
		fail_msg("%s: %s", path, strerror(errno));
	do {
		got = ok(sys(read(fd, text + length, size - 1 - length)));
		length += got;
	} while (got && length < size - 1);
	text[length] = '\0';
	close(fd);
	return text;
}

int try_put(const char *path, const char *text)
{
	uid_t user = geteuid();
	long result;
	int fd;

	become(0);
	fd = sys(open(path, O_WRONLY | O_TRUNC | O_CLOEXEC));
	result = fd < 0 ? fd : sys(write(fd, text, strlen(text)));
	if (fd >= 0)
		close(fd);
	become(user);
	return result < 0 ? result : 0;
}

void put(const char *path, const char *format, ...)
{
	char text[128];
	va_list args;
	int error;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	*changed = true;
	error = try_put(path, text);
	if (error)
		fail_msg("writing %s to %s: %s", text, path, strerror(-error));
}

void set_limit(const char *parameter, __u64 value)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PARAMETERS "%s", parameter);
	put(path, "%llu", value);
}

void set_quota(const char *cgroup, __u64 max_bytes, __u64 max_persistent_bytes)
{
	struct pinpool_ioc_quota arg =
		ARG(quota, .max_bytes = max_bytes,
		    .max_persistent_bytes = max_persistent_bytes);
	uid_t user = geteuid();
	int fd = open_device();

	snprintf(arg.cgroup, sizeof(arg.cgroup), "%s", cgroup);
	*changed = true;
	become(0);
	ok(call(fd, PINPOOL_IOC_QUOTA, &arg));
	become(user);
	close(fd);
}

/* The caller must be root. */
void remove_all_quotas(void)
{
	struct pinpool_quota_rec recs[32];
	int fd = open_device();
	long count;

	while ((count = ok(list(fd, QUOTAS, recs))))
		while (count--)
			set_quota(recs[count].cgroup, PINPOOL_NO_QUOTA,
				  PINPOOL_NO_QUOTA);
	close(fd);
}

void reserve_2m_pages(int node, int count)
{
	const char *path = node ? NODE_2M_PAGES(1) : NODE_2M_PAGES(0);

	put(path, "%d", count);
	expect(read_number("%s", path), count);
}

void enter_test_cgroup(void)
{
	uid_t user = geteuid();

	become(0);
	ok(sys(mkdir(TEST_CGROUP, 0755)));
	become(user);
	put(TEST_CGROUP "/cgroup.procs", "0");
}

void leave_test_cgroup(void)
{
	put("/sys/fs/cgroup/cgroup.procs", "0");
}

long huge_page_count(const char *size, const char *which)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path),
		 "/sys/kernel/mm/hugepages/hugepages-%s/%s_hugepages", size,
		 which);
	return access(path, F_OK) ? 0 : read_number("%s", path);
}
