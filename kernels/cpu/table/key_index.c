/* Linear probing over buckets, each of which counts the keys that have passed it. */
#include "kernels/cpu/table/key_index.h"

#include "kernels/cpu/core/range.h"

#include <assert.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* How many keys ahead of its search gr_index_find() prefetches. */
enum { KEYS_AHEAD = 16 };

typedef struct search {
    uint32_t *row; /* the slot's `rows`, or NULL if the key is absent */
    uint32_t probes;
} search;

static gr_bucket *home_of(const gr_key_index *index, int64_t key)
{
    return index->buckets + gr_home_bucket((uint64_t)key, index->seed, index->bucket_count);
}

static gr_bucket *next_after(const gr_key_index *index, gr_bucket *bucket)
{
    return bucket + 1 < index->buckets + index->bucket_count ? bucket + 1 : index->buckets;
}

/* After deletions, every bucket of a small index may have been passed, so a search also ends when
 * it has come full circle. */
static search search_for(const gr_key_index *index, int64_t key)
{
    search found = {NULL, 0};
    for (gr_bucket *bucket = home_of(index, key);; bucket = next_after(index, bucket)) {
        for (int slot = 0; slot < GR_BUCKET_SLOTS; slot++)
            if (bucket->keys[slot] == (uint64_t)key && bucket->rows[slot])
                found.row = &bucket->rows[slot];
        if (++found.probes == index->bucket_count || found.row || !bucket->passed)
            return found;
    }
}

uint64_t gr_secret_seed(void)
{
    uint64_t seed = 0;
    if (getentropy(&seed, sizeof seed) == 0)
        return seed;
    /* Where a sandbox forbids that call, the time in nanoseconds is the next best secret. */
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec << 32 | (uint64_t)now.tv_nsec;
}

uint32_t gr_index_find(const gr_key_index *index, int64_t *numbers, const int64_t *keys,
                       size_t count)
{
    uint32_t most_probes = 0;
    for (size_t i = 0, asked = 1; i < count; i++) {
        for (; asked < count && asked < i + KEYS_AHEAD; asked++)
            __builtin_prefetch(home_of(index, keys[asked]));
        search found = search_for(index, keys[i]);
        numbers[i] = found.row ? *found.row - 1 : GR_ABSENT;
        most_probes = found.probes > most_probes ? found.probes : most_probes;
    }
    return most_probes;
}

void gr_index_clear(gr_bucket *buckets, uint64_t bucket_count, uint64_t part)
{
    gr_range range = gr_chunk(bucket_count, GR_PART_BUCKETS, part);
    memset(buckets + range.begin, 0, (range.end - range.begin) * sizeof *buckets);
}

void gr_index_insert(const gr_key_index *index, int64_t key, uint64_t number)
{
    for (gr_bucket *bucket = home_of(index, key);; bucket = next_after(index, bucket)) {
        for (int slot = 0; slot < GR_BUCKET_SLOTS; slot++)
            if (!bucket->rows[slot]) {
                bucket->keys[slot] = (uint64_t)key;
                bucket->rows[slot] = (uint32_t)number + 1;
                return;
            }
        bucket->passed++;
    }
}

void gr_index_renumber(const gr_key_index *index, int64_t key, uint64_t number)
{
    search found = search_for(index, key);
    assert(found.row);
    *found.row = (uint32_t)number + 1;
}

void gr_index_erase(const gr_key_index *index, int64_t key)
{
    search found = search_for(index, key);
    assert(found.row);
    *found.row = 0;
    for (gr_bucket *bucket = home_of(index, key); --found.probes;
         bucket = next_after(index, bucket))
        bucket->passed--;
}
