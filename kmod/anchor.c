// SPDX-License-Identifier: GPL-2.0
/*
 * Anchors: mappings of the device that keep a member when its process closes
 * every descriptor, as a daemon does. Such a process goes on using its buffers,
 * so they must not be handed to anybody else.
 *
 * The mapped page counts how often the process has closed a descriptor of the
 * member. By reading it, a library learns without a system call that the number
 * that it remembers may now belong to some other file.
 */

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/mm.h>

#include "compat.h"
#include "pinpool.h"

/* The mapping has a reference on the file, and so on the member. */
static void anchor_open(struct vm_area_struct *vma)
{
	struct pinpool_member *member = vma->vm_file->private_data;

	atomic_inc(&member->anchors);
}

static void anchor_close(struct vm_area_struct *vma)
{
	struct pinpool_member *member = vma->vm_file->private_data;

	atomic_dec(&member->anchors);
}

static const struct vm_operations_struct anchor_ops = {
	.open = anchor_open,
	.close = anchor_close,
};

/* Only the member's process gets here, and it holds its mmap_lock. */
static int alloc_anchor_page(struct pinpool_member *member)
{
	struct page *page;
	int ret;

	if (READ_ONCE(member->anchor_page))
		return 0;
	ret = pinpool_kernel_charge(member->account, PAGE_SIZE);
	if (ret)
		return ret;
	/* Before Linux 5.11, a page that a cgroup pays for cannot be mapped. */
	page = alloc_page((PINPOOL_GFP & ~__GFP_ACCOUNT) | __GFP_ZERO);
	if (!page) {
		pinpool_kernel_refund(member->account, PAGE_SIZE);
		return -ENOMEM;
	}
	/* Pairs with pinpool_anchor_note_close(), which writes to the page. */
	smp_store_release(&member->anchor_page, page);
	return 0;
}

void pinpool_anchor_free(struct pinpool_member *member)
{
	if (!member->anchor_page)
		return;
	put_page(member->anchor_page);
	pinpool_kernel_refund(member->account, PAGE_SIZE);
}

int pinpool_anchor_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct pinpool_member *member = file->private_data;
	int ret;

	if (!pinpool_member_pool(member) || !pinpool_member_is_mine(member))
		return -ENOTCONN;
	if (vma->vm_pgoff || vma_pages(vma) != 1 ||
	    (vma->vm_flags & (VM_WRITE | VM_EXEC)))
		return -EINVAL;
	ret = alloc_anchor_page(member);
	if (ret)
		return ret;

	/* VM_IO stops MADV_DOFORK, with which a child would keep the member. */
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP | VM_IO);
	vm_flags_clear(vma, VM_MAYWRITE | VM_MAYEXEC);
	ret = vm_insert_page(vma, vma->vm_start, member->anchor_page);
	if (ret)
		return ret;
	vma->vm_ops = &anchor_ops;
	anchor_open(vma);
	return 0;
}

/*
 * Called when the member's process closes one of its descriptors. Returns
 * whether an anchor keeps the member.
 */
bool pinpool_anchor_note_close(struct pinpool_member *member)
{
	/* Pairs with the release in alloc_anchor_page(). */
	struct page *page = smp_load_acquire(&member->anchor_page);

	if (page)
		atomic_inc(page_address(page));
	return atomic_read(&member->anchors);
}

/* Returns a reference on the file of the anchor at @addr, or an ERR_PTR(). */
static struct file *get_anchored_file(unsigned long addr)
{
	struct file *file = ERR_PTR(-ENOTCONN);
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;

	if (mmap_read_lock_killable(mm))
		return ERR_PTR(-EINTR);
	vma = find_vma(mm, addr);
	/* A child of vfork() shares the mapping, but is not the member. */
	if (vma && vma->vm_start == addr && vma->vm_ops == &anchor_ops &&
	    pinpool_member_is_mine(vma->vm_file->private_data))
		file = get_file(vma->vm_file);
	mmap_read_unlock(mm);
	return file;
}

int pinpool_ioctl_resume(struct pinpool_call *call)
{
	struct file *file;
	int fd;

	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;
	file = get_anchored_file(call->arg.resume.anchor);
	if (IS_ERR(file)) {
		put_unused_fd(fd);
		return PTR_ERR(file);
	}
	fd_install(fd, file);
	return fd;
}
