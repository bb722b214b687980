// SPDX-License-Identifier: MIT
/*
 * How members know each other to be alive.
 *
 * A member tethers the byte of the control file at twice its id. The lock lasts
 * exactly as long as the process's address space: no child keeps it, and no
 * close() drops it.
 *
 * The next byte is locked by the member's heirs. An heir is a forked child that
 * has yet to take its own references to the buffers that it inherited. A member
 * that has an heir counts as alive, so those buffers are not freed.
 */
#include "backend/memfd/proc.h"

#define OWN_BYTE(member) (2 * (member))
#define HEIRS_BYTE(member) (2 * (member) + 1)

int pp_lifeline_open(struct pp_memfd *m, uint64_t member,
		     struct pp_tether *lifeline)
{
	const uint64_t byte = OWN_BYTE(member);

	return pp_tether_tie(lifeline, m->control_fd, &byte, 1, false);
}

/*
 * Makes the caller an heir of its ancestors. Its parent alone would not do,
 * because that may itself be an heir, as when a daemon forks twice.
 */
int pp_lifeline_extend(struct pp_memfd *m, struct pp_tether *lifeline)
{
	uint64_t bytes[PP_LINEAGE] = { 0 };
	int count;

	for (count = 0; count + 1 < PP_LINEAGE && m->lineage[count + 1];
	     count++)
		bytes[count] = HEIRS_BYTE(m->lineage[count + 1]);
	return pp_tether_tie(lifeline, m->control_fd, bytes, count, false);
}

/* The first answer may have come from a file of the program's own. */
bool pp_member_is_alive(struct pp_memfd *m, uint64_t member)
{
	return member == m->self->id ||
	       pp_tether_find(m->control_fd, OWN_BYTE(member), 2) > 0 ||
	       !pp_memfd_has_files(m) ||
	       pp_tether_find(m->control_fd, OWN_BYTE(member), 2);
}

bool pp_member_has_heir(struct pp_memfd *m)
{
	return pp_memfd_has_files(m) &&
	       pp_tether_find(m->control_fd, HEIRS_BYTE(m->self->id), 1) > 0;
}
