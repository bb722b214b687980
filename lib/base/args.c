// SPDX-License-Identifier: MIT
#include <pinpool/base.h>
#include <string.h>

#include "base/args.h"
#include "base/util.h"

#define STRUCT_SIZE_MAX 4096

/*
 * Returns the sz field of a caller's struct, or -EINVAL if it is implausible.
 */
static int size_of(const void *sized, const char *call)
{
	size_t sz;

	if (!sized)
		return pp_fail(EINVAL, "%s() was given NULL", call);
	memcpy(&sz, sized, sizeof(sz));
	if (sz <= sizeof(sz) || sz > STRUCT_SIZE_MAX || sz % sizeof(uint32_t))
		return pp_fail(
			EINVAL,
			"%s() was given a struct whose sz is %zu; set it to the struct's sizeof",
			call, sz);
	return (int)sz;
}

int pp_sized_load(void *to, const void *from, size_t size, const char *call)
{
	int sz = from ? size_of(from, call) : 0;
	size_t i;

	if (sz < 0)
		return sz;
	for (i = size; i < (size_t)sz; i++)
		if (((const char *)from)[i])
			return pp_fail(
				E2BIG,
				"%s() was given an option that libpinpool %s does not have; upgrade it",
				call, pinpool_version());
	memset(to, 0, size);
	if (from)
		memcpy(to, from, pp_min(size, sz));
	memcpy(to, &size, sizeof(size));
	return 0;
}

int pp_sized_store(void *to, const void *from, size_t size, const char *call)
{
	const size_t head = sizeof(size_t);
	int sz = size_of(to, call);

	if (sz < 0)
		return sz;
	memset((char *)to + head, 0, sz - head);
	memcpy((char *)to + head, (const char *)from + head,
	       pp_min(size, sz) - head);
	return 0;
}

/*
 * Returns whether @at starts with a C0 control, DEL, or a C1 control in UTF-8.
 */
static bool is_control(const unsigned char *at)
{
	return at[0] < 0x20 || at[0] == 0x7f ||
	       (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0);
}

int pp_check_text(const char *what, const char *text, size_t max)
{
	size_t i;

	if (!text || !*text)
		return pp_fail(EINVAL, "the %s is empty", what);
	if (strnlen(text, max + 1) > max)
		return pp_fail(ENAMETOOLONG, "the %s is longer than %zu bytes",
			       what, max);
	for (i = 0; text[i]; i++)
		if (is_control((const unsigned char *)text + i))
			return pp_fail(
				EINVAL,
				"the %s has a control character at byte %zu",
				what, i + 1);
	return 0;
}
