/* SPDX-License-Identifier: MIT */
/* Handles, flags, error messages, and what the host offers. */
#ifndef PINPOOL_BASE_H
#define PINPOOL_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PINPOOL_API extern "C" __attribute__((visibility("default")))
#else
#define PINPOOL_API __attribute__((visibility("default")))
#endif

/* An opaque handle for this process's membership and mapping of a pool. */
struct pinpool;

/* An opaque handle for one reference on a buffer. It keeps the pool mapped. */
struct pinpool_buf;

/* A timeout that never expires. Any other negative value means the same. */
#define PINPOOL_FOREVER (-1)

/*
 * All calls draw on this one set of flags. Each call's comment says which of
 * them it accepts, and what exactly they do there.
 */
#define PINPOOL_READ_ONLY (1U << 0) /* allow only reading */
#define PINPOOL_CUDA (1U << 1) /* register the memory with CUDA */
#define PINPOOL_ZERO (1U << 2) /* fill the memory with zeros */
#define PINPOOL_INHERIT (1U << 3) /* forked children hold the buffer too */
#define PINPOOL_KEEP (1U << 4) /* the sender keeps its handle */
#define PINPOOL_REQUIRE_PAGES (1U << 5) /* never fall back to smaller pages */
#define PINPOOL_NEAR_GPU (1U << 6) /* place the pool on the GPU's NUMA node */
#define PINPOOL_CREATE (1U << 7) /* make the pool if the name is absent */
#define PINPOOL_EXCLUSIVE (1U << 8) /* fail if the name or label exists */
#define PINPOOL_WRITABLE (1U << 9) /* map a file's shared copy writable */
#define PINPOOL_DROP_CACHE (1U << 10) /* evict the file from the page cache */
#define PINPOOL_NO_GRACE (1U << 11) /* tickets expire when the sender leaves */
#define PINPOOL_PERSISTENT (1U << 12) /* the pool outlives its members */
#define PINPOOL_ANY_OWNER (1U << 13) /* trust names that other users own */
#define PINPOOL_FIXED_SEGMENTS (1U << 14) /* keep the pool's pages in place */
#define PINPOOL_PRIVATE (1U << 15) /* a file's copy could not be shared */
#define PINPOOL_PREFIX (1U << 16) /* stop at the first key that is absent */
#define PINPOOL_ANY_TAG (1U << 17) /* join a cache whatever its tag is */
#define PINPOOL_EVICTABLE (1U << 18) /* an idle pool may go to make room */

/**
 * enum pinpool_backend - what keeps a pool's reference counts
 * @PINPOOL_BACKEND_AUTO: Use the back end that the environment variable
 *     PINPOOL_BACKEND names. If it is unset or "auto", use the module if
 *     /dev/pinpool can be opened, and memfd otherwise.
 * @PINPOOL_BACKEND_MODULE: The kernel module, through /dev/pinpool.
 * @PINPOOL_BACKEND_MEMFD: Tables in shared memory, for hosts without the
 *     module.
 *
 * The choice applies only to new pools. A ticket is always used on the back end
 * that made it. pinpool(7) says what memfd lacks.
 */
enum pinpool_backend {
	PINPOOL_BACKEND_AUTO,
	PINPOOL_BACKEND_MODULE,
	PINPOOL_BACKEND_MEMFD,
};

/**
 * struct pinpool_system - what this host offers for new pools
 * @sz: Set by the caller to the size of this struct.
 * @backend: The &enum pinpool_backend that a new pool would use. It is never
 *     PINPOOL_BACKEND_AUTO.
 * @thp: 1 if transparent huge pages are available, otherwise 0.
 * @hugetlb_sizes: The page sizes of reserved (hugetlb) pages that the kernel
 *     supports, ORed together. Each size is a power of two.
 * @free_bytes: How much more memory the caller could commit now, given the
 *     module's limits, the caller's cgroups, and the memory that can be pinned
 *     on the NUMA nodes that it may use. Reserved huge pages are not included.
 * @bytes: The memory in all pools of the module.
 * @max_bytes: The module's limit on @bytes.
 * @user_bytes: The part of @bytes that is charged to the calling user.
 * @max_user_bytes: The module's limit on @user_bytes.
 * @persistent_bytes: The part of @bytes that is in persistent pools.
 * @max_persistent_bytes: The module's limit on @persistent_bytes.
 * @reason: A sentence that says why @backend was chosen, and how to get the
 *     other back end.
 *
 * pinpool_get_system() fills it. The memfd back end has no limits and keeps no
 * totals, so there the three limits are UINT64_MAX and the three totals are 0.
 */
struct pinpool_system {
	size_t sz;
	uint32_t backend;
	uint32_t thp;
	uint64_t hugetlb_sizes;
	uint64_t free_bytes;
	uint64_t bytes, max_bytes;
	uint64_t user_bytes, max_user_bytes;
	uint64_t persistent_bytes, max_persistent_bytes;
	char reason[256];
};

/**
 * pinpool_last_error() - describe this thread's last failure
 *
 * Description: Each call that fails stores a message with the cause, the
 * numbers involved and, where there is one, the remedy. Read it straight after
 * the failure: a call that succeeds does not clear it, and may overwrite it.
 *
 * Context: Does not block. A forked child may call it.
 * Return: One line of text with no newline, which is empty before the first
 * failure. It is never NULL. It belongs to the library, and is valid until this
 * thread calls the library again or ends.
 */
PINPOOL_API const char *pinpool_last_error(void);

/**
 * pinpool_set_patience() - limit this thread's waits for a stopped process
 * @patience_ms: How long that process may go without running. Values below 20
 *     count as 20, and with those a process that is seen to be stopped is not
 *     waited for at all. PINPOOL_FOREVER is the default.
 *
 * Description: A call that has no timeout waits for a process that is stopped
 * while it holds a memfd pool's mutex, grows that pool, or has a name locked.
 * After this call, it fails with ETIMEDOUT instead once that process has been
 * idle for @patience_ms, and pinpool_last_error() names the process.
 *
 * It does not limit a wait for a process that is working, or a wait for room, a
 * numbered lock, an event or a reply.
 *
 * Context: Does not block. A forked child keeps the setting of the thread that
 * forked it.
 * Return: The previous setting.
 */
PINPOOL_API int pinpool_set_patience(int patience_ms);

/**
 * pinpool_version() - get the version of the library
 *
 * Context: Does not block. A forked child may call it.
 * Return: The version of the library that is running, as a static string of the
 * form "MAJOR.MINOR.PATCH".
 */
PINPOOL_API const char *pinpool_version(void);

/**
 * pinpool_get_system() - find out what this host offers for new pools
 * @system: The &struct pinpool_system to fill. Set its @sz first.
 *
 * Reports which back end a new pool would use and why, which huge pages exist,
 * and how much memory is left. If /dev/pinpool exists but the caller may not
 * open it, the reason says how to get access.
 *
 * Context: Does not block. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - @system is NULL, or the environment variable PINPOOL_BACKEND is
 *   not "module", "memfd" or "auto".
 * * %ENOENT - PINPOOL_BACKEND asks for the module and /dev/pinpool is missing,
 *   or the back end is memfd and /proc is not mounted.
 * * %EACCES - PINPOOL_BACKEND asks for the module, and this user may not open
 *   the device.
 * * %EPERM - PINPOOL_BACKEND asks for the module, and this container or service
 *   may not open the device.
 */
PINPOOL_API int pinpool_get_system(struct pinpool_system *system);

/**
 * pinpool_parse_size() - convert a size such as "2M" to bytes
 * @text: A number with an optional unit, at most 64 bytes long.
 * @bytes: Receives the size. It is not changed on failure.
 *
 * Accepts forms such as "4096", "2M", "2MB", "2 MiB" and "1.5g". The units are
 * K, M, G, T and P in either case, and all are binary, so "2MB" is 2097152. A
 * fraction needs a unit, and is rounded down to whole bytes. White space around
 * the text is ignored, and the locale has no effect.
 *
 * Context: Does not block. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EINVAL - An argument is NULL, or @text is too long or is not a size.
 * * %ERANGE - The size does not fit in 64 bits.
 */
PINPOOL_API int pinpool_parse_size(const char *text, uint64_t *bytes);

#endif /* PINPOOL_BASE_H */
