/* SPDX-License-Identifier: MIT */
/* Tickets, decoded. docs/formats.md has the bytes. */
#ifndef PP_TICKET_H
#define PP_TICKET_H

#include <linux/pinpool.h>
#include <pinpool/ticket.h>
#include <stdbool.h>

enum pp_ticket_kind {
	PP_TICKET_INVITE = 1,
	PP_TICKET_SHARE = 2,
	PP_TICKET_SEND = 3,
};

struct pp_ticket {
	enum pinpool_backend backend;
	enum pp_ticket_kind kind;
	bool read_only;
	bool whole_pages; /* the buffer has its pages to itself */
	/* The first release would take such a memfd pool for one that is gone. */
	bool one_file;
	uint64_t pool;
	uint8_t secret[PINPOOL_SECRET_SIZE];
	uint64_t id; /* the buffer's id for SHARE, the ticket's for SEND */
	uint64_t key;
	/* the buffer's, in the process that made the ticket */
	uint64_t address;
	uint64_t hint;
	/* not encoded: the name that it was read from, or NULL */
	const struct pp_name *name;
};

void pp_ticket_encode(const struct pp_ticket *fields,
		      struct pinpool_ticket *ticket);

/*
 * Returns 0, -EINVAL for bytes that are not an intact ticket, or
 * -EPROTONOSUPPORT for a newer format. Sets the error message on failure.
 */
int pp_ticket_decode(const struct pinpool_ticket *ticket,
		     struct pp_ticket *fields);

#endif /* PP_TICKET_H */
