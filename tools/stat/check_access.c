// SPDX-License-Identifier: MIT
/* May this user open the device, and name pools? */
#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "host.h"
#include "records.h"
#include "text.h"

#define GROUP "pinpool"
#define NAMES_DIR "/run/pinpool"

/* What a remedy that names the group has to do first. */
static const char *make_group(void)
{
	if (getgrnam(GROUP))
		return "";
	return geteuid() ? "sudo groupadd --system " GROUP " && " :
			   "groupadd --system " GROUP " && ";
}

/* Returns whether its group and mode are those of a working set-up. */
static bool check_device(struct checkup *checkup, struct stat *node)
{
	unsigned int mode;

	checkup->check = "device";
	if (stat(DEVICE_PATH, node) || !S_ISCHR(node->st_mode)) {
		const char *number = READ_LINE("/sys/class/misc/pinpool/dev");
		const char *minor = strchr(number, ':');

		remedy(checkup,
		       "%smknod -m 660 " DEVICE_PATH
		       " c 10 %s && %schgrp " GROUP " " DEVICE_PATH
		       "  # a container needs --device " DEVICE_PATH,
		       sudo(), minor ? minor + 1 : "MINOR", sudo());
		finding(checkup, VERDICT_FAIL,
			"the module is loaded, but " DEVICE_PATH
			" is not here");
		return false;
	}
	mode = node->st_mode & 0777;
	remedy(checkup,
	       "%s%schgrp " GROUP " " DEVICE_PATH " && %schmod 660 " DEVICE_PATH
	       "  # pinpool's udev rule does so at boot",
	       make_group(), sudo(), sudo());
	if (mode & 0007) {
		finding(checkup, VERDICT_WARN,
			DEVICE_PATH " has mode %04o: any user can pin memory",
			mode);
		return true;
	}
	if (!node->st_gid || (mode & 0060) != 0060) {
		finding(checkup,
			access(DEVICE_PATH, R_OK | W_OK) ? VERDICT_FAIL :
							   VERDICT_WARN,
			DEVICE_PATH " is open to no group but root's");
		return false;
	}
	finding(checkup, VERDICT_OK, DEVICE_PATH ", mode %04o", mode);
	return true;
}

static bool is_listed(const struct group *group, const char *user)
{
	char *const *member;

	for (member = group->gr_mem; *member; member++)
		if (!strcmp(*member, user))
			return true;
	return false;
}

static void explain_group(struct checkup *checkup, gid_t gid)
{
	char *user = shell_word(user_name(geteuid())), *name;
	const struct group *group = getgrgid(gid);

	name = group ? shell_word(group->gr_name) : format("%u", gid);
	if (group && is_listed(group, user_name(geteuid()))) {
		remedy(checkup, "newgrp %s  # or log in again", name);
		finding(checkup, VERDICT_FAIL,
			"%s was added to the group %s after logging in", user,
			name);
	} else {
		remedy(checkup,
		       "%susermod --append --groups %s %s  # then log in again",
		       sudo(), name, user);
		finding(checkup, VERDICT_FAIL, "%s is not in the group %s",
			user, name);
	}
	free(name);
	free(user);
}

static void check_group(struct checkup *checkup, gid_t gid)
{
	struct pinpool_ioc_info info;
	struct pp_conn *conn = open_device(&info);
	int error = errno;

	checkup->check = "group";
	if (conn) {
		pp_conn_close(conn);
		finding(checkup, VERDICT_OK, "%s can use the device",
			user_name(geteuid()));
	} else if (error == EACCES && geteuid() && !group_member(gid)) {
		explain_group(checkup, gid);
	} else {
		remedy(checkup,
		       "docker run --device " DEVICE_PATH
		       " ...  # in a systemd unit: DeviceAllow=" DEVICE_PATH);
		finding(checkup, VERDICT_FAIL,
			"the mode allows it, but the device cannot be used: %s",
			strerror(error));
	}
}

static void check_names(struct checkup *checkup)
{
	struct stat dir;

	checkup->check = "names";
	remedy(checkup,
	       "%s%sinstall -d -m 3775 -o root -g " GROUP " " NAMES_DIR,
	       make_group(), sudo());
	if (stat(NAMES_DIR, &dir))
		finding(checkup, VERDICT_WARN,
			NAMES_DIR " is missing, so users cannot share names");
	else if (!(dir.st_mode & 0020) || !dir.st_gid)
		finding(checkup, VERDICT_WARN,
			"only root can name pools in " NAMES_DIR);
	else
		finding(checkup, VERDICT_OK, NAMES_DIR);
}

void check_access(struct checkup *checkup)
{
	struct stat node;

	if (!module_is_loaded())
		return;
	if (check_device(checkup, &node))
		check_group(checkup, node.st_gid);
	check_names(checkup);
}
