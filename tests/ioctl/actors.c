// SPDX-License-Identifier: MIT
#include <sys/socket.h>
#include <sys/syscall.h>

#include "actors.h"
#include "machine.h"

bool in_child(struct child *peer)
{
	int ends[2];

	ok(sys(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)));
	peer->pid = ok(sys(fork()));
	peer->fd = ends[!peer->pid];
	close(ends[!!peer->pid]);
	return !peer->pid;
}

void tell(struct child *peer, __u64 value)
{
	child_write(peer, &value, sizeof(value));
}

__u64 hear(struct child *peer)
{
	__u64 value;

	child_read(peer, &value, sizeof(value));
	return value;
}

void tell_and_stay(struct child *peer, __u64 value)
{
	tell(peer, value);
	for (;;)
		pause();
}

void await_first_threads_end(void)
{
	char stat[256];

	eventually(strstr(get_text("/proc/self/stat", stat, sizeof(stat)),
			  ") Z "));
}

void await_ioctl(pid_t thread)
{
	become(0);
	eventually(read_number("/proc/%d/syscall", thread) == SYS_ioctl);
	become(TESTER_UID);
}

static void *make_call(void *data)
{
	struct pending *pending = data;

	pending->tid = syscall(SYS_gettid);
	pending->result = call(pending->fd, pending->command, pending->arg);
	return NULL;
}

void start_call(struct pending *pending, int fd, unsigned long command,
		void *arg)
{
	*pending = (struct pending){ .fd = fd, .command = command, .arg = arg };
	expect(pthread_create(&pending->thread, NULL, make_call, pending), 0);
}

void start_wait(struct pending *pending, int fd, unsigned long command,
		void *arg)
{
	start_call(pending, fd, command, arg);
	eventually(pending->tid);
	await_ioctl(pending->tid);
}

long finish_call(struct pending *pending)
{
	expect(pthread_join(pending->thread, NULL), 0);
	return pending->result;
}

static void ignore_signal(int number)
{
	(void)number;
}

long interrupt_call(struct pending *pending)
{
	const struct sigaction action = { .sa_handler = ignore_signal };

	ok(sys(sigaction(SIGUSR1, &action, NULL)));
	expect(pthread_kill(pending->thread, SIGUSR1), 0);
	return finish_call(pending);
}

void race_for(__u64 size, __u32 backing, long error)
{
	struct child racers[4];
	struct pool pool;
	int winners = 0;
	long result;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(racers); i++) {
		if (in_child(&racers[i])) {
			make_pool(&pool, .backing = backing, .page_shift = 21,
				  .max_size = size);
			tell(&racers[i], 0);
			hear(&racers[i]);
			tell_and_stay(&racers[i], grow(&pool, size));
		}
		hear(&racers[i]);
	}
	for (i = 0; i < ARRAY_SIZE(racers); i++)
		tell(&racers[i], 0);
	for (i = 0; i < ARRAY_SIZE(racers); i++) {
		result = hear(&racers[i]);
		if (result)
			expect(result, error);
		winners += !result;
	}
	expect(winners, 1);
	expect(module_info().bytes, size);
}
