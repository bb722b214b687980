/* SPDX-License-Identifier: MIT */
/*
 * libpinpool: huge-paged, pinned, shared and counted host memory.
 *
 * A pool is a region of shared memory, and the processes that have joined it
 * are its members. A buffer is a reference-counted range of a pool. A ticket is
 * 64 bytes that let another process join the pool or take a buffer.
 * pinpool(7) explains this model with a whole program. The comments in these
 * headers are the reference, and the section 3 manual pages are made from them.
 *
 * These rules apply to every call, so its comment does not repeat them:
 *
 * A call that fails returns NULL or a negative errno value, sets errno, and
 * stores a message for pinpool_last_error(). Unless its comment says otherwise,
 * it changes nothing, except that a pool may have grown. Besides the errors
 * that it lists, it can fail with ENOMEM, EMFILE or ENFILE when the process
 * runs out of memory or descriptors. A forked child joins a pool when it first
 * uses it, so that first call can also fail as pinpool_join() does.
 *
 * A struct whose first field is sz may gain fields in later versions. Zero it,
 * and set sz to its sizeof. A call fails with EINVAL if sz is not plausible,
 * and with E2BIG if an input that this library does not know is nonzero.
 *
 * Every call is thread-safe, and none may be used in a signal handler. A handle
 * must not be used once it has been released, sent or closed. A call that "does
 * not block" waits for no I/O and no event, but may take short internal locks.
 * The library never prints, exits, or changes limits or signal handlers.
 */
#ifndef PINPOOL_H
#define PINPOOL_H

#include <pinpool/base.h>
#include <pinpool/buffer.h>
#include <pinpool/cache.h>
#include <pinpool/coord.h>
#include <pinpool/cuda.h>
#include <pinpool/file.h>
#include <pinpool/growable.h>
#include <pinpool/named.h>
#include <pinpool/pool.h>
#include <pinpool/rpc.h>
#include <pinpool/ticket.h>

#endif /* PINPOOL_H */
