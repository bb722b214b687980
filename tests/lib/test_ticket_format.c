// SPDX-License-Identifier: MIT
/* Tickets as docs/formats.md gives them, and tickets that are wrong. */
#include <endian.h>

#include "pools.h"

enum {
	VERSION = 2,
	TYPE = 3,
	SUM = 4,
	POOL = 8,
	SECRET = 16,
	ID = 32,
	KEY = 40
};
enum {
	READ_ONLY = 0x10
};

/* The page's example. Every release must go on reading it. */
static const char fixture_text[] =
	"pinpool1-UFABDWGtxZYHAAAAAAAAAKChoqOkpaanqKmqq6ytrq8qAAAAAAAAAO_Nq4lnRSMBQAAAQAB_AAAAAAAAAAAAAA";
static const struct pinpool_ticket fixture = { {
	0x50, 0x50, 0x01, 0x0d, 0x61, 0xad, 0xc5, 0x96, 0x07, 0x00, 0x00,
	0x00, 0x00, 0x00, 0x00, 0x00, 0xa0, 0xa1, 0xa2, 0xa3, 0xa4, 0xa5,
	0xa6, 0xa7, 0xa8, 0xa9, 0xaa, 0xab, 0xac, 0xad, 0xae, 0xaf, 0x2a,
	0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0xef, 0xcd, 0xab, 0x89,
	0x67, 0x45, 0x23, 0x01, 0x40, 0x00, 0x00, 0x40, 0x00, 0x7f, 0x00,
	0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00, 0x00,
} };

static uint64_t word_at(const struct pinpool_ticket *ticket, size_t offset)
{
	uint64_t word;

	memcpy(&word, ticket->bytes + offset, sizeof(word));
	return le64toh(word);
}

/* A changed ticket with a checksum that is right, computed as the page says. */
static struct pinpool_ticket *forged(const struct pinpool_ticket *from,
				     size_t offset, unsigned char flip)
{
	static struct pinpool_ticket ticket;
	uint64_t sum = 0;
	size_t i;

	ticket = *from;
	ticket.bytes[offset] ^= flip;
	memset(ticket.bytes + SUM, 0, 4);
	for (i = 0; i < sizeof(ticket); i += 8) {
		sum = (sum ^ word_at(&ticket, i)) * 0x9e3779b97f4a7c15ULL;
		sum ^= sum >> 32;
	}
	for (i = 0; i < 4; i++)
		ticket.bytes[SUM + i] = sum >> (8 * i);
	return &ticket;
}

static void the_documented_ticket_is_read_and_written(void **state UNUSED)
{
	char text[PINPOOL_TICKET_TEXT_SIZE];
	struct pinpool_ticket ticket;

	assert_ok(pinpool_ticket_parse(fixture_text, &ticket));
	assert_memory_equal(&ticket, &fixture, sizeof(ticket));
	assert_ok(pinpool_ticket_format(&fixture, text, sizeof(fixture_text)));
	assert_string_equal(text, fixture_text);
	assert_fails(pinpool_ticket_format(&fixture, text,
					   strlen(fixture_text)),
		     ERANGE, "PINPOOL_TICKET_TEXT_SIZE");
}

static void a_new_ticket_has_its_fields_where_documented(void **state UNUSED)
{
	struct pinpool *pool = create(OPTS(.size = MIB));
	struct pinpool_buf *buf = alloc(pool, 1);
	struct pinpool_stats stats = stats_of(pool);
	struct pinpool_ticket ticket;

	assert_ok(pinpool_share(buf, PINPOOL_READ_ONLY, &ticket));
	assert_memory_equal(ticket.bytes, "PP\1", 3);
	assert_int_equal(ticket.bytes[TYPE],
			 stats.backend | 2 << 2 | READ_ONLY);
	assert_int_equal(word_at(&ticket, POOL), stats.id);
	assert_int_equal(word_at(&ticket, ID), pinpool_id(buf));
	assert_int_equal(word_at(&ticket, KEY), 0);
	assert_int_equal(word_at(&ticket, 48), (uintptr_t)pinpool_data(buf));
	assert_memory_equal(forged(&ticket, 0, 0), &ticket, sizeof(ticket));
	pinpool_release(buf);
	pinpool_close(pool);
}

static void white_space_around_the_text_is_ignored(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	char text[256];

	snprintf(text, sizeof(text), "\ufeff \t%s\u00a0\r\n", fixture_text);
	assert_ok(pinpool_ticket_parse(text, &ticket));
	assert_memory_equal(&ticket, &fixture, sizeof(ticket));
}

static void every_cut_or_changed_text_is_refused(void **state UNUSED)
{
	struct pinpool_ticket ticket = { { 0 } };
	char text[256];
	int i;

	for (i = 0; fixture_text[i]; i++) {
		snprintf(text, sizeof(text), "%.*s", i, fixture_text);
		assert_fails(pinpool_ticket_parse(text, &ticket), EINVAL,
			     "ticket");
		snprintf(text, sizeof(text), "%s", fixture_text);
		text[i] = text[i] == 'B' ? 'C' : 'B';
		assert_fails(pinpool_ticket_parse(text, &ticket), EINVAL,
			     "ticket");
	}
	snprintf(text, sizeof(text), "%sA", fixture_text);
	assert_fails(pinpool_ticket_parse(text, &ticket), EINVAL, "damaged");
	assert_int_equal(ticket.bytes[0], 0);
}

static void every_flipped_bit_is_noticed(void **state UNUSED)
{
	size_t bit;

	for (bit = 0; bit < 8 * sizeof(fixture); bit++) {
		struct pinpool_ticket ticket = fixture;

		ticket.bytes[bit / 8] ^= 1 << (bit % 8);
		assert_refused(pinpool_claim(&ticket, 0), EINVAL,
			       bit < 16 ? "not a pinpool ticket" : "damaged");
	}
}

static void a_newer_ticket_asks_for_an_upgrade(void **state UNUSED)
{
	struct pinpool_ticket ticket;

	assert_refused(pinpool_claim(forged(&fixture, VERSION, 3), 0),
		       EPROTONOSUPPORT, "upgrade");
	assert_refused(pinpool_claim(forged(&fixture, TYPE, 0x40), 0),
		       EPROTONOSUPPORT, "upgrade");
	assert_fails(pinpool_ticket_parse("pinpool2-AAAA", &ticket),
		     EPROTONOSUPPORT, "upgrade");
}

static void try_forgeries(const struct pinpool_ticket *ticket)
{
	assert_refused(pinpool_claim(forged(ticket, SECRET + 15, 1), 0),
		       EKEYREJECTED, "secret");
	assert_refused(pinpool_join(forged(ticket, SECRET, 1), NULL),
		       EKEYREJECTED, "secret");
	assert_refused(pinpool_claim(forged(ticket, TYPE, READ_ONLY), 0),
		       EKEYREJECTED, "secret");
	assert_refused(pinpool_claim(forged(ticket, POOL + 7, 0x40), 0), ESTALE,
		       "pool");
	/* The other back end's. */
	assert_null(pinpool_claim(forged(ticket, TYPE, 3), 0));
	assert_refused(pinpool_claim(forged(ticket, KEY, 1), 0), EKEYREJECTED,
		       "key");
	assert_refused(pinpool_claim(forged(ticket, ID + 6, 1), 0), ESTALE,
		       "ticket");
}

static void forge_as_a_stranger(struct child *parent, void *arg UNUSED)
{
	struct pinpool_ticket ticket = read_ticket(parent);

	try_forgeries(&ticket);
}

static void forged_tickets_fail_and_spoil_nothing(void **state UNUSED)
{
	struct pinpool_ticket ticket;
	struct pinpool_buf *buf;
	struct pinpool *pool;
	struct child child;

	child_start(&child, forge_as_a_stranger, NULL);
	pool = create(OPTS(.size = MIB));
	buf = filled(pool, 100, 3);
	assert_ok(pinpool_send_many(&buf, 1, 0, PINPOOL_READ_ONLY, &ticket));
	child_write(&child, &ticket, sizeof(ticket));
	child_finish(&child);
	try_forgeries(&ticket);
	assert_fails(pinpool_revoke(forged(&ticket, SECRET, 1)), EKEYREJECTED,
		     "secret");
	buf = claim(&ticket);
	assert_true(is_all(buf, 3));
	pinpool_release(buf);
	pinpool_close(pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_documented_ticket_is_read_and_written),
		cmocka_unit_test(a_new_ticket_has_its_fields_where_documented),
		cmocka_unit_test(white_space_around_the_text_is_ignored),
		cmocka_unit_test(every_cut_or_changed_text_is_refused),
		cmocka_unit_test(every_flipped_bit_is_noticed),
		cmocka_unit_test(a_newer_ticket_asks_for_an_upgrade),
		cmocka_unit_test(forged_tickets_fail_and_spoil_nothing),
	};

	become_tester();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
