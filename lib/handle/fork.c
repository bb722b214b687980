// SPDX-License-Identifier: MIT
/*
 * The fork handlers. A child joins a pool only when it first uses it, so a
 * fork() followed by exec() costs almost nothing. The exception is a buffer
 * marked PINPOOL_INHERIT. The child takes a reference to it before fork()
 * returns in the parent, which might otherwise release it first. If a stopped
 * process is in the way of that, the memfd back end does it later.
 */
#include <fcntl.h>
#include <unistd.h>

#include "base/wait.h"
#include "handle/buffer.h"
#include "handle/registration.h"
#include "handle/registry.h"
#include "handle/tend.h"

/*
 * The pipe on which the child tells the parent that it holds its inherited
 * buffers. Guarded by pp_registry.lock.
 */
static int held[2];

static void prepare(void)
{
	int saved = errno;

	pthread_mutex_lock(&pp_registry.join_lock);
	pthread_mutex_lock(&pp_registry.lock);
	/*
	 * If pipe2() fails, the parent does not wait. The child then loses any
	 * buffer that the parent releases first.
	 */
	if (LIST_EMPTY(&pp_registry.inherited) || pipe2(held, O_CLOEXEC))
		held[0] = -1;
	errno = saved;
}

static void in_parent(void)
{
	int saved = errno;
	char done;

	if (held[0] >= 0) {
		close(held[1]);
		TEMP_FAILURE_RETRY(read(held[0], &done, 1));
		close(held[0]);
	}
	pthread_mutex_unlock(&pp_registry.lock);
	pthread_mutex_unlock(&pp_registry.join_lock);
	errno = saved;
}

static void inherit_pool(struct pinpool *pool)
{
	pthread_mutex_init(&pool->grow_lock, NULL);
	pthread_mutex_init(&pool->lock, NULL);
	pool->sent = false;
	pool->tended = false;
	pool->use_cuda = false;
	pool->ready = pool->mapped;
	if (pool->cuda)
		pp_cuda_close(pool, 1);
	/*
	 * Drop the cache's reference: it was for the parent's tickets, and the
	 * child must not keep the pool alive.
	 */
	if (pool->cached) {
		pool->cached = false;
		pp_pool_put(pool);
	}
}

static void in_child(void)
{
	struct pinpool_ioc_hold hold;
	struct pinpool *pool, *next;
	struct pinpool_buf *buf;
	int saved = errno;

	pthread_mutex_unlock(&pp_registry.lock);
	pthread_mutex_unlock(&pp_registry.join_lock);
	pp_registry_reset();
	pp_tend_reset();
	for (pool = LIST_FIRST(&pp_registry.pools); pool; pool = next) {
		next = LIST_NEXT(pool, link);
		inherit_pool(pool);
	}
	LIST_FOREACH(buf, &pp_registry.inherited, link)
		if (buf->generation == pp_generation - 1 &&
		    !pp_deferring(pp_hold_id(buf->pool, buf->id, &hold)))
			buf->generation = pp_generation;
	if (held[0] >= 0) {
		TEMP_FAILURE_RETRY(write(held[1], "", 1));
		close(held[0]);
		close(held[1]);
	}
	errno = saved;
}

void pp_watch_forks(void)
{
	pp_registry_reset();
	pp_tend_reset();
	pthread_atfork(prepare, in_parent, in_child);
}
