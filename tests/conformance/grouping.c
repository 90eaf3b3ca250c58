/* Finds each entry's group by reading the job's arrays one value at a time. */
#include "tests/conformance/grouping.h"

#include <stdlib.h>

uint64_t gr_segment_length(const gpureduce_job *job, uint64_t group)
{
    if (job->lengths.dtype)
        return (uint64_t)gr_load_integer(&job->lengths, group);
    return (uint64_t)(gr_load_integer(&job->offsets, group + 1) -
                      gr_load_integer(&job->offsets, group));
}

uint64_t gr_load_below(const gpureduce_array *array, uint64_t at, uint64_t bound)
{
    int64_t value = gr_load_integer(array, at);
    return value >= 0 && value < (int64_t)bound ? (uint64_t)value : GR_DROPPED;
}

/* NumPy's edges: linspace(lo, hi, bins + 1), in f32 unless the samples need f64. */
static double bin_edge(const gpureduce_job *job, uint64_t i)
{
    double step = (job->hi - job->lo) / (double)job->out.rows;
    double edge = i == job->out.rows ? job->hi : (double)i * step + job->lo;
    return job->x.dtype == GPUREDUCE_F64 || gr_dtype_is_integer(job->x.dtype) ? edge : (float)edge;
}

/* The last bin is closed at both ends. */
static uint64_t bin_of(const double *edges, uint64_t bins, double sample)
{
    uint64_t low = 0;
    for (uint64_t high = bins; high - low > 1;)
        *(sample < edges[(low + high) / 2] ? &high : &low) = (low + high) / 2;
    return sample >= edges[0] && sample <= edges[bins] ? low : GR_DROPPED;
}

static uint64_t cell_of(const gpureduce_job *job, uint64_t row)
{
    uint64_t cell = 0;
    for (uint64_t column = 0; column < job->x.cols; column++) {
        const gpureduce_array *edges = &job->inputs[column].array;
        uint64_t bin = bin_of(edges->data, edges->rows - 1,
                              (double)gr_load_element(&job->x, row * job->x.cols + column));
        if (bin == GR_DROPPED)
            return GR_DROPPED;
        cell = cell * (edges->rows - 1) + bin;
    }
    return cell;
}

static void find_bins(const gpureduce_job *job, uint64_t entries, uint64_t *group_of)
{
    uint64_t bins = job->out.rows;
    double *edges = gr_must_allocate(bins + 1, sizeof *edges);
    for (uint64_t i = 0; i <= bins; i++)
        edges[i] = bin_edge(job, i);
    for (uint64_t entry = 0; entry < entries; entry++)
        group_of[entry] = bin_of(edges, bins, (double)gr_load_element(&job->x, entry));
    free(edges);
}

static uint64_t *find_groups(const gpureduce_job *job, uint64_t entries, uint64_t column)
{
    uint64_t *group_of = gr_must_allocate(entries, sizeof *group_of);
    uint64_t groups = gr_job_groups(job);
    if (job->operation == GPUREDUCE_HISTOGRAM) {
        find_bins(job, entries, group_of);
    } else if (job->operation == GPUREDUCE_HISTOGRAMDD) {
        for (uint64_t entry = 0; entry < entries; entry++)
            group_of[entry] = cell_of(job, entry);
    } else if (job->flags & GPUREDUCE_ELEMENTWISE) {
        for (uint64_t entry = 0; entry < entries; entry++)
            group_of[entry] = gr_load_below(&job->index, entry * job->x.cols + column, groups);
    } else if (job->offsets.dtype || job->lengths.dtype) {
        for (uint64_t group = 0, entry = 0; group < groups; group++)
            for (uint64_t left = gr_segment_length(job, group); left > 0; left--)
                group_of[entry++] = group;
    } else {
        for (uint64_t entry = 0; entry < entries; entry++)
            group_of[entry] =
                gr_load_below(job->index.dtype ? &job->index : &job->x, entry, groups);
    }
    for (uint64_t entry = 0; entry < job->gather.rows; entry++)
        if (gr_load_below(&job->gather, entry, job->x.rows) == GR_DROPPED)
            group_of[entry] = GR_DROPPED;
    return group_of;
}

/* This is a counting sort. */
gr_grouping gr_sort_entries(const gpureduce_job *job, uint64_t entries, uint64_t column)
{
    uint64_t groups = gr_job_groups(job);
    uint64_t *group_of = find_groups(job, entries, column);
    gr_grouping sorted = {groups, gr_must_allocate(groups + 3, sizeof *sorted.starts),
                          gr_must_allocate(entries, sizeof *sorted.entries)};
    for (uint64_t entry = 0; entry < entries; entry++) {
        if (group_of[entry] == GR_DROPPED)
            group_of[entry] = groups;
        sorted.starts[group_of[entry] + 2]++;
    }
    for (uint64_t i = 1; i < groups + 3; i++)
        sorted.starts[i] += sorted.starts[i - 1];
    for (uint64_t entry = 0; entry < entries; entry++)
        sorted.entries[sorted.starts[group_of[entry] + 1]++] = entry;
    free(group_of);
    return sorted;
}

/* Orders two records by their keys alone. A record holds an entry's keys, and then its number. */
static int compare_keys(const gpureduce_job *job, const int64_t *a, const int64_t *b)
{
    for (unsigned column = 0; column < job->key_count; column++) {
        if (a[column] == b[column])
            continue;
        if (job->inputs[column].flags & GPUREDUCE_UNSIGNED)
            return (uint64_t)a[column] < (uint64_t)b[column] ? -1 : 1;
        return a[column] < b[column] ? -1 : 1;
    }
    return 0;
}

static int compare_records(const void *left, const void *right, void *job)
{
    unsigned last = ((const gpureduce_job *)job)->key_count;
    const int64_t *a = left;
    const int64_t *b = right;
    int order = compare_keys(job, a, b);
    return order ? order : (a[last] > b[last]) - (a[last] < b[last]);
}

static int64_t *sort_records(const gpureduce_job *job, uint64_t entries)
{
    size_t width = job->key_count + 1;
    int64_t *records = gr_must_allocate(entries, width * sizeof *records);
    for (uint64_t entry = 0; entry < entries; entry++) {
        for (unsigned column = 0; column < job->key_count; column++)
            records[entry * width + column] = gr_load_integer(&job->inputs[column].array, entry);
        records[entry * width + job->key_count] = (int64_t)entry;
    }
    qsort_r(records, entries, width * sizeof *records, compare_records, (void *)job);
    return records;
}

gr_grouping gr_group_by_keys(const gpureduce_job *job)
{
    uint64_t entries = job->inputs[0].array.rows;
    size_t width = job->key_count + 1;
    int64_t *records = sort_records(job, entries);
    gr_grouping sorted = {0, gr_must_allocate(entries + 1, sizeof *sorted.starts),
                          gr_must_allocate(entries, sizeof *sorted.entries)};
    for (uint64_t i = 0; i < entries; i++) {
        const int64_t *record = records + i * width;
        if (i == 0 || compare_keys(job, record - width, record) != 0)
            sorted.starts[sorted.groups++] = i;
        sorted.entries[i] = (uint64_t)record[job->key_count];
    }
    sorted.starts[sorted.groups] = entries;
    free(records);
    return sorted;
}

void gr_grouping_free(gr_grouping *sorted)
{
    free(sorted->starts);
    free(sorted->entries);
}
