// SPDX-License-Identifier: MIT
/* A table for people, laid out by libsmartcols. */
#include <inttypes.h>
#include <libsmartcols.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "table.h"
#include "text.h"

#define BAR_WIDTH 10

static char *percent_text(double percent, bool with_bar)
{
	double shown = percent;
	char *bar, *text;

	/* 100% is kept for all of it. */
	if (percent > 99 && percent < 100)
		shown = 99;
	if (!with_bar)
		return format("%.0f%%", shown);
	bar = usage_bar(percent, BAR_WIDTH);
	text = format("%s %3.0f%%", bar, shown);
	free(bar);
	return text;
}

static char *cell_text(const struct cell *cell, const struct column *column,
		       const struct text_style *style)
{
	switch (cell->type) {
	case CELL_NONE:
		break;
	case CELL_TEXT:
	case CELL_LIST:
		if (!*cell->text)
			break;
		/* Raw output is escaped by libsmartcols, spaces included. */
		return style->raw ? format("%s", cell->text) :
				    escaped(cell->text);
	case CELL_BYTES:
	case CELL_MS:
	case CELL_NUMBER:
		if (style->exact || cell->type == CELL_NUMBER)
			return format("%" PRIu64, cell->number);
		return format("%s", cell->type == CELL_MS ?
					    HUMAN_TIME(cell->number) :
					    HUMAN_SIZE(cell->number));
	case CELL_BOOL:
		return format("%s", cell->number ? "yes" : "no");
	case CELL_PERCENT:
		return percent_text(cell->real,
				    style->bars && column->flags & COLUMN_BAR);
	}
	return format("-");
}

static struct libscols_table *new_table(const struct table *table,
					const struct text_style *style)
{
	struct libscols_table *text = must(scols_new_table());
	size_t i;

	scols_table_enable_raw(text, style->raw);
	scols_table_enable_noheadings(text, style->no_headings);
	scols_table_enable_noencoding(text, !style->raw);
	scols_table_set_termforce(text, style->width ? SCOLS_TERMFORCE_ALWAYS :
						       SCOLS_TERMFORCE_NEVER);
	scols_table_set_termwidth(text, style->width);
	for (i = 0; i < table->shown_count; i++) {
		const struct column *column =
			&table->layout->columns[table->shown[i]];
		int flags = column->flags & COLUMN_LEFT ? 0 : SCOLS_FL_RIGHT;

		if (column->flags & COLUMN_SHORTEN)
			flags |= SCOLS_FL_TRUNC;
		must(scols_table_new_column(text, column->heading, 0, flags));
	}
	return text;
}

void table_print_text(const struct table *table, const struct text_style *style,
		      FILE *out)
{
	struct libscols_table *text = new_table(table, style);
	size_t rows = table->rows, row, i;

	if (style->max_rows && rows > style->max_rows)
		rows = style->max_rows;
	for (row = 0; row < rows; row++) {
		struct libscols_line *line =
			must(scols_table_new_line(text, NULL));

		for (i = 0; i < table->shown_count; i++) {
			size_t n = table->shown[i];

			scols_line_refer_data(
				line, i,
				cell_text(&table_row(table, row)[n],
					  &table->layout->columns[n], style));
		}
	}
	scols_table_set_stream(text, out);
	if (scols_print_table(text))
		die("cannot lay out the %s", table->layout->name);
	scols_unref_table(text);
}
