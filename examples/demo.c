// SPDX-License-Identifier: MIT
/*
 * What "make demo" runs: a file is streamed through a pool to two consumers, of
 * which one is killed while it holds buffers, and the pool loses nothing.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pinpool.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1 << 20)
#define POOL_SIZE (32 * MIB)
#define PIECE_SIZE MIB
#define HOARD 8
#define PATIENCE_MS 60000

struct consumer {
	pid_t pid;
	int link;
};

/* The checksum of cksum(1), so that anybody can check it. */
struct checksum {
	uint32_t crc;
	uint64_t length;
};

static uint32_t crc_table[256];

static void make_crc_table(void)
{
	uint32_t i, bit;

	for (i = 0; i < 256; i++) {
		uint32_t crc = i << 24;

		for (bit = 0; bit < 8; bit++)
			crc = crc << 1 ^ (crc >> 31 ? 0x04c11db7 : 0);
		crc_table[i] = crc;
	}
}

static uint32_t crc_step(uint32_t crc, unsigned char byte)
{
	return crc << 8 ^ crc_table[crc >> 24 ^ byte];
}

static void add_bytes(struct checksum *sum, const unsigned char *bytes,
		      size_t count)
{
	uint32_t crc = sum->crc;

	sum->length += count;
	while (count--)
		crc = crc_step(crc, *bytes++);
	sum->crc = crc;
}

static uint32_t finish(struct checksum sum)
{
	for (; sum.length; sum.length >>= 8)
		sum.crc = crc_step(sum.crc, sum.length & 0xff);
	return ~sum.crc;
}

static void check(bool worked)
{
	if (!worked)
		errx(1, "%s", pinpool_last_error());
}

static void tell(int link, const void *data, size_t size)
{
	if (send(link, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		err(1, "cannot reach the other process");
}

static void hear(int link, void *data, size_t size)
{
	if (recv(link, data, size, MSG_WAITALL) != (ssize_t)size)
		errx(1, "the other process has gone");
}

/* A ticket, and how much of its buffer is filled. The last has none filled. */
struct piece {
	struct pinpool_ticket ticket;
	size_t length;
};

/* The first @hoard buffers are never released. */
static void consume(int link, unsigned int hoard)
{
	struct checksum sum = { 0 };
	struct piece piece;
	uint32_t crc;

	do {
		struct pinpool_buf *buf;

		hear(link, &piece, sizeof(piece));
		buf = pinpool_claim(&piece.ticket, 0);
		check(buf);
		add_bytes(&sum, pinpool_data(buf), piece.length);
		if (hoard)
			hoard--;
		else
			pinpool_release(buf);
	} while (piece.length);

	hear(link, &crc, sizeof(crc));
	if (finish(sum) != crc)
		errx(1, "consumer %d got checksum %" PRIu32 ", not %" PRIu32,
		     getpid(), finish(sum), crc);
	printf("Consumer %d verified checksum %" PRIu32 " of %" PRIu64
	       " bytes.\n",
	       getpid(), crc, sum.length);
	tell(link, "", 1);
	/* Until the producer hangs up. */
	_exit(recv(link, &crc, 1, 0) != 0);
}

static struct consumer start_consumer(unsigned int hoard)
{
	int links[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, links))
		err(1, "socketpair");
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	close(links[!pid ? 0 : 1]);
	if (!pid)
		consume(links[1], hoard);
	return (struct consumer){ pid, links[0] };
}

static void stream(int file, struct pinpool *pool,
		   const struct consumer consumers[2])
{
	struct checksum sum = { 0 };
	struct piece piece;
	uint32_t crc;
	char done;
	int i;

	do {
		const size_t size = PIECE_SIZE;
		struct pinpool_buf *buf;
		ssize_t got;

		/* When the consumers fall behind, the pool fills and this waits. */
		check(!pinpool_alloc_many(pool, &size, 1, 0, 0, PATIENCE_MS,
					  &buf));
		got = read(file, pinpool_data(buf), size);
		if (got < 0)
			err(1, "cannot read the file");
		piece.length = got;
		add_bytes(&sum, pinpool_data(buf), piece.length);
		for (i = 0; i < 2; i++) {
			check(!pinpool_send_many(&buf, 1, 0,
						 PINPOOL_READ_ONLY |
							 PINPOOL_KEEP,
						 &piece.ticket));
			tell(consumers[i].link, &piece, sizeof(piece));
		}
		pinpool_release(buf);
	} while (piece.length);

	crc = finish(sum);
	for (i = 0; i < 2; i++) {
		tell(consumers[i].link, &crc, sizeof(crc));
		hear(consumers[i].link, &done, 1);
	}
}

static struct pinpool_stats stats_of(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	check(!pinpool_get_stats(pool, &stats));
	return stats;
}

static void run_stat(uint64_t pool)
{
	char id[24];
	char *const argv[] = { "pinpool-stat", "--pool", id, NULL };
	int status;
	pid_t pid;

	snprintf(id, sizeof(id), "%" PRIu64, pool);
	printf("\n$ %s %s %s\n", argv[0], argv[1], id);
	errno = posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ);
	if (errno)
		err(1, "cannot run %s", argv[0]);
	if (waitpid(pid, &status, 0) < 0 || status)
		errx(1, "%s failed", argv[0]);
}

/* pinpool-stat asks the module, so on memfd a member has to speak. */
static void list_members(struct pinpool *pool)
{
	struct pinpool_member_stats members[3];
	int count = pinpool_get_members(pool, members, 3, sizeof(*members));
	int i;

	check(count >= 0);
	printf("\n%10s %8s %10s\n", "PID", "BUFFERS", "BYTES");
	for (i = 0; i < count && i < 3; i++)
		printf("%10" PRIu32 " %8" PRIu32 " %10" PRIu64 "\n",
		       members[i].pid, members[i].buffers, members[i].bytes);
}

/* Returns the bytes that are in use. */
static uint64_t show(struct pinpool *pool)
{
	struct pinpool_stats stats = stats_of(pool);

	if (stats.backend == PINPOOL_BACKEND_MODULE)
		run_stat(stats.id);
	else
		list_members(pool);
	putchar('\n');
	return stats.used;
}

static uint64_t pinned_bytes(void)
{
	struct pinpool_system system = { .sz = sizeof(system) };

	check(!pinpool_get_system(&system));
	return system.user_bytes;
}

static void close_for_good(struct pinpool *pool, uint64_t pinned_before)
{
	bool on_module = stats_of(pool).backend == PINPOOL_BACKEND_MODULE;
	struct pinpool_ticket invitation;
	int waited;

	check(!pinpool_invite(pool, 0, &invitation));
	pinpool_close(pool);
	if (pinpool_join(&invitation, NULL) || errno != ESTALE)
		errx(1, "the pool has outlived its last member");
	puts("The pool went with its last member.");
	if (!on_module)
		return;
	/* The module frees in the background. */
	for (waited = 0; waited < 5000 && pinned_bytes() > pinned_before;
	     waited++)
		usleep(1000);
	printf("This user had %" PRIu64 " bytes pinned before, and has %" PRIu64
	       " now.\n",
	       pinned_before, pinned_bytes());
}

int main(int argc, char **argv)
{
	const struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.size = POOL_SIZE,
		.title = "demo",
	};
	struct consumer consumers[2];
	struct pinpool_stats stats;
	uint64_t pinned, held;
	struct pinpool *pool;
	int file, status;

	if (argc != 2)
		errx(2, "usage: demo FILE");
	file = open(argv[1], O_RDONLY | O_CLOEXEC);
	if (file < 0)
		err(1, "cannot open the file");
	setvbuf(stdout, NULL, _IOLBF, 0);
	make_crc_table();
	consumers[0] = start_consumer(0);
	consumers[1] = start_consumer(HOARD);

	pinned = pinned_bytes();
	pool = pinpool_create(&opts);
	check(pool);
	stats = stats_of(pool);
	printf("Producer %d made a pool of %" PRIu64 " MiB on %s: %" PRIu64
	       " MiB on huge pages, %s.\n",
	       getpid(), stats.size / MIB,
	       stats.backend == PINPOOL_BACKEND_MODULE ? "the module" : "memfd",
	       stats.huge_bytes / MIB, stats.pinned ? "pinned" : "not pinned");
	stream(file, pool, consumers);

	held = show(pool);
	printf("Consumer %d still holds %" PRIu64 " MiB. kill -9 %d\n",
	       consumers[1].pid, held / MIB, consumers[1].pid);
	kill(consumers[1].pid, SIGKILL);
	waitpid(consumers[1].pid, NULL, 0);
	if (show(pool))
		errx(1, "the dead consumer's buffers were lost");
	printf("Every byte came back: %" PRIu64 " were in use, and now 0.\n",
	       held);

	close(consumers[0].link);
	if (waitpid(consumers[0].pid, &status, 0) < 0 || status)
		errx(1, "the other consumer failed");
	close_for_good(pool, pinned);
	return 0;
}
