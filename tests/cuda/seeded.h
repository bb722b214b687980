/* SPDX-License-Identifier: MIT */
/* Bytes that depend on a seed and on their place, in memory and in files. */
#ifndef TESTS_CUDA_SEEDED_H
#define TESTS_CUDA_SEEDED_H

#include <pinpool.h>
#include <string.h>

#include "testing.h"

#define OPTS(...) \
	(&(struct pinpool_opts){ sizeof(struct pinpool_opts), __VA_ARGS__ })
#define READ_OPTS(...)                                                  \
	(&(struct pinpool_read_opts){ sizeof(struct pinpool_read_opts), \
				      __VA_ARGS__ })

/* The call failed with that errno, and its sentence has @words. */
#define assert_refused(call, err, words)         \
	do {                                     \
		assert_int_equal(call, -(err));  \
		assert_last_failure(err, words); \
	} while (0)

#define assert_refused_null(call, err, words)    \
	do {                                     \
		assert_null(call);               \
		assert_last_failure(err, words); \
	} while (0)

void assert_last_failure(int err, const char *words);

/* @len bytes of the sequence @seed, from byte @from of it. */
void fill_seeded(void *to, size_t len, unsigned int seed, uint64_t from);
void assert_seeded(const void *bytes, size_t len, unsigned int seed,
		   uint64_t from);

void assert_all_bytes(const void *bytes, size_t len, unsigned char value);

/* A nameless file in /var/tmp, which is on a disk more often than /tmp is. */
int seeded_file(size_t len, unsigned int seed);

struct pinpool_stats stats_of_pool(struct pinpool *pool);
struct pinpool_stats stats_of_buf(struct pinpool_buf *buf);

#endif /* TESTS_CUDA_SEEDED_H */
