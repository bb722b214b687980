// SPDX-License-Identifier: MIT
/*
 * The driver's own shared host memory, which only the benchmark's rehearsal
 * uses. A handle is the descriptor of a memfd, and the descriptions of the
 * memory and of the access to it are not read.
 */
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC visibility push(default)

static unsigned int result_of(bool succeeded)
{
	return succeeded ? 0 : PP_CU_INVALID_VALUE;
}

unsigned int cuMemCreate(int64_t *handle, size_t len, const void *description,
			 uint64_t flags)
{
	*handle = memfd_create("stand-in", MFD_CLOEXEC);
	return result_of(!ftruncate((int)*handle, (off_t)len));
}

unsigned int cuMemRelease(int64_t handle)
{
	return result_of(!close((int)handle));
}

unsigned int cuMemExportToShareableHandle(int *fd, int64_t handle,
					  unsigned int type, uint64_t flags)
{
	*fd = fcntl((int)handle, F_DUPFD_CLOEXEC, 0);
	return result_of(*fd >= 0);
}

unsigned int cuMemImportFromShareableHandle(int64_t *handle, intptr_t fd,
					    unsigned int type)
{
	*handle = fcntl((int)fd, F_DUPFD_CLOEXEC, 0);
	return result_of(*handle >= 0);
}

unsigned int cuMemAddressReserve(void **start, size_t len, size_t alignment,
				 void *wanted, uint64_t flags)
{
	*start = mmap(wanted, len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		      0);
	return result_of(*start != MAP_FAILED);
}

unsigned int cuMemAddressFree(void *start, size_t len)
{
	return result_of(!munmap(start, len));
}

unsigned int cuMemMap(void *start, size_t len, size_t offset, int64_t handle,
		      uint64_t flags)
{
	return result_of(mmap(start, len, PROT_NONE, MAP_SHARED | MAP_FIXED,
			      (int)handle, (off_t)offset) == start);
}

unsigned int cuMemSetAccess(void *start, size_t len, const void *descriptions,
			    size_t count)
{
	if (mprotect(start, len, PROT_READ | PROT_WRITE))
		return PP_CU_INVALID_VALUE;
	return cuMemHostRegister_v2(start, len, PP_CU_REGISTER_PORTABLE);
}

unsigned int cuMemUnmap(void *start, size_t len)
{
	return cuMemHostUnregister(start);
}
