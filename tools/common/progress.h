/* SPDX-License-Identifier: MIT */
/* A progress bar on stderr, if that is a terminal. */
#ifndef TOOLS_PROGRESS_H
#define TOOLS_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Start it zeroed, but for @quiet. */
struct progress {
	bool quiet;
	bool called, drawn;
	uint64_t start_ms, start_done, drawn_ms, done;
};

/* For pinpool_opts.progress, with a struct progress as its argument. */
int progress_update(uint64_t done, uint64_t total, void *progress);

/* Wipes the bar. */
void progress_end(struct progress *progress);

#endif /* TOOLS_PROGRESS_H */
