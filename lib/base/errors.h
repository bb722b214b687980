/* SPDX-License-Identifier: MIT */
/*
 * Reporting errors. The pp_fail*() calls set errno and this thread's message
 * for pinpool_last_error(), and return the negative errno. @err may have either
 * sign.
 *
 * A message starts in lower case, has no full stop, and has the form "cannot do
 * this: the cause, with numbers; the remedy".
 */
#ifndef PP_ERRORS_H
#define PP_ERRORS_H

#include <errno.h>
#include <linux/pinpool.h>

#include "base/text.h"

#define PP_ERROR_SIZE 1024
#define PP_PARAMETERS "/sys/module/pinpool/parameters"
#define PP_FAILS(n) __attribute__((cold, format(printf, n, (n) + 1)))

/* Returns @err, and shows the compiler and the analyser that it is negative. */
static inline int pp_negative(int err)
{
	return err < 0 ? err : -EIO;
}

/*
 * pp_fail(err, fmt, ...) sets the message as for printf(). "%m" gives
 * strerror(err), and it is safe to pass pinpool_last_error() as an argument.
 */
#define pp_fail(...) pp_negative(pp_word(__VA_ARGS__))
int pp_word(int err, const char *fmt, ...) PP_FAILS(2);

/*
 * pp_fail_call(err, fmt, ...) is for an errno from a back end. The message is
 * "cannot <fmt>: ", followed by what that errno means in <linux/pinpool.h>. For
 * example, EOPNOTSUPP says that the module is needed, and how to install it.
 */
#define pp_fail_call(...) pp_negative(pp_word_call(__VA_ARGS__))
int pp_word_call(int err, const char *fmt, ...) PP_FAILS(2);

/*
 * For code that knows why a call failed, but not what its caller was doing. It
 * returns the negative errno and leaves the message alone. If this thread's next
 * message is a pp_fail_call() for @err, then @fmt is its cause and remedy.
 */
#define pp_blame(...) pp_negative(pp_note_cause(__VA_ARGS__))
int pp_note_cause(int err, const char *fmt, ...) PP_FAILS(2);

/* Causes of a shortage that only the library finds, beside enum pinpool_cause. */
enum {
	PP_CAUSE_HUGETLB_CGROUP = 1 << 16,
	PP_CAUSE_COMMIT_LIMIT,
};

/* Puts the @exact cause of a failed call in its @shortage, if it is a known one. */
void pp_take_exact_cause(struct pinpool_shortage *shortage, uint64_t exact);

/* Passes the limit in @shortage to pp_blame(), and returns the negative errno. */
int pp_blame_shortage(int err, const struct pinpool_shortage *shortage);

/* Sets the message for a back end's errno from joining or rejoining @pool. */
int pp_fail_join(int err, uint64_t pool);

/* For a failed malloc(). */
#define pp_fail_no_memory() \
	pp_fail(ENOMEM, "this process is out of memory for its heap")

/*
 * A saved errno and message, to restore after a clean-up or in another thread.
 */
struct pp_error {
	int err;
	char text[PP_ERROR_SIZE];
};

void pp_error_save(struct pp_error *error);
int pp_error_restore(const struct pp_error *error);

#endif /* PP_ERRORS_H */
