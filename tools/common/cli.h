/* SPDX-License-Identifier: MIT */
/* What every tool does alike: starting up, and reading its arguments. */
#ifndef TOOLS_CLI_H
#define TOOLS_CLI_H

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/text.h"
#include "base/util.h"
#include "message.h"

/* Between the items of a list: also what pidof and pgrep print. */
#define SEPARATORS ", \t\r\n"

/* Takes the user's character set, and makes a failed write to stdout fatal. */
void cli_init(void);
NO_RETURN void cli_version(void);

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
