// SPDX-License-Identifier: MIT
/* keep: the sockets of a keeper, and the loop that serves them. */
#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <pinpool/rpc.h>

#include "keep.h"

#define REVIEW_MS 1000
/* A search of /proc is costly, so one that failed is repeated less often. */
#define SEARCH_AGAIN_MS 10000
#define NAME_MAX_KEPT (PINPOOL_NAME_MAX - (int)strlen(PP_KEEP_SUFFIX))

/* Any user may connect. The request must then prove its right; see kept.c. */
#define SOCKET_MODE 0666

/* One socket: that of a name, or that of the copies of files. */
struct post {
	struct pp_name name; /* for copies, only its folder matters */
	bool for_copies;
	struct pinpool_server *server; /* NULL while it cannot be opened */
	int trouble; /* the last one that was reported */
	uint64_t next_search_ms;
};

struct keeper {
	const struct request *request;
	uint64_t keep_ms; /* for a named pool that is not yet persistent */
	struct post *posts;
	int count;
};

static bool open_post(struct post *post)
{
	char *daemon = format("%s" PP_KEEP_SUFFIX, post->name.path);

	post->server = pinpool_serve(daemon, SOCKET_MODE);
	free(daemon);
	return post->server;
}

/* A cleaner of temporary files may have deleted it. */
static bool has_socket(const struct post *post)
{
	char *path = format("%s" PP_KEEP_SOCKET, post->name.path);
	bool exists = !access(path, F_OK);

	free(path);
	return exists;
}

/* A member in another container offers its pool, so this is no fatal error. */
static void warn(const struct pp_name *name, int err)
{
	const char *cause = strerror(-err);

	if (err == -EHOSTUNREACH)
		cause = "its members cannot be seen from here; waiting for one to offer it";
	else if (err == -EXDEV)
		cause = "it is on the module, which needs no keeper; use pinpool-ctl create";
	else if (err == -EPROTO)
		cause = "it was made by another version of libpinpool";
	else if (err == -EPERM)
		cause = "it belongs to another user; run this as that user or as root";
	complain("warning: cannot keep the pool of %s yet: %s", name->path,
		 cause);
}

static void take_over_copies(const struct keeper *keeper,
			     const struct post *post)
{
	const struct dirent *entry;
	struct pp_name name;
	DIR *folder;
	int err;

	pp_name_sibling(&name, &post->name, "", "");
	folder = opendir(name.path);
	while (folder && (entry = readdir(folder))) {
		if (!pp_name_is_copy(entry->d_name) ||
		    pp_name_sibling(&name, &post->name, entry->d_name, ""))
			continue;
		err = kept_take_over(keeper->request, &name, 0);
		if (err == -EHOSTUNREACH)
			warn(&name, err);
	}
	if (folder)
		closedir(folder);
}

static void take_over(const struct keeper *keeper, struct post *post)
{
	int err;

	if (post->server && !has_socket(post)) {
		pinpool_server_close(post->server);
		post->server = NULL;
	}
	if (!post->server && open_post(post) && post->for_copies)
		take_over_copies(keeper, post);
	if (!post->server || post->for_copies ||
	    now_ms() < post->next_search_ms)
		return;
	err = kept_take_over(keeper->request, &post->name, keeper->keep_ms);
	if (err && err != -ESTALE && err != post->trouble)
		warn(&post->name, err);
	if (err == -EHOSTUNREACH)
		post->next_search_ms = now_ms() + SEARCH_AGAIN_MS;
	post->trouble = err;
}

static void review(const struct keeper *keeper)
{
	int i;

	kept_review(keeper->request);
	for (i = 0; i < keeper->count; i++)
		take_over(keeper, &keeper->posts[i]);
}

static int accept_pool(const struct keeper *keeper, const struct post *post,
		       const char *base, const struct pp_ticket *ticket,
		       int parcel)
{
	struct pp_name copy;

	if (!post->for_copies)
		return kept_accept(keeper->request, &post->name,
				   keeper->keep_ms, ticket, parcel);
	if (pp_name_is_copy(base) && !strchr(base, '/') &&
	    !pp_name_sibling(&copy, &post->name, base, ""))
		return kept_accept(keeper->request, &copy, 0, ticket, parcel);
	close(parcel);
	return -EINVAL;
}

/*
 * Returns 0 or a negative errno. *@parcel is that of the request, and becomes that
 * of the reply. Either may be -1.
 */
static int obey(const struct keeper *keeper, const struct post *post,
		const struct pp_keep_request *order, uid_t uid, int *parcel)
{
	int given = *parcel, ret;
	struct pp_ticket ticket;

	*parcel = -1;
	ret = pp_ticket_decode(&order->ticket, &ticket);
	if (!ret && order->verb == PP_KEEP_PUT && given >= 0)
		return accept_pool(keeper, post, order->name, &ticket, given);
	if (given >= 0)
		close(given);
	if (order->verb == PP_KEEP_PING)
		return !geteuid() || uid == geteuid() ? 0 : -EPERM;
	if (!ret && order->verb == PP_KEEP_DROP)
		return kept_drop(keeper->request, &ticket, uid);
	if (ret || order->verb != PP_KEEP_GET)
		return -EPROTO;
	ret = kept_hand_out(&ticket, uid);
	if (ret < 0)
		return ret;
	*parcel = ret;
	return 0;
}

static void answer(const struct keeper *keeper, const struct post *post)
{
	struct pp_keep_request order = { 0 };
	struct pinpool_request *request;
	int parcel = -1;
	int32_t result;
	struct pinpool_message message = {
		.sz = sizeof(message),
		.data = &order,
		.len = sizeof(order),
		.fd = &parcel,
	};

	request = pinpool_receive(post->server, 0, &message);
	if (!request)
		return;
	order.name[sizeof(order.name) - 1] = '\0';
	result = obey(keeper, post, &order, message.uid, &parcel);
	message.data = &result;
	message.len = sizeof(result);
	pinpool_reply(request, &message);
	if (parcel >= 0)
		close(parcel);
}

/* Serves until @signals is readable. */
static void serve(const struct keeper *keeper, int signals)
{
	struct pollfd *fds = must(calloc(keeper->count + 1, sizeof(*fds)));
	uint64_t next_review = now_ms() + REVIEW_MS;
	const struct post *posts = keeper->posts;
	int i;

	fds[keeper->count] = (struct pollfd){ signals, POLLIN, 0 };
	while (!fds[keeper->count].revents) {
		if (now_ms() >= next_review) {
			review(keeper);
			next_review = now_ms() + REVIEW_MS;
		}
		for (i = 0; i < keeper->count; i++)
			fds[i] = (struct pollfd){
				posts[i].server ?
					pinpool_server_fd(posts[i].server) :
					-1,
				POLLIN, 0
			};
		poll(fds, keeper->count + 1,
		     (int)pp_excess(next_review, now_ms()));
		for (i = 0; i < keeper->count; i++)
			if (fds[i].revents)
				answer(keeper, &posts[i]);
	}
	free(fds);
}

static void open_name(struct post *post, const char *text)
{
	int err;

	if (pp_name_locate(&post->name, text, ""))
		die("%s", pinpool_last_error());
	if (strlen(post->name.path + post->name.base) > NAME_MAX_KEPT)
		die("cannot keep %s: a kept name has at most %d bytes", text,
		    NAME_MAX_KEPT);
	err = kept_look(&post->name);
	if (err == -EBADMSG)
		die("%s; to keep a file in memory, run pinpool-ctl keep and then pinpool-ctl preload FILE",
		    pinpool_last_error());
	if (err == -ESTALE)
		pp_name_move_on(&post->name);
	if (open_post(post))
		return;
	if (errno == EADDRINUSE)
		die("%s already has a keeper; stop that one first",
		    post->name.path);
	die("%s", pinpool_last_error());
}

/*
 * Of several keepers in one folder, the first takes the copies, and the others
 * stand by. Returns false if the folder cannot be used.
 */
static bool open_copies(const struct keeper *keeper, struct post *post)
{
	char *base = format(PP_KEEP_COPIES, geteuid());
	bool usable = !pp_name_locate_hidden(&post->name, base) &&
		      (open_post(post) || errno == EADDRINUSE);

	free(base);
	post->for_copies = true;
	if (!usable)
		complain("cannot keep copies of files: %s",
			 pinpool_last_error());
	else if (post->server)
		take_over_copies(keeper, post);
	return usable;
}

/* Implements Type=notify, as sd_notify(3) describes it. */
static void tell_systemd_ready(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t len = path ? strlen(path) : 0;
	int fd;

	if (!len || len > sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);
	if (*path == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return;
	sendto(fd, "READY=1", strlen("READY=1"), 0, (struct sockaddr *)&address,
	       offsetof(struct sockaddr_un, sun_path) + len);
	close(fd);
}

/* Returns a descriptor that becomes readable when the keeper should stop. */
static int prepare_process(void)
{
	struct rlimit files;
	sigset_t stop;
	int fd;

	/* Each pool takes three descriptors. */
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	/* Losing the reader of its log must not cost the pools. */
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);
	fd = signalfd(-1, &stop, SFD_CLOEXEC);
	if (fd < 0)
		die("cannot wait for signals: %m");
	return fd;
}

int run_keep(struct request *request)
{
	struct keeper keeper = {
		.request = request,
		.keep_ms = request->opts.idle_limit_ms ?: PP_KEEP_FOR_EVER,
		.posts = must(calloc(request->count + 1, sizeof(struct post))),
	};
	struct pinpool *made = NULL;
	int signals, i;

	if (request->makes_pool && request->count != 1)
		die_usage("to make a pool, keep needs exactly one NAME");
	if (request->makes_pool)
		check_sizes(request, "to make a pool, keep");
	for (i = 0; i < request->count; i++)
		if ((request->opts.flags & PINPOOL_EVICTABLE) &&
		    strchr(request->operands[i], '/'))
			die_usage("--evictable needs names without a slash");
	pp_is_keeper = true;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (; keeper.count < request->count; keeper.count++)
		open_name(&keeper.posts[keeper.count],
			  request->operands[keeper.count]);
	if (request->makes_pool && kept_look(&keeper.posts[0].name)) {
		unsigned int flags = request->opts.flags;

		/* The pool becomes persistent only when it is taken over. */
		request->opts.backend = PINPOOL_BACKEND_MEMFD;
		request->opts.idle_limit_ms = 0;
		request->opts.flags &= ~PINPOOL_EVICTABLE;
		made = provide_pool(request);
		request->opts.flags = flags;
	}

	signals = prepare_process();
	keeper.count += open_copies(&keeper, &keeper.posts[keeper.count]);
	if (keeper.count) {
		review(&keeper);
		pinpool_close(made);
		tell(request, "ready");
		tell_systemd_ready();
		serve(&keeper, signals);
	}
	for (i = 0; i < keeper.count; i++)
		pinpool_server_close(keeper.posts[i].server);
	free(keeper.posts);
	return keeper.count ? EXIT_SUCCESS : EXIT_FAILURE;
}
