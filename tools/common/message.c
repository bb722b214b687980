// SPDX-License-Identifier: MIT
#include "message.h"

#include <errno.h>
#include <langinfo.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "base/text.h"

#define MESSAGE_MAX 8192

static bool is_printable(uint32_t code)
{
	if (pp_is_control(code))
		return false;
	return code < 0x80 ||
	       (!strcmp(nl_langinfo(CODESET), "UTF-8") && iswprint(code));
}

void put_escaped(FILE *out, const char *text)
{
	while (*text) {
		uint32_t code;
		int len = pp_utf8_decode(text, &code);

		if (len && is_printable(code)) {
			fwrite(text, 1, len, out);
			text += len;
		} else {
			fprintf(out, "\\x%02x", (unsigned char)*text++);
		}
	}
}

static void print_line(FILE *out, const char *format, va_list args)
{
	char line[MESSAGE_MAX];

	vsnprintf(line, sizeof(line), format, args);
	if (out == stderr) {
		fflush(stdout);
		fprintf(out, "%s: ", program_invocation_short_name);
	}
	put_escaped(out, line);
	fputc('\n', out);
}

#define PRINT_LINE(out, format)                \
	do {                                   \
		va_list args;                  \
                                               \
		va_start(args, format);        \
		print_line(out, format, args); \
		va_end(args);                  \
	} while (0)

void say(const char *format, ...)
{
	PRINT_LINE(stdout, format);
}

void complain(const char *format, ...)
{
	PRINT_LINE(stderr, format);
}

void die(const char *format, ...)
{
	PRINT_LINE(stderr, format);
	exit(EXIT_FAILURE);
}

void die_usage(const char *format, ...)
{
	PRINT_LINE(stderr, format);
	fprintf(stderr, "Try '%s --help'.\n", program_invocation_short_name);
	exit(EXIT_USAGE);
}

void *must(void *allocated)
{
	if (!allocated)
		die("out of memory");
	return allocated;
}

char *format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return must(text);
}

void *make_room(void *array, size_t count, size_t item_size)
{
	/* The capacity is the next power of two. */
	if (count & (count - 1))
		return array;
	return must(reallocarray(array, count ? 2 * count : 1, item_size));
}
