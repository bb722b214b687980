// SPDX-License-Identifier: MIT
/*
 * How members know each other to be alive.
 *
 * A member has an open file description of the control file to itself, with a
 * lock on the byte at twice its id. No descriptor refers to it, only a mapping
 * that fork() leaves out. So the lock lasts exactly as long as the process's
 * address space: no child keeps it, and no close() drops it.
 *
 * The next byte is locked by the member's heirs. An heir is a forked child that
 * has yet to take its own references to the buffers that it inherited. A member
 * that has an heir counts as alive, so those buffers are not freed.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/memfd/proc.h"
#include "base/fork.h"

#define OWN 0
#define HEIRS 1

static struct flock bytes_of(uint64_t member, int first, int last, short type)
{
	return (struct flock){
		.l_type = type,
		.l_whence = SEEK_SET,
		.l_start = (off_t)(2 * member + first),
		.l_len = last - first + 1,
	};
}

/* Locks @byte of each member in @ids, which ends with 0 or after @count. */
static int lock_and_map(int fd, const uint64_t *ids, int count, int byte,
			void **lifeline)
{
	void *map = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
	int err;

	if (map == MAP_FAILED)
		return pp_blame_mapping(getpagesize());
	err = madvise(map, 1, MADV_DONTFORK);
	for (; !err && count-- && *ids; ids++) {
		struct flock lock = bytes_of(*ids, byte, byte, F_RDLCK);

		err = fcntl(fd, F_OFD_SETLK, &lock);
	}
	if (err) {
		err = -errno;
		pp_lifeline_close(map);
		return err;
	}
	*lifeline = map;
	return 0;
}

static int open_line(struct pp_memfd *m, const uint64_t *ids, int count,
		     int byte, void **lifeline)
{
	int fd, err;

	/* A child forked now would inherit the descriptor, and the lock. */
	pp_clofork_begin();
	fd = pp_proc_reopen(m->control_fd, O_RDONLY);
	err = fd < 0 ? fd : lock_and_map(fd, ids, count, byte, lifeline);
	if (fd >= 0)
		close(fd);
	pp_clofork_end(-1);
	return err;
}

int pp_lifeline_open(struct pp_memfd *m, uint64_t member, void **lifeline)
{
	return open_line(m, &member, 1, OWN, lifeline);
}

/*
 * Makes the caller an heir of its ancestors. Its parent alone would not do,
 * because that may itself be an heir, as when a daemon forks twice.
 */
int pp_lifeline_extend(struct pp_memfd *m, void **lifeline)
{
	return open_line(m, m->lineage + 1, PP_LINEAGE - 1, HEIRS, lifeline);
}

void pp_lifeline_close(void *lifeline)
{
	munmap(lifeline, 1);
}

/* Returns F_UNLCK if nobody has those bytes locked, or -1 after an error. */
static int lock_on(const struct pp_memfd *m, uint64_t member, int first)
{
	struct flock lock = bytes_of(member, first, HEIRS, F_WRLCK);

	return fcntl(m->control_fd, F_OFD_GETLK, &lock) ? -1 : lock.l_type;
}

/* The first answer may have come from a file of the program's own. */
bool pp_member_is_alive(struct pp_memfd *m, uint64_t member)
{
	return member == m->self->id || lock_on(m, member, OWN) == F_RDLCK ||
	       !pp_memfd_has_files(m) || lock_on(m, member, OWN) != F_UNLCK;
}

bool pp_member_has_heir(struct pp_memfd *m)
{
	return pp_memfd_has_files(m) &&
	       lock_on(m, m->self->id, HEIRS) == F_RDLCK;
}
