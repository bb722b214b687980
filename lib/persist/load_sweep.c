// SPDX-License-Identifier: MIT
/*
 * Removing copies that are outdated or unloaded, and names whose copies are gone.
 *
 * A load must cost the same however many names there are. So it finds what it
 * replaces through the index, and reads the whole folder only if that is small,
 * if nobody has for a while, or if the cost is spread over enough loads.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/wait.h"
#include "persist/load.h"

/* Its age says when the folder was last read. A small folder gets none. */
#define STAMP ".swept-%u"
#define SMALL_FOLDER 64

/* How often the folder is read, and how long stale names are then left alone. */
#define TIDY_AFTER_S 600

/* A process that has made this many copies tidies at once, whatever their age. */
#define TIDY_AFTER_COPIES 4096

/* How many more it may make. That is at least as many as the folder has names. */
static atomic_long copies_left = TIDY_AFTER_COPIES;

struct sweep {
	/* Which copies to remove. */
	const struct pp_file_version *version;
	const struct pp_file_paths *paths;
	/* also remove copies of @version's file; report errors */
	bool unloading;
	struct pinpool_removal *removal;

	bool tidying; /* the whole folder is being read */
	time_t spared; /* names that were written after this are not tidied */
	bool surveyed;
	long kept; /* how many names it has left in place */
};

static bool is_wanted(const struct pp_name_record *record,
		      const struct sweep *sweep)
{
	const struct pp_file_paths *its = &record->paths, *paths = sweep->paths;
	const struct pp_file_version *version = sweep->version;

	if (sweep->unloading && version->device == record->version.device &&
	    version->inode == record->version.inode)
		return true;
	/*
	 * Keep a copy of the same version, which the other back end may have.
	 */
	if (!memcmp(version, &record->version, sizeof(*version)))
		return false;
	return its->given == paths->given || its->given == paths->resolved ||
	       its->resolved == paths->given ||
	       its->resolved == paths->resolved;
}

static bool is_on_module(const struct pp_name *name)
{
	return strstr(name->path + name->base, "-module-");
}

static bool is_gone(const struct pp_name *name, struct sweep *sweep)
{
	if (is_on_module(name))
		return !pp_name_is_foreign(name) &&
		       pp_hurried(pp_name_is_stale(name));
	if (!sweep->surveyed)
		pp_copies_survey();
	sweep->surveyed = true;
	return pp_copy_is_known_gone(name);
}

static void tidy(struct pp_name *name, struct sweep *sweep)
{
	char base[PP_COPY_NAME_SIZE];

	sweep->kept++;
	/* The first release kept no index, and recorded no origin. */
	if (name->record.is_copy && !name->record.origin &&
	    is_on_module(name) &&
	    !pp_copy_look_up(name, name->record.paths.given, base))
		pp_copy_index(name);
	if (name->st.st_mtime > sweep->spared ||
	    pp_name_relock(name, PP_NAME_NOWAIT) <= 0)
		return;
	/* Check under the lock: an empty name may have been written meanwhile. */
	if (pp_name_is_empty(name) ||
	    (name->record.is_copy && is_gone(name, sweep))) {
		pp_name_discard(name);
		if (name->record.is_copy)
			pp_copy_unindex(name);
		sweep->kept--;
	}
}

/*
 * Removes the copy behind @name if @sweep selects it. Returns 1 if it did, 0 if
 * not, or a negative errno.
 *
 * The caller may hold the lock of an empty name. That cannot deadlock, because
 * this waits only for the locks of names that have been written, and the holder
 * of such a lock never waits for another.
 */
static int visit(struct pp_name *name, struct sweep *sweep)
{
	int ret = 0;

	name->record.is_copy = false;
	if (pp_name_acquire(name, PP_NAME_MINE | PP_NAME_UNLOCKED, 0))
		return 0;
	if (name->record.is_copy && is_wanted(&name->record, sweep)) {
		ret = pp_name_relock(name, 0);
		if (ret > 0)
			ret = pp_remove_locked(name, sweep->removal) ?: 1;
		/* A memfd pool that cannot be joined has only its name to lose. */
		if (ret == -EPROTO || ret == -EHOSTUNREACH)
			ret = pp_name_unlink(name) ?: 1;
		if (ret > 0)
			pp_copy_unindex(name);
	} else if (sweep->tidying) {
		tidy(name, sweep);
	}
	pp_name_release(name);
	return ret < 0 && ret != -EINTR && !sweep->unloading ? 0 : ret;
}

static int visit_sibling(const struct pp_name *name, const char *base,
			 struct sweep *sweep)
{
	char prefix[PP_COPY_NAME_SIZE];
	struct pp_name other;

	snprintf(prefix, sizeof(prefix), PP_COPY_PREFIX, geteuid());
	if (strncmp(base, prefix, strlen(prefix)) != 0)
		return 0;
	return pp_name_sibling(&other, name, base, "") ?: visit(&other, sweep);
}

/* The rest of these functions return how many copies they removed. */
static int follow_index(const struct pp_name *name, struct sweep *sweep)
{
	const uint64_t hashes[] = { sweep->paths->given,
				    sweep->paths->resolved };
	char base[PP_COPY_NAME_SIZE];
	int ret = 0, removed = 0;
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(hashes) && ret >= 0; i++) {
		if (!pp_copy_look_up(name, hashes[i], base))
			continue;
		ret = visit_sibling(name, base, sweep);
		removed += ret > 0;
	}
	return ret < 0 ? ret : removed;
}

/* A link is left behind if its name is removed by hand, or found to be stale. */
static void tidy_link(DIR *folder, const char *base)
{
	char prefix[PP_COPY_NAME_SIZE];

	snprintf(prefix, sizeof(prefix), PP_LINK_PREFIX, geteuid());
	if (!strncmp(base, prefix, strlen(prefix)) &&
	    faccessat(dirfd(folder), base, F_OK, 0) && errno == ENOENT)
		unlinkat(dirfd(folder), base, 0);
}

static int read_folder(const struct pp_name *name, struct sweep *sweep,
		       const struct pp_name *stamp)
{
	int ret, removed = 0;
	struct dirent *entry;
	struct pp_name top;
	size_t seen = 0;
	DIR *folder;

	ret = pp_name_sibling(&top, name, "", "");
	if (ret)
		return ret;
	folder = opendir(top.path);
	if (!folder)
		return pp_fail(errno, "cannot list the names in %s: %m",
			       top.shown);
	sweep->tidying = true;
	unlink(stamp->path);
	while (ret >= 0 && (entry = readdir(folder))) {
		/* Early, so that the other ranks do not all read it too. */
		if (++seen == SMALL_FOLDER && symlink(".", stamp->path))
			errno = 0;
		tidy_link(folder, entry->d_name);
		ret = visit_sibling(name, entry->d_name, sweep);
		removed += ret > 0;
	}
	closedir(folder);
	if (ret < 0)
		errno = -ret;
	return ret < 0 ? ret : removed;
}

/* It reads the folder if that is due, or anyway if it @must. */
static int sweep_folder(const struct pp_name *name, struct sweep *sweep,
			bool must)
{
	time_t now = time(NULL);
	struct pp_name stamp;
	struct stat st;
	char base[32];
	int ret;

	snprintf(base, sizeof(base), STAMP, geteuid());
	ret = pp_name_sibling(&stamp, name, base, "");
	if (ret)
		return ret;
	if (!must && !lstat(stamp.path, &st) && st.st_uid == geteuid() &&
	    labs(now - st.st_mtime) < TIDY_AFTER_S)
		return 0;
	sweep->spared = sweep->spared ?: now - TIDY_AFTER_S;
	return read_folder(name, sweep, &stamp);
}

/*
 * Looks in the user's own folders of names, other than that of @name. A copy that
 * was made without TMPDIR, or by the first release, is in /tmp.
 */
static int sweep_elsewhere(const struct pp_name *name, struct sweep *sweep)
{
	int place, ret, removed = 0;
	struct pp_name folder;

	for (place = 1; place < PP_NAME_PLACES; place++) {
		if (!pp_name_folder(&folder, place) ||
		    (folder.base == name->base &&
		     !memcmp(folder.path, name->path, name->base)))
			continue;
		ret = follow_index(&folder, sweep);
		if (!ret)
			ret = sweep_folder(&folder, sweep, sweep->unloading);
		if (ret < 0)
			return ret;
		removed += ret;
	}
	return removed;
}

int pp_copy_supersede(const struct pp_name *name,
		      const struct pp_file_version *version,
		      const struct pp_file_paths *paths)
{
	struct sweep sweep = { .version = version, .paths = paths };
	bool many = --copies_left == 0;
	int ret;

	if (many)
		sweep.spared = time(NULL);
	/* A process that is stopped in an old copy must not hold up the new. */
	ret = pp_hurried(follow_index(name, &sweep));
	if (ret != -EINTR)
		ret = pp_hurried(sweep_folder(name, &sweep, many));
	if (ret != -EINTR)
		ret = pp_hurried(sweep_elsewhere(name, &sweep));
	if (many)
		copies_left = (long)pp_max(TIDY_AFTER_COPIES, sweep.kept);
	return ret == -EINTR ? ret : 0;
}

/* Reading a large folder is the last resort, so that many unloads stay cheap. */
static int remove_copies(struct pp_name *name, struct sweep *sweep)
{
	int backend, ret = follow_index(name, sweep);
	int removed = ret;

	for (backend = PINPOOL_BACKEND_MODULE;
	     ret >= 0 && backend <= PINPOOL_BACKEND_MEMFD; backend++) {
		ret = pp_copy_locate(name, backend, sweep->version) ?:
			      visit(name, sweep);
		removed += ret;
	}
	if (ret >= 0)
		ret = sweep_folder(name, sweep, !removed);
	if (!ret && !removed)
		ret = sweep_elsewhere(name, sweep);
	return ret < 0 ? ret : removed + ret;
}

int pinpool_unload(const char *path, struct pinpool_removal *removal)
{
	struct pp_file_version version = { 0 };
	struct pp_file_paths paths;
	struct pinpool_removal ours;
	struct sweep sweep = { .version = &version,
			       .paths = &paths,
			       .unloading = true,
			       .removal = removal ? &ours : NULL };
	char resolved[PATH_MAX];
	struct pp_name name;
	struct stat st;
	int ret;

	if (!path || !*path)
		return pp_fail(EINVAL, "the path to unload is empty");
	ret = pp_removal_load(&ours, removal, __func__);
	if (ret)
		return ret;
	/* The file itself may be gone. */
	if (!stat(path, &st)) {
		version.device = st.st_dev;
		version.inode = st.st_ino;
	}
	pp_hash_paths(path, &paths, resolved);
	ret = pp_copy_locate(&name, PINPOOL_BACKEND_MODULE, &version) ?:
		      remove_copies(&name, &sweep);
	pp_sized_return(removal, &ours);
	if (!ret)
		return pp_fail(
			ENOENT,
			"cannot unload %s: user %u has no copy of it; pinpool-stat lists the copies under their paths",
			PP_QUOTE(path), geteuid());
	return ret < 0 ? ret : 0;
}
