/* SPDX-License-Identifier: MIT */
/*
 * A tether is a read lock on some bytes of a file, which tells other processes
 * that this one is alive. It lasts until it is cut, or until the process exits
 * or calls execve(). No close() by the program ends it, except on overlayfs,
 * where forked children also keep it in any case. These functions set no message.
 */
#ifndef PP_MEMFD_TETHER_H
#define PP_MEMFD_TETHER_H

#include <stdbool.h>
#include <stdint.h>

/* All zeros means that it is not tied. */
struct pp_tether {
	void *map;
	struct pp_lock_file *file; /* used on overlayfs */
	struct pp_lock_thread *thread; /* used if there are no OFD locks */
	unsigned int generation; /* the pp_generation that started @thread */
};

/*
 * Locks the @count bytes at the offsets in @bytes, in the file of @fd. That may
 * be an O_PATH descriptor, and the caller keeps it. If @inherit is set, forked
 * children keep the lock too, where the kernel allows. Returns 0 or -errno.
 */
int pp_tether_tie(struct pp_tether *tether, int fd, const uint64_t *bytes,
		  int count, bool inherit);

bool pp_tether_is_tied(const struct pp_tether *tether);

/* It is a no-op if @tether is not tied. */
void pp_tether_cut(struct pp_tether *tether);

/*
 * Returns 1 if any process, even the caller, has tied one of the @count bytes
 * from @first on. Returns 0 if none has, or a negative errno.
 */
int pp_tether_find(int fd, uint64_t first, int count);

#endif /* PP_MEMFD_TETHER_H */
