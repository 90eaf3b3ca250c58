/* A job with `accumulate` folds into scratch memory, and combines that with `out` in a last phase,
 * when nothing can fail any more. A job with bad data therefore leaves `out` unchanged. */
#include "kernels/cpu/ops/outputs.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/group/radix_sort.h"

#include <math.h>

/* Combines `count` results in scratch memory with the values that `out` holds. Both positions count
 * elements, and `count` is at most GR_BLOCK. */
static void combine_into_out(const gr_cpu_run *run, uint64_t out_at, uint64_t results_at,
                             size_t count)
{
    gr_matrix out = gr_matrix_of(&run->job->out, 1);
    gpureduce_dtype work = run->source.work;
    gr_block held;
    gr_convert(run, &held, work, gr_cell(&out, out_at, 0), out.dtype, count);
    run->monoid->pair(&held, &held, gr_cell(&run->output.values, 0, results_at), count);
    gr_convert(run, gr_cell(&out, out_at, 0), out.dtype, &held, work, count);
}

static void commit_all(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(gr_array_elements(&run->job->out), GR_PART_ELEMENTS, part->number);
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK)
        combine_into_out(run, at, at, gr_block_length(range, at));
}

/* No two groups with entries have the same key, so parts never write to the same element. */
static void commit_sparse(const gr_cpu_run *run, gr_cpu_part *part)
{
    const uint64_t *bounds = run->groups.bounds;
    uint64_t cols = run->source.x.cols;
    gr_patch patch = gr_patch_of(run->groups.count, cols, part->number);
    for (uint64_t group = patch.rows.begin; group < patch.rows.end; group++)
        if (bounds[group] < bounds[group + 1])
            combine_into_out(run, gr_key_at(run, group) * cols + patch.tile.column,
                             group * cols + patch.tile.column, patch.tile.width);
}

static gr_phase commit_phase(const gr_cpu_run *run, uint64_t elements)
{
    if (run->groups.sparse)
        return (gr_phase){commit_sparse, gr_patch_count(run->groups.count, run->source.x.cols),
                          GR_PHASE_COMMITS, 0};
    return (gr_phase){commit_all, gr_ceil_div(elements, GR_PART_ELEMENTS), GR_PHASE_COMMITS, 0};
}

static double empty_result(const gpureduce_job *job)
{
    switch (job->op) {
    case GPUREDUCE_SUM:
    case GPUREDUCE_COUNT:
        return 0;
    case GPUREDUCE_PROD:
        return 1;
    case GPUREDUCE_LOGSUMEXP:
        return -INFINITY;
    default:
        return job->fill;
    }
}

void gr_compile_into_outputs(gr_cpu_run *run, void (*compile)(gr_cpu_run *run))
{
    const gpureduce_job *job = run->job;
    gpureduce_dtype work = run->source.work;
    uint64_t cols = run->source.x.cols;
    gr_fold_output *output = &run->output;
    if (job->flags & GPUREDUCE_ACCUMULATE) {
        uint64_t elements =
            run->groups.sparse ? run->groups.count * cols : gr_array_elements(&job->out);
        output->values =
            (gr_matrix){gr_reserve_scratch(run, elements, gr_dtype_size(work)), cols, work};
        /* An empty group must leave `out` unchanged. Adding -0 does, but adding +0 turns -0 into
         * +0. */
        output->empty =
            job->op == GPUREDUCE_SUM ? gr_scalar_of(run, -0.0, work) : run->monoid->identity;
        run->source.stand_in = output->empty;
        compile(run);
        gr_add_phase(run, commit_phase(run, elements));
        return;
    }
    if (job->op == GPUREDUCE_ARGMIN || job->op == GPUREDUCE_ARGMAX) {
        output->extras = gr_matrix_of(&job->out, cols);
    } else {
        output->values = gr_matrix_of(&job->out, cols);
        output->extras = gr_matrix_of(&job->positions, cols);
    }
    output->empty = gr_scalar_of(run, empty_result(job), work);
    run->source.stand_in = output->empty;
    compile(run);
}
