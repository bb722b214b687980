// SPDX-License-Identifier: MIT
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "name/format.h"

#define MAGIC "pinpool-name "
#define VERSION "1"
#define TICKET_KEY "ticket "
#define FILE_KEY "file "
#define ORIGIN_KEY "origin "
#define FIELD " %016" PRIx64
#define FIELD_DIGITS 16

/*
 * Cuts the next line off *@rest and returns it, or NULL if no newline is left.
 */
static char *next_line(char **rest)
{
	return strchr(*rest, '\n') ? strsep(rest, "\n") : NULL;
}

static const char *after(const char *key, const char *line)
{
	return strncmp(line, key, strlen(key)) ? NULL : line + strlen(key);
}

static int parse_version(const char *text)
{
	if (!strcmp(text, VERSION))
		return 0;
	if (*text < '1' || text[strspn(text, "0123456789")])
		return -EBADMSG;
	return -EPROTONOSUPPORT;
}

static int parse_file(const char *text, struct pp_name_record *record)
{
	uint64_t *const fields[] = {
		&record->version.device,   &record->version.inode,
		&record->version.size,	   &record->version.mtime_ns,
		&record->version.ctime_ns, &record->paths.given,
		&record->paths.resolved,
	};
	size_t i, count = sizeof(fields) / sizeof(*fields);

	for (i = 0; i < count; i++, text += FIELD_DIGITS + 1) {
		if (strspn(text, "0123456789abcdef") != FIELD_DIGITS ||
		    text[FIELD_DIGITS] != (i + 1 < count ? ' ' : '\0'))
			return -EBADMSG;
		*fields[i] = strtoull(text, NULL, 16);
	}
	record->is_copy = true;
	return 0;
}

/* The first release skips this line, so a bad one does not damage the file. */
static uint64_t parse_origin(const char *text)
{
	if (strspn(text, "0123456789abcdef") != FIELD_DIGITS ||
	    text[FIELD_DIGITS])
		return 0;
	return strtoull(text, NULL, 16);
}

static int parse_lines(char *rest, struct pp_name_record *record)
{
	bool has_ticket = false;
	const char *line, *value;
	int err;

	while ((line = next_line(&rest))) {
		value = after(TICKET_KEY, line);
		if (value) {
			err = pinpool_ticket_parse(value, &record->ticket);
			if (err || has_ticket)
				return err == -EPROTONOSUPPORT ? err : -EBADMSG;
			has_ticket = true;
		}
		value = after(FILE_KEY, line);
		if (value && (record->is_copy || parse_file(value, record)))
			return -EBADMSG;
		value = after(ORIGIN_KEY, line);
		if (value && record->is_copy)
			record->origin = parse_origin(value);
	}
	return has_ticket && !*rest ? 0 : -EBADMSG;
}

int pp_name_parse(const void *bytes, size_t len, struct pp_name_record *record)
{
	size_t used = len < PP_NAME_FILE_MAX ? len : PP_NAME_FILE_MAX;
	char text[PP_NAME_FILE_MAX + 1], *rest = text;
	const char *line;
	int err;

	memset(record, 0, sizeof(*record));
	if (len < strlen(MAGIC) || memcmp(bytes, MAGIC, strlen(MAGIC)) != 0)
		return -ENOMSG;
	memcpy(text, bytes, used);
	text[used] = '\0';

	line = next_line(&rest);
	err = line ? parse_version(line + strlen(MAGIC)) : -EBADMSG;
	if (err)
		return err;
	if (len > used || memchr(bytes, '\0', len))
		return -EBADMSG;
	return parse_lines(rest, record);
}

size_t pp_name_format(const struct pp_name_record *record,
		      char text[PP_NAME_FILE_MAX])
{
	const struct pp_file_version *version = &record->version;
	char ticket[PINPOOL_TICKET_TEXT_SIZE] = "";
	size_t len;

	pinpool_ticket_format(&record->ticket, ticket, sizeof(ticket));
	len = snprintf(text, PP_NAME_FILE_MAX,
		       MAGIC VERSION "\n" TICKET_KEY "%s\n", ticket);
	if (record->is_copy)
		len += snprintf(text + len, PP_NAME_FILE_MAX - len,
				"file" FIELD FIELD FIELD FIELD FIELD FIELD FIELD
				"\n",
				version->device, version->inode, version->size,
				version->mtime_ns, version->ctime_ns,
				record->paths.given, record->paths.resolved);
	if (record->origin)
		len += snprintf(text + len, PP_NAME_FILE_MAX - len,
				"origin" FIELD "\n", record->origin);
	return len;
}
