/* SPDX-License-Identifier: GPL-2.0 */
/* Telling which container, and which cgroup, the caller is in. */
#ifndef PINPOOL_CONTAINER_H
#define PINPOOL_CONTAINER_H

#include <linux/pinpool.h>
#include <linux/uidgid.h>

/*
 * Linux has no object for a container, so a namespace stands for it. That is
 * its PID namespace or, if it shares the host's, its cgroup namespace. At most
 * one of the two is set, and neither is for the host.
 */
struct pinpool_container {
	struct pid_namespace *pid_ns;
	struct cgroup_namespace *cgroup_ns;
};

static inline bool pinpool_is_container(struct pinpool_container container)
{
	return container.pid_ns || container.cgroup_ns;
}

static inline bool pinpool_container_eq(struct pinpool_container a,
					struct pinpool_container b)
{
	return a.pid_ns == b.pid_ns && a.cgroup_ns == b.cgroup_ns;
}

/* Who pays for what a call pins or allocates. */
struct pinpool_payer {
	struct pinpool_container container; /* the outermost one */
	/* INVALID_UID if @container counts as a user of its own */
	kuid_t uid;
	char cgroup[PINPOOL_CGROUP_SIZE];
};

/* The results of these two hold no reference. */
struct pinpool_container pinpool_current_container(void);
void pinpool_current_payer(struct pinpool_payer *payer);

struct pinpool_container pinpool_container_get(struct pinpool_container c);
void pinpool_container_put(struct pinpool_container container);
bool pinpool_container_ended(struct pinpool_container container);
bool pinpool_container_in_sight(struct pinpool_container container);
bool pinpool_is_admin(void);

#endif /* PINPOOL_CONTAINER_H */
