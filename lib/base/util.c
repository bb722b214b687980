// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/pinpool.h>
#include <pinpool/base.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "base/util.h"

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * PP_NS_PER_S + now.tv_nsec;
}

uint64_t pp_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t pp_now_coarse(void)
{
	return read_clock(CLOCK_MONOTONIC_COARSE);
}

uint64_t pp_deadline(int timeout_ms)
{
	if (timeout_ms <= 0)
		return timeout_ms ? PINPOOL_NO_DEADLINE : 0;
	return pp_now() + timeout_ms * PP_NS_PER_MS;
}

void pp_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attr;

	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attr);
	pthread_condattr_destroy(&attr);
}

int pp_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
		       uint64_t deadline)
{
	struct timespec when = pp_timespec(deadline);

	return -pthread_cond_timedwait(cond, lock, &when);
}

int pp_sleep_until(uint64_t deadline)
{
	struct itimerspec when = { .it_value = pp_timespec(deadline) };
	uint64_t ticks;
	int fd, err = 0;

	if (deadline <= pp_now())
		return 0;
	/*
	 * Reading a timerfd honours SA_RESTART, and clock_nanosleep() does not.
	 */
	fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (fd < 0)
		return -clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
					&when.it_value, NULL);
	if (timerfd_settime(fd, TFD_TIMER_ABSTIME, &when, NULL) ||
	    read(fd, &ticks, sizeof(ticks)) < 0)
		err = -errno;
	close(fd);
	return err;
}

int pp_thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
	sigset_t all, old;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(thread, NULL, run, arg);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return -err;
}

__attribute__((format(printf, 3, 0))) static int read_text(char *text,
							   size_t size,
							   const char *fmt,
							   va_list args)
{
	char path[PATH_MAX];
	size_t used = 0;
	ssize_t got;
	int fd, err;

	text[0] = '\0';
	if (vsnprintf(path, sizeof(path), fmt, args) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	while ((got = read(fd, text + used, size - 1 - used)) > 0)
		used += got;
	err = got < 0 ? -errno : 0;
	close(fd);
	text[used] = '\0';
	return err ? err : (int)used;
}

int pp_read_text(char *text, size_t size, const char *fmt, ...)
{
	va_list args;
	int length;

	va_start(args, fmt);
	length = read_text(text, size, fmt, args);
	va_end(args);
	return length;
}

bool pp_read_number(uint64_t *value, const char *fmt, ...)
{
	va_list args;
	char text[32];
	int length;

	va_start(args, fmt);
	length = read_text(text, sizeof(text), fmt, args);
	va_end(args);
	if (length <= 0 || text[0] < '0' || text[0] > '9')
		return false;
	*value = strtoull(text, NULL, 10);
	return true;
}

uint64_t pp_text_field(const char *text, const char *key)
{
	size_t length = strlen(key);
	const char *at;

	for (at = strstr(text, key); at; at = strstr(at + 1, key))
		if ((at == text || at[-1] == '\n' || at[-1] == ' ') &&
		    (at[length] == ' ' || at[length] == '\t'))
			return strtoull(at + length, NULL, 10);
	return 0;
}

const char *pinpool_version(void)
{
	return PINPOOL_BUILD_VERSION;
}

char *pp_reserve_aligned(size_t size, size_t align)
{
	char *start = mmap(NULL, size + align, PROT_NONE, PP_MAP_RESERVE, -1,
			   0);
	size_t head;

	if (start == MAP_FAILED)
		return NULL;
	head = -(uintptr_t)start & (align - 1);
	if (head)
		munmap(start, head);
	munmap(start + head + size, align - head);
	return start + head;
}
