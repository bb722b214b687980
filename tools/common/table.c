// SPDX-License-Identifier: MIT
#include "table.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

struct cell percent_of(uint64_t part, uint64_t whole)
{
	if (!whole)
		return NO_CELL;
	return (struct cell){ .type = CELL_PERCENT,
			      .real = 100.0 * (double)part / (double)whole };
}

void table_init(struct table *table, const struct layout *layout, bool extras,
		bool bars)
{
	size_t i;

	assert(layout->count <= TABLE_COLUMNS_MAX);
	*table = (struct table){ .layout = layout };
	for (i = 0; i < layout->count; i++) {
		unsigned int flags = layout->columns[i].flags;

		if (extras || !(flags & COLUMN_EXTRA) ||
		    (bars && flags & COLUMN_BAR))
			table->shown[table->shown_count++] = i;
	}
}

static bool has_text(const struct cell *cell)
{
	return cell->type == CELL_TEXT || cell->type == CELL_LIST;
}

void table_clear(struct table *table)
{
	size_t i;

	for (i = 0; i < table->rows * table->layout->count; i++)
		if (has_text(&table->cells[i]))
			free((char *)table->cells[i].text);
	free(table->cells);
	table->cells = NULL;
	table->rows = 0;
}

static size_t find_column(const struct layout *layout, const char *name)
{
	char known[TABLE_COLUMNS_MAX * 32];
	size_t i, len = 0;

	for (i = 0; i < layout->count; i++) {
		const struct column *column = &layout->columns[i];

		if (!strcasecmp(name, column->heading) ||
		    !strcasecmp(name, column->key))
			return i;
		len += sprintf(known + len, " %.30s", column->heading);
	}
	die_usage("there is no column '%.80s'; those of the %s are%s", name,
		  layout->name, known);
}

void table_select(struct table *table, const char *list)
{
	char *names = must(strdup(list + (*list == '+'))), *name, *rest;

	if (*list != '+')
		table->shown_count = 0;
	for (name = strtok_r(names, SEPARATORS, &rest); name;
	     name = strtok_r(NULL, SEPARATORS, &rest)) {
		size_t column = find_column(table->layout, name), i = 0;

		/* Once only, as a JSON object cannot have a key twice. */
		while (i < table->shown_count && table->shown[i] != column)
			i++;
		if (i == table->shown_count)
			table->shown[table->shown_count++] = column;
	}
	free(names);
	if (!table->shown_count)
		die_usage("the list of columns is empty");
}

void table_add(struct table *table, const struct cell *row)
{
	size_t count = table->layout->count, i;
	struct cell *copy;

	table->cells = make_room(table->cells, table->rows,
				 count * sizeof(*row));
	copy = table->cells + table->rows++ * count;
	for (i = 0; i < count; i++) {
		copy[i] = row[i];
		if (!has_text(&row[i]))
			continue;
		if (row[i].text)
			copy[i].text = must(strdup(row[i].text));
		else
			copy[i] = NO_CELL;
	}
}

struct sort_key {
	uint64_t value;
	size_t row;
};

static int compare_keys(const void *left, const void *right)
{
	const struct sort_key *a = left, *b = right;

	if (a->value != b->value)
		return a->value > b->value ? -1 : 1;
	return a->row < b->row ? -1 : 1;
}

void table_sort(struct table *table, const char *key)
{
	size_t column = find_column(table->layout, key), i;
	struct table sorted = { .layout = table->layout };
	struct sort_key *keys;

	if (!table->rows)
		return;
	keys = must(calloc(table->rows, sizeof(*keys)));
	for (i = 0; i < table->rows; i++) {
		keys[i].value = table_row(table, i)[column].number;
		keys[i].row = i;
	}
	qsort(keys, table->rows, sizeof(*keys), compare_keys);
	for (i = 0; i < table->rows; i++)
		table_add(&sorted, table_row(table, keys[i].row));
	free(keys);
	table_clear(table);
	table->cells = sorted.cells;
	table->rows = sorted.rows;
}
