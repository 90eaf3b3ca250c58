/* A hash index from 64-bit keys to numbers, in the layout of proto/job/keyed_table.h. Any number of
 * threads may search an index, or one may change it. */
#ifndef GR_KERNELS_CPU_TABLE_KEY_INDEX_H
#define GR_KERNELS_CPU_TABLE_KEY_INDEX_H

#include "proto/job/keyed_table.h"

enum {
    GR_ABSENT = GR_MAX_KEYS, /* No key has this number. */
    /* The keys in a part. Each may miss the cache, so this takes up to a millisecond. */
    GR_PART_KEYS = 1 << 13,
    GR_PART_BUCKETS = 1 << 15 /* the buckets that a part clears */
};

typedef struct gr_key_index {
    gr_bucket *buckets;
    uint64_t seed;
    uint32_t bucket_count;
} gr_key_index;

/* The buckets that an index for `keys` keys needs. If an index cannot number so many, this is more
 * than scratch memory can hold. */
static inline uint64_t gr_buckets_to_reserve(uint64_t keys)
{
    return keys <= GR_MAX_KEYS ? gr_bucket_count(keys) : UINT64_C(1) << 62;
}

/* A new seed, which no client can guess. */
uint64_t gr_secret_seed(void);

/* Gives the number of each key, or GR_ABSENT. Returns the most buckets that one search read. */
uint32_t gr_index_find(const gr_key_index *index, int64_t *numbers, const int64_t *keys,
                       size_t count);

/* Empties the buckets of one part, out of `bucket_count`. */
void gr_index_clear(gr_bucket *buckets, uint64_t bucket_count, uint64_t part);

/* The key must be absent, and the index must have a free slot. */
void gr_index_insert(const gr_key_index *index, int64_t key, uint64_t number);

/* For these two, the key must be present. */
void gr_index_renumber(const gr_key_index *index, int64_t key, uint64_t number);
void gr_index_erase(const gr_key_index *index, int64_t key);

#endif
