/* SPDX-License-Identifier: MIT */
/* Names and numbers as people, JSON and Prometheus read them. */
#ifndef TOOLS_TEXT_H
#define TOOLS_TEXT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define MINUTE_MS (60 * 1000ULL)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

#define HUMAN_SIZE_MAX 32

/* "512B", "1.5G" and "250ms", "3m20s". Each returns @buf. */
char *human_size(char buf[HUMAN_SIZE_MAX], uint64_t bytes);
char *human_time(char buf[HUMAN_SIZE_MAX], uint64_t ms);

/* The same in a buffer that lasts as long as the enclosing block. */
#define HUMAN_SIZE(bytes) human_size((char[HUMAN_SIZE_MAX]){ 0 }, bytes)
#define HUMAN_TIME(ms) human_time((char[HUMAN_SIZE_MAX]){ 0 }, ms)

/* Returns what put_escaped() would write, for the caller to free. */
char *escaped(const char *text);

/* Both in quotes. A byte that is not UTF-8 becomes the text \xNN. */
void put_json_string(FILE *out, const char *text);
void put_prometheus_string(FILE *out, const char *text);

/* @text as one word of a shell command, for the caller to free. */
char *shell_word(const char *text);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* "[####------]" with @width places inside, for the caller to free. */
char *usage_bar(double percent, unsigned int width);

/* The size of the terminal on @fd, or zeros if that is not one. */
struct screen {
	unsigned int rows, columns;
};

struct screen screen_of(int fd);

/* Whether @fd is a terminal that understands escape sequences. */
bool can_redraw(int fd);

#endif /* TOOLS_TEXT_H */
