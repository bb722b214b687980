/* SPDX-License-Identifier: MIT */
/* Running rows and measures, and printing what they give. */
#ifndef BENCH_RUN_H
#define BENCH_RUN_H

#include "bench.h"

#define MAX_ROUNDS 1000

void report_begin(bool json, bool of_measures);
void report_end(void);

/* False if it failed. One that cannot run here says so, and has not failed. */
bool run_row(const struct row *row);
bool run_measure(const struct measure *measure);

#endif /* BENCH_RUN_H */
