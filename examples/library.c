// SPDX-License-Identifier: MIT
/*
 * One process fills a buffer and sends it; another claims it and reads it.
 *
 *   cc library.c $(pkg-config --cflags --libs pinpool)
 */
#include <err.h>
#include <pinpool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int consume(int from)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;

	if (read(from, &ticket, sizeof(ticket)) != sizeof(ticket))
		errx(1, "no ticket came");
	/* The first claim joins and maps the pool. Add PINPOOL_CUDA for a GPU. */
	buf = pinpool_claim(&ticket, 0);
	if (!buf)
		errx(1, "%s", pinpool_last_error());
	printf("claimed %zu bytes: %s\n", pinpool_size(buf),
	       (const char *)pinpool_data(buf));
	pinpool_release(buf);
	return 0;
}

int main(void)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.size = 4 << 20,
		.max_size = 1 << 30,
		.title = "example",
	};
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct pinpool *pool;
	int fds[2], status;
	pid_t consumer;

	if (pipe(fds))
		err(1, "pipe");
	consumer = fork();
	if (consumer < 0)
		err(1, "fork");
	close(fds[consumer ? 0 : 1]);
	if (!consumer)
		return consume(fds[0]);

	pool = pinpool_create(&opts);
	buf = pool ? pinpool_alloc(pool, 1 << 20) : NULL;
	if (!buf)
		errx(1, "%s", pinpool_last_error());
	snprintf(pinpool_data(buf), pinpool_size(buf),
		 "hello from the producer");

	/* The reference moves into the ticket, and the handle is gone. */
	if (pinpool_send(buf, &ticket))
		errx(1, "%s", pinpool_last_error());
	if (write(fds[1], &ticket, sizeof(ticket)) != sizeof(ticket))
		err(1, "write");

	if (waitpid(consumer, &status, 0) < 0)
		err(1, "waitpid");
	pinpool_close(pool);
	return status != 0;
}
