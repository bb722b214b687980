// SPDX-License-Identifier: MIT
/* Reading a slice of a file into a buffer, and on to the device. */
#include "file/windows.h"
#include "gpu/range.h"

struct load {
	struct pp_slice slice;
	struct pinpool_buf *buf;
	size_t offset;
	const struct pp_stream *stream; /* NULL to read without copying */
	uint64_t to;
};

static int load_window(void *arg, uint64_t offset, size_t len)
{
	struct load *load = arg;
	size_t at = load->offset + offset;
	int err;

	err = pp_slice_read(&load->slice, pp_buf_data(load->buf) + at, len,
			    load->slice.position + offset);
	if (err || !load->stream)
		return err;
	return pp_range_copy(load->buf, at, len, load->to + offset,
			     load->stream, true);
}

static int run(struct load *load, size_t len, int fd, uint64_t position,
	       const struct pinpool_read_opts *opts)
{
	struct pp_windows windows = {
		.slice = &load->slice,
		.stream = load->stream,
		.handle = load_window,
		.arg = load,
	};
	int ret;

	ret = pp_slice_open(&load->slice, fd, position, len, opts);
	if (ret)
		return ret;
	ret = pp_windows_run(&windows);
	pp_slice_close(&load->slice);
	return ret;
}

int pinpool_read(struct pinpool_buf *buf, size_t offset, size_t len, int fd,
		 uint64_t position, const struct pinpool_read_opts *opts)
{
	struct load load = { .buf = buf, .offset = offset };
	int err = pp_range_check(buf, offset, len, true, "read in");

	return err ? err : run(&load, len, fd, position, opts);
}

int pinpool_read_and_copy(struct pinpool_buf *buf, size_t offset, size_t len,
			  int fd, uint64_t position, uint64_t to, void *handle,
			  const struct pinpool_read_opts *opts)
{
	struct pp_stream stream;
	struct load load = {
		.buf = buf, .offset = offset, .stream = &stream, .to = to
	};
	int err;

	err = pp_range_check(buf, offset, len, true, "read in");
	if (!err)
		err = pp_device_check(to, len);
	if (!err)
		err = pp_stream_find(&stream, handle,
				     pp_default_device(buf->pool));
	return err ? err : run(&load, len, fd, position, opts);
}
