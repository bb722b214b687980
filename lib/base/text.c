// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/util.h"

const char *pp_skip_space(const char *text)
{
	/* No-break, thin, zero-width, narrow and wide spaces, and the BOM. */
	static const char *const spaces[] = { "\u00a0", "\u2009", "\u200b",
					      "\u202f", "\u3000", "\ufeff" };
	size_t i = 0;

	while (i < PP_ARRAY_SIZE(spaces)) {
		size_t length = strlen(spaces[i]);

		text += strspn(text, " \t\n\v\f\r");
		if (strncmp(text, spaces[i++], length) == 0) {
			text += length;
			i = 0;
		}
	}
	return text;
}

bool pp_is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = pp_skip_space(text);
	return !strncasecmp(text, word, length) &&
	       !*pp_skip_space(text + length);
}

int pp_utf8_decode(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *byte = (const unsigned char *)text;
	int len = 0, i;

	*code = byte[0];
	if (*code < 0x80)
		return 1;
	while (*code & (0x80 >> len))
		len++;
	if (len < 2 || len > 4)
		return 0;
	*code &= 0x7f >> len;
	for (i = 1; i < len; i++) {
		if ((byte[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (byte[i] & 0x3f);
	}
	if (*code < least[len] || *code > 0x10ffff ||
	    (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return len;
}

bool pp_is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c ||
	       code == 0x200e || code == 0x200f ||
	       (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

const char *pp_format_bytes(char *out, uint64_t bytes)
{
	unsigned int power = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
	uint64_t whole = bytes >> (10 * power);
	uint64_t tenths;

	if (!power) {
		snprintf(out, PP_BYTES_SIZE, "%" PRIu64 " byte%s", bytes,
			 bytes == 1 ? "" : "s");
		return out;
	}
	/* Avoid "%f", whose decimal point depends on the locale. */
	tenths = ((bytes - (whole << (10 * power))) * 10) >> (10 * power);
	snprintf(out, PP_BYTES_SIZE, "%u%s%.0u %ciB", (unsigned int)whole,
		 tenths ? "." : "", (unsigned int)tenths, " KMGTPE"[power]);
	return out;
}

const char *pp_quote(char *out, const char *text)
{
	size_t used = 0;

	if (!text)
		return "NULL";
	out[used++] = '"';
	while (*text && used < PP_QUOTE_SIZE - sizeof("\\xff\"...")) {
		uint32_t code;
		int length = pp_utf8_decode(text, &code);

		if (length && !pp_is_control(code) && !strchr("\"\\", *text)) {
			memcpy(out + used, text, length);
			used += length;
			text += length;
		} else {
			used += snprintf(out + used, 5, "\\x%02x",
					 (unsigned char)*text++);
		}
	}
	snprintf(out + used, PP_QUOTE_SIZE - used, "\"%s", *text ? "..." : "");
	return out;
}
