// SPDX-License-Identifier: MIT
/*
 * A worker does random things with buffers until it is killed. It checks each
 * when it gets it and again when it lets go, and exits at the first surprise.
 * It also grows and trims the pool, and some workers have it registered with CUDA.
 */
#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "storm.h"

#define HANDS 8
#define GROWTH (16 << 10)

/* Small enough for a pipe to carry whole. */
struct letter {
	struct pinpool_ticket ticket;
	uint64_t seed;
	uint64_t life; /* of the sender */
	unsigned int place;
	bool sent; /* rather than shared */
};

struct hand {
	struct pinpool_buf *buf;
	uint64_t seed;
};

struct worker {
	const struct storm *storm;
	struct board *board;
	struct pinpool *pool;
	unsigned int place;
	uint64_t life, member, random;
	bool has_gpu;
	struct hand hands[HANDS];
};

static uint64_t below(struct worker *w, uint64_t bound)
{
	return random_below(&w->random, bound);
}

static void check(struct worker *w, struct hand *hand)
{
	hand->seed = verify(hand->buf, hand->seed);
	w->board->verified++;
	if (w->has_gpu) {
		verify_on_gpu(hand->buf);
		w->board->copied++;
	}
}

static void allocate(struct worker *w, struct hand *hand)
{
	size_t length = 8 * (2 + below(w, 4U << below(w, 10)));
	size_t align = below(w, 8) ? 0 : 64U << below(w, 7);
	int wait_ms = below(w, 16) ? 0 : 1;
	int err;

	err = pinpool_alloc_many(w->pool, &length, 1, align, 0, wait_ms,
				 &hand->buf);
	require(!err || err == -ENOSPC || err == -ETIMEDOUT);
	if (err) {
		hand->buf = NULL;
		return;
	}
	hand->seed = next_random(&w->random) | 1;
	fill(hand->buf, hand->seed);
}

static void receive(struct worker *w, struct hand *hand)
{
	struct letter letter;

	if (read(w->storm->mail[0], &letter, sizeof(letter)) < 0)
		return;
	hand->buf = pinpool_claim(&letter.ticket, 0);
	hand->seed = letter.seed;
	if (hand->buf) {
		check(w, hand);
		w->board->traded += letter.place != w->place;
		return;
	}
	require(errno == ESTALE);
	if (letter.sent && w->board->lives[letter.place].number == letter.life)
		fail("a ticket was lost while its sender lived");
}

static void look_up(struct worker *w, struct hand *hand)
{
	char name[16];

	label_name(name, below(w, LABELS));
	hand->buf = pinpool_lookup(w->pool, name, 0);
	hand->seed = 0;
	require(hand->buf || errno == ENOENT);
	if (hand->buf)
		check(w, hand);
}

static void post(struct worker *w, struct hand *hand, bool sent)
{
	struct letter letter = {
		.seed = hand->seed,
		.life = w->life,
		.place = w->place,
		.sent = sent,
	};
	bool posted;

	check(w, hand);
	if (sent) {
		require(!pinpool_send(hand->buf, &letter.ticket));
		hand->buf = NULL;
	} else {
		require(!pinpool_share(hand->buf, 0, &letter.ticket));
	}
	posted = below(w, 16) &&
		 write(w->storm->mail[1], &letter, sizeof(letter)) > 0;
	if (sent && !posted)
		require(!pinpool_revoke(&letter.ticket));
}

/* An addressed ticket is never claimed here, so it goes with its addressee. */
static void send_to_nobody_listening(struct worker *w, struct hand *hand)
{
	uint64_t to = w->board->lives[below(w, WORKERS)].member;
	struct pinpool_ticket ticket;
	int err;

	err = pinpool_send_many(&hand->buf, 1, to ?: w->member, PINPOOL_KEEP,
				&ticket);
	require(!err || err == -ESRCH);
}

static void relabel(struct worker *w, struct hand *hand)
{
	char name[16];
	int err;

	label_name(name, below(w, LABELS));
	if (below(w, 4)) {
		require(!pinpool_label(hand->buf, name, 0));
		return;
	}
	err = pinpool_unlabel(w->pool, name);
	require(!err || err == -ENOENT);
}

static void grow(struct worker *w)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };

	require(!pinpool_get_stats(w->pool, &stats));
	if (stats.size + GROWTH <= stats.max_size)
		require(!pinpool_grow(w->pool, stats.size + GROWTH));
}

static void trim(struct worker *w)
{
	int64_t freed = pinpool_trim(w->pool, 0);

	require(freed >= 0);
	w->board->trims += freed > 0;
}

static void use_buffers(struct worker *w)
{
	struct hand *hand = &w->hands[below(w, HANDS)];
	unsigned int choice = below(w, 100);

	if (!hand->buf) {
		if (choice < 40)
			allocate(w, hand);
		else if (choice < 90)
			receive(w, hand);
		else
			look_up(w, hand);
	} else if (choice < 50) {
		post(w, hand, choice < 38);
	} else if (choice < 60) {
		relabel(w, hand);
	} else if (choice < 62) {
		send_to_nobody_listening(w, hand);
	} else {
		check(w, hand);
		pinpool_release(hand->buf);
		hand->buf = NULL;
	}
}

static void take_a_turn(struct worker *w)
{
	struct pinpool_turn got = { .sz = sizeof(got) };
	unsigned int lock = below(w, LOCKS);
	struct turn *turn = &w->board->turns[lock];
	uint64_t before;

	require(!pinpool_lock(w->pool, lock, PATIENCE_MS, &got));
	before = atomic_exchange(&turn->inside, w->member);
	if (before && !got.holder_died)
		fail("lock %u was taken from a holder that lives", lock);
	if (got.sequence <= atomic_exchange(&turn->sequence, got.sequence))
		fail("the sequence of lock %u did not rise", lock);
	w->board->inherited_locks += got.holder_died;

	use_buffers(w);
	require(!pinpool_heartbeat(w->pool));
	if (atomic_exchange(&turn->inside, 0) != w->member)
		fail("lock %u had two holders", lock);
	require(!pinpool_unlock(w->pool, lock));
}

void work(const struct storm *storm, unsigned int place, uint64_t seed)
{
	struct pinpool_stats stats = { .sz = sizeof(stats) };
	struct worker w = {
		.storm = storm,
		.board = storm->board,
		.pool = storm->pool ?: pinpool_join(&storm->invitation, NULL),
		.place = place,
		.life = storm->life,
		.random = seed,
	};

	require(w.pool && !pinpool_get_stats(w.pool, &stats));
	w.member = stats.member;
	w.board->lives[place].member = w.member;
	w.board->lives[place].joined = w.life + 1;
	/* So the pool is registered at some times, and not at others. */
	w.has_gpu = !below(&w, WORKERS);
	if (w.has_gpu)
		start_gpu(w.pool);
	for (;;) {
		if (!below(&w, 200))
			grow(&w);
		else if (!below(&w, 100))
			trim(&w);
		else if (storm->on_module && !below(&w, 20))
			take_a_turn(&w);
		else if (below(&w, 2))
			use_cache(storm, place, &w.random);
		else
			use_buffers(&w);
		w.board->lives[place].operations++;
		while (w.board->lull)
			syscall(SYS_futex, &w.board->lull, FUTEX_WAIT, 1, NULL);
	}
}
