// SPDX-License-Identifier: GPL-2.0
/* Linked into pinpool.ko for the tests alone: a release exports nothing. */

#include <linux/export.h>

#include "pinpool.h"

/* Not beside their functions, so that kmod/ has no trace of the tests. */
#define FOR_TESTS(function) EXPORT_SYMBOL_GPL(function)

FOR_TESTS(pinpool_account_info);
FOR_TESTS(pinpool_charge);
FOR_TESTS(pinpool_charge_persistent);
FOR_TESTS(pinpool_ioctl);
FOR_TESTS(pinpool_member_open);
FOR_TESTS(pinpool_member_release);
FOR_TESTS(pinpool_pool_lock);
FOR_TESTS(pinpool_pool_note_death);
FOR_TESTS(pinpool_pool_settle);
FOR_TESTS(pinpool_range_alloc);
FOR_TESTS(pinpool_range_free);
FOR_TESTS(pinpool_range_resize);
FOR_TESTS(pinpool_range_span_end);
FOR_TESTS(pinpool_refund);
FOR_TESTS(pinpool_refund_persistent);
FOR_TESTS(pinpool_space_extend);
FOR_TESTS(pinpool_space_init);
FOR_TESTS(pinpool_space_largest);
FOR_TESTS(pinpool_space_merge);
FOR_TESTS(pinpool_space_top);
FOR_TESTS(pinpool_space_trim);
