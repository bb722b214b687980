// SPDX-License-Identifier: MIT
#include "seeded.h"

#include <stdlib.h>
#include <unistd.h>

/* A prime, so that no misplacement by pages or blocks goes unseen. */
#define PERIOD 65521

void assert_last_failure(int err, const char *words)
{
	assert_int_equal(errno, err);
	if (!strstr(pinpool_last_error(), words))
		fail_msg("\"%s\" is not in \"%s\"", words,
			 pinpool_last_error());
}

/* Points at byte @from of the sequence, and cuts @len to what is there. */
static const unsigned char *sequence(unsigned int seed, uint64_t from,
				     size_t *len)
{
	static __thread unsigned char bytes[PERIOD];
	static __thread bool made;
	size_t i, at = (from + seed * 7919ULL) % PERIOD;
	uint32_t x = 1;

	for (i = 0; !made && i < PERIOD; i++) {
		x = x * 1664525 + 1013904223;
		bytes[i] = x >> 24;
	}
	made = true;
	if (*len > PERIOD - at)
		*len = PERIOD - at;
	return bytes + at;
}

void fill_seeded(void *to, size_t len, unsigned int seed, uint64_t from)
{
	const unsigned char *bytes;
	size_t done, part;

	for (done = 0; done < len; done += part) {
		part = len - done;
		bytes = sequence(seed, from + done, &part);
		memcpy((char *)to + done, bytes, part);
	}
}

void assert_seeded(const void *bytes, size_t len, unsigned int seed,
		   uint64_t from)
{
	const unsigned char *expected;
	size_t done, part;

	for (done = 0; done < len; done += part) {
		part = len - done;
		expected = sequence(seed, from + done, &part);
		if (memcmp((const char *)bytes + done, expected, part) != 0)
			fail_msg("bytes %zu to %zu of %zu differ", done,
				 done + part, len);
	}
}

void assert_all_bytes(const void *bytes, size_t len, unsigned char value)
{
	const unsigned char *first = bytes;

	if (len && (*first != value || memcmp(first, first + 1, len - 1) != 0))
		fail_msg("not all of %zu bytes are %#x", len, value);
}

int seeded_file(size_t len, unsigned int seed)
{
	char path[] = "/var/tmp/pinpool-test-XXXXXX";
	char *bytes = malloc(len + 1);
	int fd = mkstemp(path);

	assert_non_null(bytes);
	assert_true(fd >= 0);
	assert_int_equal(unlink(path), 0);
	fill_seeded(bytes, len, seed, 0);
	assert_int_equal(pwrite(fd, bytes, len, 0), len);
	free(bytes);
	return fd;
}

struct pinpool_stats stats_of_pool(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	assert_int_equal(pinpool_get_stats(pool, &stats), 0);
	return stats;
}

struct pinpool_stats stats_of_buf(struct pinpool_buf *buf)
{
	struct pinpool *pool = pinpool_pool_of(buf);
	struct pinpool_stats stats = stats_of_pool(pool);

	pinpool_close(pool);
	return stats;
}
