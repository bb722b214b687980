// SPDX-License-Identifier: GPL-2.0
/*
 * Allocating the objects that members create, which count against
 * max_user_kernel_bytes.
 *
 * An object can outlive the member that created it, and a different user may
 * free it. So a header in front of it records which account gets the refund.
 */

#include <linux/mm.h>

#include "pinpool.h"

struct header {
	struct pinpool_account *account;
	size_t size; /* with the header */
};

static struct header *header_of(void *object)
{
	return (struct header *)object - 1;
}

/*
 * Charges @member for the new allocation @header, and returns the object that
 * follows it. On failure it frees @header and returns an ERR_PTR(), which is
 * -ENOMEM if @header is NULL.
 */
static void *charge(struct pinpool_member *member, struct header *header,
		    size_t size)
{
	int ret;

	if (!header)
		return ERR_PTR(-ENOMEM);
	ret = pinpool_kernel_charge(member->account, size);
	if (ret) {
		kvfree(header);
		return ERR_PTR(ret);
	}
	*header = (struct header){ member->account, size };
	return header + 1;
}

/*
 * Returns a zeroed object to be freed with pinpool_object_free(), or
 * ERR_PTR(-ENOBUFS) or ERR_PTR(-ENOMEM).
 */
void *pinpool_object_new(struct pinpool_member *member, size_t size)
{
	size += sizeof(struct header);
	return charge(member, kvzalloc(size, PINPOOL_GFP), size);
}

struct pinpool_account *pinpool_object_account(void *object)
{
	return header_of(object)->account;
}

void pinpool_object_free(void *object)
{
	struct header *header;

	if (!object)
		return;
	header = header_of(object);
	pinpool_kernel_refund(header->account, header->size);
	kvfree(header);
}

struct kmem_cache *__init pinpool_slab_create(const char *name, size_t size)
{
	return kmem_cache_create(name, sizeof(struct header) + size, 0,
				 SLAB_ACCOUNT, NULL);
}

/* Returns an uninitialised object from @cache, or an ERR_PTR(). */
void *pinpool_slab_new(struct pinpool_member *member, struct kmem_cache *cache)
{
	return charge(member, kmem_cache_alloc(cache, PINPOOL_GFP),
		      kmem_cache_size(cache));
}

/*
 * Like pinpool_slab_new(), but may reuse an object.
 *
 * A stream of buffers frees and allocates the same three objects over and over,
 * and charging each to a cgroup costs more than the rest of the ioctl. So a
 * pool keeps the last freed one of each kind in *@spare. It is reused only for
 * the account that it is still charged to.
 */
void *pinpool_slab_alloc(struct pinpool_member *member, void **spare,
			 struct kmem_cache *cache)
{
	void *object = *spare;

	*spare = NULL;
	if (object && header_of(object)->account == member->account)
		return object;
	pinpool_object_free(object);
	return pinpool_slab_new(member, cache);
}

/*
 * Keeps @object as the spare if there is none, and otherwise frees it. With
 * KASAN no spare is kept, because that would hide a use after free.
 */
void pinpool_slab_free(void **spare, void *object)
{
	if (*spare || IS_ENABLED(CONFIG_KASAN))
		pinpool_object_free(object);
	else
		*spare = object;
}
