/* SPDX-License-Identifier: MIT */
/*
 * Checking the arguments of public functions. Each check returns 0, or fails
 * with a message that names the function @call.
 */
#ifndef PP_BASE_ARGS_H
#define PP_BASE_ARGS_H

#include <stddef.h>

#include "base/errors.h"

/* The most buffers or tickets in one call. */
#define PP_MANY_MAX (1U << 20)

/* Fails with EINVAL if @flags has a bit outside @allowed. */
static inline int pp_check_flags(unsigned int flags, unsigned int allowed,
				 const char *call)
{
	if (!(flags & ~allowed))
		return 0;
	return pp_fail(EINVAL, "%s() does not take the flags %#x, only %#x",
		       call, flags & ~allowed, allowed);
}

/* Fails with E2BIG past PP_MANY_MAX, or EINVAL if a needed array is NULL. */
static inline int pp_check_many(const void *in, const void *out, size_t count,
				const char *call)
{
	if (count > PP_MANY_MAX)
		return pp_fail(E2BIG, "%s() takes at most %u at once, not %zu",
			       call, PP_MANY_MAX, count);
	if (count && (!in || !out))
		return pp_fail(EINVAL, "%s() was given NULL", call);
	return 0;
}

/*
 * Refuses text that is empty, is longer than @max bytes or holds a control
 * character. The message calls it @what.
 */
int pp_check_text(const char *what, const char *text, size_t max);

/*
 * Public structs start with their size, so the caller's may be shorter or
 * longer than the library's, which has @size bytes.
 *
 * pp_sized_load() copies the caller's struct in. Missing fields become zero, as
 * do all fields if @from is NULL. Extra bytes that are not zero give -E2BIG.
 * pp_sized_store() copies a struct out, and zeroes any extra bytes.
 */
int pp_sized_load(void *to, const void *from, size_t size, const char *call);
int pp_sized_store(void *to, const void *from, size_t size, const char *call);

/*
 * Copies results back to a struct that pp_sized_load() has checked. It is a
 * no-op if @to is NULL.
 */
#define pp_sized_return(to, from)                                           \
	((to) ? (void)pp_sized_store(to, from, sizeof(*(from)), __func__) : \
		(void)0)

#endif /* PP_BASE_ARGS_H */
