/* SPDX-License-Identifier: MIT */
/*
 * CUDA: registration, copies and release after a stream. libcuda is opened by
 * the first call that needs it. Where CUDA cannot be had, such calls fail with
 *
 *   ELIBACC  no driver is installed
 *   ELIBBAD  libcuda is the toolkit's stub, or too old
 *   ENODEV   there is no GPU, or no GPU of that number
 *   ECHILD   the process was forked after its parent had started CUDA
 *
 * and the memory goes on working on the host.
 *
 * A stream is a CUstream or a cudaStream_t, and decides which GPU is used. NULL
 * is the default stream of the calling thread's current device, or of the
 * pool's @cuda_device if the thread has none.
 *
 * Registrations serve every GPU, and are made in the primary context of
 * @cuda_device. Where that is 0 and the thread has a current device, that
 * device's is used, so that a process gets no context on another's GPU.
 */
#ifndef PINPOOL_CUDA_H
#define PINPOOL_CUDA_H

#include <pinpool/buffer.h>

/* What a copy returns if the memory was not registered: it works, but slower. */
#define PINPOOL_STAGED 1

/* How many GPUs there are, which is at least one. */
PINPOOL_API int pinpool_cuda_devices(void);

/* The NUMA node nearest to a GPU. ENODATA if it has none. */
PINPOOL_API int pinpool_cuda_node(unsigned int device);

/*
 * Registers the pool, now and as it grows, like joining it with CUDA. Of @opts
 * it takes the cuda_* fields. Again, it does nothing. EEXIST while ranges in
 * it are registered by hand.
 */
PINPOOL_API int pinpool_register_pool(struct pinpool *pool,
				      const struct pinpool_opts *opts);

/*
 * Registers exactly this range of a buffer, until it is unregistered or this
 * process's last handle of the buffer goes. Of @opts it takes the cuda_* fields;
 * blocks count from @offset. EEXIST if any of it is registered, EOPNOTSUPP if it
 * is read-only and the GPU cannot register that.
 */
PINPOOL_API int pinpool_register(struct pinpool_buf *buf, size_t offset,
				 size_t len, const struct pinpool_opts *opts);

/*
 * Undoes each pinpool_register() that lies in the range, on which the GPU must
 * have finished. ENOENT if there is none, EINVAL if the range cuts through one.
 */
PINPOOL_API int pinpool_unregister(struct pinpool_buf *buf, size_t offset,
				   size_t len);

/*
 * Finds the cuts in a range of a buffer: the offsets in the buffer at which a
 * registration starts or ends. A program's own CUDA copy fails across one.
 * Returns how many there are, and stores the first @capacity in @cuts, in order.
 */
PINPOOL_API int pinpool_cuts(struct pinpool_buf *buf, size_t offset, size_t len,
			     size_t *cuts, size_t capacity);

/* Where kernels on @device see the byte at @offset. ENOENT if unregistered. */
PINPOOL_API int pinpool_device_pointer(struct pinpool_buf *buf, size_t offset,
				       unsigned int device, uint64_t *pointer);

/*
 * Queue a copy on @stream, in as many parts as there are registrations, and
 * return 0 or PINPOOL_STAGED. Keep @buf until the stream has got that far, or
 * use pinpool_release_after(). After a failure some parts may be queued.
 */
PINPOOL_API int pinpool_copy_to_device(struct pinpool_buf *buf, size_t offset,
				       size_t len, uint64_t to, void *stream);
PINPOOL_API int pinpool_copy_from_device(struct pinpool_buf *buf, size_t offset,
					 size_t len, uint64_t from,
					 void *stream);

/*
 * pinpool_release(), once the work that is now queued on @stream has finished.
 * Does not wait. If it fails, the caller still holds @buf.
 */
PINPOOL_API int pinpool_release_after(struct pinpool_buf *buf, void *stream);

#endif /* PINPOOL_CUDA_H */
