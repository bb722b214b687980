// SPDX-License-Identifier: MIT
/*
 * The kill storm: workers trade checksummed buffers and are killed at random.
 *
 * Each round has a pool of its own. In its first half the supervisor is no
 * member and new workers join by ticket: on memfd only the other workers keep
 * the pool, and on the module it is persistent and at times has no member. In
 * the second half the supervisor is a member and workers inherit its handle.
 * Then all are killed, and every byte has to come back. The same workers also
 * share a cache; see cache.c.
 *
 * The seed fixes each process's choices, but not how they interleave.
 */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "storm.h"

#define DEFAULT_KILLS 300
#define KILLS_PER_ROUND 100
#define OPERATIONS_PER_KILL 100 /* of the victim, at most, to wait for */
#define POOL_MAX (4 << 20)
#define TIGHT_POOL_MAX (64 << 10)
#define GRACE_MS 20
#define POLL_NS 200000

struct supervisor {
	struct storm storm;
	pid_t workers[WORKERS];
	uint64_t random;
	uint64_t kills, rounds, operations, deaths_heard;
	char name[64]; /* of the persistent pool */
};

/* Sleeps a little. *@since is 0 at first; fails once that is too long ago. */
static void wait_more(time_t *since, const char *what)
{
	struct timespec now, pause = { .tv_nsec = POLL_NS };

	clock_gettime(CLOCK_MONOTONIC, &now);
	*since = *since ?: now.tv_sec;
	if (now.tv_sec - *since > PATIENCE_MS / 1000)
		fail("timed out waiting for %s", what);
	nanosleep(&pause, NULL);
}

static struct pinpool_stats stats_of(struct pinpool *pool)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	require(!pinpool_get_stats(pool, &stats));
	return stats;
}

static struct pinpool_system system_now(void)
{
	struct pinpool_system system = { .sz = sizeof(system) };

	require(!pinpool_get_system(&system));
	return system;
}

static void start_worker(struct supervisor *s, unsigned int place)
{
	uint64_t seed = next_random(&s->random);

	s->storm.life = s->storm.board->lives[place].number;
	s->workers[place] = fork();
	require(s->workers[place] >= 0);
	if (s->workers[place])
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	work(&s->storm, place, seed);
}

/* A death that the supervisor has reaped is in its queue already. */
static void hear_of_death(struct supervisor *s, pid_t pid)
{
	struct pinpool_event event = { .sz = sizeof(event) };
	bool died = false;

	while (!pinpool_next_event(s->storm.pool, 0, &event)) {
		require(event.change == PINPOOL_JOINED ||
			(event.change == PINPOOL_DIED &&
			 (pid_t)event.pid == pid && event.status == SIGKILL &&
			 !died));
		died |= event.change == PINPOOL_DIED;
	}
	require(errno == ETIMEDOUT);
	s->deaths_heard += died;
}

static bool is_member(const struct supervisor *s, pid_t pid)
{
	struct pinpool_member_stats members[WORKERS + 1];
	int count = pinpool_get_members(s->storm.pool, members, WORKERS + 1,
					sizeof(members[0]));

	require(count > 0 && count <= WORKERS + 1);
	while (count--)
		if ((pid_t)members[count].pid == pid)
			return true;
	return false;
}

static void kill_worker(struct supervisor *s, unsigned int place)
{
	uint64_t heard = s->deaths_heard;
	pid_t pid = s->workers[place];
	bool was_member = s->storm.pool && is_member(s, pid);
	int status;

	s->storm.board->lives[place].number++;
	kill(pid, SIGKILL);
	/* An exit and a fork are slow under emulation; give them the CPUs. */
	s->storm.board->lull = 1;
	require(waitpid(pid, &status, 0) == pid);
	if (status != SIGKILL)
		fail("worker %d ended by itself, with status %#x", pid, status);
	s->kills++;
	s->operations +=
		atomic_exchange(&s->storm.board->lives[place].operations, 0);
	if (!s->storm.pool || !s->storm.on_module)
		return;
	hear_of_death(s, pid);
	require(!was_member || s->deaths_heard == heard + 1);
}

/* Until the worker in @place has done @count more operations. */
static void let_work(struct supervisor *s, unsigned int place, uint64_t count)
{
	const struct life *life = &s->storm.board->lives[place];
	uint64_t until = life->operations + count;
	time_t since = 0;

	while (life->operations < until) {
		if (waitpid(-1, NULL, WNOHANG))
			fail("a worker ended by itself");
		wait_more(&since, "a worker, which is stuck");
	}
}

static void end_lull(struct supervisor *s)
{
	s->storm.board->lull = 0;
	syscall(SYS_futex, &s->storm.board->lull, FUTEX_WAKE, WORKERS);
}

/* On memfd a pool needs a process, so one that has joined is always spared. */
static bool is_last_to_keep_pool(const struct supervisor *s, unsigned int place)
{
	const struct life *lives = s->storm.board->lives;
	unsigned int other;

	if (s->storm.on_module || s->storm.pool)
		return false;
	for (other = 0; other < WORKERS; other++)
		if (other != place &&
		    lives[other].joined == lives[other].number + 1)
			return false;
	return true;
}

/*
 * Most victims are at work. One in four is the newest worker, wherever it has
 * got to, which is often in the middle of joining.
 */
static void rage(struct supervisor *s, uint64_t until_kills)
{
	unsigned int place = 0;

	while (s->kills < until_kills) {
		end_lull(s);
		if (random_below(&s->random, 4)) {
			place = random_below(&s->random, WORKERS);
			let_work(s, place,
				 1 + random_below(&s->random,
						  OPERATIONS_PER_KILL));
		} else {
			usleep(random_below(&s->random, 1000));
		}
		if (is_last_to_keep_pool(s, place))
			continue;
		kill_worker(s, place);
		start_worker(s, place);
	}
}

static void kill_all(struct supervisor *s)
{
	unsigned int place;

	for (place = 0; place < WORKERS; place++)
		kill_worker(s, place);
}

static void start_all(struct supervisor *s)
{
	unsigned int place;

	for (place = 0; place < WORKERS; place++)
		start_worker(s, place);
}

/* The pools take turns: often full; growing by base pages; by huge ones. */
static struct pinpool *make_pool(struct supervisor *s)
{
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.max_size = s->rounds % 3 ? POOL_MAX : TIGHT_POOL_MAX,
		.pages = s->rounds % 3 == 2 ? PINPOOL_PAGES_THP :
					      PINPOOL_PAGES_BASE,
		.grace_ms = GRACE_MS,
	};

	if (!s->storm.on_module)
		return pinpool_create(&opts);
	opts.flags = PINPOOL_CREATE | PINPOOL_EXCLUSIVE | PINPOOL_PERSISTENT;
	/* So that a storm that fails leaves nothing for long. */
	opts.idle_limit_ms = PATIENCE_MS;
	return pinpool_open(s->name, &opts);
}

static void check_nothing_is_held(struct pinpool *pool)
{
	struct pinpool_stats stats;
	struct pinpool_buf *buf;
	unsigned int number;
	time_t since = 0;
	char name[16];

	for (number = 0; number < LABELS; number++) {
		label_name(name, number);
		buf = pinpool_lookup(pool, name, 0);
		require(buf || errno == ENOENT);
		if (!buf)
			continue;
		verify(buf, 0);
		pinpool_release(buf);
		require(!pinpool_unlabel(pool, name));
	}
	while ((stats = stats_of(pool)).tickets)
		wait_more(&since, "the last tickets' grace to end");
	if (stats.used || stats.buffers || stats.labels || stats.members != 1)
		fail("leaked: %" PRIu64
		     " bytes, %u buffers, %u labels, %u members",
		     stats.used, stats.buffers, stats.labels,
		     stats.members - 1);
}

/* The count of used bytes could be wrong too, so take every page for real. */
static void check_every_byte_can_be_had(struct pinpool *pool)
{
	static struct pinpool_buf *bufs[POOL_MAX / 4096];
	struct pinpool_stats stats = stats_of(pool);
	size_t i, count = stats.size / stats.page_size;

	for (i = 0; i < count; i++) {
		bufs[i] = pinpool_alloc(pool, stats.page_size);
		require(bufs[i]);
	}
	require(stats_of(pool).size == stats.size);
	pinpool_release_many(bufs, count);
}

static void end_pool(struct supervisor *s, uint64_t bytes_before)
{
	unsigned int lock;
	time_t since = 0;

	if (s->storm.on_module) {
		for (lock = 0; lock < LOCKS; lock++)
			require(!pinpool_lock(s->storm.pool, lock, 0, NULL));
		require(!pinpool_remove(s->name, NULL));
	}
	pinpool_close(s->storm.pool);
	s->storm.pool = NULL;
	while (system_now().user_bytes > bytes_before)
		wait_more(&since, "the pool's memory to be freed");
	require(!pinpool_join(&s->storm.invitation, NULL) && errno == ESTALE);
}

/* Leaves the pool to the workers, which start with a handle of their own. */
static void hand_over(struct supervisor *s, struct pinpool *pool)
{
	require(pool && !pinpool_invite(pool, 0, &s->storm.invitation));
	s->storm.pool = pool;
	start_all(s);
	pinpool_close(pool);
	s->storm.pool = NULL;
}

static void run_round(struct supervisor *s, uint64_t kills)
{
	uint64_t bytes_before = system_now().user_bytes, start = s->kills;

	memset(s->storm.board->lives, 0, sizeof(s->storm.board->lives));
	memset(s->storm.board->turns, 0, sizeof(s->storm.board->turns));
	require(!pipe2(s->storm.mail, O_NONBLOCK));
	s->storm.deletes = s->rounds % 2;
	start_cache(&s->storm, s->name);
	hand_over(s, make_pool(s));
	rage(s, start + kills / 2);
	if (s->storm.on_module) {
		kill_all(s);
		start_all(s);
	}

	s->storm.pool = pinpool_join(&s->storm.invitation, NULL);
	require(s->storm.pool);
	require(!s->storm.on_module || pinpool_subscribe(s->storm.pool) >= 0);
	rage(s, start + kills - WORKERS);
	kill_all(s);

	end_cache(&s->storm);
	check_nothing_is_held(s->storm.pool);
	check_every_byte_can_be_had(s->storm.pool);
	end_pool(s, bytes_before);
	close(s->storm.mail[0]);
	close(s->storm.mail[1]);
	s->rounds++;
}

static void usage(void)
{
	fputs("usage: storm [--kills N] [--seed N]\n"
	      "PINPOOL_STORM_KILLS and PINPOOL_STORM_SEED give the defaults.\n",
	      stderr);
	exit(2);
}

static void read_number(const char *text, uint64_t *value)
{
	char *end;

	if (!text || !*text)
		return;
	errno = 0;
	*value = strtoull(text, &end, 10);
	if (errno || *end || *text < '0' || *text > '9')
		usage();
}

static void read_options(int argc, char **argv, uint64_t *kills, uint64_t *seed)
{
	static const struct option options[] = {
		{ "kills", required_argument, NULL, 'k' },
		{ "seed", required_argument, NULL, 's' },
		{ 0 },
	};
	int option;

	read_number(getenv("PINPOOL_STORM_KILLS"), kills);
	read_number(getenv("PINPOOL_STORM_SEED"), seed);
	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == '?')
			usage();
		read_number(optarg, option == 'k' ? kills : seed);
	}
	if (optind < argc || !*kills)
		usage();
}

int main(int argc, char **argv)
{
	uint64_t kills = DEFAULT_KILLS, seed = 1;
	struct supervisor s = { 0 };
	struct board *board;

	read_options(argc, argv, &kills, &seed);
	dprintf(STDOUT_FILENO, "1..1\n");
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(board != MAP_FAILED);
	s.storm.board = board;
	s.storm.on_module = system_now().backend == PINPOOL_BACKEND_MODULE;
	s.random = seed;
	snprintf(s.name, sizeof(s.name), "storm-%d", getpid());

	while (s.kills < kills)
		run_round(&s, KILLS_PER_ROUND);
	require(board->traded && board->copied && board->trims);
	require(board->blocks && board->evictions && board->inherited_keys);

	printf("ok 1 - no buffer is reused while held, and no byte leaks\n");
	printf("# %s, seed %" PRIu64 ": %" PRIu64 " kills, %" PRIu64
	       " pools, %" PRIu64 " operations, %" PRIu64
	       " buffers verified, %" PRIu64 " of them traded, %" PRIu64
	       " copied to a GPU, %" PRIu64 " trims",
	       s.storm.on_module ? "module" : "memfd", seed, s.kills, s.rounds,
	       s.operations, board->verified, board->traded, board->copied,
	       board->trims);
	printf(", %" PRIu64 " blocks verified, %" PRIu64 " evicted, %" PRIu64
	       " keys taken over",
	       board->blocks, board->evictions, board->inherited_keys);
	if (s.storm.on_module)
		printf(", %" PRIu64 " locks taken over, %" PRIu64
		       " deaths heard",
		       board->inherited_locks, s.deaths_heard);
	printf("\n");
	return 0;
}
