/* SPDX-License-Identifier: MIT */
/*
 * Arithmetic, time, threads and small files. None of it sets the error message.
 */
#ifndef PP_UTIL_H
#define PP_UTIL_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PP_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define pp_unlikely(condition) __builtin_expect(!!(condition), 0)

/*
 * PP_HOT marks a fast path, and inlines every callee in the same file, except
 * those marked PP_COLD.
 */
#define PP_HOT __attribute__((flatten))
#define PP_COLD __attribute__((cold, noinline))

#define PP_KIB (1ULL << 10)
#define PP_MIB (1ULL << 20)
#define PP_GIB (1ULL << 30)
#define PP_NS_PER_MS 1000000ULL
#define PP_NS_PER_S 1000000000ULL

/* The most NUMA nodes and CPUs that the library can tell apart. */
#define PP_NODES_MAX 1024
#define PP_CPUS_MAX 8192

static inline uint64_t pp_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t pp_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* @a - @b, or 0 if that is negative. */
static inline uint64_t pp_excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* @unit is a power of two. */
static inline uint64_t pp_round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

static inline struct timespec pp_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / PP_NS_PER_S),
				  .tv_nsec = (long)(ns % PP_NS_PER_S) };
}

/* CLOCK_MONOTONIC, in nanoseconds. */
uint64_t pp_now(void);

/* The same, up to one tick early. It makes no system call on any clocksource. */
uint64_t pp_now_coarse(void);

/*
 * Converts a timeout to an ioctl's deadline. A timeout of 0 gives 0 (do not
 * wait), and a negative one gives PINPOOL_NO_DEADLINE.
 */
uint64_t pp_deadline(int timeout_ms);

/*
 * Returns 0 at @deadline, or -EINTR after a signal handler without SA_RESTART.
 */
int pp_sleep_until(uint64_t deadline);

/* Starts a joinable thread with all signals blocked. Returns 0 or -errno. */
int pp_thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

/*
 * Reads a small file, such as one in /proc or /sys, whose path is formatted as
 * by printf(). @text is always NUL-terminated, even on failure. Returns its
 * length, or a negative errno.
 */
int pp_read_text(char *text, size_t size, const char *fmt, ...)
	__attribute__((format(printf, 3, 4)));
/*
 * Reads the number at the start of a file. Returns false, and leaves *@value
 * unchanged, if there is none.
 */
bool pp_read_number(uint64_t *value, const char *fmt, ...)
	__attribute__((format(printf, 2, 3)));

/*
 * Returns the number after the word @key (such as "MemFree:") in @text, or 0.
 */
uint64_t pp_text_field(const char *text, const char *key);

#define PP_MAP_RESERVE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* Reserves address space at a multiple of @align, or returns NULL. */
char *pp_reserve_aligned(size_t size, size_t align);

/*
 * pp_cond_init() selects CLOCK_MONOTONIC, so that @deadline is in terms of
 * pp_now(). pp_cond_wait_until() returns 0, or -ETIMEDOUT.
 */
void pp_cond_init(pthread_cond_t *cond);
int pp_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock,
		       uint64_t deadline);

#endif /* PP_UTIL_H */
