/* SPDX-License-Identifier: MIT */
/* What the stand-in's files share. One lock guards all of it. */
#ifndef STANDIN_INTERNAL_H
#define STANDIN_INTERNAL_H

#include <pthread.h>
#include <stdbool.h>

#pragma GCC visibility push(default)
#include "../standin.h"

#define PROTOTYPE(name, version, ...) \
	unsigned int cu##name##version(__VA_ARGS__);
PP_CU_FUNCTIONS(PROTOTYPE)
TEST_CU_FUNCTIONS(PROTOTYPE)
#pragma GCC visibility pop

#define FIELD(name, value) long long name;

struct state {
	STANDIN_CONTROLS(FIELD)
	STANDIN_COUNTERS(FIELD)
};

struct CUctx_st {
	int refs;
	struct CUstream_st *stream; /* the default one */
};

struct registration {
	struct registration *next;
	struct CUctx_st *context;
	char *start;
	size_t len;
	unsigned int flags;
	unsigned int copies; /* queued ones that use it */
	int ring; /* the io_uring that pins it, or -1 */
	char *witness; /* a second mapping of its last page, or NULL */
};

extern struct state state;
extern pthread_mutex_t lock;
extern pthread_cond_t changed; /* a control has */
extern __thread bool in_callback;

/* What an entry point asks of the calling thread. */
#define NEED_CONTEXT (1U << 0)
#define NEED_NO_CAPTURE (1U << 1)

/* Every entry point takes the lock with enter(), and returns leave(). */
unsigned int enter(unsigned int needs);
unsigned int leave(unsigned int result);
void take_lock(void);

_Noreturn void undefined(const char *what);
void *zalloc(size_t size);

/* Counts down a control such as copies_left. False once it is used up. */
bool take(long long *left);

struct CUctx_st *current_context(void);

/* A context's registrations die with it. */
void drop_registrations(struct CUctx_st *context);

/* Finds a copy's registration, which is NULL for pageable memory. */
unsigned int find_host(const void *host, size_t len,
		       struct registration **found);

/* Aborts if the registration has pages that the CPU no longer sees. */
void check_pages(const struct registration *reg);

/* The bytes behind a device pointer, or NULL. */
char *find_device(unsigned long long pointer, size_t len);

/* Waits, without the lock, until the context's streams are idle. */
void drain(struct CUctx_st *context);

#endif /* STANDIN_INTERNAL_H */
