// SPDX-License-Identifier: MIT
/*
 * Reaching a pool's two files through /proc. They have no path, so a process
 * gets them from the descriptors of one that has them, known by their names.
 */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/proc.h"

#define NAME_PREFIX "pinpool-"
#define LINK_PREFIX "/memfd:" NAME_PREFIX
#define TEXT_SIZE 64

/*
 * A hint is a member's PID, its descriptor of the control file, and the low
 * bits of its start time, which tell it from a later process with that PID.
 */
#define HINT_PID_BITS 22
#define HINT_FD_BITS 20
#define HINT_TIME_SHIFT (HINT_PID_BITS + HINT_FD_BITS)
#define LOW_BITS(value, bits) ((value) & ((1ULL << (bits)) - 1))

/* Members may hand a pool on behind a search's back, so it looks twice. */
#define SEARCHES 2

struct process {
	pid_t pid;
	uint64_t start_time;
	bool running; /* it still has an address space */
	char comm[16];
};

struct search {
	struct pp_memfd *m;
	uint64_t pool;
};

static void format_name(char *name, uint64_t pool, bool control)
{
	snprintf(name, TEXT_SIZE, NAME_PREFIX "%016" PRIx64 "%s", pool,
		 control ? "-control" : "");
}

int pp_proc_create(uint64_t pool, bool control, unsigned int flags)
{
	char name[TEXT_SIZE];
	int fd;

	format_name(name, pool, control);
	fd = memfd_create(name, flags | MFD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* Not /proc/self, whose descriptors go with the main thread. */
static void own_path(char *path, int fd)
{
	snprintf(path, TEXT_SIZE, "/proc/thread-self/fd/%d", fd);
}

/* Another open file description of @fd's file. */
int pp_proc_reopen(int fd, int mode)
{
	char path[TEXT_SIZE];

	own_path(path, fd);
	fd = open(path, mode | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* The pool whose control file or data file the link leads to, or 0. */
static uint64_t pool_of_link(int dir, const char *path, bool control)
{
	char link[TEXT_SIZE] = "", name[TEXT_SIZE];
	const char *own_name = link + strlen("/memfd:");
	uint64_t pool;

	if (readlinkat(dir, path, link, sizeof(link) - 1) < 0 ||
	    strncmp(link, LINK_PREFIX, strlen(LINK_PREFIX)) != 0)
		return 0;
	pool = strtoull(link + strlen(LINK_PREFIX), NULL, 16);
	format_name(name, pool, control);
	if (strncmp(own_name, name, strlen(name)) != 0 ||
	    strcmp(own_name + strlen(name), " (deleted)") != 0)
		return 0;
	return pool;
}

/*
 * The descriptor may have become anything since it was seen, and opening a
 * device has effects. So it is held by its path first, and checked again.
 */
static int open_file(pid_t pid, int fd, uint64_t pool, bool control)
{
	char path[TEXT_SIZE];
	int held;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, fd);
	held = open(path, O_PATH | O_CLOEXEC);
	if (held < 0)
		return errno == ENOENT || errno == ESRCH ? -ESTALE : -errno;
	own_path(path, held);
	fd = -ESTALE;
	if (pool_of_link(AT_FDCWD, path, control) == pool)
		fd = pp_proc_reopen(held, O_RDWR);
	close(held);
	return fd;
}

/* The next entry whose name is a number, or -1. */
static int next_number(DIR *dir, const char **name)
{
	const struct dirent *entry;

	while ((entry = readdir(dir))) {
		*name = entry->d_name;
		if (**name >= '0' && **name <= '9')
			return (int)strtol(*name, NULL, 10);
	}
	return -1;
}

static bool is_shortage(int err)
{
	return err == -EMFILE || err == -ENFILE || err == -ENOMEM;
}

/* Calls @found for each of a process's control files, or data files. */
static int walk_process(pid_t pid, bool control,
			int (*found)(pid_t, int, uint64_t, void *), void *arg)
{
	char path[TEXT_SIZE];
	const char *name;
	int fd, ret = 0;
	uint64_t pool;
	DIR *dir;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	dir = opendir(path);
	if (!dir)
		return is_shortage(-errno) ? -errno : 0;
	while (!ret && (fd = next_number(dir, &name)) >= 0) {
		pool = pool_of_link(dirfd(dir), name, control);
		if (pool)
			ret = found(pid, fd, pool, arg);
	}
	closedir(dir);
	return ret;
}

/* Calls @found for each control file in sight, until it returns nonzero. */
int pp_proc_walk(int (*found)(pid_t pid, int fd, uint64_t pool, void *arg),
		 void *arg)
{
	DIR *dir = opendir("/proc");
	const char *name;
	int pid, ret = 0;

	if (!dir)
		return -errno;
	while (!ret && (pid = next_number(dir, &name)) >= 0)
		ret = walk_process(pid, true, found, arg);
	closedir(dir);
	return ret;
}

/* What a walk makes of an attempt: 1 to stop, 0 to go on, or an error. */
static int verdict(int result)
{
	if (result >= 0)
		return 1;
	return is_shortage(result) ? result : 0;
}

static int try_data(pid_t pid, int fd, uint64_t pool, void *arg)
{
	const struct search *search = arg;

	if (pool != search->pool)
		return 0;
	search->m->data_fd = open_file(pid, fd, pool, false);
	return verdict(search->m->data_fd);
}

/* Opens both files, given @pid's descriptor of the control file. */
int pp_proc_open(struct pp_memfd *m, uint64_t pool, pid_t pid, int fd)
{
	struct search search = { m, pool };
	int control_fd, ret;

	control_fd = open_file(pid, fd, pool, true);
	if (control_fd < 0)
		return control_fd;
	/* The data file is opened next, so that is where it usually is. */
	ret = try_data(pid, fd + 1, pool, &search) ?:
		      walk_process(pid, false, try_data, &search);
	if (ret <= 0) {
		close(control_fd);
		return ret ?: -ESTALE;
	}
	m->control_fd = control_fd;
	return 0;
}

static int try_control(pid_t pid, int fd, uint64_t pool, void *arg)
{
	const struct search *search = arg;

	if (pool != search->pool)
		return 0;
	return verdict(pp_proc_open(search->m, pool, pid, fd));
}

/* @name is a PID or "self". See proc_pid_stat(5) for the fields. */
static bool read_process(const char *name, struct process *process)
{
	char text[1024], *open_paren, *at;
	int field;

	pp_read_text(text, sizeof(text), "/proc/%s/stat", name);
	open_paren = strchr(text, '(');
	at = strrchr(text, ')');
	if (!open_paren || !at || at < open_paren)
		return false;
	process->pid = (pid_t)strtol(text, NULL, 10);
	snprintf(process->comm, sizeof(process->comm), "%.*s",
		 (int)(at - open_paren - 1), open_paren + 1);
	for (field = 2; at && field < 22; field++)
		at = strchr(at + 1, ' ');
	if (!at)
		return false;
	process->start_time = strtoull(at, &at, 10);
	process->running = strtoull(at, NULL, 10);
	return true;
}

static uint64_t hint_of(const struct process *process, uint64_t fd)
{
	return process->pid | LOW_BITS(fd, HINT_FD_BITS) << HINT_PID_BITS |
	       process->start_time << HINT_TIME_SHIFT;
}

/* Returns the hint that leads to this process, and writes its name. */
uint64_t pp_proc_describe(int control_fd, char comm[16])
{
	struct process self = { 0 };

	read_process("self", &self);
	memcpy(comm, self.comm, sizeof(self.comm));
	return hint_of(&self, control_fd);
}

uint64_t pp_proc_pid_namespace(void)
{
	struct stat st;

	return stat("/proc/thread-self/ns/pid", &st) ? 0 : st.st_ino;
}

/*
 * Opens the pool's files. ESTALE if no process in sight has them, or EACCES if
 * the one that made the hint still runs but is closed to the caller.
 */
int pp_proc_find(struct pp_memfd *m, uint64_t pool, uint64_t hint)
{
	int fd = (int)LOW_BITS(hint >> HINT_PID_BITS, HINT_FD_BITS);
	pid_t pid = (pid_t)LOW_BITS(hint, HINT_PID_BITS);
	struct search search = { m, pool };
	int i, ret, hinted = -ESTALE;
	struct process process;
	char name[16];

	if (pool)
		hinted = pp_proc_open(m, pool, pid, fd);
	ret = verdict(hinted);
	for (i = 0; i < SEARCHES && !ret; i++)
		ret = pp_proc_walk(try_control, &search);
	if (ret)
		return ret < 0 ? ret : 0;

	snprintf(name, sizeof(name), "%d", pid);
	if (hinted == -EACCES && read_process(name, &process) &&
	    process.running && hint_of(&process, fd) == hint)
		return -EACCES;
	return -ESTALE;
}
