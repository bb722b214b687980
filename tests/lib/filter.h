/* SPDX-License-Identifier: MIT */
/* Seccomp filters, which a test's child puts on itself. */
#ifndef TESTS_FILTER_H
#define TESTS_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "testing.h"

#define FILTER_CALLS_MAX 32

/* From now on this thread's @calls get the action @listed, and the rest @other. */
static inline void filter_calls(const unsigned int *calls, size_t count,
				unsigned int listed, unsigned int other)
{
	struct sock_filter code[FILTER_CALLS_MAX + 3] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
	};
	struct sock_fprog program = { .len = count + 3, .filter = code };
	size_t i;

	assert_in_range(count, 1, FILTER_CALLS_MAX);
	for (i = 0; i < count; i++)
		code[1 + i] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
						     calls[i], count - i, 0);
	code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, other);
	code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
	assert_return_code(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), errno);
	assert_return_code(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program),
			   errno);
}

static inline void refuse_call(unsigned int call, unsigned int err)
{
	filter_calls(&call, 1, SECCOMP_RET_ERRNO | err, SECCOMP_RET_ALLOW);
}

#endif /* TESTS_FILTER_H */
