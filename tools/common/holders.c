// SPDX-License-Identifier: MIT
#include "holders.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host.h"

#define MEMFD_PREFIX "/memfd:pinpool-"
#define DELETED " (deleted)"

struct descriptor {
	pid_t pid;
	int dir; /* its /proc/PID/fd */
	const char *number;
	char target[PATH_MAX];
};

/* Reads links only, because stat() would hang on a dead network file system. */
static void walk_process(pid_t pid,
			 void (*visit)(const struct descriptor *,
				       struct records *),
			 struct records *found)
{
	struct descriptor fd = { .pid = pid };
	const struct dirent *entry;
	DIR *fds;

	snprintf(fd.target, sizeof(fd.target), "/proc/%d/fd", pid);
	fds = opendir(fd.target);
	if (!fds)
		return;
	fd.dir = dirfd(fds);
	while ((entry = readdir(fds))) {
		ssize_t len = readlinkat(fd.dir, entry->d_name, fd.target,
					 sizeof(fd.target) - 1);

		if (len <= 0)
			continue;
		fd.target[len] = '\0';
		fd.number = entry->d_name;
		visit(&fd, found);
	}
	closedir(fds);
}

static struct records walk_descriptors(void (*visit)(const struct descriptor *,
						     struct records *),
				       size_t item_size)
{
	struct records found = { .item_size = item_size };
	DIR *proc = opendir("/proc");
	const struct dirent *entry;
	uint64_t pid;

	if (!proc)
		return found;
	while ((entry = readdir(proc)))
		if (parse_number(entry->d_name, &pid) && (pid_t)pid != getpid())
			walk_process((pid_t)pid, visit, &found);
	closedir(proc);
	return found;
}

static struct opener describe_opener(pid_t pid, uint64_t pool)
{
	struct opener opener = { .pool = pool, .pid = pid };
	char text[PROC_TEXT_MAX];

	pp_read_text(text, sizeof(text), "/proc/%d/status", pid);
	/* The first line is the command, which could imitate a field. */
	opener.uid = pp_text_field(strchrnul(text, '\n'), "Uid:");
	if (pp_read_text(text, sizeof(opener.command) + 1, "/proc/%d/comm",
			 pid) > 0)
		memcpy(opener.command, text, strlen(text) - 1);
	return opener;
}

static void add_opener(const struct descriptor *fd, struct records *openers)
{
	const char *base = strrchr(fd->target, '/');
	const struct opener *all = openers->items;
	char info[PROC_TEXT_MAX];
	struct opener opener;
	uint64_t pool;
	size_t i;

	if (!base || (strcmp(base, "/pinpool") != 0 &&
		      strcmp(base, "/pinpool" DELETED) != 0))
		return;
	pp_read_text(info, sizeof(info), "/proc/%d/fdinfo/%s", fd->pid,
		     fd->number);
	pool = pp_text_field(info, "pinpool-pool:");
	if (!pool)
		return;
	for (i = openers->count; i && all[i - 1].pid == fd->pid; i--)
		if (all[i - 1].pool == pool)
			return;
	opener = describe_opener(fd->pid, pool);
	add_record(openers, &opener);
}

struct records find_openers(void)
{
	return walk_descriptors(add_opener, sizeof(struct opener));
}

static void add_foreign_pool(const struct descriptor *fd, struct records *pools)
{
	struct pinpool_pool_rec pool = { 0 }, *known;
	struct stat file;
	char *end;

	if (strncmp(fd->target, MEMFD_PREFIX, strlen(MEMFD_PREFIX)) != 0)
		return;
	pool.id = strtoull(fd->target + strlen(MEMFD_PREFIX), &end, 16);
	if (strcmp(end, DELETED) != 0 ||
	    fstatat(fd->dir, fd->number, &file, 0) || file.st_uid == geteuid())
		return;
	for_each_record(known, *pools)
		if (known->id == pool.id)
			return;
	pool.uid = file.st_uid;
	pool.size = (uint64_t)file.st_blocks * DEV_BSIZE;
	add_record(pools, &pool);
}

struct records find_foreign_memfd_pools(void)
{
	return walk_descriptors(add_foreign_pool,
				sizeof(struct pinpool_pool_rec));
}

static bool is_member(const struct records *members, pid_t pid)
{
	const struct pinpool_member_rec *member;

	for_each_record(member, *members)
		if (member->pid == (uint32_t)pid)
			return true;
	return false;
}

struct records holders_of(uint64_t pool, const struct records *members,
			  const struct records *openers)
{
	struct records all = { .item_size = sizeof(struct pinpool_member_rec) };
	const struct pinpool_member_rec *member;
	const struct opener *opener;

	for_each_record(member, *members)
		add_record(&all, member);
	for_each_record(opener, *openers) {
		struct pinpool_member_rec heir = { .pid = opener->pid,
						   .uid = opener->uid };

		if (opener->pool != pool || is_member(members, opener->pid))
			continue;
		memcpy(heir.comm, opener->command, sizeof(heir.comm));
		add_record(&all, &heir);
	}
	return all;
}
