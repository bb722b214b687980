// SPDX-License-Identifier: MIT
#include "text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "message.h"

char *human_size(char buf[HUMAN_SIZE_MAX], uint64_t bytes)
{
	const char *unit = "BKMGTPE";
	double value = (double)bytes;
	unsigned int tenths;

	for (; value >= 1023.95; unit++)
		value /= 1024;
	tenths = (unsigned int)(value * 10 + 0.5);
	if (tenths % 10)
		snprintf(buf, HUMAN_SIZE_MAX, "%u.%u%c", tenths / 10,
			 tenths % 10, *unit);
	else
		snprintf(buf, HUMAN_SIZE_MAX, "%u%c", tenths / 10, *unit);
	return buf;
}

char *human_time(char buf[HUMAN_SIZE_MAX], uint64_t ms)
{
	static const struct {
		uint64_t ms;
		const char *name;
	} units[] = {
		{ DAY_MS, "d" }, { HOUR_MS, "h" }, { MINUTE_MS, "m" },
		{ 1000, "s" },	 { 1, "ms" },
	};
	uint64_t rest;
	size_t i = 0;
	int len;

	while (units[i].ms > 1 && ms < units[i].ms)
		i++;
	len = snprintf(buf, HUMAN_SIZE_MAX, "%" PRIu64 "%s", ms / units[i].ms,
		       units[i].name);
	rest = ms < MINUTE_MS ? 0 : ms % units[i].ms / units[i + 1].ms;
	if (rest)
		snprintf(buf + len, HUMAN_SIZE_MAX - len, "%" PRIu64 "%s", rest,
			 units[i + 1].name);
	return buf;
}

char *escaped(const char *text)
{
	char *result;
	size_t size;
	FILE *out = must(open_memstream(&result, &size));

	put_escaped(out, text);
	return must(fclose(out) ? NULL : result);
}

static void put_quoted(FILE *out, const char *text, bool has_unicode_escapes)
{
	fputc('"', out);
	while (*text) {
		uint32_t code;
		int len = pp_utf8_decode(text, &code);

		if (!len || (pp_is_control(code) && !has_unicode_escapes)) {
			fprintf(out, "\\\\x%02x", (unsigned char)*text++);
			continue;
		}
		if (pp_is_control(code))
			fprintf(out, "\\u%04x", code);
		else if (code == '"' || code == '\\')
			fprintf(out, "\\%c", code);
		else
			fwrite(text, 1, len, out);
		text += len;
	}
	fputc('"', out);
}

void put_json_string(FILE *out, const char *text)
{
	put_quoted(out, text, true);
}

void put_prometheus_string(FILE *out, const char *text)
{
	put_quoted(out, text, false);
}

char *shell_word(const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:@+,";
	char *word, *end;

	if (*text && !text[strspn(text, plain)])
		return format("%s", text);
	word = must(malloc(4 * strlen(text) + 3));
	end = stpcpy(word, "'");
	for (; *text; text++)
		if (*text == '\'')
			end = stpcpy(end, "'\\''");
		else
			*end++ = *text;
	stpcpy(end, "'");
	return word;
}

char *usage_bar(double percent, unsigned int width)
{
	char *bar = format("[%*s]", (int)width, "");
	unsigned int i;

	for (i = 0; i < width; i++)
		bar[i + 1] = (i + 0.5) * 100 <= percent * width ? '#' : '-';
	return bar;
}

struct screen screen_of(int fd)
{
	struct winsize size;

	if (ioctl(fd, TIOCGWINSZ, &size))
		return (struct screen){ 0 };
	/* A serial console does not know its size. */
	return (struct screen){ .rows = size.ws_row ? size.ws_row : 24,
				.columns = size.ws_col ? size.ws_col : 80 };
}

bool can_redraw(int fd)
{
	const char *terminal = getenv("TERM");

	return isatty(fd) && terminal && strcmp(terminal, "dumb") != 0;
}
