/* A chunk may begin inside a merge. A binary search along the merge path then finds how many
 * records each of the two runs has given so far. */
#include "kernels/cpu/group/merge_sort.h"

#include <stdbool.h>

static inline bool is_before(const uint64_t *a, const uint64_t *b, unsigned key_words)
{
    unsigned word = 0;
    while (word + 1 < key_words && a[word] == b[word])
        word++;
    return a[word] < b[word];
}

/* How many of the first `taken` merged records come from the left run. */
static uint64_t taken_from_left(const uint64_t *from, gr_range left, gr_range right, uint64_t taken,
                                unsigned key_words)
{
    uint64_t stride = key_words + 1;
    uint64_t low = taken - gr_min(taken, right.end - right.begin);
    uint64_t high = gr_min(taken, left.end - left.begin);
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (is_before(from + (right.begin + taken - middle - 1) * stride,
                      from + (left.begin + middle) * stride, key_words))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Writes the `wanted` places of the merge of two neighbouring runs. */
static inline void merge(uint64_t *to, const uint64_t *from, gr_range left, gr_range right,
                         gr_range wanted, unsigned key_words)
{
    uint64_t stride = key_words + 1;
    uint64_t taken = wanted.begin - left.begin;
    uint64_t from_left = taken ? taken_from_left(from, left, right, taken, key_words) : 0;
    uint64_t l = left.begin + from_left;
    uint64_t r = right.begin + taken - from_left;
    for (uint64_t place = wanted.begin; place < wanted.end; place++) {
        bool takes_right = l < left.end && r < right.end
                               ? is_before(from + r * stride, from + l * stride, key_words)
                               : l == left.end;
        const uint64_t *record = from + (l + (r - l) * takes_right) * stride;
        for (unsigned word = 0; word < stride; word++)
            to[place * stride + word] = record[word];
        l += !takes_right;
        r += takes_right;
    }
}

void gr_merge_chunk(const gr_records *records, unsigned level, uint64_t chunk)
{
    if (level >= gr_merge_levels(records->count))
        return;
    const uint64_t *from = records->buffers[level % 2];
    uint64_t *to = records->buffers[(level + 1) % 2];
    uint64_t length = UINT64_C(1) << level;
    for (gr_range rest = gr_chunk(records->count, GR_CHUNK_RECORDS, chunk);
         rest.begin < rest.end;) {
        uint64_t pair = rest.begin >> (level + 1);
        gr_range left = gr_chunk(records->count, length, 2 * pair);
        gr_range right = gr_chunk(records->count, length, 2 * pair + 1);
        gr_range wanted = {rest.begin, gr_min(rest.end, right.end)};
        if (records->key_words == 1)
            merge(to, from, left, right, wanted, 1);
        else
            merge(to, from, left, right, wanted, records->key_words);
        rest.begin = wanted.end;
    }
}
