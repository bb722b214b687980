// SPDX-License-Identifier: GPL-2.0
/*
 * A pool's file, on a private mount of tmpfs or hugetlbfs. The file system
 * handles the page faults, so the file's mappings can use huge pages, and any
 * driver can pin them like ordinary memory.
 */

#include <linux/cred.h>
#include <linux/falloc.h>
#include <linux/fcntl.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "compat.h"
#include "pinpool.h"

#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW)

/*
 * With 64 KiB base pages a PMD maps 512 MiB. tmpfs gives no such folio, and a
 * pool would still be rounded up to it, so such kernels offer no THP backing.
 */
#define THP_SIZE_MAX SZ_32M

/*
 * These are constant while the module is loaded. A mount is NULL if the kernel
 * lacks that kind of page.
 */
static struct vfsmount *base_mount, *thp_mount;
static struct vfsmount *hugetlb_mounts[PINPOOL_SHIFTS];

static struct vfsmount *__init mount_private(const char *fs, char *options)
{
	struct file_system_type *type = get_fs_type(fs);
	struct vfsmount *mnt;

	if (!type)
		return ERR_PTR(-ENODEV);
	mnt = vfs_kern_mount(type, SB_KERNMOUNT, fs, options);
	module_put(type->owner);
	if (IS_ERR(mnt))
		return mnt;

	/*
	 * Hide these files from LSMs. Policy applies to the device node
	 * instead.
	 */
	mnt->mnt_sb->s_flags |= SB_NOUSER;
	d_inode(mnt->mnt_root)->i_flags |= S_PRIVATE;
	return mnt;
}

/*
 * Mounts @fs if the kernel supports it. Only -ENOMEM is an error, so that a
 * brief shortage does not disable a kind of page until the module is reloaded.
 */
static int __init mount_optional(struct vfsmount **slot, const char *fs,
				 char *options)
{
	struct vfsmount *mnt = mount_private(fs, options);

	if (IS_ERR(mnt))
		return PTR_ERR(mnt) == -ENOMEM ? -ENOMEM : 0;
	*slot = mnt;
	return 0;
}

int __init pinpool_backing_init(void)
{
	/* The table of hugetlb sizes is not exported, so try the likely ones. */
	static const unsigned int shifts[] __initconst = {
		PMD_SHIFT,
		PUD_SHIFT,
#ifdef CONFIG_ARM64
		CONT_PTE_SHIFT,
		CONT_PMD_SHIFT,
#endif
	};
	char never[] = "huge=never", always[] = "huge=always", options[48];
	unsigned int i, shift;
	int ret = 0;

	base_mount = mount_private("tmpfs", never);
	if (IS_ERR(base_mount))
		return PTR_ERR(base_mount);

	if (IS_ENABLED(CONFIG_TRANSPARENT_HUGEPAGE) && PMD_SIZE <= THP_SIZE_MAX)
		ret = mount_optional(&thp_mount, "tmpfs", always);

	for (i = 0; !ret && i < ARRAY_SIZE(shifts); i++) {
		shift = shifts[i];
		if (!IS_ENABLED(CONFIG_HUGETLBFS) || shift >= PINPOOL_SHIFTS ||
		    hugetlb_mounts[shift])
			continue;
		snprintf(options, sizeof(options), "pagesize=%lu,mode=1777",
			 BIT(shift));
		ret = mount_optional(&hugetlb_mounts[shift], "hugetlbfs",
				     options);
	}
	if (ret)
		pinpool_backing_exit();
	return ret;
}

void pinpool_backing_exit(void)
{
	unsigned int shift;

	for (shift = 0; shift < PINPOOL_SHIFTS; shift++)
		mntput(hugetlb_mounts[shift]);
	mntput(thp_mount);
	mntput(base_mount);
}

void pinpool_backing_info(struct pinpool_ioc_info *info)
{
	unsigned int shift;

	info->base_shift = PAGE_SHIFT;
	info->thp_shift = thp_mount ? PMD_SHIFT : 0;
	for (shift = 0; shift < PINPOOL_SHIFTS; shift++)
		if (hugetlb_mounts[shift])
			info->hugetlb_shifts |= BIT_ULL(shift);
}

/*
 * Returns the page shift for a pool that asks for @backing and @page_shift, or
 * a negative errno.
 */
int pinpool_backing_shift(u32 backing, u32 page_shift)
{
	if (page_shift >= BITS_PER_LONG)
		return -EINVAL;

	switch (backing) {
	case PINPOOL_BACKING_BASE:
		if (page_shift && page_shift != PAGE_SHIFT)
			return -EOPNOTSUPP;
		return PAGE_SHIFT;
	case PINPOOL_BACKING_THP:
		if (!thp_mount || (page_shift && page_shift != PMD_SHIFT))
			return -EOPNOTSUPP;
		return PMD_SHIFT;
	case PINPOOL_BACKING_HUGETLB:
		if (!page_shift)
			return -EINVAL;
		if (page_shift >= PINPOOL_SHIFTS || !hugetlb_mounts[page_shift])
			return -EOPNOTSUPP;
		return page_shift;
	}
	return -EINVAL;
}

static struct file *create_hugetlb(const struct pinpool_pool *pool)
{
	struct file *file;

	file = compat_tmpfile(hugetlb_mounts[pool->page_shift], S_IFREG | 0600,
			      O_RDWR | O_LARGEFILE | O_EXCL);
#ifdef CONFIG_HUGETLBFS
	if (!IS_ERR(file))
		HUGETLBFS_I(file_inode(file))->seals = SEALS;
#endif
	return file;
}

static struct file *create_shmem(const struct pinpool_pool *pool)
{
	bool huge = pool->backing == PINPOOL_BACKING_THP;
	struct file *file;
	char name[32];

	snprintf(name, sizeof(name), "pinpool:%llu", pool->node.id);
	file = compat_shmem_file(huge ? thp_mount : base_mount, name);
	if (IS_ERR(file))
		return file;

	SHMEM_I(file_inode(file))->seals = SEALS;
	compat_shmem_set_immutable(file_inode(file));

	/*
	 * Allocate unmovable pages, or the pin would have to migrate each one
	 * first. Let allocations fail, or a full cgroup would cause an OOM
	 * kill.
	 */
	mapping_set_gfp_mask(file->f_mapping,
			     GFP_HIGHUSER | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	/*
	 * Otherwise reclaim would unmap the pages before finding them pinned.
	 */
	mapping_set_unevictable(file->f_mapping);
	return file;
}

struct file *pinpool_backing_create(const struct pinpool_pool *pool)
{
	struct inode *inode;
	struct file *file;

	if (pool->backing == PINPOOL_BACKING_HUGETLB)
		file = create_hugetlb(pool);
	else
		file = create_shmem(pool);
	/*
	 * Both file systems return -ENOSPC when they cannot allocate an inode.
	 */
	if (IS_ERR(file))
		return file == ERR_PTR(-ENOSPC) ? ERR_PTR(-ENOMEM) : file;

	/*
	 * The seals stop a process that has the file open from resizing it. The
	 * owner, mode and S_IMMUTABLE stop it from punching holes, and from
	 * reopening the file through /proc with more rights.
	 */
	inode = file_inode(file);
	inode->i_uid = GLOBAL_ROOT_UID;
	inode->i_gid = GLOBAL_ROOT_GID;
	inode->i_mode = S_IFREG | 0400;
	inode->i_flags |= S_IMMUTABLE | S_PRIVATE;
	return file;
}

/*
 * Sets the file's size to @size, and frees every page past @keep. On hugetlbfs
 * such pages can exist even before a growth, because a writable mmap() extends
 * the file.
 */
void pinpool_backing_resize(struct pinpool_pool *pool, u64 keep, u64 size)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
	u64 end = ALIGN_DOWN(MAX_LFS_FILESIZE, BIT_ULL(pool->page_shift));
	struct file *file = pool->file;
	struct inode *inode = file_inode(file);

	inode_lock(inode);
	i_size_write(inode, size);
	if (pool->backing != PINPOOL_BACKING_HUGETLB && size == keep) {
		unmap_mapping_range(file->f_mapping, keep, 0, 1);
		shmem_truncate_range(inode, keep, -1);
		/*
		 * Unmap again, for private COW pages that were made meanwhile.
		 */
		unmap_mapping_range(file->f_mapping, keep, 0, 1);
	}
	inode_unlock(inode);

	/* Call ->fallocate() directly: vfs_fallocate() refuses S_IMMUTABLE. */
	if (pool->backing == PINPOOL_BACKING_HUGETLB)
		file->f_op->fallocate(file, punch, keep, end - keep);
}

int pinpool_ioctl_open(struct pinpool_call *call)
{
	bool write = call->arg.plain.flags & PINPOOL_OPEN_WRITE;
	struct file *file;
	int fd;

	if (write && call->member->read_only)
		return -EROFS;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;
	/*
	 * Unlock, because dentry_open() can wait for a lease. pool->file stays
	 * valid, as the caller's open device keeps the pool alive.
	 */
	mutex_unlock(&call->pool->lock);
	file = dentry_open(&call->pool->file->f_path,
			   O_LARGEFILE | (write ? O_RDWR : O_RDONLY),
			   current_cred());
	pinpool_pool_lock(call->pool);
	if (IS_ERR(file)) {
		put_unused_fd(fd);
		return PTR_ERR(file);
	}
	fd_install(fd, file);
	return fd;
}
