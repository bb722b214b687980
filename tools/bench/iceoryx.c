// SPDX-License-Identifier: MIT
/*
 * The hand-over of batch.c through iceoryx. Only "make bench" links this file,
 * so that the installed program needs no iceoryx.
 */

#include <fcntl.h>
#include <iceoryx_binding_c/api.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "batch.h"

static iox_pub_t publisher;
static pid_t daemon_pid;
static int peer;

static void subscribe(int link)
{
	iox_notification_info_t info;
	iox_sub_storage_t sub_storage;
	iox_ws_storage_t ws_storage;
	const void *data;
	uint64_t missed;
	iox_sub_t sub;
	iox_ws_t ws;
	double more;

	iox_runtime_init("pinpool-bench-consumer");
	sub = iox_sub_init(&sub_storage, "pinpool", "bench", "batch", NULL);
	ws = iox_ws_init(&ws_storage);
	iox_ws_attach_subscriber_state(ws, sub, SubscriberState_HAS_DATA, 0,
				       NULL);
	do {
		while (iox_sub_take_chunk(sub, &data) !=
		       ChunkReceiveResult_SUCCESS)
			iox_ws_wait(ws, &info, 1, &missed);
		consume(data, MIB);
		more = *(const char *)data != 1;
		iox_sub_release_chunk(sub, data);
		put_time(link, more);
	} while (more);
}

static void publish(bool last)
{
	void *data;

	if (iox_pub_loan_chunk(publisher, &data, MIB) !=
	    AllocationResult_SUCCESS)
		errx(EXIT_FAILURE, "iceoryx has no chunk of 1 MiB");
	fill(data, MIB);
	if (last)
		*(char *)data = 1;
	iox_pub_publish_chunk(publisher, data);
	get_time(peer);
}

static void by_iceoryx(void)
{
	publish(false);
}

static double batch_iceoryx(void)
{
	return batch_time(by_iceoryx);
}

static bool start_daemon(void)
{
	daemon_pid = fork();
	if (!daemon_pid) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
		dup2(STDOUT_FILENO, STDERR_FILENO);
		execlp("iox-roudi", "iox-roudi", "--log-level", "off", NULL);
		_exit(127);
	}
	/* Clients wait for it by themselves; this is to see it fail. */
	sleep(2);
	return daemon_pid > 0 && !waitpid(daemon_pid, NULL, WNOHANG);
}

static void stop_daemon(void)
{
	kill(daemon_pid, SIGTERM);
	waitpid(daemon_pid, NULL, 0);
}

static const char *iceoryx_setup(void)
{
	static iox_pub_storage_t storage;

	if (!start_daemon())
		return "iox-roudi does not start, or is running already";
	iox_set_loglevel(Iceoryx_LogLevel_Off);
	batch_start(MIB);
	peer = start_peer(subscribe);

	/* Registered first, so that it runs after iceoryx's own handlers. */
	atexit(stop_daemon);
	iox_runtime_init("pinpool-bench-producer");
	publisher = iox_pub_init(&storage, "pinpool", "bench", "batch", NULL);
	while (!iox_pub_has_subscribers(publisher))
		usleep(1000);
	return NULL;
}

static void iceoryx_teardown(void)
{
	publish(true);
	end_peer(peer);
}

const struct row iceoryx_rows[] = {
	{
		.name = "batch-iceoryx",
		.work = "1 MiB filled, handed to another process, read, freed",
		.peer = "iceoryx with a wait set, and its daemon",
		.setup = iceoryx_setup,
		.baseline = batch_iceoryx,
		.pinpool = batch_pinpool,
		.teardown = iceoryx_teardown,
	},
	{},
};
