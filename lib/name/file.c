// SPDX-License-Identifier: MIT
/* Opening, checking, locking, writing and deleting a name file. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/wait.h"
#include "name/name.h"

/*
 * These make open() harmless if the file was swapped for a FIFO or a terminal.
 */
#define OPEN_FLAGS (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

int pp_name_check_owner(const struct pp_name *name, const char *what, uid_t uid,
			unsigned int how)
{
	if (uid == geteuid() || (how & PP_NAME_ANYONES))
		return 0;
	if (how & PP_NAME_MINE)
		return pp_fail(
			EPERM,
			"%s %s belongs to user %u, not to you; they or root can remove it, and PINPOOL_DIR can give you a folder of your own",
			what, name->shown, uid);
	if (uid != 0)
		return pp_fail(
			EPERM,
			"%s %s belongs to user %u, who is neither you nor root; choose another name, or pass PINPOOL_ANY_OWNER if you trust whoever can write there",
			what, name->shown, uid);
	return 0;
}

int pp_name_check_file(const struct pp_name *name, const struct stat *st,
		       mode_t type, unsigned int how)
{
	if (S_ISLNK(st->st_mode))
		return pp_fail(
			ELOOP,
			"%s is a symbolic link, which a name may not be; use the path that it points to",
			name->shown);
	if ((st->st_mode & S_IFMT) != type)
		return pp_fail(EBADMSG, "%s is not a %s; choose another name",
			       name->shown,
			       S_ISSOCK(type) ? "socket" : "regular file");
	/*
	 * A user who may write to one of root's name files could hard-link it
	 * to the name that you are opening.
	 */
	if (st->st_nlink > 1)
		return pp_fail(
			EMLINK,
			"%s has %lu hard links, and a name may have one; delete the others",
			name->shown, (unsigned long)st->st_nlink);
	return pp_name_check_owner(name, "the name", st->st_uid, how);
}

static int fail_to_open(const struct pp_name *name, bool creating)
{
	if (errno == ENOENT && !creating)
		return pp_fail(ENOENT, "nothing has the name %s", name->shown);
	if (errno == EACCES && !creating)
		return pp_fail(
			EACCES,
			"you may not read %s; join its group, or have it made with a mode such as 0660",
			name->shown);
	if (creating)
		return pp_fail(
			errno,
			"cannot create %s: %m; its folder must exist, and you must be able to write to it",
			name->shown);
	return pp_fail(errno, "cannot open %s: %m", name->shown);
}

/*
 * Opens or creates the file. Returns 1 on success, 0 if another process created
 * or deleted it meanwhile, or a negative errno.
 */
static int open_file(struct pp_name *name, unsigned int how, mode_t mode)
{
	bool create = how & PP_NAME_CREATE;
	int err, flags = how & PP_NAME_WRITABLE ? O_RDWR : O_RDONLY;

	if (!lstat(name->path, &name->st)) {
		err = pp_name_check_file(name, &name->st, S_IFREG, how);
		if (err)
			return err;
		if (create && pp_name_is_empty(name) &&
		    name->st.st_uid == geteuid())
			flags = O_RDWR;
	} else if (errno == ENOENT && create) {
		if (pp_name_move_on(name))
			return 0;
		flags = O_RDWR | O_CREAT | O_EXCL;
	} else {
		return fail_to_open(name, false);
	}

	name->file = pp_clofork(open(name->path, flags | OPEN_FLAGS, mode));
	if (!name->file) {
		if (errno == (flags & O_CREAT ? EEXIST : ENOENT))
			return 0;
		return fail_to_open(name, flags & O_CREAT);
	}
	if (fstat(name->file->fd, &name->st))
		return fail_to_open(name, false);
	/*
	 * Check before locking, as an untrusted owner could hold the lock for
	 * ever.
	 */
	return pp_name_check_file(name, &name->st, S_IFREG, how) ?: 1;
}

static bool is_own_file(const struct pp_name *name, const struct stat *st)
{
	return st->st_dev == name->st.st_dev && st->st_ino == name->st.st_ino;
}

pid_t pp_name_holder(const struct stat *st)
{
	static const char kind[] = " FLOCK  ADVISORY  WRITE ";
	FILE *locks = fopen("/proc/locks", "re");
	char line[256], device[32], inode[32];
	const char *at;
	pid_t pid = 0;

	if (!locks)
		return 0;
	snprintf(device, sizeof(device), " %02x:%02x:", major(st->st_dev),
		 minor(st->st_dev));
	snprintf(inode, sizeof(inode), ":%llu ",
		 (unsigned long long)st->st_ino);
	while (fgets(line, sizeof(line), locks)) {
		at = strstr(line, kind);
		/* An arrow marks a waiter. */
		if (!at || !strstr(at, inode) || strstr(line, "->"))
			continue;
		pid = (pid_t)strtol(at + strlen(kind), NULL, 10);
		/* On overlayfs and btrfs, stat() gives another device. */
		if (strstr(at, device))
			break;
	}
	fclose(locks);
	return pid;
}

/* flock() has no timeout, so a caller whose patience has a limit polls. */
static int lock_file(struct pp_name *name, unsigned int how)
{
	bool polls = pp_patience.stall_ns && !(how & PP_NAME_NOWAIT);
	bool blocks = !polls && !(how & PP_NAME_NOWAIT);
	struct pp_wait wait = { .doing = "has it locked" };
	int err;

	while (flock(pp_clofork_fd(name->file),
		     LOCK_EX | (blocks ? 0 : LOCK_NB))) {
		if (errno == EINTR)
			return pp_fail(
				EINTR,
				"a signal ended the wait for %s, which has %s locked",
				PP_PROCESS(pp_name_holder(&name->st)),
				name->shown);
		if (errno != EWOULDBLOCK || !polls)
			return pp_fail(errno, "cannot lock %s: %m",
				       name->shown);
		wait.pid = pp_name_holder(&name->st);
		err = pp_wait_poll(&wait);
		if (err)
			return pp_fail_call(err, "lock %s", name->shown);
	}
	return 0;
}

int pp_name_relock(struct pp_name *name, unsigned int how)
{
	struct stat linked;
	int err = lock_file(name, how);

	if (err)
		return err;
	if (fstat(name->file->fd, &name->st))
		return fail_to_open(name, false);
	if (lstat(name->path, &linked))
		return errno == ENOENT ? 0 : fail_to_open(name, false);
	return is_own_file(name, &linked);
}

static int read_record(struct pp_name *name, unsigned int how)
{
	char text[PP_NAME_FILE_MAX + 1];
	ssize_t len;

	len = pread(name->file->fd, text, sizeof(text), 0);
	if (len < 0)
		return pp_fail(errno, "cannot read %s: %m", name->shown);
	if (!len && name->st.st_size)
		return pp_fail(EBADMSG, "%s was emptied while it was read",
			       name->shown);
	name->st.st_size = len;
	if (!len)
		return 0;

	switch (pp_name_parse(text, len, &name->record)) {
	case 0:
		return 0;
	case -ENOMSG:
		return pp_fail(
			EBADMSG,
			"%s is not a pinpool name file; choose another name, or delete it yourself",
			name->shown);
	case -EPROTONOSUPPORT:
		return pp_fail(
			EPROTONOSUPPORT,
			"%s was written by a later version of libpinpool than %s; upgrade this one",
			name->shown, PINPOOL_BUILD_VERSION);
	default:
		if (how & PP_NAME_DAMAGED_OK) {
			name->st.st_size = 0;
			return 0;
		}
		return pp_fail(
			EBADMSG,
			"the name file %s is damaged; delete it with pinpool-ctl remove, and see pinpool-stat for a pool that it named",
			name->shown);
	}
}

/*
 * Checks that an empty name file is safe to write a secret to. It must be the
 * caller's, be open for writing and have no permissions beyond @mode, or else
 * someone whom @mode excludes might already have it open. Returns 1 if it is
 * safe, 0 after deleting a file that is not, or a negative errno.
 */
static int adopt(struct pp_name *name, mode_t mode)
{
	int fd = name->file->fd;

	if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR ||
	    name->st.st_uid != geteuid() || (name->st.st_mode & 0777 & ~mode) ||
	    lseek(fd, 0, SEEK_END) != 0)
		return pp_name_unlink(name);
	/*
	 * Set @mode now, regardless of the umask, so that other users can open
	 * the file and wait for its lock while the pool is being created.
	 */
	if (fchmod(fd, mode))
		return pp_fail(errno, "cannot set the mode of %s: %m",
			       name->shown);
	return 1;
}

/*
 * Returns 1 on success, 0 if the caller should try again, or a negative errno.
 */
static int try_acquire(struct pp_name *name, unsigned int how, mode_t mode)
{
	int ret;

	ret = open_file(name, how, mode);
	if (ret > 0 && !(how & PP_NAME_UNLOCKED))
		ret = pp_name_relock(name, how);
	if (ret <= 0)
		return ret;
	ret = read_record(name, how);
	if (ret)
		return ret;
	return (how & PP_NAME_CREATE) && pp_name_is_empty(name) ?
		       adopt(name, mode) :
		       1;
}

int pp_name_acquire(struct pp_name *name, unsigned int how, mode_t mode)
{
	int ret, tries;

	for (tries = 0; tries < PP_NAME_TRIES; tries++) {
		ret = try_acquire(name, how, mode);
		if (ret > 0)
			return 0;
		pp_name_release(name);
		if (ret)
			return ret;
	}
	return pp_fail(
		EAGAIN,
		"%s was replaced %d times while it was opened; names need a local file system that keeps owners and modes",
		name->shown, tries);
}

void pp_name_unlock(struct pp_name *name)
{
	flock(pp_clofork_fd(name->file), LOCK_UN);
}

int pp_name_write(struct pp_name *name)
{
	char text[PP_NAME_FILE_MAX];
	size_t len = pp_name_format(&name->record, text);
	ssize_t written = pwrite(pp_clofork_fd(name->file), text, len, 0);

	if (written == (ssize_t)len)
		return 0;
	if (written >= 0)
		errno = ENOSPC;
	return pp_fail(errno, "cannot write %s: %m", name->shown);
}

int pp_name_unlink(struct pp_name *name)
{
	if (unlink(name->path) && errno != ENOENT)
		return pp_fail(
			errno,
			"%s names no pool but cannot be deleted: %m; its owner, user %u, can do that with pinpool-ctl remove",
			name->shown, name->st.st_uid);
	return 0;
}

bool pp_name_is_linked(const struct pp_name *name)
{
	struct stat linked;

	return pp_clofork_fd(name->file) >= 0 && !lstat(name->path, &linked) &&
	       is_own_file(name, &linked);
}

void pp_name_discard(struct pp_name *name)
{
	int saved = errno;

	if (pp_name_is_linked(name))
		unlink(name->path);
	errno = saved;
}

void pp_name_release(struct pp_name *name)
{
	int saved = errno;

	/* Unlock explicitly: a new child may not yet have closed its copy. */
	if (name->file)
		pp_name_unlock(name);
	pp_clofork_close(name->file);
	name->file = NULL;
	errno = saved;
}
