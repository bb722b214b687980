// SPDX-License-Identifier: MIT
/*
 * A fuzzing process. Its descriptors and mappings have fixed places, so that
 * one thread can close or unmap what another is using without hitting anything
 * else.
 */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>

#include "fuzz.h"

#define THREADS 3
#define FIRST_FD 40
#define TICK_MS 50

static char *windows, *anchors;
static __u64 pool_in_slot[SLOTS];

static void on_tick(int number)
{
	(void)number;
}

static void start_ticking(void)
{
	const struct timespec tick = { .tv_nsec = TICK_MS * NS_PER_MS };
	const struct sigaction action = { .sa_handler = on_tick };
	const struct itimerspec period = { tick, tick };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
				  .sigev_signo = SIGUSR1 };
	timer_t timer;

	event._sigev_un._tid = syscall(SYS_gettid);
	ok(sys(sigaction(SIGUSR1, &action, NULL)));
	ok(sys(timer_create(CLOCK_MONOTONIC, &event, &timer)));
	ok(sys(timer_settime(timer, 0, &period, NULL)));
}

static void unmap_window(int slot)
{
	ok(sys((long)mmap(windows + slot * WINDOW, WINDOW, PROT_NONE,
			  MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

/* Replaces the slot's anchor with one of its present member, or with none. */
static void replace_anchor(struct fuzzer *f, int slot)
{
	char *at = anchors + slot * PAGE;

	if (one_in(f, 2) || mmap(at, PAGE, PROT_READ, MAP_FIXED | MAP_SHARED,
				 FIRST_FD + slot, 0) == MAP_FAILED)
		ok(sys((long)mmap(at, PAGE, PROT_NONE,
				  MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
				  0)));
}

/* Closes what was in the slot, whoever is using it. */
static void fill_slot(struct fuzzer *f, int slot, int fd)
{
	ok(sys(dup3(fd, FIRST_FD + slot, one_in(f, 2) ? O_CLOEXEC : 0)));
	close(fd);
}

/* Tells the others about the slot's new member, and maps its pool. */
static void settle_in(struct fuzzer *f, int slot)
{
	struct pinpool_ioc_self self = ARG(self);
	struct rumours *rumours;
	int file;

	if (call(FIRST_FD + slot, PINPOOL_IOC_SELF, &self))
		return;
	pool_in_slot[slot] = self.pool;
	rumours = &f->board->pools[self.pool % RECENT];
	rumours->members[below(f, RECENT)] = self.member;
	file = plain(FIRST_FD + slot, PINPOOL_IOC_OPEN, PINPOOL_OPEN_WRITE);
	if (file < 0)
		return;
	rumours->self = self;
	ok(sys((long)mmap(windows + slot * WINDOW, WINDOW,
			  PROT_READ | PROT_WRITE,
			  MAP_FIXED | MAP_SHARED | MAP_NORESERVE, file, 0)));
	close(file);
}

/* Left to chance, few blocks would become idle, and few would be evicted. */
static void publish_reserved(struct fuzzer *f, int slot,
			     struct pinpool_ioc_keys arg, long done)
{
	if (arg.op == PINPOOL_KEYS_RESERVE && !one_in(f, 3))
		ioc(FIRST_FD + slot, keys, .op = PINPOOL_KEYS_PUBLISH,
		    .flags = PINPOOL_KEYS_RELEASE, .entries = arg.entries,
		    .count = done);
}

static void make_call(struct fuzzer *f, int slot, const struct command *command)
{
	size_t index = command - commands;
	union argument arg;
	long result;

	f->rumours = &f->board->pools[pool_in_slot[slot] % RECENT];
	f->window = windows + slot * WINDOW;
	f->anchor = anchors + below(f, SLOTS) * PAGE;
	invent_argument(f, command, &arg);
	result = call(FIRST_FD + slot, command->number, &arg);
	f->board->calls++;
	if (result < 0) {
		if (!is_documented(result))
			fail_msg("%s: %s", command->name, strerror(-result));
		f->board->failures[index]++;
		return;
	}

	f->board->successes[index]++;
	learn_from_reply(f, command, &arg, result);
	if (command->number == PINPOOL_IOC_KEYS) {
		publish_reserved(f, slot, arg.keys, result);
	} else if (command->traits & NEEDS_UNJOINED) {
		settle_in(f, slot);
	} else if (command->number == PINPOOL_IOC_REJOIN && one_in(f, 8)) {
		slot = below(f, SLOTS);
		fill_slot(f, slot, result);
		settle_in(f, slot);
	} else if (command->traits & GIVES_FD) {
		close(result);
	}
}

static const struct command *any_command(struct fuzzer *f)
{
	size_t count = 0;

	/* It stands for seven operations. */
	if (one_in(f, 8))
		return find_command(PINPOOL_IOC_KEYS);
	while (commands[count].name)
		count++;
	return &commands[below(f, count)];
}

static void start_afresh(struct fuzzer *f, int slot)
{
	fill_slot(f, slot, open_device());
	make_call(f, slot,
		  find_command(one_in(f, 4) ? PINPOOL_IOC_CREATE :
					      PINPOOL_IOC_JOIN));
}

static _Noreturn void exec_true(struct fuzzer *f)
{
	f->board->execs++;
	/* A tick that is pending would kill the new program. */
	signal(SIGUSR1, SIG_IGN);
	execl("/bin/true", "true", NULL);
	abort();
}

/* Returns in a child, which is the first process of a container. */
static void enter_container(struct fuzzer *f)
{
	int namespaces = one_in(f, 3) ? 0 : CLONE_NEWPID, status;
	pid_t pid;

	ok(sys(unshare(namespaces | CLONE_NEWUSER | CLONE_NEWCGROUP)));
	pid = ok(sys(fork()));
	if (!pid)
		return;
	ok(sys(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0))));
	_exit(status && status != SIGKILL);
}

static void fork_briefly(struct fuzzer *f)
{
	pid_t pid = ok(sys(fork()));
	int calls, status;

	if (pid) {
		f->board->forks++;
		ok(sys(TEMP_FAILURE_RETRY(waitpid(pid, &status, 0))));
		assert_true(!status || status == SIGKILL);
		return;
	}

	if (one_in(f, 2))
		enter_container(f);
	start_ticking();
	for (calls = 0; calls < SLOTS; calls++)
		make_call(f, below(f, SLOTS), find_command(PINPOOL_IOC_REJOIN));
	start_afresh(f, 0);
	for (calls = below(f, 40); calls; calls--)
		make_call(f, below(f, 2), any_command(f));
	if (one_in(f, 4))
		exec_true(f);
	if (one_in(f, 2))
		raise(SIGKILL);
	_exit(0);
}

static void peek(int slot)
{
	struct pollfd entry = { .fd = FIRST_FD + slot, .events = POLLIN };
	char text[256];
	int fd;

	poll(&entry, 1, 0);
	snprintf(text, sizeof(text), "/proc/thread-self/fdinfo/%d", entry.fd);
	fd = ok(sys(open(text, O_RDONLY | O_CLOEXEC)));
	ok(sys(read(fd, text, sizeof(text))));
	close(fd);
}

static void step(struct fuzzer *f)
{
	int slot = below(f, SLOTS);

	if (one_in(f, 150))
		start_afresh(f, slot);
	else if (one_in(f, 1000))
		fill_slot(f, slot, ok(sys(dup(FIRST_FD + below(f, SLOTS)))));
	else if (one_in(f, 1000))
		unmap_window(slot);
	else if (one_in(f, 100))
		replace_anchor(f, slot);
	else if (one_in(f, 300))
		peek(slot);
	else if (one_in(f, 1500))
		fork_briefly(f);
	else if (one_in(f, 15000))
		exec_true(f);
	else
		make_call(f, slot, any_command(f));
}

static void *run_thread(void *data)
{
	struct fuzzer *f = data;

	start_ticking();
	for (;;)
		step(f);
	return NULL;
}

static char *reserve(__u64 length)
{
	return (char *)ok(sys((long)mmap(NULL, length, PROT_NONE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

void run_worker(struct board *board, __u64 seed)
{
	static struct fuzzer fuzzers[THREADS];
	pthread_t thread;
	int i;

	anchors = reserve(SLOTS * PAGE);
	windows = reserve((SLOTS + 1) * WINDOW);
	windows += -(uintptr_t)windows % HUGE_PAGE;
	for (i = 0; i < THREADS; i++) {
		fuzzers[i] = (struct fuzzer){
			.seed = { seed, seed >> 16,
				  (seed >> 32) * THREADS + i },
			.board = board,
			/* No stride reaches over the fence that follows. */
			.scratch = reserve(SCRATCH + 4 * PAGE),
		};
		ok(sys(mprotect(fuzzers[i].scratch, SCRATCH,
				PROT_READ | PROT_WRITE)));
	}
	for (i = 0; i < SLOTS; i++)
		start_afresh(&fuzzers[0], i);
	for (i = 1; i < THREADS; i++)
		expect(pthread_create(&thread, NULL, run_thread, &fuzzers[i]),
		       0);
	run_thread(&fuzzers[0]);
	abort();
}
