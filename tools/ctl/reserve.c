// SPDX-License-Identifier: MIT
/* The commands that take memory: create, grow and preload. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pinpool/named.h>

#include "ctl.h"
#include "keep/keep.h"

#define GROUP_MODE 0660

static NO_RETURN void die_of_library(struct request *request)
{
	progress_end(&request->progress);
	die("%s", pinpool_last_error());
}

static struct pinpool_stats stats_of(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	if (pinpool_get_stats(pool, &stats))
		die("%s", pinpool_last_error());
	return stats;
}

static bool has_keeper(struct pp_name *name)
{
	struct pinpool_system system = { .sz = sizeof(system) };

	name->st.st_uid = geteuid();
	return !pinpool_get_system(&system) &&
	       system.backend == PINPOOL_BACKEND_MEMFD &&
	       pp_keep_ask(name, PP_KEEP_PING, NULL, NULL, PP_KEEP_NEEDED_NS) !=
		       -ECONNREFUSED;
}

/*
 * After this process has gone, a pool is held by the keeper of @name, or else by
 * the module. @name is NULL if it could not be located.
 */
static void choose_keeping(struct request *request, struct pp_name *name)
{
	struct pinpool_ioc_info info;

	request->opts.flags |= PINPOOL_PERSISTENT;
	if (name && has_keeper(name))
		return;
	free(need_module(&info).items);
	request->opts.backend = PINPOOL_BACKEND_MODULE;
}

/* What was preferred and not got is worth a warning. */
static void compare_with_request(const struct pinpool_opts *opts,
				 const char *name, struct pinpool *pool)
{
	struct pinpool_stats stats = stats_of(pool);
	bool has_node = opts->placement == PINPOOL_PLACE_PREFER ||
			opts->placement == PINPOOL_PLACE_REQUIRE;
	int64_t near = has_node ? pinpool_bytes_on_node(pool, opts->node) : -1;

	if ((opts->pages != PINPOOL_PAGES_AUTO && opts->pages != stats.pages) ||
	    (opts->page_size && opts->page_size != stats.page_size))
		complain(
			"warning: %s has %s pages of %s, not the kind asked for",
			name,
			stats.pages == PINPOOL_PAGES_HUGETLB ? "reserved" :
							       "unreserved",
			HUMAN_SIZE(stats.page_size));
	if (near >= 0 && (uint64_t)near < stats.size)
		complain("warning: %s has only %s of its %s on node %u", name,
			 HUMAN_SIZE(near), HUMAN_SIZE(stats.size), opts->node);
}

static void describe(struct request *request, const char *name,
		     const char *what_happened, struct pinpool *pool)
{
	struct pinpool_stats stats = stats_of(pool);

	progress_end(&request->progress);
	tell(request, "%s: %s; pool %" PRIu64 " has %s, %u%% on huge pages",
	     name, what_happened, stats.id, HUMAN_SIZE(stats.size),
	     stats.size ? (unsigned int)(stats.huge_bytes * 100 / stats.size) :
			  0);
	compare_with_request(&request->opts, name, pool);
}

/* Returns whether it had to. */
static bool grow_to(struct request *request, struct pinpool *pool,
		    uint64_t size)
{
	struct pinpool_stats stats = stats_of(pool);

	if (size <= stats.size)
		return false;
	if (size > stats.max_size)
		die("cannot grow %s to %s: it was made to hold at most %s; remove it, and create it with a larger %s",
		    request->operands[0], HUMAN_SIZE(size),
		    HUMAN_SIZE(stats.max_size),
		    request->tag ? "--size" : "--max-size");
	if (pinpool_grow(pool, size))
		die_of_library(request);
	return true;
}

/* The group first, so that the mode never opens the name to another one. */
static bool set_rights(const struct request *request, mode_t mode)
{
	char path[PATH_MAX];
	bool done;
	int fd;

	if (!request->has_group && !request->has_mode)
		return true;
	if (pinpool_name_path(request->operands[0], path, sizeof(path)))
		die("%s", pinpool_last_error());
	fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	done = fd >= 0 &&
	       (!request->has_group || !fchown(fd, -1, request->group)) &&
	       !fchmod(fd, mode);
	if (!done)
		complain("cannot set the group and mode of %s: %m", path);
	if (fd >= 0)
		close(fd);
	return done;
}

static bool lacks_required(const struct pinpool_opts *opts,
			   struct pinpool *pool)
{
	struct pinpool_stats stats = stats_of(pool);
	uint64_t page = opts->page_size ? opts->page_size : stats.page_size;

	if (opts->placement == PINPOOL_PLACE_REQUIRE &&
	    pinpool_bytes_on_node(pool, opts->node) != (int64_t)stats.size)
		return true;
	return opts->flags & PINPOOL_REQUIRE_PAGES &&
	       ((opts->pages != PINPOOL_PAGES_AUTO &&
		 opts->pages != stats.pages) ||
		pinpool_bytes_on_pages(pool, page) != (int64_t)stats.size);
}

static struct pinpool *open_pool(const struct request *request,
				 const struct pinpool_opts *opts)
{
	const char *name = request->operands[0];

	return request->tag ? pinpool_cache_open(name, request->tag, opts) :
			      pinpool_open(name, opts);
}

/* An existing pool is made persistent last, once it is known to serve. */
static struct pinpool *adopt(struct request *request, const char **outcome)
{
	const char *name = request->operands[0];
	struct pinpool_opts opts = request->opts;
	struct pinpool *pool, *kept;

	opts.flags &= ~(PINPOOL_PERSISTENT | PINPOOL_EVICTABLE);
	opts.idle_limit_ms = 0;
	pool = open_pool(request, &opts);
	if (!pool)
		die_of_library(request);
	if (lacks_required(&opts, pool))
		die("%s exists, but not on the required pages or node; remove it first",
		    name);
	*outcome = grow_to(request, pool, opts.size) ? "grown" : "exists";
	kept = open_pool(request, &request->opts);
	if (!kept)
		die_of_library(request);
	pinpool_close(pool);
	return kept;
}

struct pinpool *provide_pool(struct request *request)
{
	const char *name = request->operands[0], *outcome = "created";
	struct pinpool_opts *opts = &request->opts, fresh;
	mode_t mode = request->has_mode ? opts->mode : GROUP_MODE;
	struct pinpool *pool;
	bool is_new;

	if (request->has_group)
		opts->mode = 0;
	opts->flags |= PINPOOL_CREATE;
	fresh = *opts;
	fresh.flags |= PINPOOL_EXCLUSIVE;
	pool = open_pool(request, &fresh);
	is_new = pool;
	if (!pool && (errno != EEXIST || opts->flags & PINPOOL_EXCLUSIVE))
		die_of_library(request);
	if (!pool)
		pool = adopt(request, &outcome);
	progress_end(&request->progress);
	if (set_rights(request, mode)) {
		describe(request, name, outcome, pool);
		return pool;
	}
	pinpool_close(pool);
	if (is_new && pinpool_remove(name, NULL))
		die_of_library(request);
	exit(EXIT_FAILURE);
}

void check_sizes(const struct request *request, const char *command)
{
	const struct pinpool_opts *opts = &request->opts;

	if (!request->has_size || request->relative)
		die_usage("%s needs --size SIZE, without a '+'", command);
	if (opts->max_size && opts->max_size < opts->size)
		die_usage("--max-size %s is less than --size %s",
			  HUMAN_SIZE(opts->max_size), HUMAN_SIZE(opts->size));
}

int run_create(struct request *request)
{
	struct pp_name name;

	check_sizes(request, "create");
	choose_keeping(request,
		       pp_name_locate(&name, request->operands[0], "") ? NULL :
									 &name);
	pinpool_close(provide_pool(request));
	return EXIT_SUCCESS;
}

int run_grow(struct request *request)
{
	struct pinpool_opts opts = request->opts;
	const char *name = request->operands[0];
	uint64_t size = opts.size;
	struct pinpool *pool;

	if (!request->has_size)
		die_usage("grow needs --size SIZE or --size +SIZE");
	opts.size = 0;
	/* Nothing is read from the pool or written to it, whoever made it. */
	opts.flags |= geteuid() ? 0 : PINPOOL_ANY_OWNER;
	pool = pinpool_open(name, &opts);
	if (!pool)
		die_of_library(request);
	if (request->relative)
		size += stats_of(pool).size;
	describe(request, name,
		 grow_to(request, pool, size) ? "grown" : "large enough", pool);
	pinpool_close(pool);
	return EXIT_SUCCESS;
}

static bool preload(struct request *request, const char *path)
{
	uint64_t start = now_ms();
	struct pinpool_buf *copy;
	struct pinpool *pool;
	char *outcome;

	request->progress = (struct progress){ .quiet = request->quiet };
	copy = pinpool_load(path, &request->opts);
	progress_end(&request->progress);
	if (!copy) {
		complain("%s", pinpool_last_error());
		return false;
	}
	if (request->progress.called || !pinpool_size(copy))
		outcome = format("loaded %s in %s",
				 HUMAN_SIZE(pinpool_size(copy)),
				 HUMAN_TIME(now_ms() - start));
	else
		outcome = format("already loaded");
	pool = pinpool_pool_of(copy);
	describe(request, path, outcome, pool);
	free(outcome);
	pinpool_close(pool);
	pinpool_release(copy);
	return true;
}

int run_preload(struct request *request)
{
	int status = EXIT_SUCCESS, i;
	struct pp_name copy;

	choose_keeping(request, pp_name_locate_hidden(&copy, PP_NAME_COPY) ?
					NULL :
					&copy);
	for (i = 0; i < request->count; i++)
		if (!preload(request, request->operands[i]))
			status = EXIT_FAILURE;
	return status;
}
