// SPDX-License-Identifier: MIT
/* Making a pool's two files, and checking those of an existing pool. */
#include <assert.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backend/memfd/call.h"
#include "backend/memfd/pages.h"
#include "backend/memfd/proc.h"

/* Ids are random, and exact as JSON numbers. */
#define POOL_ID_BITS 53

/*
 * The tables take address space in proportion to the pool. Each 64 bytes of it
 * can be a buffer with a holder, a ticket and a free range. The constant part is
 * for members, labels, further tickets and empty buffers.
 */
#define TABLES_PER_BYTE 4
#define TABLES_MIN (16 * PP_MIB)

/* In a cache, each 64 bytes can also have the longest key. */
#define CACHE_TABLES_PER_BYTE 8

/* A larger file may be a model, with more tickets than PP_TAIL_TABLES holds. */
#define ONE_FILE_MAX (64 * PP_MIB)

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
	if (made->trim_ms)
		made->trim_ms = pp_max(made->trim_ms, PINPOOL_TRIM_MIN_MS);
	made->trim_keep = pp_round_up(made->trim_keep,
				      1ULL << made->page_shift);
	return 0;
}

static bool fits_one_file(const struct pinpool_ioc_create *made)
{
	struct rlimit limit;

	return made->backing != PINPOOL_BACKING_HUGETLB &&
	       made->max_size <= ONE_FILE_MAX &&
	       !getrlimit(RLIMIT_FSIZE, &limit) &&
	       made->max_size + PP_TAIL_TABLES <= limit.rlim_cur;
}

/* The file is sparse. Its seals tell a joiner that it is the only one. */
static int make_one_file(struct pp_memfd *m, uint64_t id, uint64_t max_size)
{
	int err;

	m->control_fd = pp_proc_create(id, true, MFD_ALLOW_SEALING);
	if (m->control_fd < 0)
		return m->control_fd;
	m->conn.one_file = true;
	m->tables_at = max_size;
	m->capacity = PP_TAIL_TABLES;
	err = pp_file_resize(m->control_fd, max_size + PP_TAIL_TABLES);
	if (!err && fcntl(m->control_fd, F_ADD_SEALS,
			  F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		err = -errno;
	return err;
}

static uint64_t capacity_for(const struct pp_memfd *m, uint64_t max_size)
{
	if (m->conn.wants_keys)
		return pp_min(TABLES_MIN + CACHE_TABLES_PER_BYTE * max_size,
			      PP_CACHE_CONTROL_MAX);
	return pp_min(TABLES_MIN + TABLES_PER_BYTE * max_size, PP_CONTROL_MAX);
}

static int make_two_files(struct pp_memfd *m, uint64_t id,
			  const struct pinpool_ioc_create *made)
{
	unsigned int flags = 0;

	if (made->backing == PINPOOL_BACKING_HUGETLB)
		flags = MFD_HUGETLB | made->page_shift << MFD_HUGE_SHIFT;
	m->control_fd = pp_proc_create(id, true, 0);
	if (m->control_fd < 0)
		return m->control_fd;
	m->data_fd = pp_proc_create(id, false, flags);
	m->tables_at = 0;
	m->capacity = capacity_for(m, made->max_size);
	return m->data_fd < 0 ? m->data_fd : 0;
}

static int make_files(struct pp_memfd *m, uint64_t id,
		      const struct pinpool_ioc_create *made)
{
	int err = m->conn.wants_one_file && fits_one_file(made) ?
			  make_one_file(m, id, made->max_size) :
			  make_two_files(m, id, made);

	return err ?: pp_memfd_take_files(m) ?: pp_control_init(m);
}

static void fill_header(struct pp_control *ctl, const struct randoms *randoms,
			const struct pinpool_ioc_create *made)
{
	ctl->id = randoms->id;
	ctl->salt = randoms->salt;
	ctl->created_ns = pp_now();
	ctl->pid_namespace = pp_proc_pid_namespace();
	ctl->uid = geteuid();
	memcpy(ctl->secret_ro, randoms->secret_ro, PINPOOL_SECRET_SIZE);
	memcpy(ctl->secret_rw, randoms->secret_rw, PINPOOL_SECRET_SIZE);
	ctl->made = (struct pp_made){
		.max_size = made->max_size,
		.grace_ms = made->grace_ms,
		.trim_ms = made->trim_ms,
		.trim_keep = made->trim_keep,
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
		err = pp_member_enter(m, made.flags & PINPOOL_CREATE_FOLLOW ?
						 PINPOOL_JOIN_FOLLOW :
						 0);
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
	struct {
		uint64_t magic, id, capacity;
	} head = { 0 };
	struct stat st;
	int err;

	static_assert(offsetof(struct pp_control, capacity) ==
			      offsetof(__typeof__(head), capacity),
		      "that is how the header starts");
	m->conn.one_file = pp_proc_is_one_file(m->control_fd);
	if (m->conn.one_file && m->data_fd != m->control_fd)
		close(m->data_fd);
	if (fstat(m->control_fd, &st))
		return -errno;
	m->tables_at = m->conn.one_file ?
			       pp_excess(st.st_size, PP_TAIL_TABLES) :
			       0;
	if (pread(m->control_fd, &head, sizeof(head), (off_t)m->tables_at) < 0)
		return -errno;
	if (!head.magic)
		return -ESTALE;
	/*
	 * A privileged observer must not trust tables that another user wrote.
	 */
	if (m->observer && st.st_uid != geteuid())
		return -EACCES;
	if (head.magic != PP_CONTROL_MAGIC ||
	    st.st_size < (off_t)sizeof(*m->ctl))
		return -EPROTO;
	m->capacity = pp_min(pp_max(head.capacity, PP_TAIL_TABLES),
			     PP_CACHE_CONTROL_MAX);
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
