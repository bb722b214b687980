// SPDX-License-Identifier: MIT
/* Stopping a child at an exact system call, with no help from the library. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "names.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define NO_PTRACE 77

static pid_t self;

void victim_begin(void)
{
	self = getpid();
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		_exit(NO_PTRACE);
	syscall(SYS_tgkill, self, self, SIGSTOP);
}

void victim_end(void)
{
	for (;;)
		syscall(SYS_tgkill, self, self, SIGSTOP);
}

static int next_stop(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	if (WIFEXITED(status) && WEXITSTATUS(status) == NO_PTRACE)
		skip_because("ptrace is not allowed here");
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/*
 * A call that only looks, or changes only its own process. To be killed before
 * it leaves what being killed before the next call does.
 */
static bool leaves_no_trace(const struct __ptrace_syscall_info *call)
{
	static const unsigned long harmless[] = {
		SYS_brk,     SYS_close,	     SYS_faccessat,
		SYS_fstat,   SYS_getdents64, SYS_geteuid,
		SYS_getpid,  SYS_getrandom,  SYS_lseek,
		SYS_madvise, SYS_mmap,	     SYS_mprotect,
		SYS_munmap,  SYS_newfstatat, SYS_pread64,
		SYS_read,    SYS_readlinkat, SYS_rt_sigprocmask,
		SYS_statx,   SYS_fstatfs,
#ifdef SYS_readlink
		SYS_access,  SYS_readlink,
#endif
	};
	size_t i;

	if (call->entry.nr == SYS_openat)
		return !(call->entry.args[2] & O_CREAT);
	if (call->entry.nr == SYS_fcntl)
		return call->entry.args[1] == F_GETSIG ||
		       call->entry.args[1] == F_SETSIG;
	for (i = 0; i < ARRAY_SIZE(harmless); i++)
		if (call->entry.nr == harmless[i])
			return true;
	return false;
}

static void trace(enum __ptrace_request request, pid_t pid, uintptr_t address,
		  uintptr_t data)
{
	assert_return_code(ptrace(request, pid, address, data), errno);
}

static bool run_to(pid_t pid, unsigned int step)
{
	struct __ptrace_syscall_info call;
	int signal;

	assert_int_equal(next_stop(pid), SIGSTOP);
	trace(PTRACE_SETOPTIONS, pid, 0,
	      PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
	do {
		trace(PTRACE_SYSCALL, pid, 0, 0);
		signal = next_stop(pid);
		if (signal == SIGSTOP)
			return false;
		assert_int_equal(signal, SYSCALL_STOP);
		trace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call),
		      (uintptr_t)&call);
	} while (call.op != PTRACE_SYSCALL_INFO_ENTRY ||
		 leaves_no_trace(&call) || step--);
	return true;
}

bool victim_run_to(struct child *victim, unsigned int step)
{
	cpu_set_t all, one = { 0 };
	bool stopped_early;

	/* The two never run at once, and waking an emulated CPU is slow. */
	CPU_SET(sched_getcpu(), &one);
	assert_return_code(sched_getaffinity(0, sizeof(all), &all), errno);
	sched_setaffinity(0, sizeof(one), &one);
	sched_setaffinity(victim->pid, sizeof(one), &one);
	stopped_early = run_to(victim->pid, step);
	sched_setaffinity(0, sizeof(all), &all);
	return stopped_early;
}
