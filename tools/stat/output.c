// SPDX-License-Identifier: MIT
#include "output.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define GUTTER 4
#define FEWEST_ROWS 3

static char *render(const struct table *table, const struct text_style *style)
{
	size_t size;
	char *text;
	FILE *out = must(open_memstream(&text, &size));

	table_print_text(table, style, out);
	return must(fclose(out) ? NULL : text);
}

static const char *next_line(const char *text)
{
	text += strcspn(text, "\n");
	return text + !!*text;
}

/* Both tables are ASCII, and their last columns are aligned to the right. */
static size_t print_side_by_side(const struct table *left,
				 const struct table *right,
				 const struct text_style *style, FILE *out)
{
	char *first = render(left, style), *second = render(right, style);
	const char *a = first, *b = second;
	int width = (int)strcspn(a, "\n");
	size_t lines = 0;

	for (; *a || *b; a = next_line(a), b = next_line(b), lines++)
		fprintf(out, "%-*.*s%.*s\n", *b ? width + GUTTER : 0,
			(int)strcspn(a, "\n"), a, (int)strcspn(b, "\n"), b);
	free(first);
	free(second);
	return lines;
}

static void print_view(const struct table *table, const struct output *output,
		       size_t lines_above, FILE *out)
{
	struct text_style style = output->style;
	const char *name = table->layout->name;

	if (!table->rows) {
		if (!style.raw && !style.no_headings)
			fprintf(out, "No %s.\n", name);
		return;
	}
	if (output->rows && lines_above + 1 + table->rows > output->rows)
		style.max_rows = MAX((long)output->rows - (long)lines_above - 2,
				     FEWEST_ROWS);
	table_print_text(table, &style, out);
	if (style.max_rows && table->rows > style.max_rows)
		fprintf(out, "... and %zu more; pinpool-stat --%s lists all\n",
			table->rows - style.max_rows, name);
}

void print_text(const struct report *report, const struct output *output,
		FILE *out)
{
	bool paired = output->overview && !output->style.raw;
	size_t lines = 0, i;

	for (i = 0; i < VIEW_COUNT; i++) {
		const struct table *table = &report->tables[i];

		if (!(report->wanted & VIEW_BIT(i)) ||
		    (i == VIEW_LIMITS && !report->found.module) ||
		    (i == VIEW_CGROUPS && report->brief &&
		     !report->found.containers) ||
		    (i == VIEW_CACHES && report->caches_if_any &&
		     !table->rows) ||
		    (i == VIEW_PAGES && paired))
			continue;
		if (lines) {
			fputc('\n', out);
			lines++;
		}
		if (i == VIEW_NODES && paired) {
			lines += print_side_by_side(table,
						    &report->tables[VIEW_PAGES],
						    &output->style, out);
		} else {
			print_view(table, output, lines, out);
			lines += 1 + table->rows;
		}
	}
}

static void print_json(const struct report *report, FILE *out)
{
	size_t i;

	fprintf(out, "{\n  \"module\": %s,\n  \"partial\": %s",
		report->found.module ? "true" : "false",
		report->found.partial ? "true" : "false");
	for (i = 0; i < VIEW_COUNT; i++) {
		if (!(report->wanted & VIEW_BIT(i)))
			continue;
		fputs(",\n", out);
		table_print_json(&report->tables[i], out);
	}
	fputs("\n}\n", out);
}

static void print_prometheus(const struct report *report, FILE *out)
{
	size_t i;

	prometheus_header(out, "pinpool_module_up",
			  "whether the module answered");
	fprintf(out, "pinpool_module_up %d\n", report->found.module);
	prometheus_header(out, "pinpool_partial",
			  "whether there are pools that could not be read");
	fprintf(out, "pinpool_partial %d\n", report->found.partial);
	for (i = 0; i < VIEW_COUNT; i++)
		if (report->wanted & VIEW_BIT(i))
			table_print_prometheus(&report->tables[i], out);
}

/* The node exporter must never read half a file, and reads only *.prom. */
static void replace_file(const struct report *report, const char *path)
{
	char *temporary = format("%s.XXXXXX", path);
	mode_t mask = umask(0);
	struct stat old;
	FILE *out;
	int fd;

	umask(mask);
	if (!lstat(path, &old) && !S_ISREG(old.st_mode))
		die("cannot replace %s: it is not a regular file", path);
	fd = mkstemp(temporary);
	if (fd < 0)
		die("cannot write %s: %m", path);
	out = must(fdopen(fd, "w"));
	print_prometheus(report, out);
	if (fchmod(fd, 0666 & ~mask) || ferror(out) || fclose(out) ||
	    rename(temporary, path)) {
		int error = errno;

		unlink(temporary);
		die("cannot write %s: %s", path, strerror(error));
	}
	free(temporary);
}

/* A watcher that runs for months says a thing once, not at every look. */
static void print_new_notes(const struct findings *found)
{
	static char *said;
	char *all = format("\n");
	size_t i;

	for (i = 0; i < found->note_count; i++) {
		char *line = format("\n%s\n", found->notes[i]);
		char *longer = format("%s%s", all, line + 1);

		if (!said || !strstr(said, line))
			complain("%s", found->notes[i]);
		free(line);
		free(all);
		all = longer;
	}
	free(said);
	said = all;
}

int show_once(struct report *report, const struct output *output)
{
	struct output fitted = *output;
	bool failed;

	report_fill(report);
	/* A note may wrap, and the prompt needs a line too. */
	if (fitted.rows)
		fitted.rows = MAX((long)fitted.rows - 1 -
					  2 * (long)report->found.note_count,
				  1);
	if (output->path)
		replace_file(report, output->path);
	else if (output->format == OUTPUT_PROMETHEUS)
		print_prometheus(report, stdout);
	else if (output->format == OUTPUT_JSON)
		print_json(report, stdout);
	else
		print_text(report, &fitted, stdout);
	print_new_notes(&report->found);
	failed = report->found.failed;
	report_clear(report);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
