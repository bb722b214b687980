// SPDX-License-Identifier: MIT
/* Random numbers, the contents of a buffer, and giving up. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "storm.h"

#define STEP 0x9e3779b97f4a7c15ULL

void fail(const char *fmt, ...)
{
	char text[1536];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	dprintf(STDOUT_FILENO, "not ok 1 - process %d: %s\n", getpid(), text);
	_exit(1);
}

uint64_t next_random(uint64_t *state)
{
	uint64_t value = *state += STEP;

	value = (value ^ value >> 31) * STEP;
	return value ^ value >> 29;
}

uint64_t random_below(uint64_t *state, uint64_t bound)
{
	return next_random(state) % bound;
}

void label_name(char name[16], unsigned int number)
{
	snprintf(name, 16, "label %u", number);
}

/* The first word is @seed; the others follow from it, @owner and @size. */
void write_pattern(uint64_t *words, size_t size, uint64_t seed, uint64_t owner)
{
	uint64_t word = seed ^ owner * STEP ^ size;
	size_t i;

	words[0] = seed;
	for (i = 1; i < size / sizeof(word); i++, word += STEP)
		words[i] = word;
}

bool has_pattern(const uint64_t *words, size_t size, uint64_t seed,
		 uint64_t owner)
{
	uint64_t word = seed ^ owner * STEP ^ size;
	size_t i;

	for (i = 1; i < size / sizeof(word); i++, word += STEP)
		if (words[i] != word)
			return false;
	return words[0] == seed;
}

void fill(struct pinpool_buf *buf, uint64_t seed)
{
	write_pattern(pinpool_data(buf), pinpool_size(buf), seed,
		      pinpool_id(buf));
}

/* Returns the buffer's seed, which has to be @seed unless that is 0. */
uint64_t verify(const struct pinpool_buf *buf, uint64_t seed)
{
	const uint64_t *words = pinpool_data(buf);

	if (!has_pattern(words, pinpool_size(buf), seed ?: words[0],
			 pinpool_id(buf)))
		fail("buffer %" PRIu64 " was written to while it was held",
		     pinpool_id(buf));
	return words[0];
}
