// SPDX-License-Identifier: MIT
/* trim: giving back the memory that a pool is not using. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <pinpool/named.h>

#include "backend/conn.h"
#include "backend/memfd/memfd.h"
#include "ctl.h"

enum outcome {
	NOT_FOUND,
	TRIMMED,
	FAILED
};

static bool report(const struct request *request, const char *what,
		   int64_t freed, uint64_t size, uint64_t used)
{
	if (freed < 0)
		complain("%s", pinpool_last_error());
	else
		tell(request, "%s: %s freed; it has %s, of which %s is in use",
		     what, HUMAN_SIZE(freed), HUMAN_SIZE(size),
		     HUMAN_SIZE(used));
	return freed >= 0;
}

static int trim_if_there(struct pp_conn *conn, void *arg)
{
	const struct request *request = arg;
	struct pinpool_pool_rec rec;
	int err = pp_conn_query(conn, request->id, &rec);
	int64_t freed;
	char *what;
	bool done;

	/* A memfd connection can list only its own pool. */
	if (err == -ESTALE || err == -EOPNOTSUPP)
		return NOT_FOUND;
	freed = pp_conn_trim(conn, request->id, request->opts.size);
	pp_conn_query(conn, request->id, &rec);
	what = format("pool %" PRIu64, request->id);
	done = report(request, what, freed, rec.size, rec.used);
	free(what);
	return done ? TRIMMED : FAILED;
}

/* This needs no name and no secret, so root can trim any pool on the module. */
static bool trim_by_id(struct request *request)
{
	int outcome = NOT_FOUND;
	struct pp_conn *conn;

	if (!pp_backend_open(PINPOOL_BACKEND_MODULE, &conn)) {
		outcome = trim_if_there(conn, request);
		pp_conn_close(conn);
	}
	if (outcome == NOT_FOUND)
		outcome = pp_memfd_for_each_pool(trim_if_there, NULL, request);
	if (outcome <= NOT_FOUND)
		complain("there is no pool %" PRIu64
			 " that this user can reach; pinpool-stat lists them",
			 request->id);
	return outcome == TRIMMED;
}

static bool trim_by_name(const struct request *request, const char *name)
{
	/* Nothing is read from the pool or written to it, whoever made it. */
	struct pinpool_opts opts = { .sz = sizeof(opts),
				     .flags = geteuid() ? 0 :
							  PINPOOL_ANY_OWNER };
	struct pinpool *pool = pinpool_open(name, &opts);
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	int64_t freed = pool ? pinpool_trim(pool, request->opts.size) : -1;
	bool done;

	if (freed >= 0)
		pinpool_get_stats(pool, &stats);
	done = report(request, name, freed, stats.size, stats.used);
	pinpool_close(pool);
	return done;
}

int run_trim(struct request *request)
{
	bool done = true;
	int i;

	if (!request->count && !request->id)
		die_usage("trim needs a NAME or --id ID");
	if (request->relative)
		die_usage("trim takes the --size to keep, without a '+'");
	for (i = 0; i < request->count; i++)
		done &= trim_by_name(request, request->operands[i]);
	if (request->id)
		done &= trim_by_id(request);
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
