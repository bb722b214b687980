// SPDX-License-Identifier: MIT
/* What the checks have found, and the command that fixes each fault. */
#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>

#include "check.h"
#include "host.h"
#include "text.h"

enum {
	CHECK,
	STATUS,
	DETAIL,
	FIX
};

static const struct column columns[] = {
	[CHECK] = { "CHECK", "check", 0, "what was checked", NULL },
	[STATUS] = { "STATUS", "status", 0, "ok, warn or fail", NULL },
	[DETAIL] = { "DETAIL", "detail", 0, "what was found", NULL },
	[FIX] = { "FIX", "fix", 0, "the command that fixes it", NULL },
};

const struct layout *const findings_layout = LAYOUT("checks", columns);

void remedy(struct checkup *checkup, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(checkup->remedy, sizeof(checkup->remedy), format, args);
	va_end(args);
}

void remedy_write(struct checkup *checkup, const char *value, const char *path)
{
	char *word = shell_word(path);

	remedy(checkup, "echo %s | %stee %s", value, sudo(), word);
	free(word);
}

void finding(struct checkup *checkup, enum verdict verdict, const char *format,
	     ...)
{
	static const char *const words[] = { "ok", "warn", "fail" };
	char detail[REMEDY_MAX];
	va_list args;

	assert(verdict == VERDICT_OK || *checkup->remedy);
	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	TABLE_ADD(&checkup->table, columns, TEXT(checkup->check),
		  TEXT(words[verdict]), TEXT(detail),
		  cell_if(verdict != VERDICT_OK, TEXT(checkup->remedy)));
	checkup->counts[verdict]++;
	*checkup->remedy = '\0';
}

void print_findings(const struct checkup *checkup)
{
	unsigned int failed = checkup->counts[VERDICT_FAIL];
	unsigned int warned = checkup->counts[VERDICT_WARN];
	size_t i;

	for (i = 0; i < checkup->table.rows; i++) {
		const struct cell *row = table_row(&checkup->table, i);

		say("%-4s  %-11s  %s", row[STATUS].text, row[CHECK].text,
		    row[DETAIL].text);
		if (row[FIX].type != CELL_NONE)
			say("%17s  %s", "fix:", row[FIX].text);
	}
	if (failed)
		printf("\nNot ready: %u failure%s. Fix the first, then check again.\n",
		       failed, plural(failed));
	else if (warned)
		printf("\nReady, with %u warning%s.\n", warned, plural(warned));
	else
		puts("\nReady.");
}
