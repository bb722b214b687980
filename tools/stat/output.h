/* SPDX-License-Identifier: MIT */
/* Printing a report, once or again and again. */
#ifndef STAT_OUTPUT_H
#define STAT_OUTPUT_H

#include "report.h"

enum output_format {
	OUTPUT_TEXT,
	OUTPUT_JSON,
	OUTPUT_PROMETHEUS,
};

struct output {
	enum output_format format;
	struct text_style style;
	const char *path; /* a file to replace, in place of stdout */
	bool overview; /* no view was asked for */
	unsigned int rows; /* the lines that text may take; 0: any number */
};

void print_text(const struct report *report, const struct output *output,
		FILE *out);

/* Takes one look, prints it and its notes, and returns the exit status. */
int show_once(struct report *report, const struct output *output);

/* Until 'q' or a signal. */
int watch(struct report *report, const struct output *output,
	  uint64_t interval_ms);

#endif /* STAT_OUTPUT_H */
