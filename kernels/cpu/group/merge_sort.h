/* Sorts records of 64-bit words, by a bottom-up merge sort whose steps threads can share.
 *
 * Level n merges pairs of sorted runs of 2^n records. A step produces one chunk of one level, and
 * needs only that the level before is complete. */
#ifndef GR_KERNELS_CPU_GROUP_MERGE_SORT_H
#define GR_KERNELS_CPU_GROUP_MERGE_SORT_H

#include "kernels/cpu/core/range.h"

/* A chunk has 2^GR_CHUNK_LEVELS records, so the levels below this one read only their own chunk. */
enum { GR_CHUNK_LEVELS = 13, GR_CHUNK_RECORDS = 1 << GR_CHUNK_LEVELS };

/* A record has `key_words` words that are compared in order, and then one that goes with them. */
typedef struct gr_records {
    uint64_t *const *buffers; /* two, between which the levels alternate; the first has the input */
    uint64_t count;
    unsigned key_words;
} gr_records;

static inline unsigned gr_merge_levels(uint64_t count)
{
    return count ? gr_bit_length(count - 1) : 0;
}

/* Does nothing if the records need no such level, or have no such chunk. */
void gr_merge_chunk(const gr_records *records, unsigned level, uint64_t chunk);

/* The record at a place, once all the levels are complete. */
static inline const uint64_t *gr_sorted_record(const gr_records *records, uint64_t place)
{
    return records->buffers[gr_merge_levels(records->count) % 2] + place * (records->key_words + 1);
}

#endif
