// SPDX-License-Identifier: MIT
/* Encoding tickets as bytes and as text. docs/formats.md has the formats. */
#include <assert.h>
#include <endian.h>
#include <string.h>

#include "base/errors.h"
#include "base/ticket.h"
#include "base/util.h"

#define MAGIC "PP"
#define VERSION 1
#define KIND_SHIFT 2
#define FIELD_MASK 3
#define READ_ONLY (1U << 4)
#define WHOLE_PAGES (1U << 5)
#define ONE_FILE (1U << 6)
#define UNKNOWN_BITS 0x80

#define FAMILY "pinpool"
#define PREFIX FAMILY "1-"
#define LETTERS 86

struct wire {
	char magic[2];
	uint8_t version;
	uint8_t type;
	uint32_t checksum;
	uint64_t pool;
	uint8_t secret[PINPOOL_SECRET_SIZE];
	uint64_t id;
	uint64_t key;
	uint64_t address;
	uint64_t hint;
};

static_assert(sizeof(struct wire) == sizeof(struct pinpool_ticket), "64 bytes");

static const char alphabet[] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/*
 * The checksum distinguishes a damaged ticket from a stale one. It is not meant
 * to stop forgery: the secret and the key do that.
 */
static uint32_t checksum(const struct wire *wire)
{
	uint64_t words[sizeof(*wire) / sizeof(uint64_t)];
	uint64_t sum = 0;
	size_t i;

	memcpy(words, wire, sizeof(words));
	words[0] &= htole64(UINT32_MAX);
	for (i = 0; i < PP_ARRAY_SIZE(words); i++) {
		sum = (sum ^ le64toh(words[i])) * 0x9e3779b97f4a7c15ULL;
		sum ^= sum >> 32;
	}
	return htole32((uint32_t)sum);
}

void pp_ticket_encode(const struct pp_ticket *fields,
		      struct pinpool_ticket *ticket)
{
	struct wire wire = {
		.magic = { MAGIC[0], MAGIC[1] },
		.version = VERSION,
		.type = fields->backend | fields->kind << KIND_SHIFT |
			(fields->read_only ? READ_ONLY : 0) |
			(fields->whole_pages ? WHOLE_PAGES : 0) |
			(fields->one_file ? ONE_FILE : 0),
		.pool = htole64(fields->pool),
		.id = htole64(fields->id),
		.key = htole64(fields->key),
		.address = htole64(fields->address),
		.hint = htole64(fields->hint),
	};

	memcpy(wire.secret, fields->secret, sizeof(wire.secret));
	wire.checksum = checksum(&wire);
	memcpy(ticket->bytes, &wire, sizeof(wire));
}

static int fail_newer(void)
{
	return pp_fail(
		EPROTONOSUPPORT,
		"the ticket is of a format that libpinpool %s does not have; upgrade it",
		PINPOOL_BUILD_VERSION);
}

static int fail_damaged(void)
{
	return pp_fail(
		EINVAL,
		"the ticket is damaged: it was cut short or changed on its way; pass it on whole");
}

int pp_ticket_decode(const struct pinpool_ticket *ticket,
		     struct pp_ticket *fields)
{
	struct wire wire;

	if (!ticket)
		return pp_fail(EINVAL, "the ticket is NULL");
	memcpy(&wire, ticket->bytes, sizeof(wire));
	if (memcmp(wire.magic, MAGIC, sizeof(wire.magic)) != 0)
		return pp_fail(EINVAL, "these bytes are not a pinpool ticket");
	if (wire.checksum != checksum(&wire))
		return fail_damaged();

	fields->backend = wire.type & FIELD_MASK;
	fields->kind = wire.type >> KIND_SHIFT & FIELD_MASK;
	fields->one_file = wire.type & ONE_FILE;
	if (wire.version != VERSION || (wire.type & UNKNOWN_BITS) ||
	    !fields->kind || !fields->backend ||
	    fields->backend > PINPOOL_BACKEND_MEMFD ||
	    (fields->one_file && fields->backend != PINPOOL_BACKEND_MEMFD))
		return fail_newer();
	fields->read_only = wire.type & READ_ONLY;
	fields->whole_pages = wire.type & WHOLE_PAGES;
	fields->pool = le64toh(wire.pool);
	memcpy(fields->secret, wire.secret, sizeof(wire.secret));
	fields->id = le64toh(wire.id);
	fields->key = le64toh(wire.key);
	fields->address = le64toh(wire.address);
	fields->hint = le64toh(wire.hint);
	fields->name = NULL;
	return 0;
}

int pinpool_ticket_format(const struct pinpool_ticket *ticket, char *text,
			  size_t size)
{
	unsigned int bits = 0, have = 0;
	struct pp_ticket fields;
	size_t i;
	int err;

	err = pp_ticket_decode(ticket, &fields);
	if (err)
		return err;
	if (!text || size < sizeof(PREFIX) + LETTERS)
		return pp_fail(
			ERANGE,
			"a ticket's text does not fit in %zu bytes; give it PINPOOL_TICKET_TEXT_SIZE",
			text ? size : 0);
	text = stpcpy(text, PREFIX);
	for (i = 0; i < sizeof(ticket->bytes); i++) {
		bits = bits << 8 | ticket->bytes[i];
		for (have += 8; have >= 6; have -= 6)
			*text++ = alphabet[bits >> (have - 6) & 63];
	}
	*text++ = alphabet[bits << (6 - have) & 63];
	*text = '\0';
	return 0;
}

/* No error message quotes @text, because it may contain most of a secret. */
int pinpool_ticket_parse(const char *text, struct pinpool_ticket *ticket)
{
	const size_t family = strlen(FAMILY);
	unsigned int bits = 0, have = 0;
	struct pinpool_ticket parsed;
	struct pp_ticket fields;
	size_t i, used = 0;
	int err;

	if (!text || !ticket)
		return pp_fail(EINVAL, "%s() was given NULL", __func__);
	text = pp_skip_space(text);
	if (strncmp(text, PREFIX, strlen(PREFIX)) != 0) {
		if (!strncmp(text, FAMILY, family) && text[family] >= '2' &&
		    text[family] <= '9' && text[family + 1] == '-')
			return fail_newer();
		return pp_fail(
			EINVAL,
			"this text is not a ticket: one starts with " PREFIX);
	}
	text += strlen(PREFIX);
	for (i = 0; i < LETTERS; i++) {
		const char *letter = strchr(alphabet, text[i]);

		if (!letter || !text[i])
			return fail_damaged();
		bits = bits << 6 | (unsigned int)(letter - alphabet);
		have += 6;
		if (have >= 8) {
			have -= 8;
			parsed.bytes[used++] = bits >> have;
		}
	}
	if ((bits & ((1U << have) - 1)) || *pp_skip_space(text + LETTERS))
		return fail_damaged();
	err = pp_ticket_decode(&parsed, &fields);
	if (!err)
		*ticket = parsed;
	return err;
}
