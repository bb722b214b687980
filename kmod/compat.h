/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the kernels that the module builds on. The rest of
 * it is written against the newest interface. Kbuild sets the HAVE_ macros.
 */
#ifndef PINPOOL_COMPAT_H
#define PINPOOL_COMPAT_H

#include "probed.h"

#ifndef HAVE_COMPILER
#error "The compile probes do not work; see kmod/COMPILER.probe.log"
#endif

#if !defined(CONFIG_64BIT) || !defined(CONFIG_TMPFS)
#error "pinpool needs a 64-bit kernel with CONFIG_TMPFS"
#endif

/* SLOB's kfree() cannot free an object that came from a kmem_cache. */
#ifdef CONFIG_SLOB
#error "pinpool does not work with CONFIG_SLOB"
#endif

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/hugetlb.h>
#include <linux/memcontrol.h>
#include <linux/mempolicy.h>
#include <linux/mm.h>
#include <linux/mount.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>
#include <linux/swap.h>

#ifdef HAVE_FOLIO_BATCH_H
#include <linux/folio_batch.h>
#else
#include <linux/pagevec.h>
#endif

#ifndef __uninitialized
#define __uninitialized
#endif

#ifndef HAVE_FOLIO
struct folio {
	union {
		struct page page;
		struct {
			unsigned long flags;
			struct list_head lru;
			struct address_space *mapping;
			pgoff_t index;
		};
	};
};

static_assert(offsetof(struct folio, index) == offsetof(struct page, index));

#define page_folio(p) ((struct folio *)compound_head(p))
#define folio_page(f, n) nth_page(&(f)->page, n)
#define folio_shift(f) page_shift(&(f)->page)
#define folio_size(f) page_size(&(f)->page)
#define folio_nid(f) page_to_nid(&(f)->page)
#define folio_test_hugetlb(f) PageHuge(&(f)->page)
#endif

#ifndef HAVE_UNEVICTABLE_FOLIOS
#define folio_batch pagevec
#define folio_batch_init(b) pagevec_init(b)
#define folio_batch_add(b, f) pagevec_add(b, &(f)->page)
#define check_move_unevictable_folios(b) check_move_unevictable_pages(b)
#endif

/*
 * Returns a folio's byte offset in its file. On older kernels, the index of a
 * hugetlb folio counts huge pages.
 */
static inline u64 compat_folio_pos(struct folio *folio)
{
#ifdef HAVE_HUGETLB_INDEX
	if (folio_test_hugetlb(folio))
		return (u64)folio->index << folio_shift(folio);
#endif
	return (u64)folio->index << PAGE_SHIFT;
}

static inline struct file *compat_shmem_file(struct vfsmount *mnt,
					     const char *name)
{
#ifdef HAVE_SHMEM_VMA_FLAGS
	return shmem_file_setup_with_mnt(mnt, name, 0,
					 mk_vma_flags(VMA_NORESERVE_BIT));
#else
	return shmem_file_setup_with_mnt(mnt, name, 0, VM_NORESERVE);
#endif
}

/*
 * Records the immutable flag in tmpfs's own flags too. Otherwise, on kernels
 * whose tmpfs supports FS_IOC_SETFLAGS, that ioctl could clear S_IMMUTABLE.
 */
static inline void compat_shmem_set_immutable(struct inode *inode)
{
#ifdef HAVE_SHMEM_FSFLAGS
	SHMEM_I(inode)->fsflags |= FS_IMMUTABLE_FL;
#endif
}

/*
 * Drops a file reference and waits for the release. Call it only from a kernel
 * thread. The fallback can return early if a worker has already taken the file.
 */
static inline void compat_fput_sync(struct file *file)
{
#ifdef HAVE_FPUT_SYNC
	__fput_sync(file);
#else
	fput(file);
	flush_delayed_fput();
#endif
}

#ifndef HAVE_VM_FLAGS_SET
#define vm_flags_set(vma, flags) ((vma)->vm_flags |= (flags))
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#endif

#ifdef HAVE_MNT_IDMAP
#define COMPAT_IDMAP (&nop_mnt_idmap)
#else
#define COMPAT_IDMAP (&init_user_ns)
#endif

static inline struct file *compat_tmpfile(struct vfsmount *mnt, umode_t mode,
					  int flags)
{
	struct path path = { .mnt = mnt, .dentry = mnt->mnt_root };
#if defined(HAVE_KERNEL_TMPFILE_OPEN)
	const struct cred *cred = current_cred();

	return kernel_tmpfile_open(COMPAT_IDMAP, &path, mode, flags, cred);
#elif defined(HAVE_VFS_TMPFILE_OPEN)
	const struct cred *cred = current_cred();

	return vfs_tmpfile_open(COMPAT_IDMAP, &path, mode, flags, cred);
#else
	struct file *file;

#ifdef HAVE_VFS_TMPFILE_USERNS
	path.dentry = vfs_tmpfile(COMPAT_IDMAP, path.dentry, mode, flags);
#else
	path.dentry = vfs_tmpfile(path.dentry, mode, flags);
#endif
	if (IS_ERR(path.dentry))
		return ERR_CAST(path.dentry);
	file = dentry_open(&path, flags, current_cred());
	dput(path.dentry);
	return file;
#endif
}

#ifdef HAVE_POLICY_NODES
#define compat_policy_nodes(policy) ((policy)->nodes)
#else
#define compat_policy_nodes(policy) ((policy)->v.nodes)
#endif

#ifdef HAVE_PER_CPU_PAGESET
#define compat_zone_pcp(zone, cpu) per_cpu_ptr((zone)->per_cpu_pageset, cpu)
#else
#define compat_zone_pcp(zone, cpu) (&per_cpu_ptr((zone)->pageset, cpu)->pcp)
#endif

#ifdef CONFIG_MEMCG
/*
 * Returns the file pages on one zone's LRU lists. A page is on the classic
 * lists or, with MGLRU, on a generation's, so this adds up both.
 */
static inline long compat_lru_file_pages(struct mem_cgroup_per_node *node,
					 int zid)
{
	long pages = READ_ONCE(node->lru_zone_size[zid][LRU_ACTIVE_FILE]) +
		     READ_ONCE(node->lru_zone_size[zid][LRU_INACTIVE_FILE]);
#ifdef CONFIG_LRU_GEN
	int gen;

	for (gen = 0; gen < MAX_NR_GENS; gen++)
		pages += READ_ONCE(
			node->lruvec.lrugen.nr_pages[gen][LRU_GEN_FILE][zid]);
#endif
	return pages;
}

/* Whether cgroup2 is mounted with memory_hugetlb_accounting. */
static inline bool compat_memcg_counts_hugetlb(struct mem_cgroup *memcg)
{
#ifdef HAVE_MEMCG_HUGETLB
	return memcg->css.cgroup->root->flags &
	       CGRP_ROOT_MEMORY_HUGETLB_ACCOUNTING;
#else
	return false;
#endif
}
#endif

#endif /* PINPOOL_COMPAT_H */
