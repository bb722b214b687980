// SPDX-License-Identifier: MIT
/* Text that parses holds its ticket's one spelling; other text changes nothing. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct pinpool_ticket untouched;
	char *text = text_of(data, size), again[PINPOOL_TICKET_TEXT_SIZE];
	struct pinpool_ticket ticket = untouched;
	int err = pinpool_ticket_parse(text, &ticket);

	if (err) {
		check_refusal(err);
		assert(!memcmp(&ticket, &untouched, sizeof(ticket)));
	} else {
		assert(!pinpool_ticket_format(&ticket, again, sizeof(again)));
		assert(strstr(text, again));
	}
	free(text);
	return 0;
}
