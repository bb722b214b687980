// SPDX-License-Identifier: MIT
/*
 * A kill between any two instructions of any operation.
 *
 * A child runs the operation under ptrace, one instruction at a time, and each
 * distinct state of the pool's files is kept. Then the child is killed, and
 * each state in turn is put back, with a dead holder on the mutex, for the
 * survivor to recover from. That has to end in valid tables which show either
 * all of the operation or none of it.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inside.h"

#define SEGMENTS 4
#define SEGMENT (64 * KIB)
#define RECORDS 32
#define LONG_NAME \
	"a name that is long enough to be spread over more than one cell"

#define MUTEX_START offsetof(struct pp_control, mutex)
#define MUTEX_END (MUTEX_START + sizeof(pthread_mutex_t))

/* The child's connection is the parent's, which it has rejoined. */
struct scene {
	struct pp_memfd *m;
	uint64_t survivor; /* member */
	uint64_t kept; /* a buffer that the survivor holds */
	uint64_t spanning; /* another, last in the pool, to be resized */
	uint64_t own; /* the child's alone, between two free ranges */
	struct pinpool_ioc_claim ticket; /* from the survivor */
	struct pinpool_extent block; /* of the key LONG_NAME */
	void *base;
};

struct scenario {
	void (*prepare)(struct scene *s); /* in the child; may be NULL */
	void (*operation)(struct scene *s);
	struct scene scene;
};

struct state {
	struct state *earlier;
	off_t data_length;
	size_t length;
	char bytes[];
};

/* What the survivor can see once the child has been reaped. */
struct outcome {
	uint64_t size, used;
	uint64_t keys, key_bytes, reserved, evictions, version;
	int64_t long_key; /* the result of a peek */
	struct pinpool_buffer_rec buffers[RECORDS];
	struct pinpool_label_rec labels[RECORDS];
	uint64_t tickets[RECORDS];
};

static void alloc_aligned(struct scene *s)
{
	MUST(s->m, ALLOC, ARG(alloc, .length = 100, .align = 8 * KIB));
}

static void hold_kept(struct scene *s)
{
	MUST(s->m, HOLD, ARG(hold, .buffer = s->kept));
}

static void release_own(struct scene *s)
{
	release(s->m, s->own);
}

static void send_own(struct scene *s)
{
	s->ticket = send_to(s->m, s->own, 0);
}

static void send_to_survivor(struct scene *s)
{
	send_to(s->m, s->own, s->survivor);
}

static void claim(struct scene *s)
{
	MUST(s->m, CLAIM, &s->ticket);
}

static void revoke_ticket(struct scene *s)
{
	MUST(s->m, REVOKE, ARG(revoke, .ticket = s->ticket.ticket));
}

static void label_own(struct scene *s)
{
	label(s->m, LONG_NAME, s->own);
}

static void label_and_release(struct scene *s)
{
	label_own(s);
	release_own(s);
	hold_kept(s);
}

static void replace_label(struct scene *s)
{
	label(s->m, LONG_NAME, s->kept);
}

static void remove_label(struct scene *s)
{
	label(s->m, LONG_NAME, 0);
}

static void look_up(struct scene *s)
{
	MUST(s->m, LOOKUP, ARG(lookup, .name = LONG_NAME));
}

static void hold_spanning(struct scene *s)
{
	MUST(s->m, HOLD, ARG(hold, .buffer = s->spanning));
}

static void extend_spanning(struct scene *s)
{
	MUST(s->m, RESIZE,
	     ARG(resize, .buffer = s->spanning, .length = 2 * SEGMENT + 1));
}

/* Makes a buffer of the child's own that lies in three segments. */
static void span_own(struct scene *s)
{
	s->own = alloc(s->m, SEGMENT);
	MUST(s->m, RESIZE,
	     ARG(resize, .buffer = s->own, .length = 2 * SEGMENT + 1));
}

static void shorten_own(struct scene *s)
{
	MUST(s->m, RESIZE, ARG(resize, .buffer = s->own, .length = 100));
}

static void map_pool(struct scene *s)
{
	s->base = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_SHARED,
		       s->m->data_fd, 0);
}

static void grow_pool(struct scene *s)
{
	MUST(s->m, GROW, ARG(grow, .target = MIB, .addr = (uintptr_t)s->base));
}

static void shrink_pool(struct scene *s)
{
	MUST(s->m, SHRINK, ARG(shrink, .target = (SEGMENTS - 1) * SEGMENT));
}

/* The child and the survivor both follow, so the pool is flexible. */
static void follow(struct scene *s)
{
	struct pp_control *ctl = s->m->ctl;
	struct pp_process *process;
	struct pp_member *member;

	for (member = pp_tree_from(ctl, ctl->members, 0, 0); member;
	     member = pp_tree_after(ctl, ctl->members, member)) {
		process = pp_cell(ctl, member->process);
		process->state |= PINPOOL_MEMBER_FOLLOWS;
		ctl->nr_followers++;
	}
	map_pool(s);
}

static void register_pool(struct scene *s)
{
	MUST(s->m, REGISTER, ARG(plain));
}

static void follow_and_register(struct scene *s)
{
	follow(s);
	register_pool(s);
}

static void alloc_merging(struct scene *s)
{
	alloc(s->m, 2 * SEGMENT + 1);
}

static void trim_pool(struct scene *s)
{
	MUST(s->m, TRIM, ARG(trim, .keep = (SEGMENTS - 1) * SEGMENT));
}

static void hold_and_send(struct scene *s)
{
	hold_kept(s);
	send_own(s);
	span_own(s);
}

static void make_cache(struct scene *s)
{
	MUST(s->m, CACHE, ARG(cache, .version = 1, .tag = "tag"));
}

static void on_long_key(struct scene *s, enum pinpool_keys_op op)
{
	assert_int_equal(on_key(s->m, op, LONG_NAME, &s->block), 0);
}

/* Each empty segment gets one block, so the next block has to evict. */
static void fill_cache(struct scene *s)
{
	char key[2] = "";

	make_cache(s);
	for (*key = 1; *key < SEGMENTS; ++*key)
		put(s->m, key, SEGMENT);
	s->block.length = SEGMENT;
}

static void reserve_key(struct scene *s)
{
	on_long_key(s, PINPOOL_KEYS_RESERVE);
}

static void fill_and_reserve(struct scene *s)
{
	fill_cache(s);
	reserve_key(s);
}

static void publish_key(struct scene *s)
{
	on_long_key(s, PINPOOL_KEYS_PUBLISH);
}

static void cancel_key(struct scene *s)
{
	on_long_key(s, PINPOOL_KEYS_CANCEL);
}

static void release_block(struct scene *s)
{
	release(s->m, s->block.buffer);
}

static void fill_and_publish(struct scene *s)
{
	fill_and_reserve(s);
	publish_key(s);
}

static void fill_and_put(struct scene *s)
{
	fill_and_publish(s);
	release_block(s);
}

static void get_key(struct scene *s)
{
	on_long_key(s, PINPOOL_KEYS_GET);
}

static void touch_key(struct scene *s)
{
	on_long_key(s, PINPOOL_KEYS_TOUCH);
}

static void delete_key(struct scene *s)
{
	on_long_key(s, PINPOOL_KEYS_DELETE);
}

static void put_one_key(struct scene *s)
{
	make_cache(s);
	put(s->m, LONG_NAME, 100);
}

static void clear_cache(struct scene *s)
{
	MUST(s->m, CLEAR, ARG(plain));
}

static void leave_pool(struct scene *s)
{
	pp_member_leave(s->m);
}

static void enter_pool(struct scene *s)
{
	assert_int_equal(pp_member_enter(s->m, PINPOOL_JOIN_GUEST), 0);
}

static void *lock_and_end(void *ctl)
{
	pthread_mutex_lock(&((struct pp_control *)ctl)->mutex);
	return NULL;
}

/* The kernel treats a thread that ends with the mutex as it does a kill. */
static void orphan_mutex(struct pp_control *ctl)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, lock_and_end, ctl), 0);
	pthread_join(thread, NULL);
}

static void leave_work_half_done(struct scene *s)
{
	const struct pp_need need = { 128, 8 * KIB, 128 };
	struct pp_control *ctl = s->m->ctl;
	struct pp_search search = { 0 };

	pp_space_take(ctl, pp_space_find(ctl, &need, &search), &need);
	assert_true(ctl->nr_undo);
	orphan_mutex(ctl);
}

static void recover(struct scene *s)
{
	assert_int_equal(pp_memfd_lock(s->m), 0);
	pp_control_unlock(s->m->ctl);
}

static void set_scene(struct scene *s)
{
	uint64_t i, gaps[3];

	s->m = create(MIB, PINPOOL_GRACE_MAX_MS);
	s->survivor = s->m->self->member->id;
	for (i = 1; i <= SEGMENTS; i++)
		grow(s->m, i * SEGMENT);
	s->kept = alloc(s->m, 1000);
	for (i = 0; i < ARRAY_SIZE(gaps); i++)
		gaps[i] = alloc(s->m, 64);
	s->ticket = send_to(s->m, alloc(s->m, 2000), 0);
	s->spanning = alloc(s->m, 3000);
	release(s->m, gaps[0]);
	release(s->m, gaps[2]);
	s->own = gaps[1];
	label(s->m, "own", s->own);
	release(s->m, s->own);
}

static void run_victim(struct child *parent, void *arg)
{
	struct scenario *scenario = arg;
	struct scene *s = &scenario->scene;

	enter_pool(s);
	MUST(s->m, LOOKUP, ARG(lookup, .name = "own"));
	label(s->m, "own", 0);
	if (scenario->prepare)
		scenario->prepare(s);
	assert_int_equal(ptrace(PTRACE_TRACEME, 0, NULL, NULL), 0);
	child_step(parent);
	kill(getpid(), SIGSTOP);
	scenario->operation(s);
	kill(getpid(), SIGSTOP);
}

/* Puts the files' state on top of @latest, if it differs. */
static struct state *record(struct pp_memfd *m, struct state *latest)
{
	size_t length = (size_t)m->ctl->cells_backed * PP_CELL_SIZE;
	off_t data_length = lseek(m->data_fd, 0, SEEK_END);
	struct state *state;

	if (latest && latest->length == length &&
	    latest->data_length == data_length &&
	    !memcmp(latest->bytes, m->ctl, length))
		return latest;
	state = malloc(sizeof(*state) + length);
	assert_non_null(state);
	state->earlier = latest;
	state->data_length = data_length;
	state->length = length;
	memcpy(state->bytes, m->ctl, length);
	return state;
}

/* Returns whether that was a step, rather than the child stopping itself. */
static bool await_stop(pid_t pid)
{
	int status;

	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFSTOPPED(status));
	assert_true(WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGSTOP);
	return WSTOPSIG(status) == SIGTRAP;
}

static void start_victim(struct child *child, struct scenario *scenario)
{
	set_scene(&scenario->scene);
	child_start(child, run_victim, scenario);
	child_await(child);
	assert_false(await_stop(child->pid));
	/* Only a sole member may shrink, so the survivor just looks on. */
	if (scenario->operation == shrink_pool)
		pp_member_leave(scenario->scene.m);
}

static bool step(const struct child *child)
{
	assert_int_equal(ptrace(PTRACE_SINGLESTEP, child->pid, NULL, NULL), 0);
	return await_stop(child->pid);
}

static void observe(struct pp_memfd *m, struct outcome *outcome)
{
	struct pinpool_pool_rec rec = query(m);
	struct pinpool_cache_rec cache = query_cache(m);

	audit(m);
	assert_int_equal(rec.members, !!m->self->member);
	assert_int_equal(rec.guests, 0);
	*outcome = (struct outcome){
		.size = rec.size,
		.used = rec.used,
		.keys = cache.keys,
		.key_bytes = cache.bytes,
		.reserved = cache.reserved,
		.evictions = cache.evictions,
		.version = cache.version,
	};
	if (cache.version)
		outcome->long_key = on_key(m, PINPOOL_KEYS_PEEK, LONG_NAME,
					   NULL);
	list(m, PINPOOL_LIST_BUFFERS, outcome->buffers,
	     sizeof(outcome->buffers[0]), RECORDS);
	list(m, PINPOOL_LIST_LABELS, outcome->labels,
	     sizeof(outcome->labels[0]), RECORDS);
	list(m, PINPOOL_LIST_TICKETS, outcome->tickets,
	     sizeof(outcome->tickets[0]), RECORDS);
}

static void recover_from(struct pp_memfd *m, const struct state *state,
			 struct outcome *outcome)
{
	orphan_mutex(m->ctl);
	memcpy(m->ctl, state->bytes, MUTEX_START);
	memcpy((char *)m->ctl + MUTEX_END, state->bytes + MUTEX_END,
	       state->length - MUTEX_END);
	assert_int_equal(ftruncate(m->data_fd, state->data_length), 0);
	observe(m, outcome);
}

static void survives_every_kill(void **cmocka_state)
{
	struct scenario *scenario = *cmocka_state;
	struct outcome before, after, outcome;
	struct state *first, *state, *earlier;
	unsigned int states = 0;
	struct pp_memfd *m;
	struct child child;

	start_victim(&child, scenario);
	m = scenario->scene.m;
	first = record(m, NULL);
	for (state = first; step(&child);)
		state = record(m, state);
	child_kill(&child);

	recover_from(m, first, &before);
	recover_from(m, state, &after);
	for (; state; state = earlier, states++) {
		recover_from(m, state, &outcome);
		if (memcmp(&outcome, &before, sizeof(outcome)) != 0)
			assert_memory_equal(&outcome, &after, sizeof(outcome));
		earlier = state->earlier;
		free(state);
	}
	assert_true(states > 10);
	leave(m);
}

/* The same without the replay: the kernel hands over a real victim's mutex. */
static void a_real_kill_in_mid_step_is_rolled_back(void **cmocka_state)
{
	struct scenario scenario = { .operation = send_own };
	struct outcome outcome;
	struct child child;

	(void)cmocka_state;
	start_victim(&child, &scenario);
	while (scenario.scene.m->ctl->nr_tickets == 1)
		assert_true(step(&child));
	assert_true(scenario.scene.m->ctl->nr_undo);
	child_kill(&child);
	observe(scenario.scene.m, &outcome);
	assert_int_equal(query(scenario.scene.m).tickets, 1);
	leave(scenario.scene.m);
}

#define KILLED(what, prepare_, operation_)                                   \
	{                                                                    \
		.name = "a_kill_anywhere_in_" what "_leaves_all_or_nothing", \
		.test_func = survives_every_kill,                            \
		.initial_state = &(struct scenario){                         \
			.prepare = (prepare_), .operation = (operation_)     \
		},                                                           \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		KILLED("alloc", NULL, alloc_aligned),
		KILLED("hold", NULL, hold_kept),
		KILLED("release", NULL, release_own),
		KILLED("release_across_segments", span_own, release_own),
		KILLED("send", NULL, send_own),
		KILLED("addressed_send", NULL, send_to_survivor),
		KILLED("claim", NULL, claim),
		KILLED("revoke", send_own, revoke_ticket),
		KILLED("label", NULL, label_own),
		KILLED("relabel", label_and_release, replace_label),
		KILLED("unlabel", label_and_release, remove_label),
		KILLED("lookup", label_and_release, look_up),
		KILLED("extend", hold_spanning, extend_spanning),
		KILLED("shorten", span_own, shorten_own),
		KILLED("grow", map_pool, grow_pool),
		KILLED("shrink", NULL, shrink_pool),
		KILLED("a_growth_that_extends", follow, grow_pool),
		KILLED("merge", follow, alloc_merging),
		KILLED("a_registered_merge", follow_and_register,
		       alloc_merging),
		KILLED("register", follow, register_pool),
		KILLED("trim", follow, trim_pool),
		KILLED("making_a_cache", NULL, make_cache),
		KILLED("a_reservation_that_evicts", fill_cache, reserve_key),
		KILLED("publish", fill_and_reserve, publish_key),
		KILLED("cancel", fill_and_reserve, cancel_key),
		KILLED("a_writers_release", fill_and_reserve, release_block),
		KILLED("a_readers_release", fill_and_publish, release_block),
		KILLED("get", fill_and_put, get_key),
		KILLED("touch", fill_and_put, touch_key),
		KILLED("delete", fill_and_put, delete_key),
		KILLED("clear", put_one_key, clear_cache),
		KILLED("leave", hold_and_send, leave_pool),
		KILLED("join", leave_pool, enter_pool),
		KILLED("recovery", leave_work_half_done, recover),
		cmocka_unit_test(a_real_kill_in_mid_step_is_rolled_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
