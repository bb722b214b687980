// SPDX-License-Identifier: GPL-2.0
/*
 * Telling which container, and which cgroup, the caller is in.
 *
 * A uid is not enough to keep containers apart, because most of them run as
 * uid 0 of the host. What the caller may see follows its innermost container,
 * as the list of processes does. What it pays follows the outermost one, so
 * that making more namespaces does not multiply a limit.
 */

#include <linux/capability.h>
#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/nsproxy.h>
#include <linux/pid_namespace.h>
#include <linux/sched/task.h>
#include <linux/user_namespace.h>

#include "container.h"

/*
 * Returns the owner of the outermost user namespace around @ns, or @uid if @ns
 * is the host's. A user therefore cannot escape a limit by mapping more uids.
 */
static kuid_t host_user(struct user_namespace *ns, kuid_t uid)
{
	for (; ns->parent; ns = ns->parent)
		uid = ns->owner;
	return uid;
}

static bool is_root(kuid_t uid)
{
	return uid_eq(uid, GLOBAL_ROOT_UID);
}

static bool belongs_to_root(struct user_namespace *ns)
{
	return is_root(host_user(ns, GLOBAL_ROOT_UID));
}

#ifdef CONFIG_CGROUPS
/* Under cgroup v1, runtimes always use the memory controller's hierarchy. */
static struct cgroup *cgroup_of(struct css_set *set)
{
#ifdef CONFIG_MEMCG
	struct cgroup *memory = set->subsys[memory_cgrp_id]->cgroup;

	if (memory->root != &cgrp_dfl_root)
		return memory;
#endif
	return set->dfl_cgrp;
}

/* A path that is too long is cut, and still lies below the same quotas. */
static void current_cgroup(char *path)
{
	rcu_read_lock();
	cgroup_path(cgroup_of(task_css_set(current)), path,
		    PINPOOL_CGROUP_SIZE);
	rcu_read_unlock();
}

/* Returns the caller's cgroup namespace, or NULL if that is the host's. */
static struct cgroup_namespace *own_cgroup_ns(void)
{
	struct cgroup_namespace *ns = current->nsproxy->cgroup_ns;

	return ns == init_task.nsproxy->cgroup_ns ? NULL : ns;
}

static bool cgroup_ns_ended(struct cgroup_namespace *ns)
{
	bool online;

	rcu_read_lock();
	online = READ_ONCE(cgroup_of(ns->root_cset)->self.flags) & CSS_ONLINE;
	rcu_read_unlock();
	return !online;
}

static bool root_made_cgroup_ns(void)
{
	struct cgroup_namespace *ns = own_cgroup_ns();

	return ns && belongs_to_root(ns->user_ns);
}
#else
static void current_cgroup(char *path)
{
	strscpy(path, "/", PINPOOL_CGROUP_SIZE);
}

static struct cgroup_namespace *own_cgroup_ns(void)
{
	return NULL;
}

static bool cgroup_ns_ended(struct cgroup_namespace *ns)
{
	return false;
}

static bool root_made_cgroup_ns(void)
{
	return false;
}
#endif

struct pinpool_container pinpool_current_container(void)
{
	struct pid_namespace *ns = task_active_pid_ns(current);

	if (ns->level)
		return (struct pinpool_container){ .pid_ns = ns };
	return (struct pinpool_container){ .cgroup_ns = own_cgroup_ns() };
}

/*
 * A container that root started is a user of its own, whichever uids it runs
 * as. Any other container is also charged to the user behind it. A PID
 * namespace alone does not prove that root started the container, because
 * setuid sandboxes make those for any user.
 */
void pinpool_current_payer(struct pinpool_payer *payer)
{
	struct pinpool_container *container = &payer->container;

	*container = pinpool_current_container();
	while (container->pid_ns && container->pid_ns->level > 1)
		container->pid_ns = container->pid_ns->parent;
	/* A user made this PID namespace inside a container that has none. */
	if (container->pid_ns && !belongs_to_root(container->pid_ns->user_ns) &&
	    root_made_cgroup_ns())
		*container = (struct pinpool_container){
			.cgroup_ns = own_cgroup_ns(),
		};

	payer->uid = host_user(current_user_ns(), current_euid());
	if (pinpool_is_container(*container) &&
	    (is_root(payer->uid) || root_made_cgroup_ns()))
		payer->uid = INVALID_UID;
	current_cgroup(payer->cgroup);
}

struct pinpool_container pinpool_container_get(struct pinpool_container c)
{
	if (c.pid_ns)
		get_pid_ns(c.pid_ns);
	if (c.cgroup_ns)
		get_cgroup_ns(c.cgroup_ns);
	return c;
}

void pinpool_container_put(struct pinpool_container container)
{
	if (container.pid_ns)
		put_pid_ns(container.pid_ns);
	if (container.cgroup_ns)
		put_cgroup_ns(container.cgroup_ns);
}

/*
 * Returns whether no process can start in @container any more: its first
 * process has exited, or its cgroup is removed. The host never ends.
 */
bool pinpool_container_ended(struct pinpool_container container)
{
	if (container.pid_ns)
		return !(READ_ONCE(container.pid_ns->pid_allocated) &
			 PIDNS_ADDING);
	return container.cgroup_ns && cgroup_ns_ended(container.cgroup_ns);
}

/* Returns whether @container is the caller's, or is nested in the caller's. */
bool pinpool_container_in_sight(struct pinpool_container container)
{
	struct pinpool_container own = pinpool_current_container();

	if (!pinpool_is_container(own))
		return true;
	while (own.pid_ns && container.pid_ns &&
	       container.pid_ns->level > own.pid_ns->level)
		container.pid_ns = container.pid_ns->parent;
	return pinpool_container_eq(container, own);
}

bool pinpool_is_admin(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}
