/* SPDX-License-Identifier: MIT */
/* Finding which of a process's limits made a system call fail. */
#ifndef PP_BASE_LIMITS_H
#define PP_BASE_LIMITS_H

#include "base/errors.h"

/*
 * For an mmap() of @bytes or an mprotect() that has just failed. Returns the
 * negative errno, and passes the limit that is in the way to pp_blame().
 */
#define pp_blame_mapping(bytes) pp_negative(pp_note_mapping(bytes))
int pp_note_mapping(uint64_t bytes) __attribute__((cold));

/* Returns 0 if RLIMIT_FSIZE allows a memfd of @length, or blames it for EFBIG. */
int pp_check_file_size(uint64_t length);

#endif /* PP_BASE_LIMITS_H */
