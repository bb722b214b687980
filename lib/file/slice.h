/* SPDX-License-Identifier: MIT */
/* A slice of a file, and the best way to read each part of it. */
#ifndef PP_FILE_SLICE_H
#define PP_FILE_SLICE_H

#include <pinpool/file.h>
#include <stdatomic.h>
#include <stdbool.h>

struct pp_slice {
	struct pinpool_read_opts opts;
	int fd; /* the caller's */
	uint64_t position, len;

	bool only_direct; /* @fd itself has O_DIRECT */
	int direct_fd; /* the same file with O_DIRECT, or -1 */
	atomic_bool direct_failed;
	uint32_t file_align, memory_align; /* the alignments for O_DIRECT */
};

/* Returns whether most of a range of a file seems to be in the page cache. */
bool pp_file_is_cached(int fd, uint64_t position, uint64_t len);

/* Sets up @slice, after checking the options, @fd and the file's size. */
int pp_slice_open(struct pp_slice *slice, int fd, uint64_t position,
		  uint64_t len, const struct pinpool_read_opts *opts);

/* Preserves errno, and leaves the caller's descriptor open. */
void pp_slice_close(struct pp_slice *slice);

/* Reads exactly @len bytes from @position of the file. It is thread-safe. */
int pp_slice_read(struct pp_slice *slice, char *to, size_t len,
		  uint64_t position);

#endif /* PP_FILE_SLICE_H */
