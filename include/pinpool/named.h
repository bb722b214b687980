/* SPDX-License-Identifier: MIT */
/* Finding memory without a ticket: named pools, labels, and copies of files. */
#ifndef PINPOOL_NAMED_H
#define PINPOOL_NAMED_H

#include <pinpool/buffer.h>

/* The most bytes in a name after its last slash, and in a label. */
#define PINPOOL_NAME_MAX 240
#define PINPOOL_LABEL_MAX 255

/**
 * pinpool_open() - join or create a pool by name
 * @name: The pool's name. pinpool_name_path() gives the rules for names.
 * @opts: A &struct pinpool_opts, or NULL to join with the defaults.
 *
 * A name is a small file that contains a ticket for the pool, so whoever can
 * read that file can join. The name does not keep the pool alive. If the pool
 * has gone, the name counts as absent.
 *
 * The flags in @opts may include those of pinpool_create() and pinpool_join(),
 * and:
 * * %PINPOOL_CREATE - If the name is absent, make the pool from @opts. If
 *   several processes do this at once, one makes the pool and the others wait
 *   and join it. An existing pool is joined whatever its size.
 * * %PINPOOL_EXCLUSIVE - With PINPOOL_CREATE, fail if the pool exists.
 * * %PINPOOL_PERSISTENT - Keep the pool, whether it is new or not, even while
 *   it has no members. It lasts until pinpool_remove(), a reboot or the end of
 *   its @idle_limit_ms. On memfd this needs a keeper, which is the keep command
 *   of pinpool-ctl(8).
 * * %PINPOOL_EVICTABLE - With PINPOOL_PERSISTENT, let the pool go while nobody
 *   uses it, if a new named pool, cache or loaded file of the same user does
 *   not fit. The one that has been idle for longest goes first. @name must have
 *   no slash.
 * * %PINPOOL_ANY_OWNER - Accept a name or a pool that belongs to another user.
 *   Without this flag, only the caller's own and root's are trusted.
 *
 * Context: Blocks while the pool is made or mapped, and waits without a timeout
 * while another process is making it. A forked child may call it.
 * Return: A handle that the caller closes with pinpool_close(), or NULL with
 * errno set.
 * Errors: Those of pinpool_name_path(), pinpool_create() and pinpool_join(),
 * and those of the file system that holds the name. Also:
 * * %ENOENT - No pool has that name, or the name's directory does not exist.
 * * %EEXIST - PINPOOL_EXCLUSIVE was given, and the pool exists.
 * * %EACCES - The caller may not read or create the name's file.
 * * %EPERM - The name or the pool belongs to an untrusted user, or the caller
 *   asked to make another user's pool persistent.
 * * %EOPNOTSUPP - PINPOOL_PERSISTENT was given for a pool on memfd, and the name
 *   has no keeper.
 * * %EHOSTUNREACH - The pool is alive on memfd, but its members belong to another
 *   container or user, or are not dumpable, and no keeper has handed it over.
 * * %ETIMEDOUT - PINPOOL_PERSISTENT was given, and the keeper did not answer.
 * * %EDQUOT - The module's limit on persistent memory would be exceeded.
 * * %EBADMSG - The file is damaged, or is not a pinpool name.
 * * %EPROTONOSUPPORT - The file has a format that is newer than this library.
 * * %ELOOP - The name is a symbolic link.
 * * %EMLINK - The file has more than one hard link.
 * * %EINTR - A signal handler without SA_RESTART interrupted the wait.
 * * %EAGAIN - Other processes kept replacing the name during the call.
 * * %EINVAL - An option is invalid, PINPOOL_READ_ONLY is combined with
 *   PINPOOL_CREATE or PINPOOL_PERSISTENT, PINPOOL_EXCLUSIVE is given without
 *   PINPOOL_CREATE, or @idle_limit_ms or PINPOOL_EVICTABLE is given without
 *   PINPOOL_PERSISTENT.
 */
PINPOOL_API struct pinpool *pinpool_open(const char *name,
					 const struct pinpool_opts *opts);

/**
 * pinpool_name_path() - find the file that a name stands for
 * @name: The name.
 * @path: The caller's buffer, which receives the path and a NUL.
 * @size: The size of that buffer. PATH_MAX is always enough.
 *
 * Gives the path that pinpool_open() would use, whether or not the file exists.
 *
 * A name that contains a slash is itself a path. Any other name is a file in
 * the directory that the environment variable PINPOOL_DIR gives. If that is
 * unset, the directory is /run/pinpool, provided that the caller can write to
 * it or can read the name there. Otherwise it is pinpool-UID in $TMPDIR, which
 * this call creates if necessary. /tmp takes the place of $TMPDIR if that is
 * unset, cannot be used or is on a network file system, and for a name that
 * exists only in /tmp/pinpool-UID.
 *
 * Context: Blocks only on the file system. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors: Those of mkdir(2) for /tmp/pinpool-UID. Also:
 * * %EINVAL - @name is NULL or empty, contains a control character, ends like
 *   the path of a directory, or has no slash and starts with a dot.
 * * %ENAMETOOLONG - The part after the last slash is longer than
 *   PINPOOL_NAME_MAX bytes, or the whole path does not fit in PATH_MAX.
 * * %EPERM - /tmp/pinpool-UID is not a directory that only the caller can write
 *   to.
 * * %ERANGE - @path is NULL, or @size is too small.
 */
PINPOOL_API int pinpool_name_path(const char *name, char *path, size_t size);

/**
 * struct pinpool_removal - what removing a pool has freed, and who still holds
 * it
 * @sz: Set by the caller to the size of this struct.
 * @holders: Set by the caller to NULL, or to an array of
 *     &struct pinpool_member_stats that receives the pool's remaining members.
 * @count: Set by the caller to the number of records that @holders has room
 *     for.
 * @stride: Set by the caller to the size of one record.
 * @id: The id of the pool, or 0 if only a stale or damaged name was deleted.
 * @freed_bytes: The memory that has been freed, or is being freed.
 * @held_bytes: The memory that stays in use until the remaining members, and
 *     any children that they forked, have left.
 * @members: How many members remain. This may be more than @count.
 *
 * pinpool_remove(), pinpool_remove_id() and pinpool_unload() fill in the last
 * four fields.
 */
struct pinpool_removal {
	size_t sz;
	struct pinpool_member_stats *holders;
	size_t count, stride;

	uint64_t id;
	uint64_t freed_bytes;
	uint64_t held_bytes;
	uint64_t members;
};

/**
 * pinpool_remove() - delete a pool's name and end its persistence
 * @name: The name that was given to pinpool_open().
 * @removal: A &struct pinpool_removal to fill, or NULL.
 *
 * Processes that are members of the pool keep their buffers, and the memory is
 * freed when the last of them leaves. The name is free for a new pool at once.
 * A name that is damaged, or whose pool has gone, is deleted too. Only the
 * name's owner and root may remove it.
 *
 * Context: Waits without a timeout while another process is making the pool.
 * Does not wait for members to leave. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_name_path(), those of pinpool_join() if the pool
 * exists but cannot be reached, and those of the file system that holds the
 * name. Also:
 * * %ENOENT - There is no such name.
 * * %EHOSTUNREACH - The pool is alive on memfd, but out of the caller's reach.
 * * %EPERM - The name belongs to another user, or the name and its pool have
 *   different owners.
 * * %EACCES - The caller may not read the file, or write to its directory.
 * * %EBADMSG - The file is not a pinpool name. It is left alone.
 * * %EPROTONOSUPPORT - The file has a format that is newer than this library.
 * * %ELOOP - The name is a symbolic link.
 * * %EMLINK - The file has more than one hard link.
 * * %EINTR - A signal handler without SA_RESTART interrupted the wait.
 * * %EAGAIN - Other processes kept replacing the name during the call.
 * * %EINVAL - @removal has holders but an invalid stride.
 */
PINPOOL_API int pinpool_remove(const char *name,
			       struct pinpool_removal *removal);

/**
 * pinpool_remove_id() - end a pool's persistence, given its id
 * @id: The id that pinpool-stat(1) or pinpool_get_stats() reports.
 * @removal: A &struct pinpool_removal to fill, or NULL.
 *
 * Works like pinpool_remove(), for a pool whose name has been lost or is out of
 * reach. It deletes no name. Only the pool's owner, or a process with
 * CAP_SYS_ADMIN, may remove it.
 *
 * Context: Does not wait for members to leave. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_get_system(). Also:
 * * %ESTALE - There is no pool with that id, or it is already being freed.
 * * %EPERM - The pool belongs to another user.
 * * %EOPNOTSUPP - The back end is memfd. This call needs the module.
 * * %EINVAL - @removal has holders but an invalid stride.
 */
PINPOOL_API int pinpool_remove_id(uint64_t id, struct pinpool_removal *removal);

/**
 * pinpool_label() - give a buffer a name within its pool
 * @buf: The buffer. The caller keeps its handle.
 * @label: The name: 1 to PINPOOL_LABEL_MAX bytes, with no control character. It
 *     is copied.
 * @flags: 0, or PINPOOL_EXCLUSIVE to fail if the label exists.
 *
 * Any member can then find the buffer with pinpool_lookup(), so fill the buffer
 * first. An existing label is moved to @buf atomically, and those who hold its
 * old buffer keep that.
 *
 * The label has a reference of its own, so the buffer survives its holders,
 * until pinpool_unlabel() or the end of the pool. A label does not keep the
 * pool alive.
 *
 * Context: Does not block. A forked child may use @buf only if it is marked
 * PINPOOL_INHERIT.
 * Return: 0, or a negative errno.
 * Errors:
 * * %EEXIST - PINPOOL_EXCLUSIVE was given, and the label exists.
 * * %ENOBUFS - The pool has as many labels as it may.
 * * %EROFS - This process joined the pool read-only.
 * * %ENAMETOOLONG - @label is too long.
 * * %EINVAL - A pointer is NULL, @label is empty or contains a control
 *   character, or a flag is not accepted.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API int pinpool_label(struct pinpool_buf *buf, const char *label,
			      unsigned int flags);

/**
 * pinpool_unlabel() - remove a label from a pool
 * @pool: The pool.
 * @label: The name that was given to pinpool_label(), by any member.
 *
 * Drops the label's reference, which frees the buffer if that was the last one.
 *
 * Context: Does not block. A forked child may use a pool handle that it
 * inherited.
 * Return: 0, or a negative errno.
 * Errors:
 * * %ENOENT - The pool has no such label.
 * * %EROFS - This process joined the pool read-only.
 * * %ENAMETOOLONG - @label is longer than PINPOOL_LABEL_MAX bytes.
 * * %EINVAL - A pointer is NULL, or @label is empty or contains a control
 *   character.
 */
PINPOOL_API int pinpool_unlabel(struct pinpool *pool, const char *label);

/**
 * pinpool_lookup() - take a reference on the buffer that a label names
 * @pool: The pool.
 * @label: The name that was given to pinpool_label(), by any member.
 * @flags: 0, or PINPOOL_INHERIT to let forked children hold the buffer too.
 *
 * The handle stays valid even if the label is later moved or removed.
 *
 * Context: Does not wait for other processes, but may first have to map and
 * register memory that another member has added to the pool. A forked child may
 * use a pool handle that it inherited.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: If the pool is registered with CUDA and has grown, those of
 * pinpool_register_pool(). Also:
 * * %ENOENT - The pool has no such label.
 * * %ENOBUFS - The pool cannot record another reference.
 * * %ENAMETOOLONG - @label is longer than PINPOOL_LABEL_MAX bytes.
 * * %EINVAL - A pointer is NULL, @label is empty or contains a control
 *   character, or a flag is not accepted.
 */
PINPOOL_API struct pinpool_buf *pinpool_lookup(struct pinpool *pool,
					       const char *label,
					       unsigned int flags);

/**
 * pinpool_load() - get a file's contents in memory that processes share
 * @path: A regular file that the caller can read.
 * @opts: A &struct pinpool_opts that gives no size, max_size or mode, or NULL
 *     for the defaults.
 *
 * All processes of one user that load the same file get the same copy. The
 * first one reads the file while the others wait. If the file has changed since
 * it was read, a new copy is made, and those who hold the old copy keep it. If
 * the file system cannot show that it is still the same file, as FUSE cannot, the
 * call reads the file and compares it with the copy before it shares that.
 *
 * If the copy cannot be shared, because its name cannot be made or its holders
 * cannot be reached, the caller gets a copy of its own. pinpool_flags() then
 * includes PINPOOL_PRIVATE, and pinpool_last_error() says why and what to do.
 *
 * The copy is mapped read-only, so writing to it raises SIGSEGV. For a view
 * that can be changed privately, use pinpool_map_private(). Since such views
 * would need reserved huge pages of their own, PINPOOL_PAGES_AUTO uses reserved
 * pages here only if the file does not fit in ordinary memory.
 *
 * The flags in @opts may include those of pinpool_alloc_big(), and:
 * * %PINPOOL_PERSISTENT - Keep the copy while nobody holds it, until
 *   pinpool_unload(), a reboot or the end of its @idle_limit_ms. On memfd this
 *   needs a keeper. The call fails if the copy cannot be shared.
 * * %PINPOOL_EVICTABLE - With PINPOOL_PERSISTENT, let the copy go to make room,
 *   as for pinpool_open().
 * * %PINPOOL_WRITABLE - Map the copy writable. Every holder sees the writes,
 *   but the file does not change.
 * * %PINPOOL_DROP_CACHE - Evict the file from the page cache as it is read.
 *
 * Context: Blocks while the file is read, by this process or by another, with
 * no timeout. A forked child may call it.
 * Return: A handle that the caller releases with pinpool_release(), or NULL
 * with errno set.
 * Errors: Those of open(2) for @path, such as ENOENT and EACCES, and those of
 * pinpool_read() and pinpool_create(). With PINPOOL_PERSISTENT, those of
 * pinpool_open(). Also:
 * * %EISDIR - @path is a directory.
 * * %ESPIPE - @path is a device, a pipe or a socket.
 * * %ENODATA - The file's contents are not of the size that it reports, as in
 *   /proc and /sys.
 * * %EAGAIN - The file changed during each of three attempts to read it.
 * * %EINVAL - @path is NULL or empty, or @opts gives a size or a mode other
 *   than 0600.
 */
PINPOOL_API struct pinpool_buf *pinpool_load(const char *path,
					     const struct pinpool_opts *opts);

/**
 * pinpool_unload() - remove the shared copy of a file
 * @path: The path that was given to pinpool_load(). The file need not exist any
 *     more.
 * @removal: A &struct pinpool_removal to fill, or NULL.
 *
 * Removes the calling user's copies of the file, as pinpool_remove() removes a
 * named pool. Processes that hold a copy keep it, and the next pinpool_load()
 * reads the file again.
 *
 * Context: Waits while another process has the copy's name locked. Does not
 * wait for holders to release it. A forked child may call it.
 * Return: 0, or a negative errno.
 * Errors: Those of pinpool_remove(). Also:
 * * %ENOENT - This user has no copy of the file.
 * * %EINVAL - @path is NULL or empty.
 */
PINPOOL_API int pinpool_unload(const char *path,
			       struct pinpool_removal *removal);

/**
 * pinpool_map_private() - map a copy-on-write view of a buffer
 * @buf: Any buffer, including a read-only one.
 *
 * The view is writable, and nobody else sees what is written to it. It uses
 * memory only for the pages that are written. The other pages go on showing the
 * buffer, including later changes to it. The view is not registered with CUDA.
 *
 * The view holds no reference, so unmap it before you release or resize @buf.
 *
 * Context: Does not block. A forked child may use @buf only if it is marked
 * PINPOOL_INHERIT.
 * Return: The address of the buffer's first byte in the view, which the caller
 * unmaps with pinpool_unmap_private(), or NULL with errno set.
 * Errors:
 * * %ENOMEM - There is too little address space, or the buffer is on reserved
 *   huge pages and the view cannot reserve as many again.
 * * %EINVAL - @buf is NULL.
 * * %ENOTCONN - @buf was inherited through fork() without PINPOOL_INHERIT.
 */
PINPOOL_API void *pinpool_map_private(const struct pinpool_buf *buf);

/**
 * pinpool_unmap_private() - unmap a copy-on-write view
 * @buf: The handle that the view was made from. The caller keeps it.
 * @view: The address that pinpool_map_private() returned.
 *
 * Whatever was written to the view is discarded. The call is a no-op if either
 * argument is NULL.
 *
 * Context: Does not block. A forked child may unmap a view that it inherited,
 * which does not affect its parent.
 */
PINPOOL_API void pinpool_unmap_private(const struct pinpool_buf *buf,
				       void *view);

#endif /* PINPOOL_NAMED_H */
