/* SPDX-License-Identifier: MIT */
/*
 * libpinpool: huge-paged, pinned, shared and counted host memory.
 *
 * A call that fails returns NULL or a negative errno, sets errno, and leaves a
 * sentence for pinpool_last_error(). It changes nothing, unless it says so,
 * except that a pool may have grown.
 *
 * Structs that start with @sz grow over time: zero them, and set @sz to their
 * sizeof. In options, zero always means the default, and so does NULL.
 *
 * A timeout is in milliseconds: 0 does not wait, PINPOOL_FOREVER has no end.
 * A signal handler without SA_RESTART ends a wait with EINTR.
 *
 * Every call is thread-safe, but a handle must not be used once it has been
 * released or closed. The library never prints, exits, or changes limits or
 * signal handlers.
 */
#ifndef PINPOOL_H
#define PINPOOL_H

#include <pinpool/base.h>
#include <pinpool/buffer.h>
#include <pinpool/coord.h>
#include <pinpool/cuda.h>
#include <pinpool/file.h>
#include <pinpool/growable.h>
#include <pinpool/named.h>
#include <pinpool/pool.h>
#include <pinpool/rpc.h>
#include <pinpool/ticket.h>

#endif /* PINPOOL_H */
