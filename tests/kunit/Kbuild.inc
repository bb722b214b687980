# SPDX-License-Identifier: GPL-2.0

obj-m += pinpool_kunit.o
pinpool_kunit-y := $(addprefix tests/kunit/,account_test.o cache_test.o \
	count_test.o event_test.o fixture.o label_test.o lock_test.o \
	range_test.o ticket_test.o)
pinpool-y += tests/kunit/exports.o
