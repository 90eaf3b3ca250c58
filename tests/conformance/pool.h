/* What a lookup must give. */
#ifndef GR_TESTS_CONFORMANCE_POOL_H
#define GR_TESTS_CONFORMANCE_POOL_H

#include "tests/conformance/elements.h"

/* The length of a bag, where the bags of all the tables are numbered in one sequence. */
static inline uint64_t gr_bag_length(const gpureduce_job *job, uint64_t bag)
{
    return job->lengths.dtype ? (uint64_t)gr_load_integer(&job->lengths, bag) : job->index.cols;
}

static inline bool gr_is_padding(const gpureduce_job *job, int64_t id)
{
    return (job->flags & GPUREDUCE_SKIP_PADDING) && id == job->padding;
}

/* Compares `out` of a lookup that has run without a fault. Every array is at its `data`, and no
 * table is keyed: `rows` has the row of each id, which is out of range if the id is absent. Returns
 * false, and describes the first wrong result, if there is one. */
bool gr_compare_lookup(const gpureduce_job *job, const uint64_t *rows, char *complaint,
                       size_t size);

#endif
