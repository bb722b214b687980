/* SPDX-License-Identifier: MIT */
/* --check: whether this host is ready, and the command that fixes each fault. */
#ifndef STAT_CHECK_H
#define STAT_CHECK_H

#include "table.h"

#define REMEDY_MAX 8192

/* Prints the findings and returns the exit status. */
int check_host(bool json);

/* The rest is for the checks themselves. */

enum verdict {
	VERDICT_OK,
	VERDICT_WARN, /* it works, but worse or not for long */
	VERDICT_FAIL,
};

struct checkup {
	struct table table;
	const char *check; /* the name of the check in hand */
	char remedy[REMEDY_MAX];
	unsigned int counts[VERDICT_FAIL + 1];
};

extern const struct layout *const findings_layout;

/* Sets the shell command for the next finding, which is not VERDICT_OK. */
PRINTF_LIKE(2) void remedy(struct checkup *checkup, const char *format, ...);

/* The remedy of writing @value to the file of /sys at @path. */
void remedy_write(struct checkup *checkup, const char *value, const char *path);

PRINTF_LIKE(3)
void finding(struct checkup *checkup, enum verdict verdict, const char *format,
	     ...);

void print_findings(const struct checkup *checkup);

void check_module(struct checkup *checkup);
void check_access(struct checkup *checkup);
void check_memory(struct checkup *checkup);

#endif /* STAT_CHECK_H */
