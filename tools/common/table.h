/* SPDX-License-Identifier: MIT */
/* Tables. One array of columns drives text, JSON and Prometheus. */
#ifndef TOOLS_TABLE_H
#define TOOLS_TABLE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "cli.h"

#define TABLE_COLUMNS_MAX 32

#define COLUMN_EXTRA (1U << 0) /* in text only when asked for */
#define COLUMN_LEFT (1U << 1)
#define COLUMN_SHORTEN (1U << 2) /* may be cut to fit a terminal */
#define COLUMN_LABEL (1U << 3) /* names its row's metrics */
#define COLUMN_BAR (1U << 4) /* a percentage that can have a bar */
#define COLUMN_COUNTER (1U << 5) /* its metric only rises, and ends in _total */
#define COLUMN_NAME (COLUMN_LEFT | COLUMN_SHORTEN)

struct column {
	const char *heading;
	const char *key; /* in JSON, and as a Prometheus label */
	unsigned int flags;
	const char *help;
	const char *metric; /* the Prometheus metric, if it has one */
};

struct layout {
	const char *name; /* the table's key in JSON */
	const struct column *columns;
	size_t count;
	/* The Prometheus label for the key "id", as other tables call it. */
	const char *id_label;
};

#define LAYOUT_WITH_ID(name, columns, id_label)                         \
	(&(const struct layout){ name, columns, PP_ARRAY_SIZE(columns), \
				 id_label })
#define LAYOUT(name, columns) LAYOUT_WITH_ID(name, columns, NULL)

enum cell_type {
	CELL_NONE, /* "-" in text, null in JSON */
	CELL_TEXT,
	CELL_LIST, /* numbers with commas between; an array in JSON */
	CELL_NUMBER,
	CELL_BYTES,
	CELL_MS,
	CELL_BOOL,
	CELL_PERCENT,
};

struct cell {
	enum cell_type type;
	union {
		const char *text;
		uint64_t number;
		double real;
	};
};

#define NO_CELL ((struct cell){ .type = CELL_NONE })
#define TEXT(value) ((struct cell){ .type = CELL_TEXT, .text = (value) })
#define LIST(value) ((struct cell){ .type = CELL_LIST, .text = (value) })
#define NUMBER(value) ((struct cell){ .type = CELL_NUMBER, .number = (value) })
#define BYTES(value) ((struct cell){ .type = CELL_BYTES, .number = (value) })
#define MS(value) ((struct cell){ .type = CELL_MS, .number = (value) })
#define BOOL(value) ((struct cell){ .type = CELL_BOOL, .number = !!(value) })

/* No cell if @whole is zero. */
struct cell percent_of(uint64_t part, uint64_t whole);

static inline struct cell cell_if(bool known, struct cell cell)
{
	return known ? cell : NO_CELL;
}

struct table {
	const struct layout *layout;
	size_t shown[TABLE_COLUMNS_MAX]; /* indices into the layout's columns */
	size_t shown_count;
	struct cell *cells;
	size_t rows;
};

/* Shows the usual columns, with all the @extras or those that have @bars. */
void table_init(struct table *table, const struct layout *layout, bool extras,
		bool bars);
void table_clear(struct table *table);

/*
 * Shows the columns that @list names by heading or key, or with a leading '+'
 * adds them. A bad list is a usage error.
 */
void table_select(struct table *table, const char *list);

/* Copies one cell for each column of the layout. NULL text makes no cell. */
void table_add(struct table *table, const struct cell *row);

/* The same from a list of cells, which must be as long as @columns. */
#define TABLE_ADD(table, columns, ...)                                  \
	do {                                                            \
		const struct cell cells_[] = { __VA_ARGS__ };           \
                                                                        \
		_Static_assert(PP_ARRAY_SIZE(cells_) ==                 \
				       PP_ARRAY_SIZE(columns),          \
			       "a row needs one cell for each column"); \
		table_add(table, cells_);                               \
	} while (0)

/* Largest first in the numeric column of that @key, and otherwise as added. */
void table_sort(struct table *table, const char *key);

static inline const struct cell *table_row(const struct table *table, size_t n)
{
	return table->cells + n * table->layout->count;
}

struct text_style {
	bool exact; /* bytes and milliseconds as plain numbers */
	bool raw;
	bool no_headings;
	bool bars;
	unsigned int width; /* 0: never shorten */
	size_t max_rows; /* 0: all */
};

void table_print_text(const struct table *table, const struct text_style *style,
		      FILE *out);

/* One member of a top-level object, with no comma or newline after it. */
void table_print_json(const struct table *table, FILE *out);

void table_print_prometheus(const struct table *table, FILE *out);
void prometheus_header(FILE *out, const char *metric, const char *help);

#endif /* TOOLS_TABLE_H */
