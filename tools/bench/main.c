// SPDX-License-Identifier: MIT
/* pinpool-bench: its options, and the choice of rows. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "cli.h"
#include "run.h"

static const struct row *const groups[] = {
	ready_rows, attach_rows, batch_rows, op_rows,
	lock_rows,  load_rows,	 gpu_rows,   cache_rows,
};

static const char usage[] =
	"Usage: pinpool-bench [OPTION...] [NAME...]\n"
	"Time pinpool beside what people use instead, on the back end that\n"
	"programs get here. A ratio is the baseline's time over pinpool's.\n"
	"\n"
	"  -l, --list           describe the rows\n"
	"  -m, --measures       measure overhead, fill and waiting instead\n"
	"  -s, --size SIZE      of the large pools and files, 4M to 1T (2G)\n"
	"  -b, --buffers COUNT  live at once, 1000 to 10000000 (1000000)\n"
	"  -r, --rounds COUNT   samples of each side, 1 to 1000 (9)\n"
	"  -d, --dir DIR        where files go ($TMPDIR, or /var/tmp)\n"
	"  -J, --json           print JSON\n"
	"  -h, --help           print this\n"
	"  -V, --version        print the version\n";

/* Whether QEMU translates this CPU's instructions. */
static bool cpu_is_emulated(void)
{
#ifdef __x86_64__
	unsigned int leaves, vendor[3];

	__cpuid(0x40000000, leaves, vendor[0], vendor[1], vendor[2]);
	return leaves && !memcmp(vendor, "TCGTCGTCGTCG", sizeof(vendor));
#else
	return false;
#endif
}

static uint64_t size_option(void)
{
	uint64_t size = arg_size("--size", optarg);

	if (size < 4 * MIB || size > 1024 * GIB)
		die_usage("--size takes 4M to 1T");
	return pp_round_up(size, HUGE_SIZE);
}

static const struct row *row_at(size_t n)
{
	const struct row *row;
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(groups); i++)
		for (row = groups[i]; row->name; row++)
			if (!n--)
				return row;
	return NULL;
}

static const char *name_at(size_t n, bool of_measures)
{
	if (of_measures)
		return measures[n].name;
	return row_at(n) ? row_at(n)->name : NULL;
}

static size_t find(const char *name, bool of_measures)
{
	size_t n;

	for (n = 0; name_at(n, of_measures); n++)
		if (!strcmp(name, name_at(n, of_measures)))
			return n;
	die_usage("'%.80s' is unknown; --list shows the names", name);
}

static bool run(size_t n, bool of_measures)
{
	return of_measures ? run_measure(&measures[n]) : run_row(row_at(n));
}

static void list(bool of_measures)
{
	size_t n;

	for (n = 0; name_at(n, of_measures); n++) {
		if (of_measures)
			printf("%-16s %s\n", measures[n].name,
			       measures[n].unit);
		else
			printf("%-14s %s\n%14s against %s\n", row_at(n)->name,
			       row_at(n)->work, "", row_at(n)->peer);
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "list", no_argument, NULL, 'l' },
		{ "measures", no_argument, NULL, 'm' },
		{ "size", required_argument, NULL, 's' },
		{ "buffers", required_argument, NULL, 'b' },
		{ "rounds", required_argument, NULL, 'r' },
		{ "dir", required_argument, NULL, 'd' },
		{ "json", no_argument, NULL, 'J' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{},
	};
	bool json = false, of_measures = false, listing = false, ok = true;
	int option, i;

	config.dir = getenv("TMPDIR") ?: "/var/tmp";
	cli_init();
	while ((option = cli_option(argc, argv, options)) != -1) {
		switch (option) {
		case 'l':
			listing = true;
			break;
		case 'm':
			of_measures = true;
			break;
		case 's':
			config.size = size_option();
			break;
		case 'b':
			config.buffers = arg_number("--buffers", optarg, 1000,
						    10000000);
			break;
		case 'r':
			config.rounds = arg_number("--rounds", optarg, 1,
						   MAX_ROUNDS);
			break;
		case 'd':
			config.dir = optarg;
			break;
		case 'J':
			json = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		default:
			cli_version();
		}
	}
	if (listing) {
		list(of_measures);
		return EXIT_SUCCESS;
	}
	for (i = optind; i < argc; i++)
		find(argv[i], of_measures);

	config.module = system_now().backend == PINPOOL_BACKEND_MODULE;
	config.emulated = cpu_is_emulated();
	report_begin(json, of_measures);
	for (i = optind; i < argc; i++)
		ok &= run(find(argv[i], of_measures), of_measures);
	for (i = 0; optind == argc && name_at(i, of_measures); i++)
		ok &= run(i, of_measures);
	report_end();
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
