// SPDX-License-Identifier: MIT
/*
 * How members know each other to be alive.
 *
 * A member has an open file description of the control file to itself, with a
 * lock on the byte that its id numbers. No descriptor refers to it, only a
 * mapping that fork() leaves out. So the lock lasts exactly as long as the
 * process's address space: no child keeps it, and no close() drops it.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backend/memfd/proc.h"
#include "base/fork.h"

static struct flock byte_of(uint64_t member, short type)
{
	return (struct flock){
		.l_type = type,
		.l_whence = SEEK_SET,
		.l_start = (off_t)member,
		.l_len = 1,
	};
}

/*
 * The lock is a shared one, since a process that was killed while it joined
 * may still have it when its id is given to the next.
 */
static int lock_and_map(int fd, uint64_t member, void **lifeline)
{
	struct flock lock = byte_of(member, F_RDLCK);
	void *map = mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0);
	int err;

	if (map == MAP_FAILED)
		return pp_blame_mapping(getpagesize());
	if (madvise(map, 1, MADV_DONTFORK) || fcntl(fd, F_OFD_SETLK, &lock)) {
		err = -errno;
		pp_lifeline_close(map);
		return err;
	}
	*lifeline = map;
	return 0;
}

int pp_lifeline_open(int control_fd, uint64_t member, void **lifeline)
{
	int fd, err;

	/* A child forked now would inherit the descriptor, and the lock. */
	pp_clofork_begin();
	fd = pp_proc_reopen(control_fd, O_RDONLY);
	err = fd < 0 ? fd : lock_and_map(fd, member, lifeline);
	if (fd >= 0)
		close(fd);
	pp_clofork_end(-1);
	return err;
}

void pp_lifeline_close(void *lifeline)
{
	munmap(lifeline, 1);
}

/* Returns F_UNLCK if nobody has @member's byte locked, or -1 after an error. */
static int lock_on(const struct pp_memfd *m, const struct pp_member *member)
{
	struct flock lock = byte_of(member->id, F_WRLCK);

	return fcntl(m->control_fd, F_OFD_GETLK, &lock) ? -1 : lock.l_type;
}

/* The first answer may have come from a file of the program's own. */
bool pp_member_is_alive(struct pp_memfd *m, const struct pp_member *member)
{
	return member == m->self->member || lock_on(m, member) == F_RDLCK ||
	       !pp_memfd_has_files(m) || lock_on(m, member) != F_UNLCK;
}
