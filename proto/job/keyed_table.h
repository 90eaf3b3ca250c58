/* How a keyed table lies in memory, for both back ends.
 *
 * A table's keys, rows and hash index share one *block*, which holds no pointers. Keys and rows are
 * dense: row r belongs to keys[r], for every r below `count`, and a deletion moves the last rows
 * into the holes. The index can therefore always be built again from the keys alone.
 *
 * Jobs reach the block through the table's *anchor*, a pointer at an address that never changes.
 * Growing a table copies it into a larger block and then stores that block's address in the anchor,
 * so jobs that only read go on meanwhile, in either block.
 */
#ifndef GR_PROTO_JOB_KEYED_TABLE_H
#define GR_PROTO_JOB_KEYED_TABLE_H

#include "proto/job/dtypes.h"

enum {
    GR_BUCKET_SLOTS = 5,
    /* A write that would have to look at more buckets than this for one key changes nothing, and
     * reports GPUREDUCE_FAULT_CAPACITY. The daemon then builds the index again with a new seed. */
    GR_MAX_PROBES = 128,
    GR_MAX_KEYS = INT32_MAX,
    /* The parts of a block start at multiples of this many bytes. */
    GR_BLOCK_ALIGNMENT = 256
};

/* The index is open addressing with linear probing, over buckets of one cache line. A search stops
 * at the first bucket that no key has passed, so a deletion needs no tombstone. Zeroed memory is an
 * empty index, and no key has to be reserved. */
typedef struct gr_bucket {
    uint64_t keys[GR_BUCKET_SLOTS];
    uint32_t rows[GR_BUCKET_SLOTS]; /* one more than the key's row, or 0 in a free slot */
    uint32_t passed;                /* how many keys found this bucket full and lie beyond it */
} gr_bucket;

/* The start of a block. */
typedef struct gr_keyed_block {
    uint64_t seed; /* random, new for each block, and never shown to a client */
    uint32_t capacity;
    uint32_t count;
} gr_keyed_block;

/* The index of a full block has three quarters of its slots in use. */
GR_PORTABLE_FUNCTION uint32_t gr_bucket_count(uint64_t capacity)
{
    return (uint32_t)(capacity * 4 / (3 * (uint64_t)GR_BUCKET_SLOTS) + 1);
}

/* The mixing is SplitMix64's. */
GR_PORTABLE_FUNCTION uint64_t gr_mix_key(uint64_t key, uint64_t seed)
{
    uint64_t hash = key ^ seed;
    hash = (hash ^ (hash >> 30)) * UINT64_C(0xbf58476d1ce4e5b9) + seed;
    return (hash ^ (hash >> 27)) * UINT64_C(0x94d049bb133111eb);
}

/* The bucket at which the search for a key starts. */
GR_PORTABLE_FUNCTION uint32_t gr_home_bucket(uint64_t key, uint64_t seed, uint32_t bucket_count)
{
    return (uint32_t)((gr_mix_key(key, seed) >> 32) * bucket_count >> 32);
}

/* The buckets start at byte GR_BLOCK_ALIGNMENT of a block, and the keys and rows at these. */
GR_PORTABLE_FUNCTION uint64_t gr_keys_offset(uint64_t capacity)
{
    uint64_t end = GR_BLOCK_ALIGNMENT + gr_bucket_count(capacity) * sizeof(gr_bucket);
    return (end + GR_BLOCK_ALIGNMENT - 1) / GR_BLOCK_ALIGNMENT * GR_BLOCK_ALIGNMENT;
}

GR_PORTABLE_FUNCTION uint64_t gr_rows_offset(uint64_t capacity)
{
    uint64_t end = gr_keys_offset(capacity) + capacity * sizeof(uint64_t);
    return (end + GR_BLOCK_ALIGNMENT - 1) / GR_BLOCK_ALIGNMENT * GR_BLOCK_ALIGNMENT;
}

/* The daemon marks a keyed table as it binds a job, in a field that callers must leave zero. The
 * array's `data` is then the address of the anchor, which holds null until the first `grow`. */
static inline void gr_array_mark_keyed(gpureduce_array *array)
{
    array->reserved = 1;
}

static inline bool gr_array_is_keyed(const gpureduce_array *array)
{
    return array->reserved != 0;
}

#endif
