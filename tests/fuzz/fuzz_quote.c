// SPDX-License-Identifier: MIT
/* Any text that an error repeats is cut to fit, and is safe in a terminal. */
#include "base/errors.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = text_of(data, size), quoted[PP_QUOTE_SIZE];

	check_printable(pp_quote(quoted, text));
	assert(quoted[0] == '"' && strchr(quoted + 1, '"'));
	free(text);
	return 0;
}
