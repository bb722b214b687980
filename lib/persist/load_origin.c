// SPDX-License-Identifier: MIT
/*
 * Telling apart two files that agree in every field of stat(2).
 *
 * Device numbers are reused, and a reproducible image gives its files the same
 * inodes and times as its predecessor. A file's origin is a number that differs
 * between two such file systems. It should be the same in every container and
 * after a restart of the program, or each load has to compare the contents.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "persist/load.h"

/* These are newer than some systems' headers, or in none. */
#define FUSE_MAGIC 0x65735546
#define EROFS_MAGIC 0xe0f5e1e2
#define LUSTRE_MAGIC 0x0bd00bd0
#define UNIQUE_MOUNT_ID 0x4000 /* STATX_MNT_ID_UNIQUE, of Linux 6.8 */
#define MOUNT_ID_OFFSET 0x90 /* of stx_mnt_id in struct statx */

/* What an origin was made from, so that no two kinds can be equal by accident. */
enum witness {
	SUPERBLOCK,
	MOUNT,
	CLOCK
};

struct facts {
	struct statfs fs;
	uint32_t type;
	struct statx file;
};

static uint64_t origin(const struct facts *facts, enum witness witness,
		       uint64_t value)
{
	char text[128];

	snprintf(text, sizeof(text), "%d %x %x %x %llx", witness, facts->type,
		 facts->fs.f_fsid.__val[0], facts->fs.f_fsid.__val[1],
		 (unsigned long long)value);
	return pp_hash_text(text) ?: 1;
}

/*
 * Some file systems make a folder in sysfs each time that they are mounted
 * afresh. Its inode number is not used again until a reboot, and bind mounts
 * share it. These two functions return that number, or 0.
 */
static uint64_t disk_superblock(const struct facts *facts, const char *driver)
{
	char path[PATH_MAX], device[PATH_MAX] = "";
	struct stat st;

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u",
		 facts->file.stx_dev_major, facts->file.stx_dev_minor);
	if (readlink(path, device, sizeof(device) - 1) < 0)
		return 0;
	snprintf(path, sizeof(path), "/sys/fs/%s/%s", driver, basename(device));
	return stat(path, &st) ? 0 : st.st_ino;
}

static uint64_t network_superblock(const struct facts *facts)
{
	char path[64];
	struct stat st;

	snprintf(path, sizeof(path), "/sys/class/bdi/0:%u",
		 facts->file.stx_dev_minor);
	return facts->file.stx_dev_major || stat(path, &st) ? 0 : st.st_ino;
}

static uint64_t by_superblock(const struct facts *facts, const char *driver)
{
	uint64_t superblock = disk_superblock(facts, driver);

	return superblock ? origin(facts, SUPERBLOCK, superblock) : 0;
}

/* This is exact, but every container has mounts of its own. */
static uint64_t by_mount(const struct facts *facts)
{
	uint64_t id;

	memcpy(&id, (const char *)&facts->file + MOUNT_ID_OFFSET, sizeof(id));
	return facts->file.stx_mask & UNIQUE_MOUNT_ID ?
		       origin(facts, MOUNT, id) :
		       0;
}

/*
 * No program can set a ctime, so one with nanoseconds was read from a clock, and
 * belongs to one file. The tools that build images write whole seconds.
 */
static uint64_t by_clock(const struct facts *facts)
{
	if (!facts->file.stx_ctime.tv_nsec)
		return 0;
	return origin(facts, CLOCK, network_superblock(facts));
}

static uint64_t by_type(const struct facts *facts)
{
	switch (facts->type) {
	case FUSE_MAGIC:
		/* Its server makes up every field, and may change any byte. */
		return 0;
	case TMPFS_MAGIC:
	case LUSTRE_MAGIC:
		/* These never hold an image. Lustre keeps only whole seconds. */
		return origin(facts, CLOCK, 0);
	case EXT4_SUPER_MAGIC:
		return by_superblock(facts, "ext4") ?: by_clock(facts);
	case XFS_SUPER_MAGIC:
		return by_superblock(facts, "xfs") ?: by_clock(facts);
	case EROFS_MAGIC:
		/* Its ctime is a copy of the mtime, which programs can set. */
		return by_superblock(facts, "erofs") ?: by_mount(facts);
	case OVERLAYFS_SUPER_MAGIC:
		/* A layer that is an EROFS or FUSE image gives no birth time. */
		return by_mount(facts) ?:
					 (facts->file.stx_mask & STATX_BTIME ?
						  by_clock(facts) :
						  0);
	default:
		/* A server can replace an image under a mount. A disk cannot. */
		return by_clock(facts) ?:
			       (facts->file.stx_dev_major ? by_mount(facts) :
							    0);
	}
}

uint64_t pp_source_origin(const struct pp_source *source)
{
	struct facts facts;

	if (fstatfs(source->fd, &facts.fs) ||
	    statx(source->fd, "", AT_EMPTY_PATH,
		  STATX_CTIME | STATX_BTIME | UNIQUE_MOUNT_ID, &facts.file))
		return 0;
	facts.type = facts.fs.f_type;
	return by_type(&facts);
}
