// SPDX-License-Identifier: MIT
/* The names of shared copies, and the index that finds them by path. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/memfd/memfd.h"
#include "persist/load.h"

#ifndef STATX_ATTR_MOUNT_ROOT
#define STATX_ATTR_MOUNT_ROOT 0x2000
#endif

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
	char base[PP_COPY_NAME_SIZE], kind[16] = "module";

	if (backend == PINPOOL_BACKEND_MEMFD)
		snprintf(kind, sizeof(kind), "memfd.%06x", pp_memfd_layout);
	snprintf(base, sizeof(base), PP_COPY_PREFIX "%s-%" PRIx64 "-%" PRIx64,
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

/*
 * The index is a symbolic link for each hash of a path. It is only a hint, since
 * whoever follows it checks the paths in the name's record.
 */
static int locate_link(struct pp_name *link, const struct pp_name *name,
		       uint64_t hash)
{
	char base[PP_COPY_NAME_SIZE];

	snprintf(base, sizeof(base), PP_LINK_PREFIX "%016" PRIx64, geteuid(),
		 hash);
	return pp_name_sibling(link, name, base, "");
}

bool pp_copy_look_up(const struct pp_name *name, uint64_t hash,
		     char base[PP_COPY_NAME_SIZE])
{
	struct pp_name link;

	memset(base, 0, PP_COPY_NAME_SIZE);
	return !locate_link(&link, name, hash) &&
	       readlink(link.path, base, PP_COPY_NAME_SIZE - 1) > 0 &&
	       !strchr(base, '/');
}

static void set_link(const struct pp_name *name, uint64_t hash, bool wanted)
{
	const char *base = name->path + name->base;
	char old[PP_COPY_NAME_SIZE];
	struct pp_name link;
	bool present;

	present = pp_copy_look_up(name, hash, old) && !strcmp(old, base);
	if (present == wanted || locate_link(&link, name, hash))
		return;
	unlink(link.path);
	/* Without the link, the copy is still found when the folder is read. */
	if (wanted && symlink(base, link.path))
		return;
}

void pp_copy_index(const struct pp_name *name)
{
	set_link(name, name->record.paths.given, true);
	set_link(name, name->record.paths.resolved, true);
}

void pp_copy_unindex(const struct pp_name *name)
{
	set_link(name, name->record.paths.given, false);
	set_link(name, name->record.paths.resolved, false);
}
