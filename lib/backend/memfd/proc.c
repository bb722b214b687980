// SPDX-License-Identifier: MIT
/*
 * Opening a pool's two memfds through /proc. They have no path, so a process
 * opens them as /proc/PID/fd/N of a process that already has them. It
 * recognises them by their memfd names, which contain the pool's id.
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
 * A hint packs three values: a member's PID, the number of its descriptor of
 * the control file, and the low bits of its start time. The start time
 * distinguishes it from a later process that reuses the PID.
 */
#define HINT_PID_BITS 22
#define HINT_FD_BITS 20
#define HINT_TIME_SHIFT (HINT_PID_BITS + HINT_FD_BITS)
#define LOW_BITS(value, bits) ((value) & ((1ULL << (bits)) - 1))

/*
 * During a scan of /proc, a process that was already scanned may join the pool
 * and the rest may leave. So a search that finds nothing scans again.
 */
#define SEARCHES 2

/* From the flags in /proc/PID/stat. */
#define PF_EXITING 0x4

struct process {
	pid_t pid;
	uint64_t start_time;
	bool running; /* it still has an address space */
	bool exiting; /* it has begun to exit, and has not finished */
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

/*
 * Uses /proc/thread-self, as /proc/self/fd is empty once the main thread exits.
 */
static void own_path(char *path, int fd)
{
	snprintf(path, TEXT_SIZE, "/proc/thread-self/fd/%d", fd);
}

/*
 * Opens @fd's file again, as a new open file description. Returns the
 * descriptor, or a negative errno.
 */
int pp_proc_reopen(int fd, int mode)
{
	char path[TEXT_SIZE];

	own_path(path, fd);
	fd = open(path, mode | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/*
 * Returns the id of the pool whose control file (if @control) or data file the
 * symlink @path points to. Returns 0 if it points to anything else.
 */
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
 * Opens @pid's descriptor @fd, if it is the expected file of @pool. Returns a
 * new descriptor, or a negative errno.
 *
 * @fd may have been reused for a device since it was seen, and opening a device
 * can have side effects. So it is opened with O_PATH first, and checked again.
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

/* Returns the number that names the next numeric entry of @dir, or -1. */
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

/*
 * Calls @found for each control file (if @control) or data file that @pid has
 * open. Stops at the first nonzero result, and returns it.
 */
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

/*
 * Calls @found for each control file that is open in any process that the
 * caller may inspect. Stops at the first nonzero result, and returns it.
 */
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

/*
 * Converts the result of an open into a callback's result: 1 to stop the walk
 * on success, the errno if descriptors or memory ran out, and otherwise 0 to go
 * on.
 */
static int verdict(int result)
{
	if (result >= 0)
		return 1;
	return is_shortage(result) ? result : 0;
}

/* Only a pool that is one file has its length sealed. */
bool pp_proc_is_one_file(int control_fd)
{
	int seals = fcntl(control_fd, F_GET_SEALS);

	return seals > 0 && (seals & F_SEAL_SHRINK);
}

static int try_data(pid_t pid, int fd, uint64_t pool, void *arg)
{
	const struct search *search = arg;

	if (pool != search->pool)
		return 0;
	search->m->data_fd = open_file(pid, fd, pool, false);
	return verdict(search->m->data_fd);
}

/*
 * Opens both files of @pool into @m. @fd is @pid's descriptor of the control
 * file. Returns 0 or a negative errno.
 */
int pp_proc_open(struct pp_memfd *m, uint64_t pool, pid_t pid, int fd)
{
	struct search search = { m, pool };
	int control_fd, ret;

	control_fd = open_file(pid, fd, pool, true);
	if (control_fd < 0)
		return control_fd;
	if (pp_proc_is_one_file(control_fd)) {
		m->control_fd = control_fd;
		m->data_fd = control_fd;
		return 0;
	}
	/*
	 * The data file is opened right after the control file, so try @fd + 1.
	 */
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

/*
 * Parses /proc/@name/stat, where @name is a PID or "self". Returns false on
 * failure. See proc_pid_stat(5) for the fields.
 */
static bool read_process(const char *name, struct process *process)
{
	char text[1024], *open_paren, *at;
	unsigned long flags = 0, threads = 0;
	bool zombie;
	int field;

	pp_read_text(text, sizeof(text), "/proc/%s/stat", name);
	open_paren = strchr(text, '(');
	at = strrchr(text, ')');
	if (!open_paren || !at || at < open_paren)
		return false;
	process->pid = (pid_t)strtol(text, NULL, 10);
	snprintf(process->comm, sizeof(process->comm), "%.*s",
		 (int)(at - open_paren - 1), open_paren + 1);
	zombie = !strncmp(at, ") Z", 3);
	for (field = 3; field <= 22; field++) {
		at = strchr(at + 1, ' ');
		if (!at)
			return false;
		if (field == 9)
			flags = strtoul(at, NULL, 10);
		else if (field == 20)
			threads = strtoul(at, NULL, 10);
	}
	process->exiting = (flags & PF_EXITING) && (!zombie || threads > 1);
	process->start_time = strtoull(at, &at, 10);
	process->running = strtoull(at, NULL, 10);
	return true;
}

/*
 * Waits until each process that is exiting has finished. @goes_on is called to
 * sleep, and ends the wait by returning false.
 */
void pp_proc_await_exits(bool (*goes_on)(void *arg), void *arg)
{
	DIR *dir = opendir("/proc");
	struct process process;
	bool waiting = true;
	const char *name;

	if (!dir)
		return;
	while (waiting && next_number(dir, &name) >= 0)
		while (waiting && read_process(name, &process) &&
		       process.exiting)
			waiting = goes_on(arg);
	closedir(dir);
}

static uint64_t hint_of(const struct process *process, uint64_t fd)
{
	return process->pid | LOW_BITS(fd, HINT_FD_BITS) << HINT_PID_BITS |
	       process->start_time << HINT_TIME_SHIFT;
}

/* Returns the hint for this process, and copies its command name to @comm. */
uint64_t pp_proc_describe(int control_fd, char comm[16])
{
	struct process self = { 0 };

	read_process("self", &self);
	memcpy(comm, self.comm, sizeof(self.comm));
	return hint_of(&self, control_fd);
}

/* Returns 0 under gVisor, whose namespaces have a new inode at each look. */
uint64_t pp_proc_pid_namespace(void)
{
	static const char path[] = "/proc/thread-self/ns/pid";
	struct stat st, again;

	if (stat(path, &st) || stat(path, &again) || st.st_ino != again.st_ino)
		return 0;
	return st.st_ino;
}

/*
 * Opens both files of @pool into @m, from the process in @hint or else from any
 * other. If none can be opened, returns -EACCES when the hinted process is
 * still running but may not be inspected, and otherwise -ESTALE.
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
