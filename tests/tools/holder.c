// SPDX-License-Identifier: MIT
/*
 * Something for the tools to look at: a member of one pool that obeys lines of
 * "COMMAND NUMBER NUMBER TEXT" and answers each with a line. TEXT is in hex,
 * so that it can hold any byte.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <pinpool.h>
#include <pinpool/coord.h>
#include <pinpool/named.h>

#include "base/ticket.h"
#include "base/util.h"

#define BUFFERS_MAX 100000

static struct pinpool *pool;
static struct pinpool_buf *bufs[BUFFERS_MAX];
static size_t count;

static uint64_t first, second;
static char text[4096];

static void need(bool worked)
{
	if (worked)
		return;
	printf("error: %s\n", pinpool_last_error());
	exit(EXIT_FAILURE);
}

static void use(struct pinpool *joined)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	pool = joined;
	need(pool && !pinpool_get_stats(pool, &stats));
	printf("%" PRIu64 " %" PRIu64, stats.id, stats.member);
}

/* The text form, then the secret and the key that it holds. */
static void print_ticket(const struct pinpool_ticket *ticket)
{
	struct pp_ticket fields;
	size_t i;

	need(pinpool_ticket_format(ticket, text, sizeof(text)) >= 0);
	need(!pp_ticket_decode(ticket, &fields));
	printf("%s ", text);
	for (i = 0; i < sizeof(fields.secret); i++)
		printf("%02x", fields.secret[i]);
	printf(" %" PRIu64, fields.key);
}

static void do_create(void)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.size = first,
		.pages = second,
		.grace_ms = 600000,
		.title = text,
	};

	use(pinpool_create(&opts));
}

static void do_open(void)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = first ? PINPOOL_CREATE : 0,
		.size = first,
		.max_size = second,
	};

	use(pinpool_open(text, &opts));
}

static void do_join(void)
{
	struct pinpool_ticket ticket;

	need(!pinpool_ticket_parse(text, &ticket));
	use(pinpool_join(&ticket, NULL));
}

static void do_load(void)
{
	struct pinpool_buf *copy = pinpool_load(text, NULL);

	need(copy);
	use(pinpool_pool_of(copy));
	printf(" %.8s", (const char *)pinpool_data(copy));
}

static void do_invite(void)
{
	struct pinpool_ticket ticket;

	need(!pinpool_invite(pool, first ? PINPOOL_READ_ONLY : 0, &ticket));
	print_ticket(&ticket);
}

static void do_alloc(void)
{
	do {
		need(count < BUFFERS_MAX);
		bufs[count] = pinpool_alloc(pool, first);
		need(bufs[count++]);
	} while (second-- > 1);
	printf("%" PRIu64, pinpool_id(bufs[count - 1]));
}

static void do_hold(void)
{
	bufs[count] = pinpool_hold(pool, first, 0);
	need(bufs[count++]);
}

static void do_release(void)
{
	pinpool_release(bufs[first]);
}

static void do_label(void)
{
	need(!pinpool_label(bufs[count - 1], text, 0));
}

static void do_send(void)
{
	struct pinpool_ticket ticket;

	need(!pinpool_send_many(&bufs[--count], 1, first, 0, &ticket));
	print_ticket(&ticket);
}

static void do_lock(void)
{
	need(!pinpool_lock(pool, first, PINPOOL_FOREVER, NULL));
}

static void do_heartbeat(void)
{
	need(!pinpool_heartbeat(pool));
}

static void do_rename(void)
{
	prctl(PR_SET_NAME, text);
}

/* The child only sits on what it inherited, until the commands end. */
static void do_fork(void)
{
	pid_t child = fork();

	if (!child) {
		while (read(STDIN_FILENO, text, 1) > 0)
			continue;
		_exit(EXIT_SUCCESS);
	}
	printf("%d", child);
}

static const struct {
	const char *name;
	void (*run)(void);
} commands[] = {
	{ "create", do_create }, { "open", do_open },
	{ "join", do_join },	 { "load", do_load },
	{ "invite", do_invite }, { "alloc", do_alloc },
	{ "hold", do_hold },	 { "release", do_release },
	{ "label", do_label },	 { "send", do_send },
	{ "lock", do_lock },	 { "heartbeat", do_heartbeat },
	{ "rename", do_rename }, { "fork", do_fork },
};

static void parse_arguments(char *at)
{
	size_t len = 0;

	first = strtoull(at, &at, 10);
	second = strtoull(at, &at, 10);
	for (at++; at[0] && at[1]; at += 2)
		text[len++] = (char)strtoul((char[]){ at[0], at[1], 0 }, NULL,
					    16);
	text[len] = '\0';
}

int main(void)
{
	char line[2 * sizeof(text)];

	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *name = strsep(&rest, " ");
		size_t i = 0;

		while (strcmp(name, commands[i].name) != 0)
			need(++i < PP_ARRAY_SIZE(commands));
		parse_arguments(rest);
		commands[i].run();
		putchar('\n');
		fflush(stdout);
	}
	return EXIT_SUCCESS;
}
