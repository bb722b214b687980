// SPDX-License-Identifier: MIT
/* Running rows and measures, and printing what they give. */

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run.h"

struct summary {
	double median;
	double spread; /* the interquartile range over the median */
};

static bool as_json;
static unsigned int *printed; /* shared with the rows' processes */

static const char *backend_name(void)
{
	return config.module ? "module" : "memfd";
}

void report_begin(bool json, bool of_measures)
{
	as_json = json;
	printed = map_populated(sizeof(*printed));
	if (json) {
		printf("[");
		return;
	}
	printf("Back end: %s%s\n", backend_name(),
	       config.emulated ? ", on an emulated CPU" : "");
	if (!of_measures)
		printf("%-14s %10s %6s %10s %6s %8s  %s\n", "NAME", "BASELINE",
		       "SPREAD", "PINPOOL", "SPREAD", "RATIO", "TARGET");
}

void report_end(void)
{
	if (as_json)
		printf("\n]\n");
}

static void begin_object(const char *name)
{
	printf("%s\n  {\"name\": \"%s\", \"backend\": \"%s\", \"emulated\": %s",
	       (*printed)++ ? "," : "", name, backend_name(),
	       config.emulated ? "true" : "false");
}

static struct summary summarise(double *samples, unsigned int count)
{
	struct summary summary;

	summary.median = quantile(samples, count, 0.5);
	summary.spread = (quantile(samples, count, 0.75) -
			  quantile(samples, count, 0.25)) /
			 summary.median;
	return summary;
}

static void print_time(struct summary time)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	unsigned int unit = 0;

	for (; time.median >= 1000 && unit < 3; unit++)
		time.median /= 1000;
	printf(" %7.2f %-2s %5.0f%%", time.median, units[unit],
	       100 * time.spread);
}

static void print_row(const struct row *row, struct summary baseline,
		      struct summary pinpool)
{
	double target = config.module ? row->module_target : row->memfd_target;
	double ratio = baseline.median / pinpool.median;

	if (config.emulated && row->emulated_target)
		target = row->emulated_target;

	if (as_json) {
		begin_object(row->name);
		printf(", \"baseline_ns\": %.1f, \"baseline_spread\": %.3f",
		       baseline.median, baseline.spread);
		printf(", \"pinpool_ns\": %.1f, \"pinpool_spread\": %.3f",
		       pinpool.median, pinpool.spread);
		printf(", \"ratio\": %.3f, \"target\": ", ratio);
		if (target)
			printf("%g}", target);
		else
			printf("null}");
		return;
	}

	printf("%-14s", row->name);
	print_time(baseline);
	print_time(pinpool);
	printf(" %8.2f", ratio);
	if (target)
		printf("  %g%s", target, ratio < target ? ", missed" : "");
	printf("\n");
}

static void sample_row(const void *arg)
{
	static double baseline[MAX_ROUNDS], pinpool[MAX_ROUNDS];
	unsigned int i, rounds = config.rounds;
	const struct row *row = arg;
	const char *why = row->setup();

	if (why) {
		warnx("left out %s: %s", row->name, why);
		return;
	}
	if (row->max_rounds && rounds > row->max_rounds)
		rounds = row->max_rounds;

	/* After a round to warm up, the two take turns at going first. */
	row->baseline();
	row->pinpool();
	for (i = 0; i < rounds; i++) {
		if (i % 2)
			pinpool[i] = row->pinpool();
		baseline[i] = row->baseline();
		if (!(i % 2))
			pinpool[i] = row->pinpool();
	}
	if (row->teardown)
		row->teardown();
	print_row(row, summarise(baseline, rounds), summarise(pinpool, rounds));
}

static void take_measure(const void *arg)
{
	const struct measure *measure = arg;
	double value = measure->take(), bound = measure->bound;
	bool missed = measure->at_least ? value < bound : value > bound;

	if (as_json) {
		begin_object(measure->name);
		printf(", \"value\": %.4g, \"unit\": \"%s\", \"target\": %g",
		       value, measure->unit, bound);
		printf(", \"missed\": %s}", missed ? "true" : "false");
	} else {
		printf("%-16s %8.4g %-14s  at %s %g%s\n", measure->name, value,
		       measure->unit, measure->at_least ? "least" : "most",
		       bound, missed ? ", missed" : "");
	}
}

static bool run_apart(const char *name, void (*run)(const void *arg),
		      const void *arg)
{
	uint64_t pinned = system_now().user_bytes;
	int status;
	pid_t pid;

	fflush(stdout);
	pid = fork();
	if (!pid) {
		run(arg);
		exit(EXIT_SUCCESS);
	}
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		err(EXIT_FAILURE, "fork");
	if (status)
		warnx("%s failed", name);
	wait_until_freed(pinned);
	return !status;
}

bool run_row(const struct row *row)
{
	return run_apart(row->name, sample_row, row);
}

bool run_measure(const struct measure *measure)
{
	return run_apart(measure->name, take_measure, measure);
}
