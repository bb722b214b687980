/* SPDX-License-Identifier: MIT */
/* What the fuzzers share. Each checks a property, besides not crashing. */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <pinpool.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first NUL, with not a byte to spare. Free it. */
static inline char *text_of(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);

	assert(text);
	return text;
}

static inline void check_printable(const char *text)
{
	for (; *text; text++)
		assert((unsigned char)*text >= ' ' && *text != 0x7f);
}

/* A refusal sets errno, and its sentence is safe to show in a terminal. */
static inline void check_refusal(int err)
{
	assert(err < 0 && errno == -err);
	assert(*pinpool_last_error());
	check_printable(pinpool_last_error());
}

#endif /* TESTS_FUZZ_H */
