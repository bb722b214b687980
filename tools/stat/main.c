// SPDX-License-Identifier: MIT
/* pinpool-stat: who holds pinpool's memory. This file reads the arguments. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check.h"
#include "output.h"
#include "text.h"

#define WATCH_DEFAULT_MS 2000
#define WATCH_MIN_MS 100

enum {
	OPT_OUTPUT_ALL = UCHAR_MAX + 1,
	OPT_PROMETHEUS,
	OPT_CHECK,
	OPT_VIEW, /* plus an enum view_id */
};

static const struct option options[] = {
	{ "limits", no_argument, NULL, OPT_VIEW + VIEW_LIMITS },
	{ "nodes", no_argument, NULL, OPT_VIEW + VIEW_NODES },
	{ "pages", no_argument, NULL, OPT_VIEW + VIEW_PAGES },
	{ "users", no_argument, NULL, OPT_VIEW + VIEW_USERS },
	{ "cgroups", no_argument, NULL, OPT_VIEW + VIEW_CGROUPS },
	{ "quotas", no_argument, NULL, OPT_VIEW + VIEW_QUOTAS },
	{ "caches", no_argument, NULL, OPT_VIEW + VIEW_CACHES },
	{ "pools", no_argument, NULL, OPT_VIEW + VIEW_POOLS },
	{ "members", no_argument, NULL, OPT_VIEW + VIEW_MEMBERS },
	{ "buffers", no_argument, NULL, OPT_VIEW + VIEW_BUFFERS },
	{ "labels", no_argument, NULL, OPT_VIEW + VIEW_LABELS },
	{ "tickets", no_argument, NULL, OPT_VIEW + VIEW_TICKETS },
	{ "locks", no_argument, NULL, OPT_VIEW + VIEW_LOCKS },
	{ "fragmentation", no_argument, NULL, OPT_VIEW + VIEW_FRAGMENTATION },
	{ "all", no_argument, NULL, 'a' },
	{ "check", no_argument, NULL, OPT_CHECK },
	{ "pool", required_argument, NULL, 'P' },
	{ "pid", required_argument, NULL, 'p' },
	{ "user", required_argument, NULL, 'u' },
	{ "bytes", no_argument, NULL, 'b' },
	{ "json", no_argument, NULL, 'J' },
	{ "noheadings", no_argument, NULL, 'n' },
	{ "output", required_argument, NULL, 'o' },
	{ "output-all", no_argument, NULL, OPT_OUTPUT_ALL },
	{ "raw", no_argument, NULL, 'r' },
	{ "prometheus", optional_argument, NULL, OPT_PROMETHEUS },
	{ "watch", optional_argument, NULL, 'w' },
	{ "list-columns", no_argument, NULL, 'H' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

struct request {
	struct report report;
	struct output output;
	const char *columns;
	uint64_t watch_ms;
	bool all_views, all_columns, list_columns, check;
};

static NO_RETURN void help(void)
{
	size_t i;

	puts("Usage: pinpool-stat [VIEW]... [FILTER]... [OPTION]...\n"
	     "Show who holds pinpool's memory. With no view: the limits, nodes, page sizes,\n"
	     "caches and pools; with a filter and no view: the pools and their members.\n"
	     "\nViews:");
	for (i = 0; i < VIEW_COUNT; i++)
		printf("      --%-19s%s\n", views[i]->layout->name,
		       views[i]->help);
	puts("  -a, --all                all of these\n"
	     "      --check              whether this host is ready, and how to fix it\n"
	     "\nFilters, which can be repeated:\n"
	     "  -P, --pool ID|TITLE      only this pool\n"
	     "  -p, --pid PID[,PID]...   only what these processes hold\n"
	     "  -u, --user USER          only what this user owns or holds\n"
	     "\nOptions:\n"
	     "  -b, --bytes              exact bytes and milliseconds\n"
	     "  -J, --json               JSON, with every column\n"
	     "  -n, --noheadings         no headings\n"
	     "  -o, --output [+]COLUMNS  these columns of one view; + adds them\n"
	     "      --output-all         every column\n"
	     "  -r, --raw                no padding, and spaces escaped\n"
	     "      --prometheus[=FILE]  metrics, on stdout or replacing FILE in one step\n"
	     "  -w, --watch[=TIME]       again every 2s or TIME, with usage bars\n"
	     "  -H, --list-columns       what the columns of the chosen views mean\n"
	     "  -h, --help               this help\n"
	     "  -V, --version            the version\n"
	     "\nThe host's root sees every pool; other users and containers see their own. To\n"
	     "get memory back, end the members of a pool, and if it is persistent run\n"
	     "'pinpool-ctl remove --id ID'.");
	exit(EXIT_SUCCESS);
}

static size_t next_slot(const char *option, size_t *count)
{
	if (*count == FILTER_MAX)
		die_usage("%s takes at most %d values", option, FILTER_MAX);
	return (*count)++;
}

static void add_pids(struct filter *filter, char *list)
{
	size_t before = filter->pid_count;
	char *pid, *rest;

	for (pid = strtok_r(list, SEPARATORS, &rest); pid;
	     pid = strtok_r(NULL, SEPARATORS, &rest))
		filter->pids[next_slot("--pid", &filter->pid_count)] =
			arg_number("--pid", pid, 1, INT_MAX);
	if (filter->pid_count == before)
		die_usage("--pid: the list is empty");
}

static void add_pool(struct filter *filter, const char *title)
{
	if (!*title || strlen(title) >= PINPOOL_NAME_SIZE)
		die_usage("--pool: a title has 1 to %d bytes",
			  PINPOOL_NAME_SIZE - 1);
	filter->pools[next_slot("--pool", &filter->pool_count)] = title;
}

static void set_format(struct output *output, enum output_format format)
{
	if (output->format != OUTPUT_TEXT && output->format != format)
		die_usage("--json and --prometheus do not go together");
	output->format = format;
}

static void take_option(struct request *request, int option)
{
	struct filter *filter = &request->report.filter;
	struct output *output = &request->output;

	switch (option) {
	case 'a':
		request->all_views = true;
		break;
	case OPT_CHECK:
		request->check = true;
		break;
	case 'P':
		add_pool(filter, optarg);
		break;
	case 'p':
		add_pids(filter, optarg);
		break;
	case 'u':
		filter->uids[next_slot("--user", &filter->uid_count)] =
			arg_user("--user", optarg);
		break;
	case 'b':
		output->style.exact = true;
		break;
	case 'J':
		set_format(output, OUTPUT_JSON);
		break;
	case 'n':
		output->style.no_headings = true;
		break;
	case 'o':
		request->columns = optarg;
		break;
	case OPT_OUTPUT_ALL:
		request->all_columns = true;
		break;
	case 'r':
		output->style.raw = true;
		break;
	case OPT_PROMETHEUS:
		if (optarg && !*optarg)
			die_usage("--prometheus: the file's name is empty");
		set_format(output, OUTPUT_PROMETHEUS);
		output->path = optarg;
		break;
	case 'w':
		request->watch_ms = optarg ? arg_duration_ms("--watch", optarg,
							     WATCH_MIN_MS,
							     DAY_MS) :
					     WATCH_DEFAULT_MS;
		break;
	case 'H':
		request->list_columns = true;
		break;
	case 'h':
		help();
	case 'V':
		cli_version();
	default:
		request->report.wanted |= VIEW_BIT(option - OPT_VIEW);
	}
}

static unsigned int default_views(const struct request *request)
{
	if (request->all_views || request->list_columns)
		return VIEW_BIT(VIEW_COUNT) - 1;
	if (request->columns)
		return VIEW_BIT(VIEW_POOLS);
	if (request->output.format == OUTPUT_PROMETHEUS)
		return OVERVIEW | VIEW_BIT(VIEW_USERS) |
		       VIEW_BIT(VIEW_CGROUPS) | VIEW_BIT(VIEW_QUOTAS);
	if (has_filter(&request->report.filter))
		return VIEW_BIT(VIEW_CACHES) | VIEW_BIT(VIEW_POOLS) |
		       VIEW_BIT(VIEW_MEMBERS);
	return OVERVIEW;
}

static bool has_metrics(const struct layout *layout)
{
	size_t i;

	for (i = 0; i < layout->count; i++)
		if (layout->columns[i].metric)
			return true;
	return false;
}

static void choose_views(struct request *request)
{
	struct report *report = &request->report;
	unsigned int asked = report->wanted;
	size_t i;

	if (!asked || request->all_views)
		report->wanted = default_views(request);
	report->caches_if_any = !asked && !request->all_views;
	request->output.overview = !asked && report->wanted == OVERVIEW;
	report->brief = request->output.overview &&
			request->output.format == OUTPUT_TEXT &&
			!request->output.style.raw;
	if (report->brief)
		report->wanted |= VIEW_BIT(VIEW_CGROUPS);
	if (request->columns && report->wanted & (report->wanted - 1))
		die_usage("--output is for one view at a time");
	if (request->output.format != OUTPUT_PROMETHEUS)
		return;
	if (request->columns)
		die_usage("--output and --prometheus do not go together");
	for (i = 0; i < VIEW_COUNT; i++) {
		if (has_metrics(views[i]->layout))
			continue;
		if (asked & VIEW_BIT(i))
			die_usage("--%s has no metrics; --pools counts them",
				  views[i]->layout->name);
		report->wanted &= ~VIEW_BIT(i);
	}
}

static void choose_columns(struct request *request)
{
	struct output *output = &request->output;
	struct report *report = &request->report;
	size_t i;

	output->style.bars = request->watch_ms && !output->style.raw;
	for (i = 0; i < VIEW_COUNT; i++) {
		struct table *table = &report->tables[i];

		table_init(table, views[i]->layout,
			   request->all_columns ||
				   output->format == OUTPUT_JSON,
			   output->style.bars);
		if (request->columns && report->wanted & VIEW_BIT(i))
			table_select(table, request->columns);
	}
}

static void list_columns(unsigned int wanted)
{
	size_t i, j;

	for (i = 0; i < VIEW_COUNT; i++) {
		const struct layout *layout = views[i]->layout;

		if (!(wanted & VIEW_BIT(i)))
			continue;
		printf("%s--%s\n", wanted & (VIEW_BIT(i) - 1) ? "\n" : "",
		       layout->name);
		for (j = 0; j < layout->count; j++)
			printf("  %-10s %-18s %s\n", layout->columns[j].heading,
			       layout->columns[j].key, layout->columns[j].help);
	}
}

static int check(const struct request *request)
{
	if (request->report.wanted || request->all_views || request->columns ||
	    request->watch_ms || request->list_columns ||
	    has_filter(&request->report.filter) ||
	    request->output.format == OUTPUT_PROMETHEUS)
		die_usage("--check goes only with --json");
	return check_host(request->output.format == OUTPUT_JSON);
}

int main(int argc, char **argv)
{
	static struct request request;
	struct screen screen = screen_of(STDOUT_FILENO);
	int option;

	cli_init();
	while ((option = cli_option(argc, argv, options)) != -1)
		take_option(&request, option);
	if (optind < argc)
		die_usage(
			"unexpected '%.80s'; write --pool TITLE, --watch=TIME or --prometheus=FILE",
			argv[optind]);
	if (request.check)
		return check(&request);
	choose_views(&request);
	if (request.list_columns) {
		list_columns(request.report.wanted);
		return EXIT_SUCCESS;
	}
	choose_columns(&request);
	/* Whoever names columns wants them whole. */
	if (!request.columns && !request.all_columns)
		request.output.style.width = screen.columns;
	if (request.watch_ms)
		return watch(&request.report, &request.output,
			     request.watch_ms);
	if (request.output.overview && !request.output.style.raw)
		request.output.rows = screen.rows;
	return show_once(&request.report, &request.output);
}
