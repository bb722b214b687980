// SPDX-License-Identifier: MIT
/* Built against an installed pinpool: sends itself a buffer and reads it. */
#include <stdio.h>
#include <string.h>

#include <linux/pinpool.h>
#include <pinpool.h>

#define LEN (4 << 20)

int main(void)
{
	struct pinpool_buf *out, *in;
	struct pinpool_ticket ticket;

	out = pinpool_alloc_big(LEN, NULL);
	if (!out)
		goto fail;
	memset(pinpool_data(out), 42, LEN);
	if (pinpool_share(out, 0, &ticket))
		goto fail;
	in = pinpool_claim(&ticket, 0);
	if (!in)
		goto fail;
	printf("read %d\n", ((char *)pinpool_data(in))[LEN - 1]);
	return 0;

fail:
	fprintf(stderr, "%s\n", pinpool_last_error());
	return 1;
}
