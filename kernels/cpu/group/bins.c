/* Equal bins are found by arithmetic, and those with given edges by a binary search. */
#include "kernels/cpu/group/bins.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "proto/job/histogram_edges.h"

#include <float.h>
#include <math.h>

/* A bin that is estimated by one multiplication may be wrong when the value is near a bin's edge.
 * This returns how near, as a fraction of a bin. */
static double edge_margin(const gr_bins *bins)
{
    double reach = fmax(fabs(bins->lo), fabs(bins->hi));
    if (bins->single && reach > FLT_MAX)
        return 1;
    double slack = bins->single ? reach * FLT_EPSILON + FLT_MIN : reach * 8 * DBL_EPSILON + DBL_MIN;
    return slack / bins->step;
}

/* Estimates each value's bin, and uses the exact search only near an edge or outside the range. */
void gr_load_bins(const gr_cpu_run *run, int64_t *keys, uint64_t first, size_t count)
{
    gr_matrix x = gr_matrix_of(&run->job->x, 1);
    gr_bins bins = gr_bins_of(run->job);
    double scale = 1 / bins.step;
    double margin = edge_margin(&bins);
    double samples[GR_BLOCK];
    gr_convert(run, samples, GPUREDUCE_F64, gr_cell(&x, first, 0), x.dtype, count);
    for (size_t i = 0; i < count; i++) {
        double guess = (samples[i] - bins.lo) * scale;
        bool inside = guess > 0 && guess < bins.count;
        int32_t bin = inside ? (int32_t)guess : 0;
        if (!inside || !(guess - bin > margin && guess - bin < 1 - margin))
            bin = gr_bins_find(&bins, samples[i]);
        keys[i] = bin < 0 ? bins.count : bin;
    }
}

/* The last bin whose lower edge the sample reaches. Random samples would defeat a branch here. */
static uint64_t search_edges(const double *edges, uint64_t bins, double sample)
{
    uint64_t bin = 0;
    for (; bins > 1; bins -= bins / 2)
        bin += sample >= edges[bin + bins / 2] ? bins / 2 : 0;
    return bin;
}

static uint64_t find_cell(const gr_cpu_run *run, const double *sample)
{
    const gpureduce_job *job = run->job;
    uint64_t cell = 0;
    for (uint64_t c = 0; c < job->x.cols; c++) {
        const double *edges = run->edges[c];
        uint64_t bins = job->inputs[c].array.rows - 1;
        if (!(sample[c] >= edges[0] && sample[c] <= edges[bins]))
            return job->out.rows;
        cell = cell * bins + search_edges(edges, bins, sample[c]);
    }
    return cell;
}

void gr_load_grid_bins(const gr_cpu_run *run, int64_t *keys, uint64_t first, size_t count)
{
    gr_matrix x = gr_matrix_of(&run->job->x, run->job->x.cols);
    double samples[GR_BLOCK * GR_MAX_GRID_COLUMNS];
    gr_convert(run, samples, GPUREDUCE_F64, gr_cell(&x, first, 0), x.dtype, count * x.cols);
    for (size_t i = 0; i < count; i++)
        keys[i] = (int64_t)find_cell(run, samples + i * x.cols);
}

static void copy_edges(const gr_cpu_run *run, gr_cpu_part *part)
{
    unsigned column = part->phase->argument;
    const gpureduce_array *given = &run->job->inputs[column].array;
    gr_range range = gr_chunk(given->rows, GR_PART_ELEMENTS, part->number);
    double *edges = run->edges[column];
    gr_convert(run, edges + range.begin, GPUREDUCE_F64, (const double *)given->data + range.begin,
               GPUREDUCE_F64, range.end - range.begin);
    for (uint64_t i = gr_max(1, range.begin); i < range.end && !part->fault.code; i++)
        if (!(edges[i] > edges[i - 1]))
            gr_report_fault(part, GPUREDUCE_FAULT_EDGE_ORDER, i, 0, column);
}

void gr_compile_edges(gr_cpu_run *run)
{
    for (unsigned column = 0; column < run->job->x.cols; column++) {
        uint64_t count = run->job->inputs[column].array.rows;
        run->edges[column] = gr_reserve_scratch(run, count, sizeof(double));
        gr_add_phase(run, (gr_phase){copy_edges, gr_ceil_div(count, GR_PART_ELEMENTS),
                                     GR_PHASE_IN_ORDER, column});
    }
}
