/* The first bad value of a job, by reading each array from its start. */
#include "tests/conformance/grouping.h"
#include "tests/conformance/pool.h"
#include "tests/conformance/reference.h"
#include "tests/conformance/rows.h"

static const gpureduce_fault no_fault;

static gpureduce_fault fault(gpureduce_fault_code code, uint64_t position, int64_t value,
                             int64_t bound)
{
    return (gpureduce_fault){.code = code, .position = position, .value = value, .bound = bound};
}

static gpureduce_fault range_fault(gpureduce_fault_code code, const gpureduce_array *array,
                                   uint64_t bound)
{
    for (uint64_t i = 0; i < gr_array_elements(array); i++) {
        int64_t value = gr_load_integer(array, i);
        if (value < 0 || value >= (int64_t)bound)
            return fault(code, i, value, (int64_t)bound);
    }
    return no_fault;
}

static gpureduce_fault offsets_fault(const gpureduce_array *offsets, int64_t entries)
{
    int64_t previous = 0;
    for (uint64_t i = 0; i < offsets->rows; i++) {
        int64_t value = gr_load_integer(offsets, i);
        if (i == 0 && value != 0)
            return fault(GPUREDUCE_FAULT_OFFSET_START, i, value, 0);
        if (value < previous)
            return fault(GPUREDUCE_FAULT_OFFSET_ORDER, i, value, previous);
        if (value > entries || (i + 1 == offsets->rows && value != entries))
            return fault(GPUREDUCE_FAULT_OFFSET_END, i, value, entries);
        previous = value;
    }
    return no_fault;
}

static gpureduce_fault lengths_fault(const gpureduce_array *lengths, int64_t entries)
{
    int64_t total = 0;
    uint64_t end = gr_array_elements(lengths);
    for (uint64_t i = 0; i < end; i++) {
        int64_t value = gr_load_integer(lengths, i);
        if (value < 0)
            return fault(GPUREDUCE_FAULT_LENGTH_NEGATIVE, i, value, 0);
        if (value > entries - total)
            return fault(GPUREDUCE_FAULT_LENGTH_LONG, i, value, entries);
        total += value;
    }
    return total < entries ? fault(GPUREDUCE_FAULT_LENGTH_SHORT, end, total, entries) : no_fault;
}

static gpureduce_fault splits_fault(const gpureduce_job *job)
{
    int64_t align = job->align ? (int64_t)job->align : 1;
    __int128 total = 0;
    for (uint64_t i = 0; i < job->x.rows; i++) {
        int64_t value = gr_load_integer(&job->x, i);
        if (value < 0)
            return fault(GPUREDUCE_FAULT_SPLIT_NEGATIVE, i, value, 0);
        if (value % align != 0)
            return fault(GPUREDUCE_FAULT_SPLIT_ALIGN, i, value, align);
        total += gr_padded(job, value);
        for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS && job->outputs[k].array.dtype; k++) {
            const gpureduce_offsets_output *output = &job->outputs[k];
            if (total * (output->stride ? output->stride : 1) >
                (output->array.dtype == GPUREDUCE_I32 ? INT32_MAX : INT64_MAX))
                return fault(GPUREDUCE_FAULT_SPLIT_OVERFLOW, i, value, k);
        }
    }
    return no_fault;
}

static gpureduce_fault grouping_fault(const gpureduce_job *job, bool skips)
{
    if (job->offsets.dtype)
        return offsets_fault(&job->offsets, (int64_t)gr_job_entries(job));
    if (job->lengths.dtype)
        return lengths_fault(&job->lengths, (int64_t)gr_job_entries(job));
    if (skips || job->operation == GPUREDUCE_LOOKUP)
        return no_fault;
    if (job->operation == GPUREDUCE_BINCOUNT)
        return range_fault(GPUREDUCE_FAULT_BIN, &job->x, job->out.rows);
    if (job->operation == GPUREDUCE_GATHER)
        return range_fault(GPUREDUCE_FAULT_LOOKUP, &job->index, job->x.rows);
    if (job->operation == GPUREDUCE_DOT)
        return range_fault(GPUREDUCE_FAULT_PAIR, &job->index, job->y.rows);
    return range_fault(GPUREDUCE_FAULT_INDEX, &job->index, gr_job_groups(job));
}

/* Nobody looks at the `gather` of an entry that a plan has dropped. */
static gpureduce_fault gather_fault(const gpureduce_job *job)
{
    for (uint64_t i = 0; i < job->gather.rows; i++) {
        int64_t value = gr_load_integer(&job->gather, i);
        bool kept = job->operation != GPUREDUCE_SCATTER ||
                    (uint64_t)gr_load_integer(&job->index, i) < job->out.rows;
        if (kept && (uint64_t)value >= job->x.rows)
            return fault(GPUREDUCE_FAULT_GATHER, i, value, (int64_t)job->x.rows);
    }
    return no_fault;
}

/* A row that a later entry overwrites is checked too, but one that is skipped is not. */
static gpureduce_fault quantising_fault(const gpureduce_job *job)
{
    for (uint64_t i = 0; i < job->index.rows; i++)
        if ((uint64_t)gr_load_integer(&job->index, i) < job->out.rows &&
            !gr_can_set_row(job->out.dtype, &job->x, i))
            return fault(GPUREDUCE_FAULT_UNQUANTISABLE, i, 0, 0);
    return no_fault;
}

static gpureduce_fault absence_fault(const gpureduce_job *job)
{
    uint64_t bags = job->out.rows;
    for (uint64_t group = 0, at = 0; group < job->table_count * bags; group++)
        for (uint64_t end = at + gr_bag_length(job, group); at < end; at++) {
            int64_t id = gr_load_integer(&job->index, at);
            if ((uint64_t)id >= job->tables[group / bags].rows && !gr_is_padding(job, id))
                return fault(GPUREDUCE_FAULT_ABSENT, at, id, (int64_t)(group / bags));
        }
    return no_fault;
}

static gpureduce_fault edges_fault(const gpureduce_job *job)
{
    for (uint64_t column = 0; column < job->x.cols; column++) {
        const gpureduce_array *edges = &job->inputs[column].array;
        for (uint64_t i = 1; i < edges->rows; i++)
            if (!(gr_load_element(edges, i) > gr_load_element(edges, i - 1)))
                return fault(GPUREDUCE_FAULT_EDGE_ORDER, i, 0, (int64_t)column);
    }
    return no_fault;
}

static gpureduce_fault capacity_fault(const gpureduce_job *job)
{
    uint64_t capacity = job->outputs[0].array.rows;
    if (capacity >= gr_job_entries(job))
        return no_fault;
    gr_grouping sorted = gr_group_by_keys(job);
    gr_grouping_free(&sorted);
    return sorted.groups > capacity
               ? fault(GPUREDUCE_FAULT_CAPACITY, 0, (int64_t)sorted.groups, (int64_t)capacity)
               : no_fault;
}

gpureduce_fault gr_reference_fault(const gr_trial *trial)
{
    gpureduce_job job = gr_trial_job(trial, trial->before);
    bool skips = (job.flags | trial->plan_flags) & GPUREDUCE_SKIP_INVALID;
    if (job.operation == GPUREDUCE_OFFSETS)
        return splits_fault(&job);
    if (job.operation == GPUREDUCE_HISTOGRAMDD)
        return edges_fault(&job);
    if (job.operation == GPUREDUCE_GROUPBY)
        return capacity_fault(&job);
    gpureduce_fault first = grouping_fault(&job, skips);
    if (first.code)
        return first;
    if (job.operation == GPUREDUCE_SET)
        return quantising_fault(&job);
    if (job.flags & (GPUREDUCE_SKIP_INVALID | GPUREDUCE_ZERO_INVALID))
        return no_fault;
    return job.operation == GPUREDUCE_LOOKUP ? absence_fault(&job) : gather_fault(&job);
}
