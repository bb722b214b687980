// SPDX-License-Identifier: MIT
/* A size that is accepted is the one that floating point arrives at. */
#include <ctype.h>

#include "fuzz.h"

static const char units[] = "kmgtp";

static long double estimate(const char *text)
{
	long double value = strtold(text + strcspn(text, ".0123456789"), NULL);
	const char *unit = strpbrk(text, "kmgtpbKMGTPB");

	unit = unit ? strchr(units, tolower(*unit)) : NULL;
	return unit ? value * (1ULL << (10 * (unit - units + 1))) : value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = text_of(data, size);
	uint64_t bytes = 0;
	int err = pinpool_parse_size(text, &bytes);

	if (err) {
		check_refusal(err);
		assert(!bytes);
	} else {
		assert(estimate(text) > (long double)bytes - 2);
		assert(estimate(text) < (long double)bytes + 3);
	}
	free(text);
	return 0;
}
