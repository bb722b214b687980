/* SPDX-License-Identifier: MIT */
/* Tickets: plain bytes that let another process join a pool or hold a buffer. */
#ifndef PINPOOL_TICKET_H
#define PINPOOL_TICKET_H

#include <pinpool/base.h>

/* Enough room for the text form of any ticket, including its NUL. */
#define PINPOOL_TICKET_TEXT_SIZE 128

/**
 * struct pinpool_ticket - 64 bytes that give another process access
 * @bytes: Opaque data, with no pointer or file descriptor to be passed beside
 *     it.
 *
 * Copy a ticket by value, through any pipe, socket, queue or file. There is
 * nothing to free. pinpool_invite(), pinpool_share() and pinpool_send() make
 * the three kinds, and pinpool_ticket_format() turns one into text.
 *
 * Every ticket contains the pool's secret, and gives access to the whole pool,
 * not just to one buffer. Treat it like a password.
 */
struct pinpool_ticket {
	unsigned char bytes[64];
};

/**
 * pinpool_invite() - make a ticket for joining a pool
 * @pool: The pool.
 * @flags: 0, or PINPOOL_READ_ONLY for a ticket that allows only reading.
 * @ticket: Receives the &struct pinpool_ticket.
 *
 * Any number of processes can pass the ticket to pinpool_join() for as long as
 * the pool exists. It names no buffer, and does not keep the pool alive. A
 * read-only member can make only read-only tickets.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - A pointer is NULL, or a flag is not accepted.
 */
PINPOOL_API int pinpool_invite(struct pinpool *pool, unsigned int flags,
			       struct pinpool_ticket *ticket);

/**
 * pinpool_share() - make a ticket that many processes can claim
 * @buf: The buffer. The caller keeps its handle.
 * @flags: 0, or PINPOOL_READ_ONLY for a ticket that allows only reading.
 * @ticket: Receives the &struct pinpool_ticket.
 *
 * The ticket can be passed to pinpool_claim() any number of times while the
 * buffer is live. It holds no reference, so keep @buf until the others have
 * claimed it, or use pinpool_send() instead. A read-only handle makes only
 * read-only tickets.
 *
 * Context: Does not block. A forked child may use @buf only if it is marked
 * PINPOOL_INHERIT.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - A pointer is NULL, or a flag is not accepted.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_share(struct pinpool_buf *buf, unsigned int flags,
			      struct pinpool_ticket *ticket);

/**
 * pinpool_send() - hand a buffer over to another process
 * @buf: The buffer. On success the handle is freed.
 * @ticket: Receives the &struct pinpool_ticket, for the caller to deliver.
 *
 * Moves the caller's reference into a ticket that pinpool_claim() accepts once.
 * No data is copied.
 *
 * An unclaimed ticket keeps the buffer for as long as the sender is a member of
 * the pool, and then for the pool's grace period, which is 10 seconds by
 * default. After that its reference is dropped, so a lost ticket does not leak
 * the buffer for good. On memfd a ticket cannot keep the pool alive by itself,
 * so some process must stay a member until it is claimed.
 *
 * Sending or releasing the sender's last buffer does not make it leave the pool
 * while the pool has unclaimed tickets. Closing the pool is different: if the
 * sender has no other handle in it, pinpool_close() leaves at once, and the
 * grace period starts.
 *
 * Context: Does not wait for the receiver. Blocks only where pinpool_release()
 * would. A forked child may use @buf only if it is marked PINPOOL_INHERIT.
 * Return: 0, or a negative errno. After a failure the caller still owns @buf.
 * Errors:
 * * %ENOBUFS - The pool has as many unclaimed tickets as it may.
 * * %EINVAL - An argument is NULL.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_send(struct pinpool_buf *buf,
			     struct pinpool_ticket *ticket);

/**
 * pinpool_send_many() - hand over several buffers, with options
 * @bufs: The buffers, which must all come from the same handle of one pool. On
 *     success the handles are freed, unless PINPOOL_KEEP is given. Without that
 *     flag a handle must not appear twice.
 * @count: How many buffers to send, at most 1048576.
 * @to: The only member that may claim the tickets, or 0 for anyone. A process
 *     finds its own member id in &struct pinpool_stats.
 * @flags: Any of the flags below, or 0.
 * @tickets: An array that receives @count tickets.
 *
 * Works like pinpool_send(), and sends all of the buffers or none of them. A
 * ticket that is addressed with @to lasts for as long as that member does,
 * whatever happens to the sender.
 *
 * The flags are:
 * * %PINPOOL_KEEP - The caller keeps its handles, and each ticket gets a new
 *   reference.
 * * %PINPOOL_READ_ONLY - The tickets allow only reading.
 * * %PINPOOL_NO_GRACE - Tickets without an addressee expire as soon as the
 *   sender leaves the pool.
 *
 * Context: Does not wait for the receiver. Blocks only where pinpool_release()
 * would. A forked child may send only buffers that are marked PINPOOL_INHERIT.
 * Return: 0, or a negative errno. After a failure the caller still owns every
 * handle.
 * Errors:
 * * %ESRCH - The pool has no member @to.
 * * %ENOBUFS - The pool has as many unclaimed tickets as it may.
 * * %EINVAL - An array or a handle is NULL, a flag is not accepted, or the
 *   buffers come from different pools.
 * * %E2BIG - @count is too large.
 * * %ENOTCONN - A handle was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_send_many(struct pinpool_buf *const *bufs, size_t count,
				  uint64_t to, unsigned int flags,
				  struct pinpool_ticket *tickets);

/**
 * pinpool_revoke() - cancel a ticket that has not been claimed
 * @ticket: A ticket that this process made with pinpool_send() or
 *     pinpool_send_many().
 *
 * Drops the reference that the ticket holds, which frees the buffer if that was
 * the last one. To get the buffer back instead, claim the ticket.
 *
 * Context: Does not block. A forked child can revoke its own tickets, but not
 * its parent's.
 * Return: 0, or a negative errno.
 * Errors:
 * * %ESTALE - The ticket has already been claimed or revoked, or has expired.
 * * %EPERM - This process did not send the ticket, or has left the pool since.
 * * %EINVAL - @ticket is NULL or damaged, or came from pinpool_invite() or
 *   pinpool_share().
 * * %EKEYREJECTED - The secret in the ticket is wrong.
 * * %EPROTONOSUPPORT - The ticket has a format that is newer than this library.
 */
PINPOOL_API int pinpool_revoke(const struct pinpool_ticket *ticket);

/**
 * pinpool_is_unclaimed() - find out whether a sent ticket still holds its buffer
 * @ticket: A ticket from pinpool_send() or pinpool_send_many(). It is not used
 *     up.
 *
 * A sender that remembers its tickets, so that it can revoke them if their
 * receiver dies, can use this call to learn which of them it may forget.
 *
 * Context: Does not block. A forked child may call it.
 * Return: 1 if the ticket can still be claimed, 0 if it has been claimed or
 * revoked or has expired, or a negative errno.
 * Errors:
 * * %EPERM - This process is not a member of the ticket's pool.
 * * %EINVAL - @ticket is NULL or damaged, or came from pinpool_invite() or
 *   pinpool_share().
 * * %EPROTONOSUPPORT - The ticket has a format that is newer than this library.
 */
PINPOOL_API int pinpool_is_unclaimed(const struct pinpool_ticket *ticket);

/**
 * pinpool_claim() - turn a ticket into a buffer
 * @ticket: A ticket from pinpool_send(), which is used up, or from
 *     pinpool_share(), which is not.
 * @flags: Any of the flags below, or 0.
 *
 * The first claim from a pool joins and maps it. The process then stays a
 * member even when it holds nothing, so that later claims are cheap. It leaves
 * by itself once nobody is left to send it anything, or when it calls
 * pinpool_flush().
 *
 * A read-only ticket gives a handle that is flagged PINPOOL_READ_ONLY. The
 * memory is also mapped read-only, unless this process is already a read-write
 * member of the pool.
 *
 * A failed claim leaves the ticket valid, so this or another process can try
 * again.
 *
 * The flags are:
 * * %PINPOOL_CUDA - Register the pool with CUDA. If there is no driver or GPU,
 *   the call fails before it uses the ticket up. In two cases the claim
 *   succeeds although the buffer may not be registered: the pool has grown and
 *   the driver refuses only the new part, or ranges from pinpool_register()
 *   prevent registering the whole pool. pinpool_flags() tells whether this
 *   buffer is registered.
 * * %PINPOOL_INHERIT - Children that this process forks hold the buffer too.
 *
 * Context: Does not wait for the sender. Blocks while the pool, or a part that
 * is new to this process, is mapped and registered. A forked child may call it.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: If it has to join the pool, those of pinpool_join(). With
 * PINPOOL_CUDA, those of pinpool_register_pool(). Also:
 * * %ESTALE - The ticket has been claimed or revoked, or has expired, or its
 *   buffer or pool no longer exists.
 * * %EPERM - The ticket is addressed to another member.
 * * %EKEYREJECTED - The secret or the key in the ticket is wrong.
 * * %ENOBUFS - The pool cannot record another reference.
 * * %ENOMEM - The pool has grown, and this process cannot map the new part.
 * * %EINVAL - @ticket is NULL, damaged or from pinpool_invite(), or a flag is
 *   not accepted.
 * * %EPROTONOSUPPORT - The ticket has a format that is newer than this library.
 */
PINPOOL_API struct pinpool_buf *pinpool_claim(
	const struct pinpool_ticket *ticket, unsigned int flags);

/**
 * pinpool_claim_many() - turn several tickets into buffers
 * @tickets: The tickets, which may belong to different pools.
 * @count: How many tickets there are, at most 1048576.
 * @flags: As for pinpool_claim().
 * @bufs: An array with room for @count handles.
 *
 * Claims the tickets in order, and stops at the first one that fails.
 * Neighbouring sent tickets of one pool share a system call. The ticket that
 * failed, and all after it, stay valid.
 *
 * Context: Blocks only where pinpool_claim() would. A forked child may call it.
 * Return: How many tickets were claimed, or a negative errno if the first one
 * failed. The caller owns that many handles at the start of @bufs. If the
 * result is less than @count, errno and pinpool_last_error() say why the next
 * ticket failed.
 * Errors: Those of pinpool_claim(). Also:
 * * %EINVAL - An array is NULL.
 * * %E2BIG - @count is too large.
 */
PINPOOL_API int pinpool_claim_many(const struct pinpool_ticket *tickets,
				   size_t count, unsigned int flags,
				   struct pinpool_buf **bufs);

/**
 * pinpool_flush() - leave the pools that only an earlier claim keeps mapped
 *
 * Description: After pinpool_claim(), a process stays a member of the pool even
 * when it holds nothing there. This call leaves and unmaps each such pool now.
 * It skips a pool if an unclaimed ticket depends on this process, as its sender
 * or its addressee. Pools in which the process has an open handle or a buffer
 * are not affected.
 *
 * Context: Blocks while the pools are unmapped and, if one is registered with
 * CUDA, until the GPU is idle. A forked child may call it, which does not
 * affect its parent.
 */
PINPOOL_API void pinpool_flush(void);

/**
 * pinpool_ticket_format() - write a ticket as text
 * @ticket: The ticket.
 * @text: The caller's buffer, which receives the text and a NUL.
 * @size: The size of that buffer. PINPOOL_TICKET_TEXT_SIZE is always enough.
 *
 * The text consists of letters, digits, "-" and "_", so it needs no quoting in
 * a shell, a URL or JSON. It is as secret as the ticket. pinpool_ticket_parse()
 * reads it back.
 *
 * Context: Does not block. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors:
 * * %ERANGE - @text is NULL, or @size is too small.
 * * %EINVAL - @ticket is NULL or damaged.
 * * %EPROTONOSUPPORT - The ticket has a format that is newer than this library.
 */
PINPOOL_API int pinpool_ticket_format(const struct pinpool_ticket *ticket,
				      char *text, size_t size);

/**
 * pinpool_ticket_parse() - read a ticket from text
 * @text: Text from pinpool_ticket_format(). White space around it is ignored.
 * @ticket: Receives the &struct pinpool_ticket. It is not changed on failure.
 *
 * Checks the ticket's form and checksum, but not whether its pool or buffer
 * still exists.
 *
 * Context: Does not block. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - An argument is NULL, or the text is not a ticket, or has been cut
 *   short or changed.
 * * %EPROTONOSUPPORT - The ticket has a format that is newer than this library.
 */
PINPOOL_API int pinpool_ticket_parse(const char *text,
				     struct pinpool_ticket *ticket);

#endif /* PINPOOL_TICKET_H */
