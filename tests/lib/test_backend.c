// SPDX-License-Identifier: MIT
/* Which back end is used, why, and what happens between the two. */
#include <grp.h>
#include <pinpool.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "pools.h"

#define DEVICE "/dev/pinpool"

static bool has_module(void)
{
	return !access(DEVICE, R_OK | W_OK);
}

static struct pinpool *create_on(enum pinpool_backend backend)
{
	return pinpool_create(OPTS(.backend = backend, .size = 64 * KIB));
}

static uint32_t backend_of(struct pinpool *pool)
{
	uint32_t backend = stats_of(pool).backend;

	pinpool_close(pool);
	return backend;
}

static void assert_choice(enum pinpool_backend backend, const char *reason)
{
	struct pinpool_system system = system_now();

	assert_int_equal(system.backend, backend);
	assert_non_null(strstr(system.reason, reason));
	assert_int_equal(backend_of(create_on(PINPOOL_BACKEND_AUTO)), backend);
}

static int forget_the_setting(void **state)
{
	(void)state;
	return unsetenv("PINPOOL_BACKEND");
}

static void the_module_is_used_where_it_is_present(void **state)
{
	(void)state;
	if (has_module())
		assert_choice(PINPOOL_BACKEND_MODULE, DEVICE " is present");
	else
		assert_choice(PINPOOL_BACKEND_MEMFD, DEVICE);
}

static void the_environment_forces_a_back_end(void **state)
{
	(void)state;
	setenv("PINPOOL_BACKEND", "memfd", 1);
	assert_choice(PINPOOL_BACKEND_MEMFD, "PINPOOL_BACKEND");
	setenv("PINPOOL_BACKEND", "module", 1);
	if (has_module()) {
		assert_choice(PINPOOL_BACKEND_MODULE, "PINPOOL_BACKEND");
		return;
	}
	assert_null(create_on(PINPOOL_BACKEND_AUTO));
	assert_said(DEVICE);
}

static void an_option_outranks_the_environment(void **state)
{
	(void)state;
	setenv("PINPOOL_BACKEND", "module", 1);
	assert_int_equal(backend_of(create_on(PINPOOL_BACKEND_MEMFD)),
			 PINPOOL_BACKEND_MEMFD);
}

static void an_unknown_back_end_is_refused(void **state)
{
	(void)state;
	setenv("PINPOOL_BACKEND", "shm", 1);
	assert_null(create_on(PINPOOL_BACKEND_AUTO));
	assert_int_equal(errno, EINVAL);
	assert_said("module, memfd or auto");
}

static void be_outside_the_group(struct child *parent, void *arg)
{
	(void)parent;
	(void)arg;
	assert_return_code(setgroups(0, NULL), errno);
	assert_return_code(setgid(TESTER_UID), errno);
	assert_return_code(setuid(TESTER_UID), errno);
	assert_choice(PINPOOL_BACKEND_MEMFD, "usermod -aG pinpool");
	assert_null(create_on(PINPOOL_BACKEND_MODULE));
	assert_int_equal(errno, EACCES);
	assert_said("usermod -aG pinpool");
}

static void a_device_that_may_not_be_opened_is_reported(void **state)
{
	(void)state;
	if (!in_vm() || geteuid())
		skip_because("needs root and the module");
	run_in_child(be_outside_the_group, NULL);
}

static void assert_needs_module(int err)
{
	assert_int_equal(err, -EOPNOTSUPP);
	assert_said("module");
	assert_said("make install");
}

static void what_needs_the_module_says_how_to_install_it(void **state)
{
	struct pinpool *pool = create_on(PINPOOL_BACKEND_MEMFD);
	struct pinpool_event event = { .sz = sizeof(event) };
	struct pinpool_opts opts = {
		.sz = sizeof(opts),
		.flags = PINPOOL_CREATE | PINPOOL_PERSISTENT,
		.backend = PINPOOL_BACKEND_MEMFD,
		.size = 64 * KIB,
	};
	char dir[] = "/tmp/pinpool-test-XXXXXX";

	(void)state;
	assert_needs_module(pinpool_lock(pool, 0, 0, NULL));
	assert_needs_module(pinpool_unlock(pool, 0));
	assert_needs_module(pinpool_heartbeat(pool));
	assert_needs_module(pinpool_subscribe(pool));
	assert_needs_module(pinpool_next_event(pool, 0, &event));
	pinpool_close(pool);

	assert_non_null(mkdtemp(dir));
	setenv("PINPOOL_DIR", dir, 1);
	assert_null(pinpool_open("kept", &opts));
	assert_needs_module(-errno);
	assert_return_code(rmdir(dir), errno);
}

static void send_from(struct child *parent, void *backend)
{
	struct pinpool *pool = create_on(*(enum pinpool_backend *)backend);
	struct pinpool_ticket ticket;

	assert_int_equal(pinpool_send(pinpool_alloc(pool, 1), &ticket), 0);
	child_write(parent, &ticket, sizeof(ticket));
	child_await(parent);
}

static void claim_across(enum pinpool_backend backend, const char *setting)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct child sender;

	setenv("PINPOOL_BACKEND", setting, 1);
	child_start(&sender, send_from, &backend);
	child_read(&sender, &ticket, sizeof(ticket));
	buf = pinpool_claim(&ticket, 0);
	assert_non_null(buf);
	assert_int_equal(backend_of(pinpool_pool_of(buf)), backend);
	pinpool_release(buf);
	pinpool_flush();
	child_kill(&sender);
}

static void a_ticket_is_read_by_the_back_end_that_made_it(void **state)
{
	(void)state;
	claim_across(PINPOOL_BACKEND_MEMFD, "module");
	if (has_module())
		claim_across(PINPOOL_BACKEND_MODULE, "memfd");
}

static void claim_without_the_device(struct child *parent, void *ticket)
{
	child_read(parent, ticket, sizeof(struct pinpool_ticket));
	assert_return_code(unshare(CLONE_NEWNS), errno);
	assert_return_code(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL),
			   errno);
	assert_return_code(mount("none", "/dev", "tmpfs", 0, NULL), errno);
	assert_choice(PINPOOL_BACKEND_MEMFD, "--device " DEVICE);
	assert_null(pinpool_join(ticket, NULL));
	assert_said("--device " DEVICE);
}

static void a_ticket_of_the_module_says_so_where_there_is_none(void **state)
{
	struct pinpool_ticket ticket;
	struct child container;
	struct pinpool *pool;

	(void)state;
	if (!in_vm() || geteuid())
		skip_because("needs root and the module");
	child_start(&container, claim_without_the_device, &ticket);
	pool = create_on(PINPOOL_BACKEND_MODULE);
	assert_int_equal(pinpool_invite(pool, 0, &ticket), 0);
	child_write(&container, &ticket, sizeof(ticket));
	child_finish(&container);
	pinpool_close(pool);
}

#define TEST(name) cmocka_unit_test_setup(name, forget_the_setting)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_module_is_used_where_it_is_present),
		TEST(the_environment_forces_a_back_end),
		TEST(an_option_outranks_the_environment),
		TEST(an_unknown_back_end_is_refused),
		TEST(a_device_that_may_not_be_opened_is_reported),
		TEST(what_needs_the_module_says_how_to_install_it),
		TEST(a_ticket_is_read_by_the_back_end_that_made_it),
		TEST(a_ticket_of_the_module_says_so_where_there_is_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
