// SPDX-License-Identifier: MIT
/* One shared copy of a file: a named pool with one labelled buffer. */
#include <string.h>
#include <unistd.h>

#include "file/prefill.h"
#include "handle/options.h"
#include "persist/load.h"
#include "pool/verbs.h"

#define LABEL "file"
#define READ_TRIES 3

#define LOAD_FLAGS                                                    \
	(PINPOOL_PERSISTENT | PINPOOL_WRITABLE | PINPOOL_DROP_CACHE | \
	 PINPOOL_INHERIT | PINPOOL_CUDA | PINPOOL_REQUIRE_PAGES |     \
	 PINPOOL_NEAR_GPU | PINPOOL_EVICTABLE)

struct load {
	struct pp_opener opener; /* must be first: the callbacks cast it back */
	struct pp_source source;
	struct pp_prefill prefill;
	bool reading; /* the pool is committed, and reading has begun */
	bool changed; /* the file changed while it was being read */
	bool made; /* this call has read the file into a new copy */
	bool found; /* it met a name that the last survey did not cover */
	bool unreadable; /* making a copy failed, for no fault of its name */
	bool private; /* the copy has no name; @unshared says why */
	struct pp_error unshared;
	int tries; /* how many attempts have failed */
	int backend;
	uint64_t origin;
	struct pinpool_ticket wrong; /* of a copy with other contents */
};

/*
 * The progress callback. Committing the pool counts as one half of the file's
 * size, and reading the file as the other. The two may go on at the same time.
 */
static int report(uint64_t done, uint64_t total, void *arg)
{
	const struct load *load = arg;
	const struct pinpool_opts *opts = &load->opener.opts;
	uint64_t size = load->source.version.size;
	uint64_t prefilled = load->prefill.filler.done;

	done = done < total ? pp_min(done, size) : size;
	done = load->reading ? size + pp_max(done, prefilled) :
			       done + prefilled;
	return opts->progress(done / 2, size, opts->progress_arg);
}

/* Returns whether the named copy is known to be of this file, without reading. */
static bool is_vouched_for(const struct load *load)
{
	return load->origin && load->origin == load->opener.name.record.origin;
}

static int is_current(struct pp_opener *opener)
{
	const struct pp_name_record *record = &opener->name.record;
	struct load *load = (struct load *)opener;

	/* A name that counts as empty is unlinked without a search for its pool. */
	if (pp_copy_is_known_gone(&opener->name)) {
		opener->name.st.st_size = 0;
		return 0;
	}
	/* The last attempt must not be spent on a comparison. */
	if (!memcmp(&record->ticket, &load->wrong, sizeof(load->wrong)) ||
	    (load->tries == READ_TRIES - 1 && !is_vouched_for(load)))
		return 0;
	load->found = true;
	return pp_source_is(&load->source, &record->version);
}

static struct pinpool_read_opts how_to_read(struct load *load)
{
	const struct pinpool_opts *opts = &load->opener.opts;

	return (struct pinpool_read_opts){
		.sz = sizeof(struct pinpool_read_opts),
		.flags = opts->flags & PINPOOL_DROP_CACHE,
		.threads = opts->threads,
		.progress = opts->progress ? report : NULL,
		.progress_arg = load,
	};
}

static struct pinpool *create_pool(struct load *load, const char *resolved)
{
	const struct pinpool_read_opts how = how_to_read(load);
	struct pinpool_opts opts = load->opener.opts;
	struct pp_filler *filler = NULL;
	struct pinpool *pool;

	/*
	 * Keep PINPOOL_PAGES_AUTO from choosing hugetlb pages, because a
	 * private view of those would need as many again. AUTO chooses them
	 * for a pool that can grow only if ordinary memory is short, so max_size
	 * is set just above size.
	 */
	opts.size = load->source.version.size;
	opts.max_size = opts.size;
	if (opts.pages == PINPOOL_PAGES_AUTO || !opts.size)
		opts.max_size++;
	opts.title = opts.title ?: pp_title(resolved);
	opts.progress = opts.progress ? report : NULL;
	opts.progress_arg = load;
	load->reading = false;
	load->prefill.filler.done = 0;
	if (load->backend == PINPOOL_BACKEND_MEMFD)
		filler = pp_prefill_open(&load->prefill, load->source.fd,
					 opts.size, &how);
	pool = pp_create_evicting(&opts, filler);
	if (filler)
		pp_prefill_close(&load->prefill);
	if (pool)
		pool->opts.progress = NULL;
	return pool;
}

static int fill(struct load *load, struct pinpool_buf *buf)
{
	const struct pp_file_version *version =
		&load->opener.name.record.version;
	const struct pinpool_read_opts how = how_to_read(load);
	struct pp_source *source = &load->source;
	int err = 0, same;
	char beyond;

	load->reading = true;
	if (!version->size || load->prefill.filler.done != version->size ||
	    pp_buf_data(buf) != buf->pool->base)
		err = pinpool_read(buf, 0, version->size, source->fd, 0, &how);
	if (err && err != -ENODATA)
		return pp_fail(err, "cannot load %s: %s",
			       PP_QUOTE(source->path), pinpool_last_error());
	if (!err && pread(source->fd, &beyond, 1, (off_t)version->size) > 0)
		err = -ENODATA;

	same = pp_source_is(source, version);
	if (same < 0)
		return same;
	load->changed = !same;
	if (!same)
		return pp_fail(
			EAGAIN,
			"cannot load %s: it changed each of the %d times that it was read; wait until it has been written",
			PP_QUOTE(source->path), READ_TRIES);
	if (err)
		return pp_fail(
			err,
			"cannot load %s: its contents are not of the size that it states, as in /proc and /sys",
			PP_QUOTE(source->path));
	return pinpool_label(buf, LABEL, 0);
}

static struct pinpool *read_copy(struct load *load)
{
	struct pp_name_record *record = &load->opener.name.record;
	char resolved[PATH_MAX];
	struct pinpool_buf *buf;
	struct pinpool *pool;
	int err;

	/* Where one name was stale, the next files' names may well be too. */
	if (load->found && load->backend == PINPOOL_BACKEND_MEMFD)
		pp_copies_survey();

	/* Remove copies of files that this path used to name, to make room. */
	pp_hash_paths(load->source.path, &record->paths, resolved);
	if (pp_source_settle(&load->source) ||
	    (!load->private &&
	     pp_copy_supersede(&load->opener.name, &load->source.version,
			       &record->paths)))
		return NULL;
	record->is_copy = true;
	record->version = load->source.version;
	record->origin = pp_source_origin(&load->source);
	load->made = true;

	pool = create_pool(load, resolved);
	if (!pool)
		return NULL;
	buf = pinpool_alloc(pool, record->version.size);
	err = buf ? fill(load, buf) : -errno;
	pinpool_release(buf);
	if (!err)
		return pool;
	pinpool_close(pool);
	errno = -err;
	return NULL;
}

static struct pinpool *make_copy(struct pp_opener *opener)
{
	struct load *load = (struct load *)opener;
	struct pinpool *pool = read_copy(load);

	load->unreadable = !pool;
	return pool;
}

/*
 * Returns whether a copy of the caller's own should stand in, after the shared one
 * has failed with @err. It is no cure for a shortage or an interruption, and it
 * could not be persistent.
 */
static bool may_go_private(const struct load *load, int err)
{
	return !load->unreadable &&
	       !(load->opener.opts.flags & PINPOOL_PERSISTENT) &&
	       err != EINTR && err != ETIMEDOUT && err != ENOMEM &&
	       err != EMFILE && err != ENFILE && err != EEXIST;
}

/*
 * Compares the file with the copy in @pool, which only agrees with it in the
 * fields of stat(2). If they differ, it sets load->changed for another attempt.
 */
static int compare(struct load *load, struct pinpool *pool)
{
	struct pp_name *name = &load->opener.name;
	struct pinpool_buf *buf;
	int same;

	buf = pp_lookup(pool, LABEL, 0);
	if (!buf)
		return -errno;
	same = pp_source_settle(&load->source) ?:
		       pp_source_equals(&load->source, pp_buf_data(buf),
					buf->length, &load->opener.opts);
	pinpool_release(buf);
	if (same > 0)
		same = pp_source_is(&load->source, &name->record.version);
	if (same > 0 && load->origin)
		pp_copy_vouch(name, load->origin);
	if (same)
		return same < 0 ? same : 0;
	load->wrong = name->record.ticket;
	load->changed = true;
	return -EAGAIN;
}

static struct pinpool *open_copy(struct load *load, const char *path)
{
	struct pinpool *pool = NULL;
	int saved;

	/* Opening the file proves that the caller may read the shared copy. */
	load->changed = false;
	load->made = false;
	load->unreadable = false;
	load->private = false;
	if (pp_source_open(&load->source, path))
		return NULL;
	load->origin = pp_source_origin(&load->source);
	if (!pp_copy_locate(&load->opener.name, load->backend,
			    &load->source.version))
		pool = pp_open_named(&load->opener);
	if (!pool && may_go_private(load, errno)) {
		pp_error_save(&load->unshared);
		load->private = true;
		pool = read_copy(load);
	}
	if (pool && !load->made && !is_vouched_for(load) &&
	    compare(load, pool)) {
		pinpool_close(pool);
		pool = NULL;
	}
	saved = errno;
	close(load->source.fd);
	errno = saved;
	return pool;
}

static int check_load(const char *path, const struct pinpool_opts *opts)
{
	int devices;

	if (!path || !*path)
		return pp_fail(EINVAL, "the path to load is empty");
	if (opts->size || opts->max_size)
		return pp_fail(
			EINVAL,
			"pinpool_load() sizes the pool itself; leave size and max_size zero");
	if (opts->mode && opts->mode != PP_NAME_DEFAULT_MODE)
		return pp_fail(
			EINVAL,
			"cannot load %s with mode %#o: a copy is for its user alone; to share it, read it into a named pool",
			PP_QUOTE(path), opts->mode);
	devices = opts->flags & PINPOOL_CUDA ? pinpool_cuda_devices() : 0;
	return devices < 0 ? devices : pp_check_keep(opts);
}

struct pinpool_buf *pinpool_load(const char *path,
				 const struct pinpool_opts *from)
{
	struct load load = {
		.opener.trust = PP_NAME_MINE,
		.opener.is_current = is_current,
		.opener.make = make_copy,
	};
	struct pinpool_opts *opts = &load.opener.opts;
	struct pinpool_buf *buf = NULL;
	struct pinpool *pool;
	unsigned int flags;

	if (pp_opts_load(opts, from, LOAD_FLAGS, __func__) ||
	    check_load(path, opts))
		return NULL;
	load.backend = pp_backend_for(opts->backend);
	if (load.backend < 0)
		return NULL;

	/*
	 * Register with CUDA only after the name is unlocked, so that waiting
	 * processes can register in parallel with this one.
	 */
	flags = opts->flags;
	opts->flags = (flags & ~PINPOOL_CUDA) | PINPOOL_CREATE | PP_FILE_COPY;
	if (!(flags & PINPOOL_WRITABLE))
		opts->flags |= PP_PROTECTED;
	do {
		pool = open_copy(&load, path);
	} while (!pool && load.changed && ++load.tries < READ_TRIES);
	if (!pool)
		return NULL;
	/* Any other copy goes with its holders, and need not be found again. */
	if (flags & PINPOOL_PERSISTENT)
		pp_copy_index(&load.opener.name);

	if ((!(flags & PINPOOL_CUDA) || !pp_pool_use_cuda(pool, opts)) &&
	    ((flags & PINPOOL_WRITABLE) || !pp_pool_protect(pool)))
		buf = pp_lookup(pool, LABEL,
				PP_BUF_WHOLE_PAGES | (flags & PINPOOL_INHERIT) |
					(load.private ? PINPOOL_PRIVATE : 0));
	pinpool_close(pool);
	if (buf && load.private)
		pp_word(load.unshared.err,
			"%s was read into a copy that no other process shares: %s",
			PP_QUOTE(path), load.unshared.text);
	return buf;
}
