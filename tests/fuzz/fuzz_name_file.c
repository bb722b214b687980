// SPDX-License-Identifier: MIT
/* A name file that parses means the same once it has been written again. */
#include "fuzz.h"
#include "name/format.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pp_name_record record, again;
	char text[PP_NAME_FILE_MAX];
	int err = pp_name_parse(data, size, &record);

	if (err) {
		assert(err == -ENOMSG || err == -EBADMSG ||
		       err == -EPROTONOSUPPORT);
		return 0;
	}
	assert(!pp_name_parse(text, pp_name_format(&record, text), &again));
	assert(!memcmp(&record.ticket, &again.ticket, sizeof(again.ticket)));
	assert(record.is_copy == again.is_copy);
	assert(!memcmp(&record.version, &again.version, sizeof(again.version)));
	assert(!memcmp(&record.paths, &again.paths, sizeof(again.paths)));
	return 0;
}
