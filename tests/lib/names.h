/* SPDX-License-Identifier: MIT */
/* Helpers for the tests of names, shared copies, locks and requests. */
#ifndef TESTS_NAMES_H
#define TESTS_NAMES_H

#include <pinpool.h>

#include "testing.h"

#define OTHER_UID 61002

/* A test with a new folder like /run/pinpool as its $PINPOOL_DIR. */
int names_setup(void **state);
int names_teardown(void **state);
#define names_test(test) \
	cmocka_unit_test_setup_teardown(test, names_setup, names_teardown)

/* The path of @base in that folder. The last four results stay valid. */
const char *names_path(const char *base);

/* How many entries of the folder start with @prefix. */
unsigned int names_count(const char *prefix);

/* Writes, in place, @size bytes that depend on @seed and on their offset. */
void write_pattern(const char *path, size_t size, unsigned int seed);
void assert_pattern(const struct pinpool_buf *buf, size_t size,
		    unsigned int seed);

void put_file(const char *path, const void *data, size_t size);

/* pinpool_open() of a small pool, and pinpool_load(), with these flags. */
struct pinpool *open_small(const char *name, unsigned int flags);
struct pinpool_buf *load_with(const char *path, unsigned int flags);

uint64_t copy_id(const struct pinpool_buf *buf);

/* The bytes in persistent pools, on the whole system. */
uint64_t kept_bytes(void);

/* PINPOOL_PERSISTENT where there is the module, otherwise 0. */
unsigned int keep_if_possible(void);

void skip_without_module(void);
void skip_unless_root(void);

/* Yields @result, unless it is NULL or negative: that fails the test. */
#define must(result)                                                       \
	({                                                                 \
		__auto_type must_result = (result);                        \
                                                                           \
		if (__builtin_classify_type(must_result) ==                \
				    __builtin_classify_type(NULL) ?        \
			    !must_result :                                 \
			    (intptr_t)must_result < 0)                     \
			fail_msg("%s: %s", #result, pinpool_last_error()); \
		must_result;                                               \
	})

/* Makes SIGUSR1 end a wait with EINTR, and sends it until @child speaks. */
void catch_interrupts(void);
void interrupt_until_it_speaks(struct child *child);

/* victim.c: killing a process before each of its system calls in turn. */

/* In a child, these two mark the calls that count. The second never returns. */
void victim_begin(void);
void victim_end(void);

/*
 * Lets the child run from victim_begin() until it is about to make its system
 * call number @step, from 0, of those that others could notice. False if it
 * reaches victim_end() first. Either way it stays stopped, for child_kill().
 */
bool victim_run_to(struct child *victim, unsigned int step);

#endif /* TESTS_NAMES_H */
