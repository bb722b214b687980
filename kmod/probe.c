// SPDX-License-Identifier: GPL-2.0
/*
 * Compile probes, for compat.h. Vendors backport freely, so version numbers say
 * little. Kbuild compiles each section alone and links none of them.
 */

/* Must always pass, so that a broken build is not read as an old kernel. */
#ifdef PROBE_COMPILER
#include <linux/hugetlb.h>
#include <linux/pagemap.h>
#include <linux/shmem_fs.h>
#include <linux/swap.h>
#endif

#ifdef PROBE_FOLIO
#include <linux/mm_types.h>
static inline void probe(void *p)
{
	((struct folio *)p)->index = 0;
}
#endif

#ifdef PROBE_FOLIO_BATCH_H
#include <linux/folio_batch.h>
#endif

#ifdef PROBE_UNEVICTABLE_FOLIOS
#include <linux/swap.h>
static inline void probe(void *p)
{
	check_move_unevictable_folios(p);
}
#endif

#ifdef PROBE_HUGETLB_INDEX
#include <linux/pagemap.h>
static inline void probe(void *p)
{
	linear_hugepage_index(p, 0);
}
#endif

#ifdef PROBE_SHMEM_FSFLAGS
#include <linux/shmem_fs.h>
static inline void probe(void *p)
{
	SHMEM_I(p)->fsflags = 0;
}
#endif

#ifdef PROBE_SHMEM_VMA_FLAGS
#include <linux/mm.h>
#include <linux/shmem_fs.h>
static inline void probe(void *p)
{
	shmem_file_setup_with_mnt(p, p, 0, mk_vma_flags(VMA_NORESERVE_BIT));
}
#endif

#ifdef PROBE_VM_FLAGS_SET
#include <linux/mm.h>
static inline void probe(void *p)
{
	vm_flags_set(p, 0);
}
#endif

#ifdef PROBE_MNT_IDMAP
#include <linux/fs.h>
static inline void probe(void *p)
{
	inode_permission(&nop_mnt_idmap, p, 0);
}
#endif

#ifdef PROBE_KERNEL_TMPFILE_OPEN
#include <linux/fs.h>
static inline void probe(void *p)
{
	kernel_tmpfile_open(p, p, 0, 0, p);
}
#endif

#ifdef PROBE_VFS_TMPFILE_OPEN
#include <linux/fs.h>
static inline void probe(void *p)
{
	vfs_tmpfile_open(p, p, 0, 0, p);
}
#endif

#ifdef PROBE_VFS_TMPFILE_USERNS
#include <linux/fs.h>
static inline void probe(void *p)
{
	vfs_tmpfile(p, p, 0, 0);
}
#endif

#ifdef PROBE_POLICY_NODES
#include <linux/mempolicy.h>
static inline void probe(void *p)
{
	nodes_clear(((struct mempolicy *)p)->nodes);
}
#endif

#ifdef PROBE_PER_CPU_PAGESET
#include <linux/mmzone.h>
static inline void probe(void *p)
{
	((struct zone *)p)->per_cpu_pageset = NULL;
}
#endif

#ifdef PROBE_MEMCG_HUGETLB
#include <linux/cgroup.h>
static inline int probe(void)
{
	return CGRP_ROOT_MEMORY_HUGETLB_ACCOUNTING;
}
#endif
