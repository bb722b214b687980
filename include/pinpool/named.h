/* SPDX-License-Identifier: MIT */
/*
 * Finding things again: named pools, labels, and one shared copy of a file.
 *
 * A name with a slash is a path. Any other lives in $PINPOOL_DIR, else in
 * /run/pinpool, else, where that is missing or cannot be written to, in
 * /tmp/pinpool-UID. No name may be empty or hold a control character.
 */
#ifndef PINPOOL_NAMED_H
#define PINPOOL_NAMED_H

#include <pinpool/buffer.h>

#define PINPOOL_NAME_MAX 240 /* bytes of a name, after its last slash */
#define PINPOOL_LABEL_MAX 255

/*
 * Joins the pool of that name. ENOENT if there is none, or it is gone.
 *
 * With CREATE, an absent one is made from @opts as by pinpool_create(): of all
 * who call at once, one makes it and the others wait and join. With PERSISTENT,
 * the pool, new or not, stays without members until it is removed or
 * @idle_limit_ms has passed; that needs the module. A name that belongs to
 * neither the caller nor root is followed only with ANY_OWNER. Other flags:
 * EXCLUSIVE, READ_ONLY, CUDA, REQUIRE_PAGES, NEAR_GPU.
 */
PINPOOL_API struct pinpool *pinpool_open(const char *name,
					 const struct pinpool_opts *opts);

/* The file that pinpool_open() would use. ERANGE if @size is too small. */
PINPOOL_API int pinpool_name_path(const char *name, char *path, size_t size);

/* What a removal did. */
struct pinpool_removal {
	size_t sz;
	/* In, optional: room for @count records of @stride bytes each. */
	struct pinpool_member_stats *holders;
	size_t count, stride;

	uint64_t id; /* of the pool; 0 if there was only a stale name */
	uint64_t freed_bytes; /* given back, or on their way back */
	uint64_t held_bytes; /* by members, or by their forked children */
	uint64_t members; /* how many holders there are; may exceed @count */
};

/*
 * Ends a pool's persistence, then deletes its name, which may be stale or
 * corrupt. Members keep their data. For the name's owner and for root.
 * @removal may be NULL.
 */
PINPOOL_API int pinpool_remove(const char *name,
			       struct pinpool_removal *removal);

/* The same by the id that pinpool-stat shows. Needs the module. */
PINPOOL_API int pinpool_remove_id(uint64_t id, struct pinpool_removal *removal);

/*
 * Points a label of @buf's pool at @buf, in one step. The label holds a
 * reference, so set it once the buffer is filled. Flags: EXCLUSIVE.
 */
PINPOOL_API int pinpool_label(struct pinpool_buf *buf, const char *label,
			      unsigned int flags);
PINPOOL_API int pinpool_unlabel(struct pinpool *pool, const char *label);

/* Holds the buffer that a label names, or ENOENT. Flags: INHERIT. */
PINPOOL_API struct pinpool_buf *pinpool_lookup(struct pinpool *pool,
					       const char *label,
					       unsigned int flags);

/*
 * The contents of a regular file, in one copy that all of this user's processes
 * share. The first caller reads it while the others wait. A file that has
 * changed is loaded afresh, and holders of the old copy keep their data. EAGAIN
 * if it keeps changing while it is read.
 *
 * A write to the copy is a SIGSEGV. With WRITABLE it is not, and every holder
 * sees it. With PERSISTENT it outlives its holders, as for pinpool_open().
 * @opts is as for pinpool_alloc_big(), but PINPOOL_PAGES_AUTO takes no reserved
 * huge pages. Other flags: DROP_CACHE.
 */
PINPOOL_API struct pinpool_buf *pinpool_load(const char *path,
					     const struct pinpool_opts *opts);

/* Lets this user's copy of @path go, as pinpool_remove() does a named pool. */
PINPOOL_API int pinpool_unload(const char *path,
			       struct pinpool_removal *removal);

/*
 * A copy-on-write view of any buffer: it costs no memory until it is written
 * to, and nobody else sees the writes. It is not registered with CUDA. Unmap it
 * before releasing or resizing @buf. On reserved huge pages it reserves as many
 * again, or fails with ENOMEM.
 */
PINPOOL_API void *pinpool_map_private(const struct pinpool_buf *buf);
PINPOOL_API void pinpool_unmap_private(const struct pinpool_buf *buf,
				       void *view);

#endif /* PINPOOL_NAMED_H */
