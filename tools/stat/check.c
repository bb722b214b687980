// SPDX-License-Identifier: MIT
#include "check.h"

#include <errno.h>
#include <stdlib.h>

#include <pinpool/cuda.h>

#include "host.h"
#include "text.h"

static void check_cuda(struct checkup *checkup)
{
	int gpus = pinpool_cuda_devices();

	checkup->check = "cuda";
	if (gpus > 0) {
		finding(checkup, VERDICT_OK, "the driver sees %d GPU%s", gpus,
			plural(gpus));
		return;
	}
	if (gpus == -ELIBBAD && getenv("LD_LIBRARY_PATH"))
		remedy(checkup, "unset LD_LIBRARY_PATH");
	else if (gpus == -ELIBBAD || gpus == -ELIBACC)
		remedy(checkup, "%s%s install nvidia-driver", sudo(),
		       package_manager());
	else if (getenv("CUDA_VISIBLE_DEVICES"))
		remedy(checkup, "unset CUDA_VISIBLE_DEVICES");
	else
		remedy(checkup, "%smodprobe nvidia-uvm && nvidia-smi", sudo());
	finding(checkup, VERDICT_WARN, "%s", pinpool_last_error());
}

int check_host(bool json)
{
	struct checkup checkup = { 0 };
	bool ready;

	table_init(&checkup.table, findings_layout, true, false);
	check_module(&checkup);
	check_access(&checkup);
	check_memory(&checkup);
	check_cuda(&checkup);
	ready = !checkup.counts[VERDICT_FAIL];
	if (json) {
		printf("{\n  \"ready\": %s,\n", ready ? "true" : "false");
		table_print_json(&checkup.table, stdout);
		puts("\n}");
	} else {
		print_findings(&checkup);
	}
	table_clear(&checkup.table);
	return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}
