/* SPDX-License-Identifier: MIT */
/* The pinpool side of a hand-over, for rows that bring their own baseline. */
#ifndef BENCH_BATCH_H
#define BENCH_BATCH_H

#include "bench.h"

void batch_start(size_t len);
double batch_time(void (*hand_over)(void));
double batch_pinpool(void);

#endif /* BENCH_BATCH_H */
