/* How the reference divides a job's entries into groups. */
#ifndef GR_TESTS_CONFORMANCE_GROUPING_H
#define GR_TESTS_CONFORMANCE_GROUPING_H

#include "tests/conformance/trial.h"

#define GR_DROPPED UINT64_MAX

/* Entries in order of their group, and within it, in their own order. */
typedef struct gr_grouping {
    uint64_t groups;
    uint64_t *starts, *entries;
} gr_grouping;

/* Element i of line k is at k * between + i * along. */
typedef struct gr_axis {
    uint64_t lines, length, between, along;
} gr_axis;

static inline gr_axis gr_axis_of(const gpureduce_job *job, const gpureduce_array *array)
{
    uint64_t rows = array->rows;
    uint64_t cols = array->cols;
    if (job->per == GPUREDUCE_WHOLE)
        return (gr_axis){1, rows * cols, 0, 1};
    return job->per == GPUREDUCE_PER_ROW ? (gr_axis){rows, cols, cols, 1}
                                         : (gr_axis){cols, rows, 1, cols};
}

static inline bool gr_is_counting(const gpureduce_job *job)
{
    return job->operation == GPUREDUCE_HISTOGRAM || job->operation == GPUREDUCE_BINCOUNT ||
           job->operation == GPUREDUCE_HISTOGRAMDD;
}

/* An element of an index, or GR_DROPPED if it is out of range. */
uint64_t gr_load_below(const gpureduce_array *array, uint64_t at, uint64_t bound);

uint64_t gr_segment_length(const gpureduce_job *job, uint64_t group);

/* Groups entries by their index, segment or bin. Dropped entries form one more group, after the
 * others. Only in an elementwise job do the groups depend on the column. */
gr_grouping gr_sort_entries(const gpureduce_job *job, uint64_t entries, uint64_t column);

/* Groups a groupby's entries, in the order of their keys. */
gr_grouping gr_group_by_keys(const gpureduce_job *job);

void gr_grouping_free(gr_grouping *sorted);

#endif
