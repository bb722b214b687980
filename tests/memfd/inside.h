/* SPDX-License-Identifier: MIT */
/* The memfd back end without the library above it, and a check of its tables. */
#ifndef TESTS_MEMFD_INSIDE_H
#define TESTS_MEMFD_INSIDE_H

#include "backend/memfd/call.h"
#include "backend/memfd/deferred.h"
#include "backend/memfd/keys.h"
#include "testing.h"

/* An ioctl's argument, of struct pinpool_ioc_@type, with its size filled in. */
#define ARG(type, ...)                 \
	(&(struct pinpool_ioc_##type){ \
		.size = sizeof(struct pinpool_ioc_##type), __VA_ARGS__ })
#define CALL(m, command, arg) \
	pp_memfd_call(&(m)->conn, PINPOOL_IOC_##command, arg)
#define MUST(m, command, arg) assert_int_equal(CALL(m, command, arg), 0)

/* calls.c. Pools are of base pages, and a failure fails the test. */
struct pp_memfd *create(uint64_t max_size, uint64_t grace_ms);
struct pp_memfd *join(struct pp_memfd *member, unsigned int flags);
void leave(struct pp_memfd *m);
void grow(struct pp_memfd *m, uint64_t target);
uint64_t alloc(struct pp_memfd *m, uint64_t length);
void release(struct pp_memfd *m, uint64_t buffer);
void label(struct pp_memfd *m, const char *name, uint64_t buffer);
struct pinpool_ioc_claim send_to(struct pp_memfd *m, uint64_t buffer,
				 uint64_t to);
int list(struct pp_memfd *m, uint32_t kind, void *records, size_t stride,
	 uint32_t count);
struct pinpool_pool_rec query(struct pp_memfd *m);
struct pinpool_cache_rec query_cache(struct pp_memfd *m);

/* Runs @op on the text @key, or on @extent->buffer, and returns the result. */
int on_key(struct pp_memfd *m, enum pinpool_keys_op op, const char *key,
	   struct pinpool_extent *extent);
void put(struct pp_memfd *m, const char *key, uint64_t length);

/* audit.c. Recounts everything in the tables, which nobody may be changing. */
void audit(struct pp_memfd *m);

#endif /* TESTS_MEMFD_INSIDE_H */
