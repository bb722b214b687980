// SPDX-License-Identifier: MIT
/* pinpool-ctl: changes what pinpool-stat shows. This file reads the arguments. */
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pinpool/named.h>

#include "ctl.h"

#define NODE_MAX 1023
#define KEPT_NAMES_MAX 256

enum {
	OPT_MAX_SIZE = UCHAR_MAX + 1,
	OPT_PAGES,
	OPT_REQUIRE_PAGES,
	OPT_NODE,
	OPT_REQUIRE_NODE,
	OPT_IDLE,
	OPT_TRIM_AFTER,
	OPT_EXCLUSIVE,
	OPT_CACHE,
	OPT_TAG,
	OPT_EVICTABLE,
	OPT_DROP_CACHE,
	OPT_ID,
	OPT_FILE,
	OPT_MODULE,
};

static const struct option options[] = {
	{ "size", required_argument, NULL, 's' },
	{ "max-size", required_argument, NULL, OPT_MAX_SIZE },
	{ "pages", required_argument, NULL, OPT_PAGES },
	{ "require-pages", no_argument, NULL, OPT_REQUIRE_PAGES },
	{ "node", required_argument, NULL, OPT_NODE },
	{ "require-node", no_argument, NULL, OPT_REQUIRE_NODE },
	{ "idle", required_argument, NULL, OPT_IDLE },
	{ "trim-after", required_argument, NULL, OPT_TRIM_AFTER },
	{ "mode", required_argument, NULL, 'm' },
	{ "group", required_argument, NULL, 'g' },
	{ "exclusive", no_argument, NULL, OPT_EXCLUSIVE },
	{ "cache", no_argument, NULL, OPT_CACHE },
	{ "tag", required_argument, NULL, OPT_TAG },
	{ "evictable", no_argument, NULL, OPT_EVICTABLE },
	{ "drop-cache", no_argument, NULL, OPT_DROP_CACHE },
	{ "id", required_argument, NULL, OPT_ID },
	{ "file", required_argument, NULL, OPT_FILE },
	{ "module", required_argument, NULL, OPT_MODULE },
	{ "force", no_argument, NULL, 'f' },
	{ "quiet", no_argument, NULL, 'q' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ 0 },
};

static const struct command {
	const char *name;
	int (*run)(struct request *request);
	const char *operand;
	int fewest, most;
	int options[PP_ARRAY_SIZE(options)]; /* besides --quiet; ends in 0 */
} commands[] = {
	{ "create",
	  run_create,
	  "NAME",
	  1,
	  1,
	  { 's', OPT_MAX_SIZE, OPT_PAGES, OPT_REQUIRE_PAGES, OPT_NODE,
	    OPT_REQUIRE_NODE, OPT_IDLE, OPT_TRIM_AFTER, 'm', 'g', OPT_EXCLUSIVE,
	    OPT_CACHE, OPT_TAG, OPT_EVICTABLE } },
	{ "keep",
	  run_keep,
	  "NAME",
	  0,
	  KEPT_NAMES_MAX,
	  { 's', OPT_MAX_SIZE, OPT_PAGES, OPT_REQUIRE_PAGES, OPT_NODE,
	    OPT_REQUIRE_NODE, OPT_IDLE, OPT_TRIM_AFTER, 'm', 'g', OPT_CACHE,
	    OPT_TAG, OPT_EVICTABLE } },
	{ "grow", run_grow, "NAME", 1, 1, { 's' } },
	{ "trim", run_trim, "NAME", 0, INT_MAX, { 's', OPT_ID } },
	{ "clear", run_clear, "NAME", 1, INT_MAX, { 0 } },
	{ "preload",
	  run_preload,
	  "FILE",
	  1,
	  INT_MAX,
	  { OPT_PAGES, OPT_REQUIRE_PAGES, OPT_NODE, OPT_REQUIRE_NODE, OPT_IDLE,
	    OPT_DROP_CACHE, OPT_EVICTABLE } },
	{ "remove", run_remove, "NAME", 0, INT_MAX, { OPT_ID, OPT_FILE, 'f' } },
	{ "limits", run_limits, NULL, 0, INT_MAX, { 0 } },
	{ "quota", run_quota, NULL, 0, INT_MAX, { 0 } },
	{ "load-module", run_load_module, NULL, 0, INT_MAX, { OPT_MODULE } },
	{ "unload-module", run_unload_module, NULL, 0, 0, { 0 } },
};

static NO_RETURN void help(void)
{
	puts("Usage: pinpool-ctl COMMAND [OPTION]...\n"
	     "Reserve pinpool's memory, and get it back.\n"
	     "\nCommands:\n"
	     "  create NAME --size SIZE   see that a persistent pool of at least SIZE exists\n"
	     "  keep [NAME]...            without the module: hold these pools, and copies\n"
	     "                            of files, for as long as this command runs\n"
	     "  grow NAME --size [+]SIZE  grow a pool to SIZE, or by it\n"
	     "  trim NAME... [--size SIZE]\n"
	     "                            give back unused memory, down to SIZE or to none\n"
	     "  clear NAME...             remove every key of a cache\n"
	     "  preload FILE...           keep a copy for this user's pinpool_load()\n"
	     "  remove NAME...            let a pool go, and say who still holds it\n"
	     "  limits [LIMIT=VALUE]...   show or set the module's limits\n"
	     "  quota [CGROUP [LIMIT=VALUE]...]\n"
	     "                            show or set a cgroup's max_bytes and\n"
	     "                            max_persistent_bytes; 'none' lifts one\n"
	     "  load-module [LIMIT=VALUE]...\n"
	     "                            load the kernel module\n"
	     "  unload-module             unload it, or say what keeps it\n"
	     "\nOptions of create and keep:\n"
	     "  -s, --size SIZE           such as 512M, 2GB or '1.5 GiB'; units are binary\n"
	     "      --max-size SIZE       what it may grow to (default: SIZE)\n"
	     "  -m, --mode MODE           who may join, as an octal file mode (default: 600)\n"
	     "  -g, --group GROUP         the group for that mode (which then defaults to 660)\n"
	     "      --trim-after TIME     give back growth that was unused for so long\n"
	     "      --cache               a cache of keyed blocks, which has one fixed SIZE\n"
	     "      --tag TEXT            what its blocks are of; programs must give the same\n"
	     "      --exclusive           create: fail if the pool exists\n"
	     "\nOptions of create, keep and preload:\n"
	     "      --pages KIND          auto, thp, base, hugetlb, or a hugetlb size: 2M, 1G\n"
	     "      --require-pages       fail rather than use smaller pages\n"
	     "      --node N|interleave   the NUMA node to prefer\n"
	     "      --require-node        fail rather than use another node\n"
	     "      --idle TIME           let it go after so long without members: 30s, 2h\n"
	     "      --evictable           let it go, while unused, if a new one needs the room\n"
	     "\nOther options:\n"
	     "      --drop-cache          preload: evict what was read from the page cache\n"
	     "      --id ID               remove, trim: the pool that pinpool-stat calls ID\n"
	     "      --file FILE           remove: the copy of FILE\n"
	     "      --module FILE         load-module: this pinpool.ko\n"
	     "  -f, --force               remove: succeed if there is no such pool\n"
	     "  -q, --quiet               print only errors and warnings\n"
	     "  -h, --help                this help\n"
	     "  -V, --version             the version");
	exit(EXIT_SUCCESS);
}

static uint64_t arg_pool_size(const char *what, const char *text)
{
	uint64_t bytes = arg_size(what, text);

	if (!bytes || bytes > PINPOOL_SIZE_MAX)
		die_usage("%s: '%.80s' is not between 1 byte and %s", what,
			  text, HUMAN_SIZE(PINPOOL_SIZE_MAX));
	return bytes;
}

static void take_pages(struct pinpool_opts *opts, const char *text)
{
	static const char *const kinds[] = {
		[PINPOOL_PAGES_AUTO] = "auto",
		[PINPOOL_PAGES_THP] = "thp",
		[PINPOOL_PAGES_HUGETLB] = "hugetlb",
		[PINPOOL_PAGES_BASE] = "base",
	};
	uint64_t size;

	opts->page_size = 0;
	for (opts->pages = 0; opts->pages < PP_ARRAY_SIZE(kinds); opts->pages++)
		if (!strcasecmp(text, kinds[opts->pages]))
			return;
	if (pinpool_parse_size(text, &size) || !size || size & (size - 1))
		die_usage(
			"--pages: '%.80s' is not auto, thp, base, hugetlb or a page size",
			text);
	if (size == (uint64_t)getpagesize()) {
		opts->pages = PINPOOL_PAGES_BASE;
	} else {
		opts->pages = PINPOOL_PAGES_HUGETLB;
		opts->page_size = size;
	}
}

static void take_node(struct pinpool_opts *opts, const char *text)
{
	uint64_t node = 0;

	if (!strcasecmp(text, "interleave"))
		opts->placement = PINPOOL_PLACE_INTERLEAVE;
	else if (parse_number(text, &node) && node <= NODE_MAX)
		opts->placement = PINPOOL_PLACE_PREFER;
	else
		die_usage(
			"--node: '%.80s' is not interleave or a node from 0 to %d",
			text, NODE_MAX);
	opts->node = node;
}

static uint32_t arg_mode(const char *text)
{
	unsigned long mode;
	char *end;

	mode = strtoul(text, &end, 8);
	if (!isdigit((unsigned char)*text) || *end || mode > 0777 ||
	    (mode & 0600) != 0600)
		die_usage(
			"--mode: '%.80s' is not an octal mode that lets the owner read and write, such as 660",
			text);
	return mode;
}

static void take_option(struct request *request, int option)
{
	struct pinpool_opts *opts = &request->opts;

	switch (option) {
	case 's':
		request->has_size = true;
		request->relative = *optarg == '+';
		request->size_text = optarg + request->relative;
		break;
	case OPT_MAX_SIZE:
		opts->max_size = arg_pool_size("--max-size", optarg);
		break;
	case OPT_PAGES:
		take_pages(opts, optarg);
		break;
	case OPT_REQUIRE_PAGES:
		opts->flags |= PINPOOL_REQUIRE_PAGES;
		break;
	case OPT_NODE:
		take_node(opts, optarg);
		break;
	case OPT_REQUIRE_NODE:
		request->require_node = true;
		break;
	case OPT_IDLE:
		opts->idle_limit_ms = arg_duration_ms("--idle", optarg, 1,
						      PINPOOL_IDLE_MAX_MS);
		break;
	case OPT_TRIM_AFTER:
		opts->trim_after_ms = arg_duration_ms("--trim-after", optarg,
						      PINPOOL_TRIM_MIN_MS,
						      PINPOOL_TRIM_MAX_MS);
		break;
	case 'm':
		request->has_mode = true;
		opts->mode = arg_mode(optarg);
		break;
	case 'g':
		request->has_group = true;
		request->group = arg_group("--group", optarg);
		break;
	case OPT_EXCLUSIVE:
		opts->flags |= PINPOOL_EXCLUSIVE;
		break;
	case OPT_CACHE:
		request->tag = request->tag ?: "";
		break;
	case OPT_TAG:
		request->tag = optarg;
		break;
	case OPT_EVICTABLE:
		opts->flags |= PINPOOL_EVICTABLE;
		break;
	case OPT_DROP_CACHE:
		opts->flags |= PINPOOL_DROP_CACHE;
		break;
	case OPT_ID:
		if (request->id)
			die_usage("--id can be given once");
		request->id = arg_number("--id", optarg, 1, UINT64_MAX);
		break;
	case OPT_FILE:
		if (request->file)
			die_usage("--file can be given once");
		request->file = optarg;
		break;
	case OPT_MODULE:
		if (request->module)
			die_usage("--module can be given once");
		request->module = optarg;
		break;
	case 'f':
		request->force = true;
		break;
	case 'q':
		request->quiet = true;
		break;
	case 'h':
		help();
	default:
		cli_version();
	}
}

static const struct command *find_command(const char *name)
{
	size_t i;

	for (i = 0; name && i < PP_ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	if (!name)
		die_usage(
			"give a command: create, keep, grow, trim, clear, preload, remove, limits, quota, load-module or unload-module");
	if (!strcmp(name, "help"))
		help();
	die_usage("there is no command '%.80s'; pinpool-stat lists pools",
		  name);
}

static void check_usage(const struct command *command,
			const struct request *request, const bool *given)
{
	const struct option *option;

	for (option = options; option->name; option++) {
		const int *allowed = command->options;

		while (*allowed && *allowed != option->val)
			allowed++;
		if (given[option->val] && !*allowed && option->val != 'q')
			die_usage("%s takes no --%s", command->name,
				  option->name);
	}
	if (request->count < command->fewest)
		die_usage("%s needs a %s", command->name, command->operand);
	if (request->count > command->most)
		die_usage("unexpected '%.80s'%s",
			  request->operands[command->most],
			  command->most == 1 ?
				  "; a size goes after --size, as one word" :
				  "");
	if (given[OPT_TAG] && !given[OPT_CACHE])
		die_usage("--tag needs --cache");
	if (given[OPT_CACHE] && (given[OPT_MAX_SIZE] || given[OPT_TRIM_AFTER]))
		die_usage(
			"a cache has one fixed --size, and takes no --max-size or --trim-after");
	if (request->require_node &&
	    request->opts.placement != PINPOOL_PLACE_PREFER)
		die_usage("--require-node needs --node with a number");
}

int main(int argc, char **argv)
{
	struct request request = {
		.opts = {
			.sz = sizeof(request.opts),
			.progress = progress_update,
			.progress_arg = &request.progress,
		},
	};
	bool given[OPT_MODULE + 1] = { false };
	const struct command *command;
	int option;

	cli_init();
	while ((option = cli_option(argc, argv, options)) != -1) {
		take_option(&request, option);
		given[option] = true;
		request.makes_pool |= option != OPT_IDLE &&
				      option != OPT_EVICTABLE && option != 'q';
	}
	command = find_command(argv[optind]);
	request.operands = argv + optind + 1;
	request.count = argc - optind - 1;
	check_usage(command, &request, given);
	/* Only a trim may go down to nothing. */
	if (request.has_size)
		request.opts.size = (command->run == run_trim ?
					     arg_size :
					     arg_pool_size)("--size",
							    request.size_text);
	if (request.require_node)
		request.opts.placement = PINPOOL_PLACE_REQUIRE;
	request.progress.quiet = request.quiet;
	return command->run(&request);
}
