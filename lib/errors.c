// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <pinpool/base.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "errors.h"
#include "util.h"

#define PARAMETERS "/sys/module/pinpool/parameters"

static _Thread_local char sentence[PP_ERROR_SIZE];

const char *pinpool_last_error(void)
{
	return sentence;
}

static int publish(int err, const char *text)
{
	snprintf(sentence, sizeof(sentence), "%s", text);
	errno = abs(err);
	return -abs(err);
}

/* Formats the variable arguments that follow @fmt, with @err for "%m". */
#define FORMAT(text, err, fmt)                            \
	do {                                              \
		va_list args;                             \
                                                          \
		va_start(args, fmt);                      \
		errno = abs(err);                         \
		vsnprintf(text, sizeof(text), fmt, args); \
		va_end(args);                             \
	} while (0)

int pp_word(int err, const char *fmt, ...)
{
	char text[PP_ERROR_SIZE];

	FORMAT(text, err, fmt);
	return publish(err, text);
}

static const char *meaning(int err)
{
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
	case EMFILE:
		return "this process is out of file descriptors; close some, or raise ulimit -n";
	case ENOBUFS:
		return "a table of pools, members, buffers, tickets, labels or segments is full; release some, or on the module raise its max_ value in " PARAMETERS;
	case ENOMEM:
		return "out of memory";
	case ENOTCONN:
		return "this process is not a member of the pool; it was not made by fork(), or the pool's descriptor was closed";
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

static const struct {
	const char *limit;
	const char *remedy;
} causes[] = {
	[PINPOOL_CAUSE_MAX_BYTES] = {
		"the module's limit on pinned memory, max_bytes,",
		"close pools (see pinpool-stat), or raise " PARAMETERS "/max_bytes",
	},
	[PINPOOL_CAUSE_MAX_USER_BYTES] = {
		"the module's limit for each user, max_user_bytes,",
		"close pools (see pinpool-stat), or raise " PARAMETERS "/max_user_bytes",
	},
	[PINPOOL_CAUSE_MAX_PERSISTENT_BYTES] = {
		"the module's limit on persistent pools, max_persistent_bytes,",
		"remove some with pinpool-ctl, or raise " PARAMETERS "/max_persistent_bytes",
	},
	[PINPOOL_CAUSE_CGROUP] = {
		"the cgroup's memory limit",
		"ask for less, or raise memory.max (the container's memory limit)",
	},
	[PINPOOL_CAUSE_MEMORY] = {
		"the free memory of the system or the cgroup",
		"ask for less, or free some memory",
	},
	[PINPOOL_CAUSE_HUGE_PAGES] = {
		"the supply of huge pages",
		"reserve more in /sys/kernel/mm/hugepages/*/nr_hugepages, or allow smaller pages",
	},
	[PINPOOL_CAUSE_NODE] = {
		"the required NUMA node",
		"ask for less, choose another node, or only prefer this one",
	},
};

int pp_fail_shortage(int err, const struct pinpool_shortage *shortage,
		     const char *fmt, ...)
{
	uint64_t cause = shortage->cause;
	char what[PP_ERROR_SIZE];

	FORMAT(what, err, fmt);
	if (cause == PINPOOL_CAUSE_NONE || cause >= PP_ARRAY_SIZE(causes))
		return pp_fail_call(err, "%s", what);
	return pp_fail(err, "cannot %s: %s leaves %s%s%s; %s", what,
		       causes[cause].limit, PP_BYTES(shortage->available),
		       shortage->limit ? " of " : "",
		       shortage->limit ? PP_BYTES(shortage->limit) : "",
		       causes[cause].remedy);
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

const char *pp_format_bytes(char *out, uint64_t bytes)
{
	unsigned int power = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
	uint64_t whole = bytes >> (10 * power);
	uint64_t tenths;

	if (!power) {
		snprintf(out, PP_BYTES_SIZE, "%" PRIu64 " byte%s", bytes,
			 bytes == 1 ? "" : "s");
		return out;
	}
	/* Not "%f", whose decimal point is the locale's. */
	tenths = ((bytes - (whole << (10 * power))) * 10) >> (10 * power);
	snprintf(out, PP_BYTES_SIZE, "%u%s%.0u %ciB", (unsigned int)whole,
		 tenths ? "." : "", (unsigned int)tenths, " KMGTPE"[power]);
	return out;
}

/* The length of the printable UTF-8 character at @s, or 0. */
static size_t printable(const unsigned char *s)
{
	static const uint32_t least[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	size_t length = *s >= 0xf0 ? 4 : *s >= 0xe0 ? 3 : 2;
	uint32_t code = *s & (0x7f >> length);
	size_t i;

	if (*s < 0x80)
		return *s >= ' ' && *s != 0x7f && *s != '"' && *s != '\\';
	if (*s < 0xc2 || *s > 0xf4)
		return 0;
	for (i = 1; i < length; i++) {
		if ((s[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (s[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || code >> 11 == 0x1b)
		return 0;
	/* Line separators, and the controls that reorder text. */
	if ((code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x2066 && code <= 0x2069))
		return 0;
	return length;
}

const char *pp_quote(char *out, const char *text)
{
	const unsigned char *s = (const unsigned char *)text;
	size_t used = 0;

	if (!text)
		return "NULL";
	out[used++] = '"';
	while (*s && used < PP_QUOTE_SIZE - sizeof("\\xff\"...")) {
		size_t length = printable(s);

		if (length) {
			memcpy(out + used, s, length);
			used += length;
			s += length;
		} else {
			used += snprintf(out + used, 5, "\\x%02x", *s++);
		}
	}
	snprintf(out + used, PP_QUOTE_SIZE - used, "\"%s", *s ? "..." : "");
	return out;
}
