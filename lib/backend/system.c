// SPDX-License-Identifier: MIT
/* What the host and its default back end have to offer. */
#include <stdio.h>

#include "backend/conn.h"
#include "base/args.h"
#include "base/room.h"
#include "base/util.h"

int pinpool_get_system(struct pinpool_system *system)
{
	struct pinpool_system found = { 0 };
	struct pinpool_ioc_info info;
	const char *reason = "";
	struct pp_conn *conn = NULL;
	int err;

	err = pp_backend_open_default(&conn, &reason);
	if (err)
		return err;
	found.backend = conn->backend->id;
	err = pp_conn_info(conn, &info);
	pp_conn_close(conn);
	if (err)
		return err;

	found.thp = info.thp_shift != 0;
	found.hugetlb_sizes = info.hugetlb_shifts;
	found.free_bytes = info.free_bytes;
	if (!(info.features & PINPOOL_FEATURE_ROOM))
		found.free_bytes = pp_room_bytes(PP_ORDINARY, info.free_bytes);
	found.bytes = info.bytes;
	found.max_bytes = info.max_bytes;
	found.user_bytes = info.user_bytes;
	found.max_user_bytes = info.max_user_bytes;
	found.persistent_bytes = info.persistent_bytes;
	found.max_persistent_bytes = info.max_persistent_bytes;
	snprintf(found.reason, sizeof(found.reason), "%s", reason);
	return pp_sized_store(system, &found, sizeof(found), __func__);
}
