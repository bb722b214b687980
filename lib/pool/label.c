// SPDX-License-Identifier: MIT
/* Labels: names for buffers, inside their pool. */
#include <string.h>

#include "pool/verbs.h"

static int set_name(char to[PINPOOL_NAME_SIZE], const struct pinpool *pool,
		    const char *label)
{
	int err;

	err = pp_pool_check(pool) ?:
		      pp_check_text("label", label, PINPOOL_LABEL_MAX);
	if (!err)
		memcpy(to, label, strlen(label) + 1);
	return err;
}

static int fail_label(int err, const char *verb, const char *label)
{
	if (err == -ENOENT)
		return pp_fail(
			err,
			"cannot %s the label %s: the pool has no such label",
			verb, PP_QUOTE(label));
	if (err == -EEXIST)
		return pp_fail(
			err,
			"cannot %s the label %s: it exists; drop PINPOOL_EXCLUSIVE to replace it",
			verb, PP_QUOTE(label));
	return pp_fail_call(err, "%s the label %s", verb, PP_QUOTE(label));
}

int pinpool_label(struct pinpool_buf *buf, const char *label,
		  unsigned int flags)
{
	struct pinpool_ioc_label arg = {
		.size = sizeof(arg),
		.flags = flags ? PINPOOL_LABEL_EXCLUSIVE : 0,
	};
	int err;

	err = pp_check_flags(flags, PINPOOL_EXCLUSIVE, __func__) ?:
		      pp_buf_check(buf)				 ?:
		      set_name(arg.name, buf->pool, label);
	if (err)
		return err;
	arg.buffer = buf->id;
	err = pp_call(buf->pool, PINPOOL_IOC_LABEL, &arg);
	return err ? fail_label(err, "set", label) : 0;
}

int pinpool_unlabel(struct pinpool *pool, const char *label)
{
	struct pinpool_ioc_label arg = { .size = sizeof(arg) };
	int err;

	err = set_name(arg.name, pool, label);
	if (err)
		return err;
	err = pp_call(pool, PINPOOL_IOC_LABEL, &arg);
	return err ? fail_label(err, "remove", label) : 0;
}

struct pinpool_buf *pp_lookup(struct pinpool *pool, const char *label,
			      unsigned int flags)
{
	struct pinpool_ioc_lookup arg = { .size = sizeof(arg) };
	int err;

	if (set_name(arg.name, pool, label))
		return NULL;
	err = pp_call(pool, PINPOOL_IOC_LOOKUP, &arg);
	if (err) {
		fail_label(err, "look up", label);
		return NULL;
	}
	return pp_buf_new(pool, &arg.extent, arg.layout, flags);
}

struct pinpool_buf *pinpool_lookup(struct pinpool *pool, const char *label,
				   unsigned int flags)
{
	if (pp_check_flags(flags, PINPOOL_INHERIT, __func__))
		return NULL;
	return pp_lookup(pool, label, flags);
}
