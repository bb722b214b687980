/* SPDX-License-Identifier: MIT */
/* Shorthand for the tests of the library's core. */
#ifndef TESTS_POOLS_H
#define TESTS_POOLS_H

#include <pinpool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "testing.h"

#define OPTS(...)                                                   \
	(&(struct pinpool_opts){ .sz = sizeof(struct pinpool_opts), \
				 __VA_ARGS__ })

#define HUGE_PAGES_2M "/sys/kernel/mm/hugepages/hugepages-2048kB"

#define assert_worked(condition)                                              \
	do {                                                                  \
		if (!(condition))                                             \
			fail_msg("%s: %s", #condition, pinpool_last_error()); \
	} while (0)

#define assert_ok(call) assert_worked(!(call))

#define assert_said(words)                                  \
	do {                                                \
		if (!strstr(pinpool_last_error(), words))   \
			fail_msg("no \"%s\" in: %s", words, \
				 pinpool_last_error());     \
	} while (0)

/* @call returns @failure, and leaves @err and a sentence with @words. */
#define assert_failure(call, failure, err, words)                          \
	do {                                                               \
		errno = 0;                                                 \
		if ((call) != (failure) || errno != (err))                 \
			fail_msg("%s: errno %d, not %s: %s", #call, errno, \
				 #err, pinpool_last_error());              \
		assert_said(words);                                        \
	} while (0)

#define assert_fails(call, err, words) assert_failure(call, -(err), err, words)
#define assert_refused(call, err, words) assert_failure(call, NULL, err, words)

static inline struct pinpool_system system_now(void)
{
	struct pinpool_system system = { .sz = sizeof(system) };

	assert_ok(pinpool_get_system(&system));
	return system;
}

static inline bool on_module(void)
{
	return system_now().backend == PINPOOL_BACKEND_MODULE;
}

/* The kind of pages that a large pool gets when none are reserved. */
static inline uint32_t ordinary_pages(void)
{
	return system_now().thp ? PINPOOL_PAGES_THP : PINPOOL_PAGES_BASE;
}

static inline uint64_t ordinary_page_size(void)
{
	return system_now().thp ? 2 * MIB : PAGE;
}

static inline struct pinpool *create(const struct pinpool_opts *opts)
{
	struct pinpool *pool = pinpool_create(opts);

	assert_worked(pool);
	return pool;
}

static inline struct pinpool_stats stats_of(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	assert_ok(pinpool_get_stats(pool, &stats));
	return stats;
}

static inline struct pinpool_buf *alloc(struct pinpool *pool, size_t len)
{
	struct pinpool_buf *buf = pinpool_alloc(pool, len);

	assert_worked(buf);
	return buf;
}

static inline struct pinpool_buf *filled(struct pinpool *pool, size_t len,
					 int byte)
{
	struct pinpool_buf *buf = alloc(pool, len);

	memset(pinpool_data(buf), byte, len);
	return buf;
}

static inline bool is_all(const struct pinpool_buf *buf, int byte)
{
	const unsigned char *data = pinpool_data(buf);

	assert_worked(data);
	return data[0] == byte &&
	       !memcmp(data, data + 1, pinpool_size(buf) - 1);
}

static inline struct pinpool_buf *claim(const struct pinpool_ticket *ticket)
{
	struct pinpool_buf *buf = pinpool_claim(ticket, 0);

	assert_worked(buf);
	return buf;
}

static inline struct pinpool *join(const struct pinpool_ticket *ticket)
{
	struct pinpool *pool = pinpool_join(ticket, NULL);

	assert_worked(pool);
	return pool;
}

static inline struct pinpool_ticket read_ticket(struct child *peer)
{
	struct pinpool_ticket ticket;

	child_read(peer, &ticket, sizeof(ticket));
	return ticket;
}

static inline struct pinpool_buf *claim_from(struct child *peer)
{
	struct pinpool_ticket ticket = read_ticket(peer);

	return claim(&ticket);
}

static inline struct pinpool *join_from(struct child *peer)
{
	struct pinpool_ticket ticket = read_ticket(peer);

	return join(&ticket);
}

static inline void invite(struct child *peer, struct pinpool *pool,
			  unsigned int flags)
{
	struct pinpool_ticket ticket;

	assert_ok(pinpool_invite(pool, flags, &ticket));
	child_write(peer, &ticket, sizeof(ticket));
}

static inline void send_to(struct child *peer, struct pinpool_buf *buf,
			   uint64_t to, unsigned int flags)
{
	struct pinpool_ticket ticket;

	assert_ok(pinpool_send_many(&buf, 1, to, flags, &ticket));
	child_write(peer, &ticket, sizeof(ticket));
}

/* Asks the kernel, by writing through a pipe, so that nothing crashes. */
static inline bool is_writable(void *address)
{
	bool writable;
	int fds[2];

	assert_return_code(pipe(fds), errno);
	writable = write(fds[1], address, 1) == 1 &&
		   read(fds[0], address, 1) == 1;
	close(fds[0]);
	close(fds[1]);
	return writable;
}

/* The page faults that it takes to write to each page of a range. */
static inline uint64_t faults_writing(void *start, size_t length)
{
	uint64_t before = count_faults();
	size_t at;

	for (at = 0; at < length; at += 4 * KIB)
		((volatile char *)start)[at] = 1;
	return count_faults() - before;
}

/* A sanitizer's own memory is mapped and faulted in as it goes. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif

#define assert_prefaulted(start, length) \
	assert_true(SANITIZED || !faults_writing(start, length))

#define need_vm()                                                             \
	do {                                                                  \
		if (!in_vm())                                                 \
			skip_because(                                         \
				"it changes the system, so it needs the VM"); \
	} while (0)

#endif /* TESTS_POOLS_H */
