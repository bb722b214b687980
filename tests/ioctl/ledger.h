/* SPDX-License-Identifier: MIT */
/* Everything that a leak would show in, by the module's and Linux's counts. */
#ifndef TESTS_IOCTL_LEDGER_H
#define TESTS_IOCTL_LEDGER_H

#include "runner.h"

struct ledger {
	struct pinpool_ioc_info info;
	long module_refs;
	long pins;
	long shmem_pages;
	long huge_pages;
};

void read_ledger(struct ledger *ledger);
/* Returns NULL once the counts are those of @before, or says which is not. */
const char *await_ledger(const struct ledger *before);

#endif
