// SPDX-License-Identifier: MIT
/* Finding and starting the driver. Each case has a process of its own. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "cuda/gpu.h"

struct absence {
	const char *library; /* to load first */
	long long init_error;
	int err;
	const char *words;
};

/* Each way of asking for CUDA is refused, and none of them loses anything. */
static void assert_host_only(int err, const char *words)
{
	struct pinpool *pool = pinpool_create(OPTS(.size = 64 * KIB));
	struct pinpool_buf *buf = pinpool_alloc(pool, 4096);
	struct pinpool_buf *grows = pinpool_alloc_growable(MIB, 0, NULL);
	int fd = seeded_file(4096, 1);
	struct pinpool_ticket ticket;
	uint64_t pointer;

	assert_non_null(buf);
	assert_non_null(grows);
	assert_refused(pinpool_cuda_devices(), err, words);
	assert_refused(pinpool_cuda_node(0), err, words);
	assert_refused_null(pinpool_alloc_big(1, OPTS(.flags = PINPOOL_CUDA)),
			    err, words);
	assert_refused_null(pinpool_alloc_big(1,
					      OPTS(.flags = PINPOOL_NEAR_GPU)),
			    err, words);
	assert_refused_null(pinpool_alloc_growable(1, 0,
						   OPTS(.flags = PINPOOL_CUDA)),
			    err, words);
	assert_refused_null(pinpool_ring_create(64 * KIB, NULL), err, words);
	assert_refused(pinpool_register_pool(pool, NULL), err, words);
	assert_refused(pinpool_register(buf, 0, 1, NULL), err, words);
	assert_refused(pinpool_device_pointer(buf, 0, 0, &pointer), err, words);
	assert_refused(pinpool_copy_to_device(buf, 0, 1, 1, NULL), err, words);
	assert_refused(pinpool_read_and_copy(buf, 0, 1, fd, 0, 1, NULL, NULL),
		       err, words);
	assert_refused(pinpool_release_after(buf, NULL), err, words);
	assert_refused_null(pinpool_extend(grows, 1, PINPOOL_CUDA), err, words);
	assert_int_equal(stats_of_buf(grows).size, 0);
	assert_non_null(pinpool_extend(grows, 1, 0));

	assert_int_equal(pinpool_read(buf, 0, 4096, fd, 0, NULL), 0);
	assert_int_equal(pinpool_send(buf, &ticket), 0);
	assert_refused_null(pinpool_claim(&ticket, PINPOOL_CUDA), err, words);
	buf = pinpool_claim(&ticket, 0);
	assert_non_null(buf);
	assert_seeded(pinpool_data(buf), 4096, 1, 0);

	close(fd);
	pinpool_release(grows);
	pinpool_release(buf);
	pinpool_close(pool);
}

static void go_without(struct child *parent, void *arg)
{
	const struct absence *absence = arg;

	(void)parent;
	if (absence->library)
		assert_non_null(open_libcuda(absence->library));
	if (absence->init_error) {
		load_driver();
		control("init_error", absence->init_error);
	}
	assert_host_only(absence->err, absence->words);
}

static void probe_driver(struct child *parent, void *arg)
{
	(void)parent;
	(void)arg;
	_exit(!!open_libcuda(NULL));
}

static void no_driver_has_its_own_error(void **state)
{
	struct absence absence = { NULL, 0, ELIBACC, "no driver was found" };
	struct child child;

	(void)state;
	child_start(&child, probe_driver, NULL);
	if (child_wait(&child))
		skip_because("this machine has a libcuda");
	run_in_child(go_without, &absence);
}

static void the_stub_has_its_own_error(void **state)
{
	struct absence absence = { NULL, PP_CU_STUB_LIBRARY, ELIBBAD, "stub" };

	(void)state;
	run_in_child(go_without, &absence);
}

static void ask_the_toolkits_stub(struct child *parent, void *path)
{
	(void)parent;
	assert_non_null(dlopen(path, RTLD_NOW));
	assert_refused(pinpool_cuda_devices(), ELIBBAD, "toolkit's stub");
}

static void the_toolkits_own_stub_has_every_symbol_and_is_known(void **state)
{
#ifdef __aarch64__
	/* The arm64 guests see the files of an x86 host, its lib64 among them. */
	char path[] = "/usr/local/cuda/targets/sbsa-linux/lib/stubs/libcuda.so";
#else
	char path[] = "/usr/local/cuda/lib64/stubs/libcuda.so";
#endif

	(void)state;
	if (access(path, R_OK))
		skip_because("the CUDA toolkit is not installed");
	run_in_child(ask_the_toolkits_stub, path);
}

static void an_old_driver_is_told_what_it_lacks(void **state)
{
	struct absence absence = { "../cuda/old/" PP_CU_SONAME, 0, ELIBBAD,
				   "lacks cuInit" };

	(void)state;
	run_in_child(go_without, &absence);
}

static void no_gpu_has_its_own_error(void **state)
{
	struct absence absence = { NULL, PP_CU_NO_DEVICE, ENODEV, "no GPU" };

	(void)state;
	run_in_child(go_without, &absence);
}

static void each_common_failure_to_start_has_its_own_remedy(void **state)
{
	struct absence absences[] = {
		{ NULL, 2, ENOMEM, "ulimit -v" },
		{ NULL, 101, ENODEV, "no GPU twice" },
		{ NULL, 304, EIO, "sandbox" },
		{ NULL, 802, EIO, "nvidia-fabricmanager" },
		{ NULL, 803, EIO, "reboot" },
		{ NULL, 804, EIO, "cuda-compat" },
		{ NULL, 805, EIO, "nvidia-cuda-mps-control" },
		{ NULL, 999, EIO, "/dev/nvidia-uvm" },
		{ NULL, 12345, EIO, "an unknown error (12345)" },
	};
	size_t i;

	(void)state;
	for (i = 0; i < ARRAY_SIZE(absences); i++)
		run_in_child(go_without, &absences[i]);
}

static void start_then_fork(struct child *parent, void *by_library)
{
	struct absence absence = { NULL, 0, ECHILD, "forked after" };

	(void)parent;
	load_driver();
	if (by_library)
		assert_true(pinpool_cuda_devices() > 0);
	else
		assert_cu(cu.Init(0));
	run_in_child(go_without, &absence);
}

static void a_forked_child_has_its_own_error_whoever_started_cuda(void **state)
{
	run_in_child(start_then_fork, state);
	run_in_child(start_then_fork, NULL);
}

static void use_the_host(struct child *parent, void *arg)
{
	struct pinpool_buf *buf = pinpool_alloc_growable(MIB, 0, NULL);
	int fd = seeded_file(100, 1);

	(void)parent;
	(void)arg;
	assert_non_null(pinpool_extend(buf, 200, 0));
	assert_int_equal(pinpool_read(buf, 0, 100, fd, 0, NULL), 0);
	assert_int_equal(pinpool_truncate(buf, 50), 0);
	assert_int_equal(pinpool_flags(buf) & PINPOOL_CUDA, 0);
	pinpool_release(buf);
}

static void look_for_a_start(struct child *parent, void *arg)
{
	int count;

	use_the_host(parent, arg);
	assert_null(dlopen(PP_CU_SONAME, RTLD_NOW | RTLD_NOLOAD));
	load_driver();
	use_the_host(parent, arg);
	assert_int_equal(cu.DeviceGetCount(&count), PP_CU_NOT_INITIALIZED);
}

static void cuda_is_left_alone_until_it_is_asked_for(void **state)
{
	(void)state;
	run_in_child(look_for_a_start, NULL);
}

static void fail_then_start(struct child *parent, void *arg)
{
	(void)parent;
	(void)arg;
	load_driver();
	control("init_error", 803);
	assert_refused(pinpool_cuda_devices(), EIO, "803");
	control("init_error", 0);
	assert_int_equal(pinpool_cuda_devices(), 2);
}

static void a_failed_start_is_tried_again(void **state)
{
	(void)state;
	run_in_child(fail_then_start, NULL);
}

static void work_on_gpu_1(struct child *parent, void *make_current)
{
	struct pinpool_buf *buf;
	unsigned int flags;
	int active;

	(void)parent;
	load_driver();
	assert_cu(cu.Init(0));
	if (make_current)
		use_gpu(1);
	buf = pinpool_alloc_big(4096, OPTS(.flags = PINPOOL_CUDA,
					   .cuda_device = !make_current));
	assert_non_null(buf);
	assert_int_equal(pinpool_release_after(buf, NULL), 0);
	eventually(!counter("registrations"));

	assert_cu(cu.DevicePrimaryCtxGetState(0, &flags, &active));
	assert_false(active);
	assert_cu(cu.DevicePrimaryCtxGetState(1, &flags, &active));
	assert_true(active);
}

static void register_with_no_current_gpu(struct child *parent, void *arg)
{
	struct pinpool_buf *buf;
	unsigned int flags;
	int active;

	(void)parent;
	(void)arg;
	load_driver();
	assert_cu(cu.Init(0));
	use_gpu(1);
	assert_cu(cu.CtxSetCurrent(NULL));
	buf = pinpool_alloc_big(4096, OPTS(.flags = PINPOOL_CUDA));
	assert_non_null(buf);
	assert_int_equal(pinpool_release_after(buf, NULL), 0);
	assert_cu(cu.DevicePrimaryCtxGetState(0, &flags, &active));
	assert_false(active);
}

static void a_process_on_one_gpu_gets_no_context_on_another(void **state)
{
	run_in_child(work_on_gpu_1, state);
	run_in_child(work_on_gpu_1, NULL);
	run_in_child(register_with_no_current_gpu, NULL);
}

static void outlive_the_programs_context(struct child *parent, void *arg)
{
	struct pinpool_buf *buf;

	(void)parent;
	(void)arg;
	load_driver();
	assert_cu(cu.Init(0));
	use_gpu(0);
	buf = pinpool_alloc_big(4096, OPTS(.flags = PINPOOL_CUDA));
	assert_non_null(buf);
	assert_cu(cu.DevicePrimaryCtxRelease(0));
	assert_int_equal(counter("registrations"), 1);
	pinpool_release(buf);
}

static void registrations_outlive_the_programs_use_of_the_context(void **state)
{
	(void)state;
	run_in_child(outlive_the_programs_context, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_driver_has_its_own_error),
		cmocka_unit_test(the_stub_has_its_own_error),
		cmocka_unit_test(
			the_toolkits_own_stub_has_every_symbol_and_is_known),
		cmocka_unit_test(an_old_driver_is_told_what_it_lacks),
		cmocka_unit_test(no_gpu_has_its_own_error),
		cmocka_unit_test(
			each_common_failure_to_start_has_its_own_remedy),
		cmocka_unit_test(
			a_forked_child_has_its_own_error_whoever_started_cuda),
		cmocka_unit_test(cuda_is_left_alone_until_it_is_asked_for),
		cmocka_unit_test(a_failed_start_is_tried_again),
		cmocka_unit_test(
			a_process_on_one_gpu_gets_no_context_on_another),
		cmocka_unit_test(
			registrations_outlive_the_programs_use_of_the_context),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
