// SPDX-License-Identifier: MIT
#include "holders.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host.h"

/* By its link, because stat() would hang on a dead network file system. */
static bool may_be_device(DIR *fds, const char *fd)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(dirfd(fds), fd, target, sizeof(target) - 1);
	const char *base;

	if (len <= 0)
		return false;
	target[len] = '\0';
	base = strrchr(target, '/');
	return base && (!strcmp(base, "/pinpool") ||
			!strcmp(base, "/pinpool (deleted)"));
}

static struct opener describe_opener(pid_t pid, uint64_t pool)
{
	struct opener opener = { .pool = pool, .pid = pid };
	char text[PROC_TEXT_MAX];

	pp_read_text(text, sizeof(text), "/proc/%d/status", pid);
	opener.uid = pp_text_field(text, "Uid:");
	if (pp_read_text(text, sizeof(opener.command) + 1, "/proc/%d/comm",
			 pid) > 0)
		memcpy(opener.command, text, strlen(text) - 1);
	return opener;
}

static struct opener *add_openers(struct opener *all, size_t *count, pid_t pid)
{
	char *path = format("/proc/%d/fd", pid);
	DIR *fds = opendir(path);
	const struct dirent *fd;
	size_t first = *count;

	free(path);
	if (!fds)
		return all;
	while ((fd = readdir(fds))) {
		char info[PROC_TEXT_MAX];
		size_t i = first;
		uint64_t pool;

		if (!may_be_device(fds, fd->d_name))
			continue;
		pp_read_text(info, sizeof(info), "/proc/%d/fdinfo/%s", pid,
			     fd->d_name);
		if (!strstr(info, "\npinpool-pool:"))
			continue;
		pool = pp_text_field(info, "pinpool-pool:");
		while (i < *count && all[i].pool != pool)
			i++;
		if (i < *count)
			continue;
		all = make_room(all, *count, sizeof(*all));
		all[(*count)++] = describe_opener(pid, pool);
	}
	closedir(fds);
	return all;
}

struct opener *find_openers(size_t *count)
{
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	struct opener *all = NULL;
	uint64_t pid;

	*count = 0;
	if (!proc)
		return NULL;
	while ((entry = readdir(proc)))
		if (parse_number(entry->d_name, &pid) && (pid_t)pid != getpid())
			all = add_openers(all, count, (pid_t)pid);
	closedir(proc);
	return all;
}

static bool is_member(const struct records *members, pid_t pid)
{
	const struct pinpool_member_rec *member;

	for_each_record(member,
			*members) if (member->pid == (uint32_t)pid) return true;
	return false;
}

struct records holders_of(uint64_t pool, const struct records *members,
			  const struct opener *openers, size_t opener_count)
{
	const struct pinpool_member_rec *member;
	struct pinpool_member_rec *all = NULL;
	size_t count = 0, i;

	for_each_record(member, *members)
	{
		all = make_room(all, count, sizeof(*all));
		all[count++] = *member;
	}
	for (i = 0; i < opener_count; i++) {
		if (openers[i].pool != pool ||
		    is_member(members, openers[i].pid))
			continue;
		all = make_room(all, count, sizeof(*all));
		all[count] = (struct pinpool_member_rec){
			.pid = openers[i].pid,
			.uid = openers[i].uid,
		};
		memcpy(all[count++].comm, openers[i].command,
		       sizeof(all->comm));
	}
	return (struct records){ .items = all,
				 .count = count,
				 .item_size = sizeof(*all) };
}
