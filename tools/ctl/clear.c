// SPDX-License-Identifier: MIT
/* clear: removing every key of a cache. */
#include <stdlib.h>
#include <unistd.h>

#include "ctl.h"

static bool clear(const struct request *request, const char *name)
{
	struct pinpool_cache_stats stats = { .sz = sizeof(stats) };
	/* No block is read or written, so root may follow anybody's name. */
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_ANY_TAG | (geteuid() ? 0 : PINPOOL_ANY_OWNER),
	};
	struct pinpool *cache = pinpool_cache_open(name, NULL, &opts);
	bool done = cache && !pinpool_cache_get_stats(cache, &stats) &&
		    !pinpool_cache_clear(cache);

	if (done)
		tell(request, "%s: cleared %" PRIu64 " key%s with %s", name,
		     stats.keys, plural(stats.keys), HUMAN_SIZE(stats.bytes));
	else
		complain("%s", pinpool_last_error());
	pinpool_close(cache);
	return done;
}

int run_clear(struct request *request)
{
	int status = EXIT_SUCCESS, i;

	for (i = 0; i < request->count; i++)
		if (!clear(request, request->operands[i]))
			status = EXIT_FAILURE;
	return status;
}
