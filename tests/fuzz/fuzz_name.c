// SPDX-License-Identifier: MIT
/* A pool's name is refused, or gives a path that ends in it. */
#include <limits.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *name = text_of(data, size), path[PATH_MAX];
	const char *slash = strrchr(name, '/');
	int err;

	setenv("PINPOOL_DIR", "/nonexistent", 0);
	err = pinpool_name_path(name, path, sizeof(path));
	if (err < 0) {
		check_refusal(err);
	} else {
		check_printable(name);
		assert(!strcmp(strrchr(path, '/') + 1,
			       slash ? slash + 1 : name));
	}
	free(name);
	return 0;
}
