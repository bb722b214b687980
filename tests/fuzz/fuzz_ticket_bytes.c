// SPDX-License-Identifier: MIT
/* Bytes that decode as a ticket are the only ones that mean that ticket. */
#include "fuzz.h"
#include "base/ticket.h"

static void check_bytes(const struct pinpool_ticket *ticket)
{
	char text[PINPOOL_TICKET_TEXT_SIZE];
	struct pinpool_ticket again;
	struct pp_ticket fields;
	int err = pp_ticket_decode(ticket, &fields);

	if (err) {
		check_refusal(err);
		return;
	}
	pp_ticket_encode(&fields, &again);
	assert(!memcmp(ticket, &again, sizeof(again)));
	assert(!pinpool_ticket_format(ticket, text, sizeof(text)));
	assert(!pinpool_ticket_parse(text, &again));
	assert(!memcmp(ticket, &again, sizeof(again)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pinpool_ticket ticket = { 0 };
	struct pp_ticket fields;

	memcpy(&ticket, data, size < sizeof(ticket) ? size : sizeof(ticket));
	check_bytes(&ticket);

	/* Few mutants keep their checksum, so also give this one a right one. */
	fields = (struct pp_ticket){
		.backend = ticket.bytes[0] & 3,
		.kind = ticket.bytes[1] & 3,
		.read_only = ticket.bytes[2] & 1,
		.whole_pages = ticket.bytes[3] & 1,
		.one_file = ticket.bytes[4] & 1,
	};
	memcpy(&fields.pool, ticket.bytes + 8, sizeof(ticket) - 8);
	pp_ticket_encode(&fields, &ticket);
	check_bytes(&ticket);
	return 0;
}
