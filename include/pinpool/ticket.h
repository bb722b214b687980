/* SPDX-License-Identifier: MIT */
/* Tickets: plain bytes that let another process join a pool or hold a buffer. */
#ifndef PINPOOL_TICKET_H
#define PINPOOL_TICKET_H

#include <pinpool/base.h>

#define PINPOOL_TICKET_TEXT_SIZE 128 /* of the text form, with its NUL */

/* Any pipe, queue or file can carry it. It holds the pool's secret. */
struct pinpool_ticket {
	unsigned char bytes[64];
};

/* A ticket that only joins the pool. Flags: READ_ONLY. */
PINPOOL_API int pinpool_invite(struct pinpool *pool, unsigned int flags,
			       struct pinpool_ticket *ticket);

/* Holds nothing, and works for as long as @buf lives. Flags: READ_ONLY. */
PINPOOL_API int pinpool_share(struct pinpool_buf *buf, unsigned int flags,
			      struct pinpool_ticket *ticket);

/*
 * Moves @buf's reference into a ticket that is claimed once, and frees the
 * handle. Unclaimed, it lasts as long as the sender plus the pool's grace.
 */
PINPOOL_API int pinpool_send(struct pinpool_buf *buf,
			     struct pinpool_ticket *ticket);

/*
 * Sends @count buffers of one pool, all or none. With @to, only that member
 * can claim them and they last as long as it does. Flags: READ_ONLY, NO_GRACE,
 * and KEEP, which leaves the caller its handles and references.
 */
PINPOOL_API int pinpool_send_many(struct pinpool_buf *const *bufs, size_t count,
				  uint64_t to, unsigned int flags,
				  struct pinpool_ticket *tickets);

/* Drops an unclaimed ticket that this process sent. */
PINPOOL_API int pinpool_revoke(const struct pinpool_ticket *ticket);

/*
 * Holds the buffer of a share or send ticket. The first claim joins and maps
 * the pool; the mapping is kept for later ones until nobody is left to send
 * anything, or pinpool_flush(). Flags: CUDA, INHERIT.
 */
PINPOOL_API struct pinpool_buf *pinpool_claim(
	const struct pinpool_ticket *ticket, unsigned int flags);

/*
 * Claims up to the first failure. Returns how many were claimed, or the error
 * if none was.
 */
PINPOOL_API int pinpool_claim_many(const struct pinpool_ticket *tickets,
				   size_t count, unsigned int flags,
				   struct pinpool_buf **bufs);

/*
 * Leaves each pool that only a past claim keeps mapped, unless an unclaimed
 * ticket would go with this member.
 */
PINPOOL_API void pinpool_flush(void);

PINPOOL_API int pinpool_ticket_format(const struct pinpool_ticket *ticket,
				      char *text, size_t size);
PINPOOL_API int pinpool_ticket_parse(const char *text,
				     struct pinpool_ticket *ticket);

#endif /* PINPOOL_TICKET_H */
