/* Scatter, segment, bincount and the histograms all fold entries by group.
 *
 * These operations differ only in where their rows and keys come from. Each uses private sums where
 * those apply, and otherwise finds its groups and folds them. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/bins.h"
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/ops/outputs.h"
#include "kernels/cpu/ops/private_sums.h"

static void compile_by_groups(gr_cpu_run *run)
{
    gr_choose_operator(run);
    if (!gr_suits_sparse_groups(run) && gr_try_private_sums(run))
        return;
    gr_compile_groups(run);
    gr_compile_gather_check(run);
    gr_compile_into_outputs(run, gr_compile_fold);
}

static void compile_rows(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    run->source = (gr_row_source){.x = gr_matrix_of(&job->x, job->x.cols),
                                  .gather = gr_matrix_of(&job->gather, 1),
                                  .weights = gr_matrix_of(&job->weights, job->weights.cols),
                                  .entries = gr_job_entries(job)};
    compile_by_groups(run);
}

/* Reads `values` as one column. A histogram or bincount is a scatter of this kind that sums the
 * weights, or sums ones if there are no weights. */
static void compile_column(gr_cpu_run *run, const gpureduce_array *values, uint64_t entries)
{
    run->source = (gr_row_source){.x = gr_matrix_of(values, 1), .entries = entries};
    compile_by_groups(run);
}

void gr_compile_scatter(gr_cpu_run *run)
{
    if (run->job->flags & GPUREDUCE_ELEMENTWISE)
        compile_column(run, &run->job->x, gr_array_elements(&run->job->x));
    else
        compile_rows(run);
}

void gr_compile_segment(gr_cpu_run *run)
{
    compile_rows(run);
}

void gr_compile_histogram(gr_cpu_run *run)
{
    compile_column(run, &run->job->weights, gr_array_elements(&run->job->x));
}

void gr_compile_bincount(gr_cpu_run *run)
{
    compile_column(run, &run->job->weights, gr_array_elements(&run->job->x));
}

void gr_compile_histogramdd(gr_cpu_run *run)
{
    gr_compile_edges(run);
    compile_column(run, &run->job->weights, run->job->x.rows);
}
