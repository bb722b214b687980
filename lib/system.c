// SPDX-License-Identifier: MIT
/* The choice of a back end, and what it has to offer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cgroup.h"
#include "internal.h"

const char *pinpool_version(void)
{
	return PINPOOL_BUILD_VERSION;
}

static bool is_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	text = pp_skip_space(text);
	return !strncasecmp(text, word, length) &&
	       !*pp_skip_space(text + length);
}

/* An enum pinpool_backend, or a negative errno. */
static int backend_from_environment(void)
{
	const char *text = secure_getenv("PINPOOL_BACKEND");

	if (!text || is_word(text, "") || is_word(text, "auto"))
		return PINPOOL_BACKEND_AUTO;
	if (is_word(text, "module"))
		return PINPOOL_BACKEND_MODULE;
	if (is_word(text, "memfd"))
		return PINPOOL_BACKEND_MEMFD;
	return pp_fail(EINVAL,
		       "PINPOOL_BACKEND is %s; set it to module, memfd or auto",
		       PP_QUOTE(text));
}

static int open_named(int id, struct pp_conn **conn)
{
	if (id == PINPOOL_BACKEND_MODULE)
		return pp_module_backend.open(conn);
	return pp_memfd_backend.open(conn);
}

static int open_default(struct pp_conn **conn, const char **reason)
{
	int id = backend_from_environment();
	struct pp_error before;
	int err;

	if (id < 0)
		return id;
	if (id != PINPOOL_BACKEND_AUTO) {
		*reason =
			id == PINPOOL_BACKEND_MEMFD ?
				"PINPOOL_BACKEND asks for memfd; unset it to use the module where it is present" :
				"PINPOOL_BACKEND asks for the module; unset it to fall back to memfd where it is absent";
		return open_named(id, conn);
	}
	*reason =
		"/dev/pinpool is present; set PINPOOL_BACKEND=memfd to do without it";
	pp_error_save(&before);
	err = open_named(PINPOOL_BACKEND_MODULE, conn);
	if (!err)
		return 0;
	/* A passing trouble, such as EMFILE, must not change the back end. */
	*reason = pp_module_trouble(err);
	if (!*reason)
		return err;
	pp_error_restore(&before);
	return open_named(PINPOOL_BACKEND_MEMFD, conn);
}

int pp_backend_open(enum pinpool_backend id, struct pp_conn **conn)
{
	const char *reason;

	if (id == PINPOOL_BACKEND_AUTO)
		return open_default(conn, &reason);
	return open_named(id, conn);
}

int pp_conn_info(struct pp_conn *conn, struct pinpool_ioc_info *info)
{
	int err;

	*info = (struct pinpool_ioc_info){ .size = sizeof(*info) };
	err = conn->backend->call(conn, PINPOOL_IOC_INFO, info);
	return err ? pp_fail_call(err, "ask what the back end offers") : 0;
}

int pinpool_get_system(struct pinpool_system *system)
{
	struct pinpool_system found = { 0 };
	struct pinpool_ioc_info info;
	const char *reason = "";
	struct pp_conn *conn = NULL;
	int err;

	err = open_default(&conn, &reason);
	if (err)
		return err;
	found.backend = conn->backend->id;
	err = pp_conn_info(conn, &info);
	conn->backend->close(conn);
	if (err) {
		errno = -err;
		return err;
	}

	found.thp = info.thp_shift != 0;
	found.hugetlb_sizes = info.hugetlb_shifts;
	found.free_bytes = pp_min(info.free_bytes, pp_cgroup_headroom(NULL));
	if (info.features & PINPOOL_FEATURE_LIMITS) {
		found.bytes = info.bytes;
		found.max_bytes = info.max_bytes;
		found.user_bytes = info.user_bytes;
		found.max_user_bytes = info.max_user_bytes;
		found.persistent_bytes = info.persistent_bytes;
		found.max_persistent_bytes = info.max_persistent_bytes;
	} else {
		found.max_bytes = UINT64_MAX;
		found.max_user_bytes = UINT64_MAX;
		found.max_persistent_bytes = UINT64_MAX;
	}
	snprintf(found.reason, sizeof(found.reason), "%s", reason);
	return pp_sized_store(system, &found, sizeof(found), __func__);
}
