// SPDX-License-Identifier: MIT
#include "calls.h"
#include "ledger.h"
#include "machine.h"

/* The guest keeps the files that it writes, such as logs, in shared memory. */
#define SHMEM_SLACK_PAGES 15

static long huge_pages_in_use(const char *size)
{
	return huge_page_count(size, "nr") - huge_page_count(size, "free");
}

void read_ledger(struct ledger *ledger)
{
	uid_t user = geteuid();

	become(0);
	ledger->info = module_info();
	ledger->module_refs = read_number("/sys/module/pinpool/refcnt");
	/* It folds the CPUs' counts even where it reports an error. */
	try_put("/proc/sys/vm/stat_refresh", "1");
	ledger->pins = file_field("/proc/vmstat", "nr_foll_pin_acquired") -
		       file_field("/proc/vmstat", "nr_foll_pin_released");
	ledger->shmem_pages = file_field("/proc/vmstat", "nr_shmem");
	ledger->huge_pages = huge_pages_in_use(HUGE_2M) +
			     huge_pages_in_use(HUGE_1G);
	become(user);
}

static const char *difference(const struct ledger *a, const struct ledger *b)
{
	const struct {
		const char *name;
		long change;
		long slack;
	} counts[] = {
		{ "pools", b->info.pools - a->info.pools, 0 },
		{ "members", b->info.members - a->info.members, 0 },
		{ "buffers", b->info.buffers - a->info.buffers, 0 },
		{ "tickets", b->info.tickets - a->info.tickets, 0 },
		{ "bytes", b->info.bytes - a->info.bytes, 0 },
		{ "persistent bytes",
		  b->info.persistent_bytes - a->info.persistent_bytes, 0 },
		{ "bytes of kernel memory",
		  b->info.top_kernel_bytes - a->info.top_kernel_bytes, 0 },
		{ "module references", b->module_refs - a->module_refs, 0 },
		/* At the start, 9p may have had a page pinned for a moment. */
		{ "page pins", b->pins ? b->pins - a->pins : 0, 0 },
		{ "hugetlb pages", b->huge_pages - a->huge_pages, 0 },
		{ "Shmem pages", b->shmem_pages - a->shmem_pages,
		  SHMEM_SLACK_PAGES },
	};
	static char text[64];
	size_t i;

	for (i = 0; i < ARRAY_SIZE(counts); i++) {
		if (labs(counts[i].change) <= counts[i].slack)
			continue;
		snprintf(text, sizeof(text), "%ld %s", counts[i].change,
			 counts[i].name);
		return text;
	}
	return NULL;
}

const char *await_ledger(const struct ledger *before)
{
	__u64 deadline = in_ms(PATIENCE_MS);
	struct ledger now;
	const char *leak;

	for (;;) {
		read_ledger(&now);
		leak = difference(before, &now);
		if (!leak || monotonic_ns() > deadline)
			return leak;
		usleep(5000);
	}
}
