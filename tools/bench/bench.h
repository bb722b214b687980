/* SPDX-License-Identifier: MIT */
/*
 * pinpool-bench. Each row runs in a process of its own, so rows keep their
 * state in statics, and end the process on any error.
 */
#ifndef BENCH_H
#define BENCH_H

#include <err.h>
#include <pinpool.h>
#include <stdbool.h>
#include <sys/types.h>

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define GIB (1ULL << 30)
#define HUGE_SIZE (2 * MIB)

struct config {
	uint64_t size; /* of the large pools and files */
	uint64_t buffers; /* how many "many" buffers are */
	const char *dir; /* for files */
	unsigned int rounds;
	bool module;
	bool emulated;
};

extern struct config config;

/* Two ways to do the same work. Each gives the nanoseconds of one sample. */
struct row {
	const char *name;
	const char *work;
	const char *peer;
	double memfd_target, module_target; /* the least ratio, or 0 */
	double emulated_target; /* where it differs */
	unsigned int max_rounds; /* 0: no more than were asked for */
	/* NULL, or why the row cannot run here. */
	const char *(*setup)(void);
	double (*baseline)(void);
	double (*pinpool)(void);
	void (*teardown)(void);
};

/* A figure that has a bound instead of a peer. */
struct measure {
	const char *name;
	const char *unit;
	double bound;
	bool at_least;
	double (*take)(void);
};

/* Each ends with an empty entry. */
extern const struct row ready_rows[], attach_rows[], batch_rows[], op_rows[];
extern const struct row lock_rows[], load_rows[], gpu_rows[], cache_rows[];
extern const struct measure measures[];

/* common.c */
double now(void);
uint64_t next_random(void);
double quantile(double *samples, unsigned int count, double q);
void check(int ret);
void *checked(void *result);
struct pinpool *new_pool(uint64_t size);
struct pinpool *new_cache(uint64_t size);
struct pinpool_stats stats_of(struct pinpool_buf *buf);
struct pinpool_system system_now(void);
const char *need_memory(uint64_t bytes);
void wait_until_freed(uint64_t bytes);
void warm_memory(size_t len);
double start_warm(size_t len);
void fill(void *data, size_t len);
void consume(const void *data, size_t len);

/* peer.c */
int start_peer(void (*serve)(int link));
void put(int link, const void *message, size_t len);
void get(int link, void *message, size_t len);
double get_time(int link);
void put_time(int link, double time);
void end_peer(int link);

/* hold.c */
double hold_in_listing(void);
double hold_in_death(void);
double idle_waiters(void);

/* byhand.c */
void *map_populated(size_t len);
char *map_aligned(int fd, size_t len);
int make_huge_file(size_t len);
void *fault_by_hand(int fd, size_t len, int source);
void *read_huge_by_hand(size_t len, int source);
void *map_huge_by_hand(size_t len);
const char *prepare_huge_by_hand(void);
const char *prepare_seeding(void);

#endif /* BENCH_H */
