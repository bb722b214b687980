/* SPDX-License-Identifier: MIT */
/* What every tool does alike: messages, exit statuses, reading arguments. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "util.h"

#define EXIT_USAGE 2

/* Between the items of a list: also what pidof and pgrep print. */
#define SEPARATORS ", \t\r\n"

#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))
#define NO_RETURN __attribute__((noreturn))

/* Takes the user's character set, and makes a failed write to stdout fatal. */
void cli_init(void);
NO_RETURN void cli_version(void);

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

/* getopt_long(), with the short options taken from @options. Dies on misuse. */
int cli_option(int argc, char **argv, const struct option *options);

/* Whether @text is a decimal number that fits, perhaps between spaces. */
bool parse_number(const char *text, uint64_t *value);

/* Each refuses bad @text as a usage error that names @what. */
uint64_t arg_number(const char *what, const char *text, uint64_t min,
		    uint64_t max);
uint64_t arg_size(const char *what, const char *text);
uint64_t arg_duration_ms(const char *what, const char *text, uint64_t min,
			 uint64_t max);
uid_t arg_user(const char *what, const char *text);
gid_t arg_group(const char *what, const char *text);

static inline uint64_t now_ms(void)
{
	return pp_now() / PP_NS_PER_MS;
}

#endif /* TOOLS_CLI_H */
