// SPDX-License-Identifier: MIT
/* Parsing sizes such as "1.5GiB". Nothing here depends on the locale. */
#include <pinpool/base.h>
#include <string.h>

#include "base/errors.h"
#include "base/util.h"

#define TEXT_MAX 64
#define DIGITS "0123456789"

static bool skip_word(const char **text, const char *word)
{
	size_t i;

	for (i = 0; word[i]; i++)
		if (((*text)[i] | 0x20) != word[i])
			return false;
	*text += i;
	return true;
}

/* Skips the unit at *@text, if any, and returns its shift: 20 for "MiB". */
static unsigned int read_unit(const char **text)
{
	static const char *const prefixes[] = { "k", "m", "g", "t", "p" };
	unsigned int i;

	for (i = 0; i < PP_ARRAY_SIZE(prefixes); i++) {
		if (skip_word(text, prefixes[i])) {
			skip_word(text, "i");
			skip_word(text, "b");
			return 10 * (i + 1);
		}
	}
	if (skip_word(text, "b") && skip_word(text, "yte"))
		skip_word(text, "s");
	return 0;
}

int pinpool_parse_size(const char *text, uint64_t *bytes)
{
	const char *whole, *fraction, *rest;
	uint64_t value = 0, part = 0;
	size_t digits, decimals = 0, i;
	bool overflow = false;
	unsigned int shift;

	if (!text || !bytes)
		return pp_fail(EINVAL, "%s() was given NULL", __func__);
	if (strnlen(text, TEXT_MAX + 1) > TEXT_MAX)
		return pp_fail(EINVAL, "a size has at most %d characters",
			       TEXT_MAX);
	whole = pp_skip_space(text);
	digits = strspn(whole, DIGITS);
	fraction = whole + digits;
	if (*fraction == '.')
		decimals = strspn(++fraction, DIGITS);
	rest = pp_skip_space(fraction + decimals);
	shift = read_unit(&rest);
	if (!(digits + decimals) || *pp_skip_space(rest) ||
	    (!shift && decimals))
		return pp_fail(
			EINVAL,
			"%s is not a size; write whole bytes, or a number with K, M, G, T or P, such as 4096, 2M or 1.5GiB",
			PP_QUOTE(text));

	for (i = 0; i < digits; i++)
		overflow |= __builtin_mul_overflow(value, 10, &value) ||
			    __builtin_add_overflow(value, whole[i] - '0',
						   &value);
	if (overflow || value > UINT64_MAX >> shift)
		return pp_fail(ERANGE, "the size %s does not fit in 64 bits",
			       PP_QUOTE(text));
	while (decimals--)
		part = (((uint64_t)(fraction[decimals] - '0') << shift) +
			part) /
		       10;
	*bytes = (value << shift) + part;
	return 0;
}
