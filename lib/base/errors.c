// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <pinpool/base.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/errors.h"
#include "base/util.h"

static _Thread_local char sentence[PP_ERROR_SIZE];

/* What pp_blame() was told since the last message. */
static _Thread_local struct {
	int err;
	char text[PP_ERROR_SIZE / 2];
} blamed;

const char *pinpool_last_error(void)
{
	return sentence;
}

static int publish(int err, const char *text)
{
	snprintf(sentence, sizeof(sentence), "%s", text);
	blamed.err = 0;
	errno = abs(err);
	return -abs(err);
}

/* Formats the calling function's @fmt and arguments, with "%m" showing @err. */
#define FORMAT(text, err, fmt)                            \
	do {                                              \
		va_list args;                             \
                                                          \
		va_start(args, fmt);                      \
		errno = abs(err);                         \
		vsnprintf(text, sizeof(text), fmt, args); \
		va_end(args);                             \
	} while (0)

/* Any call that opens a file can meet these two limits. */
static void name_descriptor_limit(int err, char *text, size_t size)
{
	uint64_t most = 0;
	struct rlimit limit;

	if (err == EMFILE && !getrlimit(RLIMIT_NOFILE, &limit))
		most = limit.rlim_cur;
	if (err == EMFILE)
		snprintf(text, size,
			 "; RLIMIT_NOFILE allows this process %" PRIu64
			 " descriptors, so close some, or raise ulimit -n",
			 most);
	else if (err == ENFILE)
		snprintf(text, size,
			 "; close some, or raise fs.file-max with sysctl");
}

int pp_word(int err, const char *fmt, ...)
{
	char text[PP_ERROR_SIZE];
	size_t used;

	FORMAT(text, err, fmt);
	used = strlen(text);
	if (strstr(fmt, "%m"))
		name_descriptor_limit(abs(err), text + used,
				      sizeof(text) - used);
	return publish(err, text);
}

int pp_note_cause(int err, const char *fmt, ...)
{
	FORMAT(blamed.text, err, fmt);
	blamed.err = abs(err);
	return -abs(err);
}

static const char *meaning(int err)
{
	if (err == blamed.err)
		return blamed.text;
	switch (err) {
	case E2BIG:
	case ENOTTY:
		return "the loaded module is older than this library; reload it";
	case EBUSY:
		return "another member is using it";
	case ECANCELED:
		return "it was cancelled";
	case EINTR:
		return "a signal ended the wait";
	case EKEYREJECTED:
		return "the ticket's secret or key is wrong; get a new ticket from a member of the pool";
	case ENOMEM:
		return "out of memory";
	case ENOTCONN:
		return "this process is not a member of the pool; it was not made by fork(), or it has closed the pool's descriptors and cannot get them back";
	case EOPNOTSUPP:
		return "that needs the pinpool module, and this pool is on the memfd back end; install the module with \"sudo make install\" in pinpool's source, join the group pinpool, and leave PINPOOL_BACKEND unset";
	case EROFS:
		return "this process joined the pool read-only; join with a read-write ticket";
	case ESRCH:
		return "the pool has no such member; it has left or died";
	case ESTALE:
		return "it no longer exists";
	case ETIMEDOUT:
		return "the timeout passed";
	default:
		return NULL;
	}
}

int pp_word_call(int err, const char *fmt, ...)
{
	const char *cause = meaning(abs(err));
	char what[PP_ERROR_SIZE];

	FORMAT(what, err, fmt);
	if (!cause)
		return pp_fail(err, "cannot %s: %m", what);
	return pp_fail(err, "cannot %s: %s", what, cause);
}

static const struct cause {
	uint64_t id;
	const char *limit;
	const char *remedy;
} causes[] = {
	{ PINPOOL_CAUSE_MAX_BYTES,
	  "the module's limit on pinned memory, max_bytes,",
	  "close pools (see pinpool-stat), or raise " PP_PARAMETERS
	  "/max_bytes" },
	{ PINPOOL_CAUSE_MAX_USER_BYTES,
	  "the module's limit for each user, max_user_bytes,",
	  "close pools (see pinpool-stat), or raise " PP_PARAMETERS
	  "/max_user_bytes" },
	{ PINPOOL_CAUSE_MAX_PERSISTENT_BYTES,
	  "the module's limit on persistent pools, max_persistent_bytes,",
	  "remove some with pinpool-ctl, or raise " PP_PARAMETERS
	  "/max_persistent_bytes" },
	{ PINPOOL_CAUSE_CONTAINER,
	  "the module's limit for each container, max_container_bytes,",
	  "close pools (see pinpool-stat), or have the host raise it with pinpool-ctl limits" },
	{ PINPOOL_CAUSE_PERSISTENT_CONTAINER,
	  "the module's limit on each container's persistent pools, max_container_persistent_bytes,",
	  "remove some with pinpool-ctl, or have the host raise it with pinpool-ctl limits" },
	{ PINPOOL_CAUSE_QUOTA, "a cgroup's quota of pinned memory",
	  "close pools (see pinpool-stat --quotas), or have the host raise it with pinpool-ctl quota" },
	{ PINPOOL_CAUSE_PERSISTENT_QUOTA,
	  "a cgroup's quota of persistent memory",
	  "remove pools (see pinpool-stat --quotas), or have the host raise it with pinpool-ctl quota" },
	{ PINPOOL_CAUSE_CGROUP, "the cgroup's memory limit",
	  "ask for less, or raise memory.max (the container's or the job's memory limit, systemd's MemoryMax=, or memory.limit_in_bytes on cgroup v1)" },
	{ PINPOOL_CAUSE_CGROUP_HIGH,
	  "the cgroup's memory.high, past which it would be throttled for good,",
	  "ask for less, or raise memory.high (systemd's MemoryHigh=)" },
	{ PINPOOL_CAUSE_MEMORY, "the host's memory that can be pinned",
	  "ask for less, or free some memory" },
	{ PINPOOL_CAUSE_HUGE_PAGES, "the supply of huge pages",
	  "reserve more in /sys/kernel/mm/hugepages/*/nr_hugepages, or allow smaller pages" },
	{ PINPOOL_CAUSE_NODE, "the required NUMA node",
	  "ask for less, choose another node, or only prefer this one" },
	{ PINPOOL_CAUSE_CPUSET,
	  "the memory of the NUMA nodes in this process's cpuset",
	  "ask for less, or add nodes to cpuset.mems (systemd's AllowedMemoryNodes=)" },
	{ PINPOOL_CAUSE_POLICY,
	  "the memory of the NUMA nodes that the memory policy binds it to",
	  "ask for less, or bind to more nodes or only prefer these (numactl --membind, --preferred)" },
	{ PP_CAUSE_HUGETLB_CGROUP, "the cgroup's limit on huge pages",
	  "raise hugetlb.*.max (in Kubernetes, the pod's hugepages-* limit), or allow smaller pages" },
	{ PP_CAUSE_COMMIT_LIMIT,
	  "the CommitLimit that vm.overcommit_memory=2 enforces",
	  "ask for less, or raise vm.overcommit_ratio with sysctl" },
};

static const struct cause *find_cause(uint64_t id)
{
	size_t i;

	for (i = 0; i < PP_ARRAY_SIZE(causes); i++)
		if (causes[i].id == id)
			return &causes[i];
	return NULL;
}

void pp_take_exact_cause(struct pinpool_shortage *shortage, uint64_t exact)
{
	if (find_cause(exact))
		shortage->cause = exact;
}

int pp_blame_shortage(int err, const struct pinpool_shortage *shortage)
{
	const struct cause *cause = find_cause(shortage->cause);

	if (!cause)
		return -abs(err);
	return pp_blame(err, "%s leaves %s%s%s; %s", cause->limit,
			PP_BYTES(shortage->available),
			shortage->limit ? " of " : "",
			shortage->limit ? PP_BYTES(shortage->limit) : "",
			cause->remedy);
}

int pp_fail_join(int err, uint64_t pool)
{
	if (err == -ESTALE)
		return pp_fail(
			err,
			"cannot join pool %" PRIu64
			": it no longer exists; keep a member in it until its tickets are used",
			pool);
	return pp_fail_call(err, "join pool %" PRIu64, pool);
}

void pp_error_save(struct pp_error *error)
{
	error->err = errno;
	memcpy(error->text, sentence, sizeof(sentence));
}

int pp_error_restore(const struct pp_error *error)
{
	return publish(error->err, error->text);
}
