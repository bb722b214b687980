// SPDX-License-Identifier: MIT
/* Making a pool's two files, and checking those of an existing pool. */
#include <fcntl.h>
#include <linux/memfd.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/proc.h"

/* Ids are random, and exact as JSON numbers. */
#define POOL_ID_BITS 53

struct randoms {
	uint64_t id;
	uint64_t salt;
	uint8_t secret_ro[PINPOOL_SECRET_SIZE];
	uint8_t secret_rw[PINPOOL_SECRET_SIZE];
};

/*
 * Checks the requested node, and fills in the defaults of @made. pool/create.c
 * has already checked that the host has the requested kind of page.
 */
static int complete(struct pinpool_ioc_create *made)
{
	bool has_node = made->numa == PINPOOL_NUMA_PREFER ||
			made->numa == PINPOOL_NUMA_REQUIRE;

	if (has_node && !pp_host_has_node(made->node))
		return -ENODEV;
	if (made->backing == PINPOOL_BACKING_THP)
		made->page_shift = pp_host()->thp_shift;
	else if (made->backing == PINPOOL_BACKING_BASE)
		made->page_shift = pp_host()->base_shift;
	made->max_size = pp_round_up(made->max_size, 1ULL << made->page_shift);
	made->grace_ms = made->grace_ms ?: PINPOOL_GRACE_DEFAULT_MS;
	return 0;
}

static int make_files(struct pp_memfd *m, uint64_t id,
		      const struct pinpool_ioc_create *made)
{
	unsigned int flags = 0;

	if (made->backing == PINPOOL_BACKING_HUGETLB)
		flags = MFD_HUGETLB | made->page_shift << MFD_HUGE_SHIFT;
	m->control_fd = pp_proc_create(id, true, 0);
	if (m->control_fd < 0)
		return m->control_fd;
	m->data_fd = pp_proc_create(id, false, flags);
	if (m->data_fd < 0)
		return m->data_fd;
	return pp_memfd_take_files(m) ?: pp_control_init(m->ctl, m->control_fd);
}

static void fill_header(struct pp_control *ctl, const struct randoms *randoms,
			const struct pinpool_ioc_create *made)
{
	ctl->id = randoms->id;
	ctl->salt = randoms->salt;
	ctl->created_ns = pp_now();
	ctl->uid = geteuid();
	memcpy(ctl->secret_ro, randoms->secret_ro, PINPOOL_SECRET_SIZE);
	memcpy(ctl->secret_rw, randoms->secret_rw, PINPOOL_SECRET_SIZE);
	ctl->made = (struct pp_made){
		.max_size = made->max_size,
		.grace_ms = made->grace_ms,
		.flags = made->flags,
		.backing = made->backing,
		.page_shift = made->page_shift,
		.numa = made->numa,
		.node = made->node,
	};
	memcpy(ctl->made.name, made->name, sizeof(ctl->made.name));
	ctl->magic = PP_CONTROL_MAGIC;
}

int pp_memfd_create(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_create made = *(struct pinpool_ioc_create *)arg;
	struct randoms randoms;
	int err;

	err = complete(&made);
	if (err)
		return err;
	if (getrandom(&randoms, sizeof(randoms), 0) < 0)
		return -errno;
	randoms.id = randoms.id >> (64 - POOL_ID_BITS) ?: 1;

	err = make_files(m, randoms.id, &made);
	if (!err) {
		fill_header(m->ctl, &randoms, &made);
		err = pp_member_enter(m, 0);
	}
	if (err)
		pp_memfd_detach(m);
	return err;
}

/*
 * Checks and maps the control file, once both of @m's descriptors are open.
 * Returns -EPROTO if its layout is incompatible, and -ESTALE if it is not yet
 * initialised or does not belong to @pool.
 */
int pp_memfd_attach(struct pp_memfd *m, uint64_t pool)
{
	uint64_t magic = 0;
	struct stat st;
	int err;

	if (fstat(m->control_fd, &st) ||
	    pread(m->control_fd, &magic, sizeof(magic), 0) < 0)
		return -errno;
	if (!magic)
		return -ESTALE;
	/*
	 * A privileged observer must not trust tables that another user wrote.
	 */
	if (m->observer && st.st_uid != geteuid())
		return -EACCES;
	if (magic != PP_CONTROL_MAGIC || st.st_size < (off_t)sizeof(*m->ctl))
		return -EPROTO;
	err = pp_memfd_take_files(m);
	if (err)
		return err;
	return m->ctl->id == pool ? 0 : -ESTALE;
}

int pp_memfd_self(struct pp_memfd *m, void *arg)
{
	struct pinpool_ioc_self *self = arg;

	*self = (struct pinpool_ioc_self){
		.size = self->size,
		.pool = m->ctl->id,
		.member = m->self->id,
		.state = m->self->about.state,
	};
	memcpy(self->secret_ro, m->ctl->secret_ro, PINPOOL_SECRET_SIZE);
	if (!m->read_only)
		memcpy(self->secret_rw, m->ctl->secret_rw, PINPOOL_SECRET_SIZE);
	return 0;
}

int pp_memfd_open_data(struct pp_memfd *m, void *arg)
{
	const struct pinpool_ioc_plain *plain = arg;
	bool write = plain->flags & PINPOOL_OPEN_WRITE;

	if (write && m->read_only)
		return -EROFS;
	return pp_proc_reopen(m->data_fd, write ? O_RDWR : O_RDONLY);
}
