// SPDX-License-Identifier: MIT
/* Turning a name, as a user types it, into the path of its file. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/args.h"
#include "name/name.h"

#define SYSTEM_FOLDER "/run/pinpool"
#define PRIVATE_FOLDER "/tmp/pinpool-%u"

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

/*
 * Creates the user's folder in /tmp if it is missing. Another user could have
 * created it first, so its owner and mode are checked every time.
 */
static int make_private_folder(const char *folder)
{
	struct stat st;

	if ((mkdir(folder, 0700) && errno != EEXIST) || lstat(folder, &st))
		return pp_fail(
			errno,
			"cannot make %s for names: %m; set PINPOOL_DIR to a folder that you can write to",
			folder);
	if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() ||
	    (st.st_mode & 022))
		return pp_fail(
			EPERM,
			"%s is not a folder that only you can write to; delete it, or set PINPOOL_DIR to choose where names live",
			folder);
	return 0;
}

static int locate_bare(struct pp_name *name, const char *base,
		       const char *suffix)
{
	const char *folder = secure_getenv("PINPOOL_DIR");
	char private[32];
	int err;

	if (folder && *folder) {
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

	snprintf(private, sizeof(private), PRIVATE_FOLDER, geteuid());
	err = make_private_folder(private);
	return err ?: set_path(name, private, strlen(private), base, suffix);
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
