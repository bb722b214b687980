// SPDX-License-Identifier: MIT
/*
 * A table for programs. libsmartcols' JSON is not used: it passes bytes that
 * are not UTF-8, and cannot put several tables in one document.
 */
#include <inttypes.h>
#include <string.h>

#include "table.h"
#include "text.h"

static void put_json_value(FILE *out, const struct cell *cell)
{
	switch (cell->type) {
	case CELL_NONE:
		fputs("null", out);
		break;
	case CELL_TEXT:
		put_json_string(out, cell->text);
		break;
	case CELL_LIST:
		fprintf(out, "[%s]", cell->text);
		break;
	case CELL_BOOL:
		fputs(cell->number ? "true" : "false", out);
		break;
	case CELL_PERCENT:
		fprintf(out, "%.2f", cell->real);
		break;
	case CELL_NUMBER:
	case CELL_BYTES:
	case CELL_MS:
		fprintf(out, "%" PRIu64, cell->number);
		break;
	}
}

void table_print_json(const struct table *table, FILE *out)
{
	size_t row, i;

	fprintf(out, "  \"%s\": [", table->layout->name);
	for (row = 0; row < table->rows; row++) {
		fputs(row ? ",\n    {" : "\n    {", out);
		for (i = 0; i < table->shown_count; i++) {
			size_t n = table->shown[i];

			fprintf(out, "%s\"%s\": ", i ? ", " : "",
				table->layout->columns[n].key);
			put_json_value(out, &table_row(table, row)[n]);
		}
		fputc('}', out);
	}
	fputs(table->rows ? "\n  ]" : "]", out);
}

static void put_header(FILE *out, const char *metric, const char *help,
		       const char *type)
{
	fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric,
		type);
}

void prometheus_header(FILE *out, const char *metric, const char *help)
{
	put_header(out, metric, help, "gauge");
}

static const char *label_of(const struct layout *layout, size_t n)
{
	const char *key = layout->columns[n].key;

	return layout->id_label && !strcmp(key, "id") ? layout->id_label : key;
}

static void put_labels(FILE *out, const struct layout *layout,
		       const struct cell *row)
{
	char separator = '{';
	size_t i;

	for (i = 0; i < layout->count; i++) {
		if (!(layout->columns[i].flags & COLUMN_LABEL) ||
		    row[i].type == CELL_NONE)
			continue;
		fprintf(out, "%c%s=", separator, label_of(layout, i));
		if (row[i].type == CELL_TEXT)
			put_prometheus_string(out, row[i].text);
		else
			fprintf(out, "\"%" PRIu64 "\"", row[i].number);
		separator = ',';
	}
	if (separator == ',')
		fputc('}', out);
}

static void put_metric(FILE *out, const struct table *table, size_t n)
{
	const struct column *column = &table->layout->columns[n];
	size_t row;

	if (column->flags & COLUMN_COUNTER)
		put_header(out, column->metric, column->help, "counter");
	else
		prometheus_header(out, column->metric, column->help);
	for (row = 0; row < table->rows; row++) {
		const struct cell *cell = &table_row(table, row)[n];

		if (cell->type == CELL_NONE)
			continue;
		fputs(column->metric, out);
		put_labels(out, table->layout, table_row(table, row));
		if (cell->type == CELL_MS)
			fprintf(out, " %.3f\n", (double)cell->number / 1000);
		else if (cell->type == CELL_PERCENT)
			fprintf(out, " %.9g\n", cell->real);
		else
			fprintf(out, " %" PRIu64 "\n", cell->number);
	}
}

void table_print_prometheus(const struct table *table, FILE *out)
{
	size_t i;

	for (i = 0; table->rows && i < table->layout->count; i++)
		if (table->layout->columns[i].metric)
			put_metric(out, table, i);
}
