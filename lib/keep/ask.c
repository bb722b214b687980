// SPDX-License-Identifier: MIT
/* Finding a keeper's socket, and making one request on it. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "keep/keep.h"
#include "rpc/rpc.h"

/* It applies to each socket, and a keeper has several. */
#define SEARCH_TIMEOUT_NS (2 * PP_NS_PER_S)

struct errand {
	struct pp_keep_request request;
	struct pp_memfd_files *files;
	uid_t owner; /* is trusted, as are the caller and root */
	uint64_t timeout_ns;
};

bool pp_is_keeper;

/* A request has the pool's secret in it, so a stranger must not get one. */
static bool is_trusted(const struct errand *errand, uid_t uid)
{
	return !uid || uid == geteuid() || uid == errand->owner;
}

static int send_request(int fd, struct errand *errand)
{
	int parcel = -1, err;
	const struct pinpool_message message = {
		.data = &errand->request,
		.len = sizeof(errand->request),
		.fd = &parcel,
	};

	if (errand->request.verb == PP_KEEP_PUT) {
		parcel = pp_parcel_wrap(errand->files);
		if (parcel < 0)
			return parcel;
	}
	err = pp_rpc_send(fd, &message, 0);
	if (parcel >= 0)
		close(parcel);
	return err;
}

static int receive_reply(int fd, const struct errand *errand, uint64_t deadline)
{
	int32_t result = -EPROTO;
	int parcel = -1, err;
	struct pinpool_message message = {
		.data = &result,
		.len = sizeof(result),
		.fd = &parcel,
	};

	/* The wait is short, so a signal need not end it. */
	do {
		err = pp_rpc_wait(fd, deadline);
	} while (err == -EINTR);
	if (!err)
		err = pp_rpc_receive(fd, &message, MSG_DONTWAIT);
	if (!err && result)
		err = pp_negative(result);
	if (!err && errand->request.verb == PP_KEEP_GET)
		return pp_parcel_open(parcel, errand->files);
	if (parcel >= 0)
		close(parcel);
	return err;
}

static int call(const struct pp_name *socket, struct errand *errand)
{
	uint64_t deadline = pp_now() + errand->timeout_ns;
	struct pp_clofork *link;
	struct ucred keeper;
	struct stat st;
	int err;

	if (pp_is_keeper || lstat(socket->path, &st) ||
	    !is_trusted(errand, st.st_uid))
		return -ECONNREFUSED;
	link = pp_rpc_connect(socket, PP_NAME_ANYONES, deadline);
	if (!link)
		return -errno;
	/* The socket may have been replaced since lstat(). */
	err = pp_rpc_peer(link->fd, &keeper);
	if (!err && !is_trusted(errand, keeper.uid))
		err = -ECONNREFUSED;
	if (!err)
		err = send_request(link->fd, errand);
	if (!err)
		err = receive_reply(link->fd, errand, deadline);
	pp_clofork_close(link);
	/* A keeper that died just now is the same as none. */
	return err == -EPIPE || err == -ECONNRESET ? -ECONNREFUSED : err;
}

static int call_beside(const struct pp_name *name, const char *base,
		       struct errand *errand)
{
	struct pp_name socket;

	if (pp_name_sibling(&socket, name, base, PP_KEEP_SOCKET))
		return -ECONNREFUSED;
	return call(&socket, errand);
}

static int call_for_copies(const struct pp_name *name, uid_t uid,
			   struct errand *errand)
{
	char base[32];

	snprintf(base, sizeof(base), PP_KEEP_COPIES, uid);
	return call_beside(name, base, errand);
}

int pp_keep_ask(const struct pp_name *name, enum pp_keep_verb verb,
		const struct pp_ticket *ticket, struct pp_memfd_files *files,
		uint64_t timeout_ns)
{
	const char *base = name->path + name->base;
	struct errand errand = {
		.request.verb = verb,
		.files = files,
		.owner = name->st.st_uid,
		.timeout_ns = timeout_ns,
	};
	int err, roots;

	if (ticket)
		pp_ticket_encode(ticket, &errand.request.ticket);
	snprintf(errand.request.name, sizeof(errand.request.name), "%.*s",
		 NAME_MAX, base);
	if (!pp_name_is_copy(base))
		return call_beside(name, base, &errand);

	/* Root's keeper holds the copies of users who have none of their own. */
	err = call_for_copies(name, errand.owner, &errand);
	if (!errand.owner || (err != -ECONNREFUSED && err != -ESTALE))
		return err;
	roots = call_for_copies(name, 0, &errand);
	return roots == -ECONNREFUSED ? err : roots;
}

/* @err is the result of the search so far, and the new result is returned. */
static int search_folder(const struct pp_name *folder, struct errand *errand,
			 int err)
{
	DIR *dir = opendir(folder->path);
	const struct dirent *entry;
	struct pp_name socket;
	int answer;

	if (!dir)
		return err;
	while (err && (entry = readdir(dir))) {
		if (fnmatch("*" PP_KEEP_SOCKET, entry->d_name, 0) ||
		    pp_name_sibling(&socket, folder, entry->d_name, ""))
			continue;
		answer = call(&socket, errand);
		if (!answer || answer == -ETIMEDOUT)
			err = answer;
	}
	closedir(dir);
	return err;
}

int pp_keep_search(const struct pp_ticket *ticket, struct pp_memfd_files *files)
{
	struct errand errand = {
		.request.verb = PP_KEEP_GET,
		.files = files,
		.timeout_ns = SEARCH_TIMEOUT_NS,
	};
	int place, err = -ESTALE;
	struct pp_name folder;

	pp_ticket_encode(ticket, &errand.request.ticket);
	for (place = 0; err && place < PP_NAME_PLACES; place++)
		if (pp_name_folder(&folder, place))
			err = search_folder(&folder, &errand, err);
	return err;
}

const char *pp_keep_trouble(char *out, const struct pp_name *name, int err)
{
	const size_t size = PP_ERROR_SIZE / 2;

	if (err == -ECONNREFUSED && pp_name_is_copy(name->path + name->base))
		return "run pinpool-ctl keep, as this user or as root, on the same folder of names";
	if (err == -ESTALE)
		return "its keeper does not have it yet; open the name again in a process that has the pool, or restart the keeper where it sees one";
	if (err == -ETIMEDOUT)
		return "its keeper does not answer; resume or restart pinpool-ctl keep";
	if (err == -EPROTO)
		return "its keeper is of another version of pinpool; run the pinpool-ctl that belongs to this library";
	if (err == -EPERM)
		return "its keeper runs as another user; run pinpool-ctl keep as the name's owner or as root";
	if (err == -EMFILE)
		return "its keeper or this process is out of descriptors; raise ulimit -n";
	errno = -err;
	if (err == -ECONNREFUSED)
		snprintf(out, size, "run pinpool-ctl keep %s", name->shown);
	else
		snprintf(out, size, "the call to its keeper failed: %m");
	return out;
}
