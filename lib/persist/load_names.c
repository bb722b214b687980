// SPDX-License-Identifier: MIT
/* Naming shared copies, and finding and removing the old ones. */
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "backend/memfd/memfd.h"
#include "base/wait.h"
#include "persist/load.h"

#define PREFIX ".copy-%u-"
#define NAME_SIZE 80

/*
 * Only names older than this are checked for a dead pool, so that loading many
 * shards in a row stays cheap.
 */
#define PROBE_AFTER_S 600

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

/* Which copies to remove. */
struct sweep {
	const struct pp_file_version *version;
	const struct pp_file_paths *paths;
	/* also remove copies of @version's file; report errors */
	bool unloading;
	struct pinpool_removal *removal;
};

/*
 * Returns the FNV-1a hash of an absolute path and of the mount that it is on.
 * The mount is included because two containers may each have their own /model.
 * A collision only costs a reload.
 */
static uint64_t hash(const char *path)
{
	char text[PATH_MAX + 64], *slash;
	struct statx root = { 0 };

	snprintf(text, sizeof(text), "%s", path);
	while ((statx(AT_FDCWD, *text ? text : "/", AT_SYMLINK_NOFOLLOW,
		      STATX_INO, &root) ||
		!(root.stx_attributes & STATX_ATTR_MOUNT_ROOT)) &&
	       (slash = strrchr(text, '/')))
		*slash = '\0';
	snprintf(text, sizeof(text), "%u:%u %llu %s", root.stx_dev_major,
		 root.stx_dev_minor, (unsigned long long)root.stx_ino, path);
	return pp_hash_text(text);
}

/*
 * Writes the absolute form of @path to @out, without "." components or doubled
 * slashes. A result that is too long is truncated.
 */
static void make_absolute(const char *path, char out[PATH_MAX])
{
	size_t used = 0;

	if (*path != '/' && getcwd(out, PATH_MAX) && out[1])
		used = strlen(out);
	out[used] = '\0';
	while (*path && used < PATH_MAX) {
		size_t len = strcspn(path, "/");

		if (len > 1 || (len && *path != '.'))
			used += snprintf(out + used, PATH_MAX - used, "/%.*s",
					 (int)len, path);
		path += len + !!path[len];
	}
}

void pp_hash_paths(const char *path, struct pp_file_paths *paths,
		   char resolved[PATH_MAX])
{
	char given[PATH_MAX];

	make_absolute(path, given);
	if (!realpath(path, resolved))
		memcpy(resolved, given, strlen(given) + 1);
	paths->resolved = hash(resolved);
	/*
	 * A path such as /proc/self/fd/3 names an unrelated file each time, so
	 * it must not cause the previous file's copy to be removed.
	 */
	if (strncmp(given, "/proc/", 6) != 0 &&
	    strncmp(given, "/dev/fd/", 8) != 0)
		paths->given = hash(given);
	else
		paths->given = paths->resolved;
}

/*
 * Libraries whose memfd tables differ cannot share a copy. With the layout in the
 * name, each has its own, and neither fails on the other's.
 */
int pp_copy_locate(struct pp_name *name, enum pinpool_backend backend,
		   const struct pp_file_version *version)
{
	char base[NAME_SIZE], kind[16] = "module";

	if (backend == PINPOOL_BACKEND_MEMFD)
		snprintf(kind, sizeof(kind), "memfd.%06x", pp_memfd_layout);
	snprintf(base, sizeof(base), PREFIX "%s-%" PRIx64 "-%" PRIx64,
		 geteuid(), kind, version->device, version->inode);
	return pp_name_locate_hidden(name, base);
}

void pp_copy_vouch(struct pp_name *name, uint64_t origin)
{
	struct pinpool_ticket compared = name->record.ticket;
	char text[PP_NAME_FILE_MAX];

	if (pp_name_acquire(name,
			    PP_NAME_MINE | PP_NAME_NOWAIT | PP_NAME_WRITABLE,
			    0))
		return;
	/* A longer file has lines of a later version, which would be damaged. */
	if (!memcmp(&name->record.ticket, &compared, sizeof(compared)) &&
	    pp_name_format(&name->record, text) == (size_t)name->st.st_size) {
		name->record.origin = origin;
		pp_name_write(name);
	}
	pp_name_release(name);
}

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

static void tidy(struct pp_name *name)
{
	if (name->st.st_mtime > time(NULL) - PROBE_AFTER_S ||
	    pp_name_relock(name, PP_NAME_NOWAIT) <= 0)
		return;
	/*
	 * Check under the lock: an empty name may have been written meanwhile.
	 */
	if (pp_name_is_empty(name) ||
	    (name->record.is_copy && !pp_name_is_foreign(name) &&
	     pp_hurried(pp_name_is_stale(name))))
		pp_name_discard(name);
}

/*
 * Removes the copy behind @name if @sweep selects it. Returns 1 if it did, 0 if
 * not, or a negative errno.
 *
 * The caller may hold the lock of an empty name. That cannot deadlock, because
 * this waits only for the locks of names that have been written, and the holder
 * of such a lock never waits for another.
 */
static int visit(struct pp_name *name, const struct sweep *sweep)
{
	int ret = 0;

	name->record.is_copy = false;
	if (pp_name_acquire(name, PP_NAME_MINE | PP_NAME_UNLOCKED, 0))
		return 0;
	if (name->record.is_copy && is_wanted(&name->record, sweep)) {
		ret = pp_name_relock(name, 0);
		if (ret > 0)
			ret = pp_remove_locked(name, sweep->removal) ?: 1;
		/* A memfd pool of another layout has only its name to lose. */
		if (ret == -EPROTO)
			ret = pp_name_unlink(name) ?: 1;
	} else {
		tidy(name);
	}
	pp_name_release(name);
	return ret < 0 && ret != -EINTR && !sweep->unloading ? 0 : ret;
}

/*
 * Visits this user's copies in the folder of @name. Returns how many it
 * removed, or a negative errno.
 */
static int sweep_folder(const struct pp_name *name, const struct sweep *sweep)
{
	char prefix[NAME_SIZE];
	struct dirent *entry;
	struct pp_name other;
	int ret, removed = 0;
	DIR *folder;

	ret = pp_name_sibling(&other, name, "", "");
	if (ret)
		return ret;
	folder = opendir(other.path);
	if (!folder)
		return pp_fail(errno, "cannot list the names in %s: %m",
			       other.shown);
	snprintf(prefix, sizeof(prefix), PREFIX, geteuid());
	while (ret >= 0 && (entry = readdir(folder))) {
		if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
			continue;
		ret = pp_name_sibling(&other, name, entry->d_name, "") ?:
			      visit(&other, sweep);
		removed += ret > 0;
	}
	closedir(folder);
	if (ret < 0)
		errno = -ret;
	return ret < 0 ? ret : removed;
}

int pp_copy_supersede(const struct pp_name *name,
		      const struct pp_file_version *version,
		      const struct pp_file_paths *paths)
{
	const struct sweep sweep = { .version = version, .paths = paths };

	/* A process that is stopped in an old copy must not hold up the new. */
	return pp_hurried(sweep_folder(name, &sweep)) == -EINTR ? -EINTR : 0;
}

int pinpool_unload(const char *path, struct pinpool_removal *removal)
{
	struct pp_file_version version = { 0 };
	struct pp_file_paths paths;
	struct pinpool_removal ours;
	const struct sweep sweep = { &version, &paths, true,
				     removal ? &ours : NULL };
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
		      sweep_folder(&name, &sweep);
	pp_sized_return(removal, &ours);
	if (!ret)
		return pp_fail(
			ENOENT,
			"cannot unload %s: user %u has no copy of it; pinpool-stat lists the copies under their paths",
			PP_QUOTE(path), geteuid());
	return ret < 0 ? ret : 0;
}
