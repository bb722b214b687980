// SPDX-License-Identifier: MIT
/*
 * Reading a file to the device through a ring of pinned slots. A thread holds
 * one slot at a time, so any number of reads can share the ring.
 */
#include <stdlib.h>
#include <unistd.h>

#include "cuda/fence.h"
#include "file/windows.h"
#include "gpu/range.h"
#include "handle/options.h"

#define DEFAULT_SIZE (64 * PP_MIB)
#define MIN_SIZE (64 * PP_KIB)
#define MAX_SIZE (64 * PP_GIB)
#define MAX_SLOT (4 * PP_MIB)
#define MIN_SLOTS 8 /* unless the ring has fewer pages than this */

struct slot {
	STAILQ_ENTRY(slot) link;
	size_t offset;
	struct pp_fence fence; /* after the last copy from it */
};

STAILQ_HEAD(slot_queue, slot);

struct pinpool_ring {
	struct pinpool_buf *buf;
	size_t slot_size;
	unsigned int count;
	/* a forked child must not wait for the fences */
	unsigned int generation;

	pthread_mutex_t lock; /* guards the queue */
	pthread_cond_t returned;
	struct slot_queue unheld; /* least recently used first */

	struct slot slots[];
};

struct ring_read {
	struct pinpool_ring *ring;
	struct pp_slice slice;
	struct pp_stream stream;
	uint64_t to;
};

static struct pinpool_buf *alloc_slots(size_t size,
				       const struct pinpool_opts *from)
{
	struct pinpool_opts opts;

	if (pp_opts_load(&opts, from,
			 PINPOOL_CUDA | PINPOOL_REQUIRE_PAGES |
				 PINPOOL_NEAR_GPU,
			 "pinpool_ring_create"))
		return NULL;
	opts.sz = sizeof(opts);
	opts.flags |= PINPOOL_CUDA;
	return pinpool_alloc_big(size, &opts);
}

struct pinpool_ring *pinpool_ring_create(size_t size,
					 const struct pinpool_opts *opts)
{
	size_t page = getpagesize(), slot_size;
	struct pinpool_ring *ring;
	unsigned int i, count;

	if (!size)
		size = DEFAULT_SIZE;
	if (size < MIN_SIZE || (uint64_t)size > MAX_SIZE) {
		pp_fail(EINVAL,
			"cannot make a ring of %s: it takes from %s to %s",
			PP_BYTES(size), PP_BYTES(MIN_SIZE), PP_BYTES(MAX_SIZE));
		return NULL;
	}
	slot_size = pp_min(size / MIN_SLOTS, MAX_SLOT);
	slot_size = pp_max(slot_size - slot_size % page, page);
	count = size / slot_size;

	ring = calloc(1, sizeof(*ring) + count * sizeof(ring->slots[0]));
	if (!ring) {
		pp_fail(ENOMEM, "cannot make a ring: %m");
		return NULL;
	}
	ring->buf = alloc_slots(count * slot_size, opts);
	if (!ring->buf) {
		free(ring);
		return NULL;
	}
	ring->slot_size = slot_size;
	ring->count = count;
	ring->generation = pp_generation;
	pthread_mutex_init(&ring->lock, NULL);
	pthread_cond_init(&ring->returned, NULL);
	STAILQ_INIT(&ring->unheld);
	for (i = 0; i < count; i++) {
		ring->slots[i].offset = i * slot_size;
		STAILQ_INSERT_TAIL(&ring->unheld, &ring->slots[i], link);
	}
	return ring;
}

static struct slot *take_slot(struct pinpool_ring *ring)
{
	struct slot *slot;

	pthread_mutex_lock(&ring->lock);
	while (!(slot = STAILQ_FIRST(&ring->unheld)))
		pthread_cond_wait(&ring->returned, &ring->lock);
	STAILQ_REMOVE_HEAD(&ring->unheld, link);
	pthread_mutex_unlock(&ring->lock);
	return slot;
}

static void return_slot(struct pinpool_ring *ring, struct slot *slot)
{
	pthread_mutex_lock(&ring->lock);
	STAILQ_INSERT_TAIL(&ring->unheld, slot, link);
	pthread_cond_signal(&ring->returned);
	pthread_mutex_unlock(&ring->lock);
}

static int pass_through(struct ring_read *read, struct slot *slot,
			uint64_t offset, size_t len)
{
	uint64_t position = read->slice.position + offset;
	struct pinpool_buf *buf = read->ring->buf;
	/*
	 * Match the file's page offset, so direct I/O needs no bounce buffer.
	 */
	size_t at = slot->offset + position % getpagesize();
	unsigned int result = pp_fence_wait(&slot->fence);
	int err;

	if (result)
		return pp_cuda_fail(result, "wait for an earlier copy");
	err = pp_slice_read(&read->slice, pp_buf_data(buf) + at, len, position);
	if (err)
		return err;

	err = pp_range_copy(buf, at, len, read->to + offset, &read->stream,
			    true);
	if (err >= 0)
		err = pp_fence_set(&slot->fence, &read->stream);
	if (err)
		pp_stream_drain(&read->stream);
	return err;
}

static int read_window(void *arg, uint64_t offset, size_t len)
{
	struct ring_read *read = arg;
	struct slot *slot = take_slot(read->ring);
	int err = pass_through(read, slot, offset, len);

	return_slot(read->ring, slot);
	return err;
}

int pinpool_ring_read(struct pinpool_ring *ring, size_t len, int fd,
		      uint64_t position, uint64_t to, void *stream,
		      const struct pinpool_read_opts *opts)
{
	struct ring_read read = { .ring = ring, .to = to };
	struct pp_windows windows = {
		.slice = &read.slice,
		.stream = &read.stream,
		.handle = read_window,
		.arg = &read,
	};
	int err;

	if (!ring)
		return pp_fail(EINVAL,
			       "cannot read through a ring: it is NULL");
	err = pp_device_check(to, len);
	if (!err)
		err = pp_stream_find(&read.stream, stream,
				     pp_default_device(ring->buf->pool));
	if (!err)
		err = pp_stream_check_running(&read.stream);
	if (!err)
		err = pp_slice_open(&read.slice, fd, position, len, opts);
	if (err)
		return err;

	/* Half the slots are being filled while the others are being copied. */
	windows.max_size = ring->slot_size;
	windows.max_threads = (ring->count + 1) / 2;
	err = pp_windows_run(&windows);
	pp_slice_close(&read.slice);
	return err;
}

void pinpool_ring_close(struct pinpool_ring *ring)
{
	unsigned int i;

	if (!ring)
		return;
	if (ring->generation == pp_generation) {
		for (i = 0; i < ring->count; i++) {
			pp_fence_wait(&ring->slots[i].fence);
			pp_fence_clear(&ring->slots[i].fence);
		}
		pthread_cond_destroy(&ring->returned);
		pthread_mutex_destroy(&ring->lock);
	}
	pinpool_release(ring->buf);
	free(ring);
}
