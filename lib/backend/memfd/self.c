// SPDX-License-Identifier: MIT
/*
 * The memory of a struct pp_self, which a forked child must find zeroed. Linux
 * does that for MADV_WIPEONFORK. Under gVisor a fork handler has to.
 */
#include <string.h>
#include <sys/queue.h>

#include "backend/memfd/state.h"

struct area {
	LIST_ENTRY(area) link;
	bool listed;
	struct pp_self self;
};

/* Guards @areas, and is held across fork(). No other lock is taken under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, area) areas;

static void lock_areas(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_areas(void)
{
	pthread_mutex_unlock(&lock);
}

static void in_child(void)
{
	struct area *area;

	LIST_FOREACH(area, &areas, link)
		memset(&area->self, 0, sizeof(area->self));
	unlock_areas();
}

/* The child's handler must run before that of handle/fork.c, which rejoins. */
__attribute__((constructor(101))) static void watch_forks(void)
{
	pthread_atfork(lock_areas, unlock_areas, in_child);
}

/* Returns a zeroed struct, or NULL if mmap() fails. */
struct pp_self *pp_self_new(void)
{
	struct area *area = mmap(NULL, sizeof(*area), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (area == MAP_FAILED)
		return NULL;
	if (madvise(area, sizeof(*area), MADV_WIPEONFORK)) {
		lock_areas();
		area->listed = true;
		LIST_INSERT_HEAD(&areas, area, link);
		unlock_areas();
	}
	return &area->self;
}

void pp_self_free(struct pp_self *self)
{
	struct area *area =
		(void *)((char *)self - offsetof(struct area, self));

	if (area->listed) {
		lock_areas();
		LIST_REMOVE(area, link);
		unlock_areas();
	}
	munmap(area, sizeof(*area));
}
