// SPDX-License-Identifier: MIT
/* The rules that every ioctl keeps, tried on each one of the table. */
#include <sys/ioctl.h>

#include "actors.h"
#include "commands.h"

/* One call of one command, and what must not change if it fails. */
struct trial {
	const struct command *command;
	struct scene scene;
	struct snapshot before;
};

static void expect_result(struct trial *t, int fd, void *arg, long want)
{
	long got = call(fd, t->command->number, arg);

	expect_at(got > 0 ? 0 : got, want, t->command->name, __FILE__,
		  __LINE__);
}

static void refused(struct trial *t, void *arg, long error)
{
	expect_result(t, t->scene.fd, arg, error);
}

static void expect_no_change(struct trial *t)
{
	if (!scene_matches(&t->scene, &t->before))
		fail_msg("a failed %s changed something", t->command->name);
}

/* After whatever @try does, the command's own call must still succeed. */
static void try_each_command(void (*try)(struct trial *t))
{
	struct trial t;

	for (t.command = commands; t.command->name; t.command++) {
		open_scene(&t.scene, t.command);
		take_snapshot(&t.scene, &t.before);
		try(&t);
		expect_no_change(&t);
		ok_at(play_scene(&t.scene, t.command), t.command->name,
		      __FILE__, __LINE__);
		close_scene(&t.scene);
	}
}

#define TEST_EACH_COMMAND(name)                  \
	static void try_##name(struct trial *t); \
	TEST(name)                               \
	{                                        \
		try_each_command(try_##name);    \
	}                                        \
	static void try_##name(struct trial *t)

TEST(the_table_has_every_ioctl_and_no_other_number_is_known)
{
	struct pool pool;
	unsigned long nr;
	bool listed;

	make_small_pool(&pool);
	for (nr = 0; nr <= _IOC_NRMASK; nr++) {
		listed = find_command(_IO(PINPOOL_IOC_TYPE, nr));
		expect(call(pool.fd, _IO(PINPOOL_IOC_TYPE, nr), NULL),
		       listed ? -EFAULT : -ENOTTY);
		expect(call(pool.fd, _IOWR(PINPOOL_IOC_TYPE, nr, __u64), NULL),
		       -ENOTTY);
		expect(call(pool.fd, _IO(PINPOOL_IOC_TYPE + 1, nr), NULL),
		       -ENOTTY);
	}
}

TEST_EACH_COMMAND(an_argument_shorter_than_the_first_releases_is_refused)
{
	union argument arg = t->scene.arg;

	for (arg.plain.size = 0; arg.plain.size < released_size(t->command);
	     arg.plain.size++)
		refused(t, &arg, -EINVAL);
	t->scene.arg.plain.size = released_size(t->command);
}

TEST_EACH_COMMAND(a_longer_argument_works_if_the_rest_is_zero)
{
	union argument arg = t->scene.arg;

	arg.plain.size = sizeof(arg);
	arg.bytes[t->command->size] = 1;
	refused(t, &arg, -E2BIG);
	arg.bytes[t->command->size] = 0;
	arg.bytes[sizeof(arg) - 1] = 1;
	refused(t, &arg, -E2BIG);
	arg.plain.size = ~0U;
	refused(t, &arg, -E2BIG);

	t->scene.arg.plain.size = sizeof(arg);
}

TEST_EACH_COMMAND(each_unknown_flag_is_refused)
{
	union argument arg = t->scene.arg;

	for (arg.plain.flags = 1; arg.plain.flags; arg.plain.flags <<= 1)
		if (!(arg.plain.flags & t->command->flags))
			refused(t, &arg, -EINVAL);
}

TEST_EACH_COMMAND(out_fields_are_ignored_on_the_way_in)
{
	__u32 reply = t->command->reply;

	if (reply)
		memset(t->scene.arg.bytes + reply, 0xff,
		       t->command->size - reply);
	/* This input was appended after the outputs. */
	if (t->command->number == PINPOOL_IOC_ALLOC)
		t->scene.arg.alloc.total = 0;
}

/* A page that is followed by one that cannot be read. */
static char *fenced_page(void)
{
	char *page = mmap(NULL, 2 * PAGE, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	ok(sys(mprotect(page, PAGE, PROT_READ | PROT_WRITE)));
	return page;
}

TEST_EACH_COMMAND(a_bad_pointer_is_refused)
{
	size_t readable = t->command->size - 1;
	char *page = fenced_page();

	refused(t, NULL, -EFAULT);
	refused(t, (void *)-PAGE, -EFAULT);
	refused(t, page + PAGE, -EFAULT);
	refused(t, memcpy(page + PAGE - readable, &t->scene.arg, readable),
		-EFAULT);
}

TEST_EACH_COMMAND(a_reply_that_cannot_be_written_undoes_the_call)
{
	unsigned long number = t->command->number;
	char *page = fenced_page();

	/* A shortage is written only when there is one. */
	if (!t->command->reply || number == PINPOOL_IOC_GROW ||
	    number == PINPOOL_IOC_PERSIST)
		return;
	memcpy(page, &t->scene.arg, sizeof(t->scene.arg));
	ok(sys(mprotect(page, PAGE, PROT_READ)));
	refused(t, page, -EFAULT);
}

TEST(an_exact_argument_is_neither_read_nor_written_past_its_end)
{
	char *end = fenced_page() + PAGE;
	struct trial t;
	__u32 size;

	for (t.command = commands; t.command->name; t.command++) {
		size = t.command->size;
		open_scene(&t.scene, t.command);
		expect_result(&t, t.scene.fd,
			      memcpy(end - size, &t.scene.arg, size), 0);
		close_scene(&t.scene);
	}
}

/* Such a page can be read at once, and written only by way of a fault. */
TEST(a_reply_reaches_a_page_that_has_to_be_faulted_in)
{
	int file = ok(sys(memfd_create("argument", 0)));
	union argument *arg;
	struct trial t;

	for (t.command = commands; t.command->name; t.command++) {
		open_scene(&t.scene, t.command);
		ok(sys(pwrite(file, &t.scene.arg, sizeof(*arg), 0)));
		arg = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE,
			   file, 0);
		expect_result(&t, t.scene.fd, arg, 0);
		if (t.command->number == PINPOOL_IOC_ALLOC) {
			expect(refs_of(t.scene.fd, arg->alloc.extent.buffer),
			       1);
			expect(pool_rec(t.scene.fd).buffers, 2);
		}
		close_scene(&t.scene);
	}
}

TEST_EACH_COMMAND(a_descriptor_is_refused_what_its_joining_rules_out)
{
	int unjoined = open_device();

	if ((t->command->traits & NEEDS_MEMBER) ||
	    t->command->number == PINPOOL_IOC_REJOIN)
		expect_result(t, unjoined, &t->scene.arg, -ENOTCONN);
	if (t->command->traits & NEEDS_UNJOINED)
		expect_result(t, t->scene.pool.fd, &t->scene.arg, -EISCONN);
	close(unjoined);
}

TEST_EACH_COMMAND(an_inherited_descriptor_cannot_act_as_the_member)
{
	struct child child;

	if (!(t->command->traits & NEEDS_MEMBER))
		return;
	if (in_child(&child)) {
		refused(t, &t->scene.arg, -ENOTCONN);
		_exit(0);
	}
	child_finish(&child);
}

TEST(a_read_only_member_is_refused_exactly_the_calls_that_write)
{
	struct trial t;
	long result;
	int reader;

	for (t.command = commands; t.command->name; t.command++) {
		open_scene(&t.scene, t.command);
		reader = join(&t.scene.pool, PINPOOL_JOIN_READ_ONLY);
		take_snapshot(&t.scene, &t.before);
		result = call(reader, t.command->number, &t.scene.arg);
		if ((result == -EROFS) != !!(t.command->traits & NEEDS_WRITE))
			fail_msg("%s gave %ld", t.command->name, result);
		if (result < 0)
			expect_no_change(&t);
		close_scene(&t.scene);
	}
}

TEST(a_32_bit_program_works)
{
	char path[4096];
	struct child peer;

#ifndef __x86_64__
	skip_test("the 32-bit program is written for x86");
#endif
	snprintf(path, sizeof(path), "%s/tests/ioctl/compat32",
		 getenv("PINPOOL_BUILD"));
	if (in_child(&peer)) {
		execl(path, path, NULL);
		fail_msg("%s: %s", path, strerror(errno));
	}
	/* Any other status is the number of the step that failed. */
	child_finish(&peer);
}
