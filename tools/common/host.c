// SPDX-License-Identifier: MIT
#include "host.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/room.h"

const char *read_line(char line[LINE_MAX_SIZE], const char *path)
{
	pp_read_text(line, LINE_MAX_SIZE, "%s", path);
	line[strcspn(line, "\n")] = '\0';
	return line;
}

bool exists(const char *path)
{
	return !access(path, F_OK);
}

uint64_t meminfo(const char *key)
{
	char text[PROC_TEXT_MAX];

	pp_read_text(text, sizeof(text), "/proc/meminfo");
	return pp_text_field(text, key) * PP_KIB;
}

const char *user_name(uid_t uid)
{
	static char name[LOGIN_NAME_MAX];
	static uid_t cached;
	const struct passwd *user;

	/* A look-up may go over the network, and rows mostly share an owner. */
	if (*name && uid == cached)
		return name;
	user = getpwuid(uid);
	if (user)
		snprintf(name, sizeof(name), "%s", user->pw_name);
	else
		snprintf(name, sizeof(name), "%u", uid);
	cached = uid;
	return name;
}

const char *sudo(void)
{
	return geteuid() ? "sudo " : "";
}

const char *package_manager(void)
{
	return exists("/etc/debian_version") ? "apt-get" : "dnf";
}

char *cgroup_of(pid_t pid)
{
	char text[PROC_TEXT_MAX];
	const char *at;

	pp_read_text(text, sizeof(text), "/proc/%d/cgroup", pid);
	/* Where both versions are mounted, the first has the controller. */
	at = strstr(text, ":memory:/");
	if (!at)
		at = strstr(text, "0::/");
	if (!at)
		return NULL;
	at = strchr(at, '/');
	return must(strndup(at, strcspn(at, "\n")));
}

bool has_capability(unsigned int capability)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3,
	};
	struct __user_cap_data_struct caps[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const char *map = READ_LINE("/proc/self/uid_map");

	return (!*map || strstr(map, " 4294967295")) &&
	       !syscall(SYS_capget, &header, caps) &&
	       caps[CAP_TO_INDEX(capability)].effective &
		       CAP_TO_MASK(capability);
}

struct hugetlb hugetlb_of(uint64_t page_size)
{
	return (struct hugetlb){
		.exists = pp_hugetlb_sizes() & page_size,
		.reserved = pp_hugetlb_bytes(page_size, "nr"),
		.spare = pp_excess(pp_hugetlb_bytes(page_size, "free"),
				   pp_hugetlb_bytes(page_size, "resv")),
	};
}
