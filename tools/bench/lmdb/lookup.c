// SPDX-License-Identifier: MIT
/*
 * Lookups in a cache, against LMDB. This is a program of its own, so that
 * pinpool-bench needs no LMDB. It runs the rows that it is given, or else all.
 *
 * LMDB gets every advantage that its manual offers. The keys are appended in
 * order, so its pages are full and its tree is shallow. The reader keeps one
 * transaction and renews it, and all pages are mapped before the timing starts.
 */

#include <endian.h>
#include <limits.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../run.h"

#define BATCH 64
#define BATCHES 1000 /* in one sample */
#define BLOCK 64
#define PROCESSES 4

/* As long as a SHA-256 hash. */
struct key {
	uint64_t words[4];
};

struct batch {
	struct key keys[BATCH];
	uint64_t numbers[BATCH];
};

static struct pinpool *cache;
static MDB_env *env;
static MDB_txn *reader;
static MDB_dbi table;
static char path[PATH_MAX], lock_path[PATH_MAX + 8];
static uint64_t nr_keys, random_state;
static int links[PROCESSES];

static void must(int err)
{
	if (err)
		errx(EXIT_FAILURE, "LMDB: %s", mdb_strerror(err));
}

static uint64_t mix(uint64_t value)
{
	value = (value ^ value >> 31) * 0x9e3779b97f4a7c15ULL;
	return value ^ value >> 29;
}

/* The keys are spread like hashes, but they sort as their numbers do. */
static struct key key_of(uint64_t number)
{
	static uint64_t stride;

	stride = stride ?: UINT64_MAX / nr_keys;
	return (struct key){ { htobe64(number * stride), mix(number + 1),
			       mix(number + 2), mix(number + 3) } };
}

/* Both sides read the first word of each block, which is its key's number. */
static void expect(const void *block, uint64_t number)
{
	if (!block || memcmp(block, &number, sizeof(number)) != 0)
		errx(EXIT_FAILURE, "a lookup gave the wrong block");
}

static void by_lmdb(struct batch *batch)
{
	MDB_val values[BATCH];
	int i;

	must(mdb_txn_renew(reader));
	for (i = 0; i < BATCH; i++)
		must(mdb_get(reader, table,
			     &(MDB_val){ sizeof(struct key), &batch->keys[i] },
			     &values[i]));
	for (i = 0; i < BATCH; i++)
		expect(values[i].mv_data, batch->numbers[i]);
	mdb_txn_reset(reader);
}

static void by_pinpool(struct batch *batch)
{
	struct pinpool_buf *blocks[BATCH];
	struct pinpool_key keys[BATCH];
	int i;

	for (i = 0; i < BATCH; i++)
		keys[i] = (struct pinpool_key){ &batch->keys[i],
						sizeof(struct key) };
	check(pinpool_cache_get_many(cache, keys, BATCH, 0, blocks));
	for (i = 0; i < BATCH; i++)
		expect(pinpool_data(blocks[i]), batch->numbers[i]);
	pinpool_release_many(blocks, BATCH);
}

/* Looks up random keys. Returns the time for one, without the making of keys. */
static double time_lookups(void (*look_up)(struct batch *batch))
{
	static struct batch batches[BATCHES];
	double start;
	int n, i;

	for (n = 0; n < BATCHES; n++)
		for (i = 0; i < BATCH; i++) {
			batches[n].numbers[i] = mix(mix(++random_state)) %
						nr_keys;
			batches[n].keys[i] = key_of(batches[n].numbers[i]);
		}
	start = now();
	for (n = 0; n < BATCHES; n++)
		look_up(&batches[n]);
	return (now() - start) / BATCHES / BATCH;
}

static double lookup_lmdb(void)
{
	return time_lookups(by_lmdb);
}

static double lookup_pinpool(void)
{
	return time_lookups(by_pinpool);
}

static MDB_txn *open_lmdb(unsigned int txn_flags)
{
	MDB_txn *txn;

	must(mdb_env_create(&env));
	must(mdb_env_set_mapsize(env, 256 * nr_keys + 64 * MIB));
	must(mdb_env_open(env, path,
			  MDB_NOSUBDIR | MDB_NOSYNC | MDB_WRITEMAP | MDB_NOTLS,
			  0600));
	must(mdb_txn_begin(env, NULL, txn_flags, &txn));
	must(mdb_dbi_open(txn, NULL, 0, &table));
	return txn;
}

static void fill_lmdb(void)
{
	uint64_t block[BLOCK / sizeof(uint64_t)] = { 0 };
	MDB_txn *txn = open_lmdb(0);
	MDB_cursor *cursor;
	struct key key;

	must(mdb_cursor_open(txn, table, &cursor));
	for (; block[0] < nr_keys; block[0]++) {
		key = key_of(block[0]);
		must(mdb_cursor_put(cursor, &(MDB_val){ sizeof(key), &key },
				    &(MDB_val){ BLOCK, block }, MDB_APPEND));
	}
	must(mdb_txn_commit(txn));
}

static void fill_cache(void)
{
	static uint64_t blocks[BATCH][BLOCK / sizeof(uint64_t)];
	struct pinpool_value values[BATCH];
	struct pinpool_key keys[BATCH];
	struct iovec parts[BATCH];
	struct key bytes[BATCH];
	uint64_t number = 0;
	int i;

	cache = new_cache(BLOCK * nr_keys);
	while (number < nr_keys) {
		for (i = 0; i < BATCH && number < nr_keys; i++, number++) {
			blocks[i][0] = number;
			bytes[i] = key_of(number);
			keys[i] = (struct pinpool_key){ &bytes[i],
							sizeof(*bytes) };
			parts[i] = (struct iovec){ blocks[i], BLOCK };
			values[i] = (struct pinpool_value){ &parts[i], 1 };
		}
		check(pinpool_cache_put_many(cache, keys, values, i, NULL));
	}
}

static void remove_files(void)
{
	unlink(path);
	unlink(lock_path);
}

static const char *fill_both(uint64_t keys)
{
	const char *why = need_memory(400 * keys);

	if (why)
		return why;
	nr_keys = keys;
	snprintf(path, sizeof(path), "%s/pinpool-bench-%d.mdb", config.dir,
		 getpid());
	snprintf(lock_path, sizeof(lock_path), "%s-lock", path);
	atexit(remove_files);
	fill_lmdb();
	must(mdb_txn_begin(env, NULL, MDB_RDONLY, &reader));
	mdb_txn_reset(reader);
	fill_cache();
	return NULL;
}

static const char *lookup_setup(void)
{
	return fill_both(config.buffers);
}

static const char *scale_setup(void)
{
	return fill_both(10 * config.buffers);
}

static void look_up_on_request(int link)
{
	uint64_t done;
	bool in_cache;

	random_state = (uint64_t)getpid() << 32;
	reader = open_lmdb(MDB_RDONLY);
	mdb_txn_reset(reader);
	/* A new process has to map the pages of both. */
	for (done = 0; done < nr_keys / 8; done += BATCHES * BATCH) {
		lookup_lmdb();
		lookup_pinpool();
	}
	for (;;) {
		get(link, &in_cache, sizeof(in_cache));
		time_lookups(in_cache ? by_pinpool : by_lmdb);
		put_time(link, 0);
	}
}

static const char *many_setup(void)
{
	const char *why = lookup_setup();
	int i;

	if (why)
		return why;
	/* An LMDB environment must not be used across fork(). */
	mdb_txn_abort(reader);
	mdb_env_close(env);
	for (i = 0; i < PROCESSES; i++)
		links[i] = start_peer(look_up_on_request);
	return NULL;
}

static double time_many(bool in_cache)
{
	double start = now();
	int i;

	for (i = 0; i < PROCESSES; i++)
		put(links[i], &in_cache, sizeof(in_cache));
	for (i = 0; i < PROCESSES; i++)
		get_time(links[i]);
	return (now() - start) / PROCESSES / BATCHES / BATCH;
}

static double many_lmdb(void)
{
	return time_many(false);
}

static double many_pinpool(void)
{
	return time_many(true);
}

static const struct row rows[] = {
	{
		.name = "cache-lookup",
		.memfd_target = 1,
		.setup = lookup_setup,
		.baseline = lookup_lmdb,
		.pinpool = lookup_pinpool,
	},
	{
		.name = "cache-lookup-scale",
		.setup = scale_setup,
		.baseline = lookup_lmdb,
		.pinpool = lookup_pinpool,
	},
	{
		.name = "cache-lookup-many",
		.setup = many_setup,
		.baseline = many_lmdb,
		.pinpool = many_pinpool,
	},
	{},
};

static const struct row *row_named(const char *name)
{
	const struct row *row;

	for (row = rows; row->name; row++)
		if (!strcmp(row->name, name))
			return row;
	errx(2, "no row is named %s", name);
}

int main(int argc, char **argv)
{
	bool ok = true;
	int i;

	config.dir = getenv("TMPDIR") ?: "/var/tmp";
	config.module = system_now().backend == PINPOOL_BACKEND_MODULE;
	report_begin(true, false);
	for (i = 1; i < argc; i++)
		ok &= run_row(row_named(argv[i]));
	for (i = 0; argc == 1 && rows[i].name; i++)
		ok &= run_row(&rows[i]);
	report_end();
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
