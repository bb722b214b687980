// SPDX-License-Identifier: MIT
#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pinpool.h>

#include "text.h"

static void check_stdout(void)
{
	if (!fflush(stdout) && !ferror(stdout))
		return;
	complain("cannot write the output: %m");
	_exit(EXIT_FAILURE);
}

void cli_init(void)
{
	/* Not LC_NUMERIC: scripts read the numbers. */
	setlocale(LC_CTYPE, "");
	setvbuf(stderr, NULL, _IOLBF, 0);
	atexit(check_stdout);
}

void cli_version(void)
{
	say("%s %s", program_invocation_short_name, PINPOOL_BUILD_VERSION);
	exit(EXIT_SUCCESS);
}

static const struct option *find_option(const struct option *options, int val)
{
	for (; options->name; options++)
		if (options->val == val)
			return options;
	return NULL;
}

int cli_option(int argc, char **argv, const struct option *options)
{
	char letters[3 * (UCHAR_MAX + 1)] = ":", *end = letters + 1;
	const struct option *option;
	int val;

	for (option = options; option->name; option++)
		if (option->val <= UCHAR_MAX)
			end += sprintf(end, "%c%.*s", option->val,
				       option->has_arg, "::");
	/* getopt's own messages would pass control characters on. */
	val = getopt_long(argc, argv, letters, options, NULL);
	if (val != ':' && val != '?')
		return val;
	option = find_option(options, optopt);
	if (option)
		die_usage("--%s %s value", option->name,
			  val == ':' ? "needs a" : "takes no");
	if (optopt)
		die_usage("unknown option '-%c'", optopt);
	die_usage("unknown or ambiguous option '%.80s'", argv[optind - 1]);
}

bool parse_number(const char *text, uint64_t *value)
{
	char *end;

	text = pp_skip_space(text);
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*value = strtoull(text, &end, 10);
	return !errno && !*pp_skip_space(end);
}

uint64_t arg_number(const char *what, const char *text, uint64_t min,
		    uint64_t max)
{
	uint64_t value;

	if (!parse_number(text, &value) || value < min || value > max)
		die_usage("%s: '%.80s' is not a whole number from %" PRIu64
			  " to %" PRIu64,
			  what, text, min, max);
	return value;
}

uint64_t arg_size(const char *what, const char *text)
{
	uint64_t bytes;

	if (pinpool_parse_size(text, &bytes))
		die_usage("%s: %s", what, pinpool_last_error());
	return bytes;
}

/* The milliseconds in a unit of time, or 0. No unit means seconds. */
static uint64_t time_unit(const char *name)
{
	static const struct {
		const char *names[5];
		uint64_t ms;
	} units[] = {
		{ { "ms", "msec" }, 1 },
		{ { "", "s", "sec", "second", "seconds" }, 1000 },
		{ { "m", "min", "mins", "minute", "minutes" }, MINUTE_MS },
		{ { "h", "hr", "hour", "hours" }, HOUR_MS },
		{ { "d", "day", "days" }, DAY_MS },
	};
	size_t i, j;

	for (i = 0; i < PP_ARRAY_SIZE(units); i++)
		for (j = 0; j < PP_ARRAY_SIZE(units[i].names); j++)
			if (units[i].names[j] &&
			    pp_is_word(name, units[i].names[j]))
				return units[i].ms;
	return 0;
}

uint64_t arg_duration_ms(const char *what, const char *text, uint64_t min,
			 uint64_t max)
{
	const char *number = pp_skip_space(text);
	size_t digits = strspn(number, "0123456789.");
	uint64_t unit;
	double ms;
	char *end;

	ms = strtod(number, &end);
	unit = time_unit(pp_skip_space(end));
	if (!digits || end != number + digits || !unit)
		die_usage(
			"%s: '%.80s' is not a time such as 500ms, 30s, 10min, 1.5h or 2d",
			what, text);
	ms *= (double)unit;
	if (ms < (double)min || ms > (double)max)
		die_usage("%s: '%.80s' is not between %s and %s", what, text,
			  HUMAN_TIME(min), HUMAN_TIME(max));
	return (uint64_t)(ms + 0.5);
}

static uint32_t numeric_id(const char *what, const char *kind, const char *text)
{
	uint64_t id;

	if (!parse_number(text, &id) || id >= UINT32_MAX)
		die_usage("%s: there is no %s '%.80s'", what, kind, text);
	return id;
}

uid_t arg_user(const char *what, const char *text)
{
	const struct passwd *user = getpwnam(text);

	return user ? user->pw_uid : numeric_id(what, "user", text);
}

gid_t arg_group(const char *what, const char *text)
{
	const struct group *group = getgrnam(text);

	return group ? group->gr_gid : numeric_id(what, "group", text);
}
