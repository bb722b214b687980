// SPDX-License-Identifier: MIT
/*
 * Loads a weights file to the GPU through a small ring of pinned memory, then
 * reads it back and prints the checksum that "sum -r" gives for the file.
 *
 *   load_weights FILE
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <pinpool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define WINDOW (16 << 20)

/*
 * Device memory and streams are the program's own. With the toolkit these
 * would be cudaMalloc(), cudaStreamCreate() and cudaStreamSynchronize().
 */
static int (*cuDevicePrimaryCtxRetain)(void **context, int device);
static int (*cuCtxSetCurrent)(void *context);
static int (*cuMemAlloc_v2)(uint64_t *pointer, size_t len);
static int (*cuStreamCreate)(void **stream, unsigned int flags);
static int (*cuStreamSynchronize)(void *stream);

#define FIND(driver, name) (*(void **)&(name) = dlsym(driver, #name))

static void check(int ok)
{
	if (!ok)
		errx(1, "%s", pinpool_last_error());
}

static void check_cuda(int result, const char *what)
{
	if (result)
		errx(1, "cannot %s: CUDA error %d", what, result);
}

static void use_first_gpu(void)
{
	void *driver, *context;

	check(pinpool_cuda_devices() > 0);
	driver = dlopen("libcuda.so.1", RTLD_NOW);
	if (!driver || !FIND(driver, cuDevicePrimaryCtxRetain) ||
	    !FIND(driver, cuCtxSetCurrent) || !FIND(driver, cuMemAlloc_v2) ||
	    !FIND(driver, cuStreamCreate) || !FIND(driver, cuStreamSynchronize))
		errx(1, "%s", dlerror());
	check_cuda(cuDevicePrimaryCtxRetain(&context, 0), "open GPU 0");
	check_cuda(cuCtxSetCurrent(context), "use GPU 0");
}

static void load(int fd, size_t size, uint64_t weights, void *stream)
{
	struct pinpool_opts opts = { .sz = sizeof(opts),
				     .flags = PINPOOL_NEAR_GPU };
	struct pinpool_ring *ring = pinpool_ring_create(0, &opts);

	check(ring != NULL);
	check(!pinpool_ring_read(ring, size, fd, 0, weights, stream, NULL));
	pinpool_ring_close(ring);
}

static unsigned int checksum(uint64_t weights, size_t size, void *stream)
{
	struct pinpool_opts opts = { .sz = sizeof(opts),
				     .flags = PINPOOL_CUDA };
	struct pinpool_buf *buf = pinpool_alloc_big(WINDOW, &opts);
	const unsigned char *bytes;
	size_t done, len, i;
	uint16_t sum = 0;

	check(buf != NULL);
	bytes = pinpool_data(buf);
	for (done = 0; done < size; done += len) {
		len = size - done < WINDOW ? size - done : WINDOW;
		check(pinpool_copy_from_device(buf, 0, len, weights + done,
					       stream) >= 0);
		check_cuda(cuStreamSynchronize(stream), "finish the copy");
		for (i = 0; i < len; i++)
			sum = (sum >> 1) + (sum << 15) + bytes[i];
	}
	pinpool_release(buf);
	return sum;
}

int main(int argc, char **argv)
{
	struct stat status;
	uint64_t weights;
	void *stream;
	size_t size;
	int fd;

	if (argc != 2)
		errx(2, "usage: load_weights FILE");
	fd = open(argv[1], O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status))
		err(1, "cannot open the file");
	size = status.st_size;

	use_first_gpu();
	check_cuda(cuMemAlloc_v2(&weights, size ? size : 1),
		   "allocate device memory");
	check_cuda(cuStreamCreate(&stream, 0), "make a stream");
	load(fd, size, weights, stream);
	close(fd);

	printf("%zu bytes are on the GPU, with checksum %05u\n", size,
	       checksum(weights, size, stream));
	return 0;
}
