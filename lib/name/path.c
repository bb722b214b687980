// SPDX-License-Identifier: MIT
/* Turning a name, as a user types it, into the path of its file. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/args.h"
#include "base/util.h"
#include "name/name.h"

#define SYSTEM_FOLDER "/run/pinpool"
#define TMP "/tmp"

/* NFS, SMB 1 and 2, CephFS, Lustre, GPFS and BeeGFS, as statfs(2) reports them. */
static const uint32_t network_types[] = {
	0x6969,	    0xff534d42, 0xfe534d42, 0x00c36400,
	0x0bd00bd0, 0x47504653, 0x19830326,
};

int pp_check_mode(unsigned int mode)
{
	if (mode && ((mode & ~0777U) || (mode & 0600) != 0600))
		return pp_fail(
			EINVAL,
			"mode %#o will not do for a name: it must be at most 0777 and let the owner read and write, like 0600 or 0660",
			mode);
	return 0;
}

static int set_path(struct pp_name *name, const char *folder, size_t folder_len,
		    const char *base, const char *suffix)
{
	int len;

	while (folder_len && folder[folder_len - 1] == '/')
		folder_len--;
	name->file = NULL;
	name->overrides_tmpdir = false;
	name->base = folder_len + 1;
	len = snprintf(name->path, sizeof(name->path), "%.*s/%s%s",
		       (int)folder_len, folder, base, suffix);
	if (len < 0 || len >= PATH_MAX)
		return pp_fail(ENAMETOOLONG,
			       "the path of the name is longer than %d bytes",
			       PATH_MAX - 1);
	pp_quote(name->shown, name->path);
	return 0;
}

static bool may(const char *path, int mode)
{
	return !faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

/* Sets @name to the file @base + @suffix in the user's folder under @top. */
static int set_private(struct pp_name *name, const char *top, const char *base,
		       const char *suffix)
{
	char folder[PATH_MAX + 32];
	int len = (int)strnlen(top, PATH_MAX);

	while (len && top[len - 1] == '/')
		len--;
	len = snprintf(folder, sizeof(folder), "%.*s/pinpool-%u", len, top,
		       geteuid());
	return set_path(name, folder, len, base, suffix);
}

/*
 * Checks the user's folder that @name is in, after creating it if @create is set.
 * Another user could have created it first, so it is checked every time.
 */
static int check_private(const struct pp_name *name, bool create)
{
	char folder[PATH_MAX];
	struct stat st;

	snprintf(folder, sizeof(folder), "%.*s", (int)name->base - 1,
		 name->path);
	if ((create && mkdir(folder, 0700) && errno != EEXIST) ||
	    lstat(folder, &st))
		return pp_fail(
			errno,
			"cannot make %s for names: %m; set PINPOOL_DIR or TMPDIR to a local folder that you can write to",
			PP_QUOTE(folder));
	if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() ||
	    (st.st_mode & 022))
		return pp_fail(
			EPERM,
			"%s is not a folder that only you can write to; delete it, or set PINPOOL_DIR to choose where names live",
			PP_QUOTE(folder));
	return 0;
}

/*
 * Returns $TMPDIR, or NULL if it is of no use for names. On a file system that
 * several hosts share, each would take the others' names for stale.
 */
static const char *tmpdir(void)
{
	const char *top = secure_getenv("TMPDIR");
	struct statfs fs;
	size_t i;

	if (!top || *top != '/' || !strcmp(top, TMP) || statfs(top, &fs))
		return NULL;
	for (i = 0; i < PP_ARRAY_SIZE(network_types); i++)
		if ((uint32_t)fs.f_type == network_types[i])
			return NULL;
	return top;
}

static bool exists(const struct pp_name *name)
{
	struct stat st;

	return !lstat(name->path, &st);
}

/*
 * The first release knew only /tmp, and so does a process that has no TMPDIR. So
 * a name that is in /tmp, and not in $TMPDIR, is used where it is.
 */
static int locate_private(struct pp_name *name, const char *base,
			  const char *suffix)
{
	const char *top = tmpdir();
	struct pp_name in_tmp;

	if (!top || set_private(name, top, base, suffix) ||
	    check_private(name, true))
		return set_private(name, TMP, base, suffix) ?:
			       check_private(name, true);
	if (!exists(name) && !set_private(&in_tmp, TMP, base, suffix) &&
	    exists(&in_tmp) && !check_private(&in_tmp, false)) {
		set_private(name, TMP, base, suffix);
		name->overrides_tmpdir = true;
	}
	return 0;
}

bool pp_name_move_on(struct pp_name *name)
{
	const char *top = name->overrides_tmpdir ? tmpdir() : NULL;
	char base[NAME_MAX + 1];

	if (!top)
		return false;
	snprintf(base, sizeof(base), "%s", name->path + name->base);
	return !set_private(name, top, base, "");
}

static const char *chosen_folder(void)
{
	const char *folder = secure_getenv("PINPOOL_DIR");

	return folder && *folder ? folder : NULL;
}

bool pp_name_folder(struct pp_name *folder, int place)
{
	const char *top = chosen_folder();

	if (!place) {
		top = top ?: SYSTEM_FOLDER;
		return !set_path(folder, top, strlen(top), "", "") &&
		       may(top, R_OK);
	}
	if (top)
		return false;
	top = place == 1 ? tmpdir() : TMP;
	return top && !set_private(folder, top, "", "") && exists(folder) &&
	       !check_private(folder, false);
}

static int locate_bare(struct pp_name *name, const char *base,
		       const char *suffix)
{
	const char *folder = chosen_folder();
	int err;

	if (folder) {
		err = pp_check_text("folder in PINPOOL_DIR", folder,
				    PATH_MAX - 1);
		return err   ?:
			       set_path(name, folder, strlen(folder), base,
					suffix);
	}

	/*
	 * Use the system folder if it is writable, or if this name is readable
	 * in it: a container may have the folder mounted read-only.
	 */
	err = set_path(name, SYSTEM_FOLDER, strlen(SYSTEM_FOLDER), base,
		       suffix);
	if (err || may(SYSTEM_FOLDER, W_OK | X_OK) ||
	    (*base != '.' && may(name->path, R_OK)))
		return err;
	return locate_private(name, base, suffix);
}

int pp_name_locate(struct pp_name *name, const char *text, const char *suffix)
{
	const char *slash, *base;
	int err;

	err = pp_check_text("name", text, PATH_MAX - 1);
	if (err)
		return err;
	slash = strrchr(text, '/');
	base = slash ? slash + 1 : text;
	if (strlen(base) > PINPOOL_NAME_MAX)
		return pp_fail(ENAMETOOLONG,
			       "the name has %zu bytes, and may have %d",
			       strlen(base), PINPOOL_NAME_MAX);
	if (!*base || !strcmp(base, ".") || !strcmp(base, ".."))
		return pp_fail(
			EINVAL,
			"the name %s is that of a folder; add a file name",
			PP_QUOTE(text));
	if (slash)
		return set_path(name, text, slash - text, base, suffix);
	if (*base == '.')
		return pp_fail(
			EINVAL,
			"the name %s starts with a dot, as only the library's own do; for a file in this folder put ./ before it",
			PP_QUOTE(text));
	return locate_bare(name, base, suffix);
}

int pp_name_locate_hidden(struct pp_name *name, const char *base)
{
	return locate_bare(name, base, "");
}

void pp_name_anchor(struct pp_name *name)
{
	size_t len = strlen(name->path) + 1, lead;
	char folder[PATH_MAX];

	if (*name->path == '/' || !getcwd(folder, sizeof(folder)) ||
	    !may(folder, X_OK))
		return;
	lead = strlen(folder) + 1;
	/* Leave room for the longest name that pp_name_sibling() may add. */
	if (lead + len + NAME_MAX > sizeof(name->path))
		return;
	memmove(name->path + lead, name->path, len);
	memcpy(name->path, folder, lead - 1);
	name->path[lead - 1] = '/';
	name->base += lead;
}

int pp_name_sibling(struct pp_name *name, const struct pp_name *of,
		    const char *base, const char *suffix)
{
	return set_path(name, of->path, of->base, base, suffix);
}

int pinpool_name_path(const char *text, char *path, size_t size)
{
	struct pp_name name;
	size_t needed;
	int err;

	err = pp_name_locate(&name, text, "");
	if (err)
		return err;
	needed = strlen(name.path) + 1;
	if (!path || needed > size)
		return pp_fail(
			ERANGE,
			"the path needs %zu bytes, and there is room for %zu",
			needed, path ? size : 0);
	memcpy(path, name.path, needed);
	return 0;
}
