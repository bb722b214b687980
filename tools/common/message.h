/* SPDX-License-Identifier: MIT */
/* Printing a line, and ending the program with one. */
#ifndef TOOLS_MESSAGE_H
#define TOOLS_MESSAGE_H

#include <stdio.h>

#define EXIT_USAGE 2

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define NO_RETURN __attribute__((noreturn))

/*
 * For a terminal. Writes as \xNN each byte of whatever the locale cannot
 * print, and of characters that change the direction of the text.
 */
void put_escaped(FILE *out, const char *text);

/*
 * Each prints one line, with control characters escaped, so that a name can be
 * passed as it is. say() writes to stdout, and the rest to stderr.
 */
PRINTF_LIKE(1) void say(const char *format, ...);
PRINTF_LIKE(1) void complain(const char *format, ...);
PRINTF_LIKE(1) NO_RETURN void die(const char *format, ...);
PRINTF_LIKE(1) NO_RETURN void die_usage(const char *format, ...);

/* These die if memory runs out. */
__attribute__((returns_nonnull)) void *must(void *allocated);
PRINTF_LIKE(1) char *format(const char *format, ...);
/* Returns @array with room for one item more than @count. */
void *make_room(void *array, size_t count, size_t item_size);

#endif /* TOOLS_MESSAGE_H */
