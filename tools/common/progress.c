// SPDX-License-Identifier: MIT
#include "progress.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli.h"
#include "text.h"

#define REDRAW_MS 100
#define BAR_MAX 40
#define FIGURES_WIDTH 50 /* the most that stands beside the bar */
#define ERASE_TO_END "\033[K"

static void draw(const struct progress *progress, uint64_t total)
{
	uint64_t elapsed = progress->drawn_ms - progress->start_ms;
	uint64_t moved = progress->done - progress->start_done;
	unsigned int columns = screen_of(STDERR_FILENO).columns;
	double percent = 100.0 * (double)progress->done / (double)total;
	unsigned int width = pp_min(pp_excess(columns, FIGURES_WIDTH), BAR_MAX);
	char *bar = usage_bar(percent, pp_max(width, 5));
	char line[BAR_MAX + 4 * HUMAN_SIZE_MAX + FIGURES_WIDTH];
	int len = sprintf(line, "%s %3d%%  %s of %s", bar, (int)percent,
			  HUMAN_SIZE(progress->done), HUMAN_SIZE(total));

	if (elapsed >= REDRAW_MS && moved) {
		uint64_t rate = pp_max(moved * 1000 / elapsed, 1);
		uint64_t left = pp_excess(total, progress->done) / rate + 1;

		sprintf(line + len, "  %s/s  %s left", HUMAN_SIZE(rate),
			HUMAN_TIME(left * 1000));
	}
	fprintf(stderr, "\r%.*s" ERASE_TO_END, (int)columns - 1, line);
	fflush(stderr);
	free(bar);
}

int progress_update(uint64_t done, uint64_t total, void *arg)
{
	struct progress *progress = arg;
	uint64_t now = now_ms();

	/* Committing memory and filling it each count from zero. */
	if (!progress->called || done < progress->done) {
		progress->start_ms = now;
		progress->start_done = done;
	}
	progress->called = true;
	progress->done = done;
	if (progress->quiet || !total ||
	    (progress->drawn && now - progress->drawn_ms < REDRAW_MS) ||
	    !can_redraw(STDERR_FILENO))
		return 0;
	progress->drawn = true;
	progress->drawn_ms = now;
	draw(progress, total);
	return 0;
}

void progress_end(struct progress *progress)
{
	int error = errno;

	if (progress->drawn) {
		fputs("\r" ERASE_TO_END, stderr);
		fflush(stderr);
	}
	progress->drawn = false;
	errno = error;
}
