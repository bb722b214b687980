// SPDX-License-Identifier: MIT
/* limits: the module's parameters. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctl.h"
#include "limit.h"
#include "module.h"

#define PARAMETER MODULE_DIR "/parameters/%s"

struct settings {
	bool given[LIMIT_COUNT];
	uint64_t values[LIMIT_COUNT];
};

char *split_setting(char *setting)
{
	char *value = strchr(setting, '='), *at;

	if (!value)
		die_usage("'%.80s' is not LIMIT=VALUE, such as max_bytes=512G",
			  setting);
	*value = '\0';
	/* As modprobe does, take '-' for '_'. */
	while ((at = strchr(setting, '-')))
		*at = '_';
	return value + 1;
}

static enum limit find_limit(const char *name)
{
	char known[LIMIT_COUNT * 32];
	size_t i, len = 0;

	for (i = 0; i < LIMIT_COUNT; i++) {
		if (!strcasecmp(name, limit_kinds[i].name))
			return i;
		len += sprintf(known + len, " %s", limit_kinds[i].name);
	}
	die_usage("there is no limit '%.80s'; the limits are%s", name, known);
}

static struct settings parse_settings(const struct request *request)
{
	struct settings settings = { 0 };
	int i;

	for (i = 0; i < request->count; i++) {
		char *name = format("%s", request->operands[i]);
		const char *value = split_setting(name);
		enum limit limit = find_limit(name);

		settings.given[limit] = true;
		settings.values[limit] = limit_kinds[limit].in_bytes ?
						 arg_size(name, value) :
						 arg_number(name, value, 0,
							    INT32_MAX);
		free(name);
	}
	return settings;
}

char *limit_options(const struct request *request)
{
	struct settings settings = parse_settings(request);
	char text[LIMIT_COUNT * 56] = "";
	size_t i, len = 0;

	for (i = 0; i < LIMIT_COUNT; i++)
		if (settings.given[i])
			len += sprintf(text + len, "%s%s=%" PRIu64,
				       len ? " " : "", limit_kinds[i].name,
				       settings.values[i]);
	return format("%s", text);
}

/* Returns 0 or an errno. */
static int write_limit(enum limit limit, uint64_t value)
{
	char *path = format(PARAMETER, limit_kinds[limit].name);
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	int error = fd < 0 || dprintf(fd, "%" PRIu64, value) < 0 ? errno : 0;

	if (fd >= 0)
		close(fd);
	free(path);
	return error;
}

static const char *show(char *buf, enum limit limit, uint64_t value)
{
	if (limit_kinds[limit].in_bytes)
		return human_size(buf, value);
	snprintf(buf, HUMAN_SIZE_MAX, "%" PRIu64, value);
	return buf;
}

#define SHOW(limit, value) show((char[HUMAN_SIZE_MAX]){ 0 }, limit, value)

struct records need_module(struct pinpool_ioc_info *info)
{
	struct records pools = module_pools(info);

	if (!pools.error)
		return pools;
	if (!module_is_loaded())
		die("this needs the module, which is not loaded; run '%spinpool-ctl load-module'",
		    sudo());
	die("cannot open " DEVICE_PATH ": %s; see pinpool-stat --check",
	    strerror(pools.error));
}

static void read_uses(struct limit_use uses[LIMIT_COUNT])
{
	struct pinpool_ioc_info info;
	struct records pools = need_module(&info);

	measure_limits(&info, &pools, uses);
	free(pools.items);
}

void set_limits(const struct request *request)
{
	struct settings settings = parse_settings(request);
	struct limit_use old[LIMIT_COUNT];
	size_t i, j;

	read_uses(old);
	for (i = 0; i < LIMIT_COUNT; i++) {
		int error = settings.given[i] ?
				    write_limit(i, settings.values[i]) :
				    0;

		if (!error)
			continue;
		for (j = 0; j < i; j++)
			if (settings.given[j])
				write_limit(j, old[j].max);
		die("cannot set %s to %s: %s", limit_kinds[i].name,
		    SHOW(i, settings.values[i]),
		    error == EACCES || error == EROFS ?
			    "that takes root, outside any container" :
		    error == EINVAL || error == ERANGE ?
			    "the module takes no such value" :
			    strerror(error));
	}
	for (i = 0; i < LIMIT_COUNT; i++) {
		if (!settings.given[i])
			continue;
		tell(request, "%s: was %s, now %s", limit_kinds[i].name,
		     SHOW(i, old[i].max), SHOW(i, settings.values[i]));
		if (old[i].used > settings.values[i])
			complain(
				"warning: %s is in use, which is past %s; nothing is taken away, but no more is given",
				SHOW(i, old[i].used), limit_kinds[i].name);
	}
}

int run_limits(struct request *request)
{
	struct limit_use uses[LIMIT_COUNT];
	struct table table;

	if (request->count) {
		set_limits(request);
		return EXIT_SUCCESS;
	}
	read_uses(uses);
	table_init(&table, &limits_layout, false, false);
	add_limit_rows(&table, uses);
	table_print_text(&table, &(struct text_style){ 0 }, stdout);
	table_clear(&table);
	return EXIT_SUCCESS;
}
