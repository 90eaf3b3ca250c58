/* Scatter, segment, histogram and bincount all fold entries by group.
 *
 * These operations differ only in where their rows and keys come from. Each uses private sums where
 * those apply, and otherwise finds its groups and folds them. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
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
                                  .weights = gr_matrix_of(&job->weights, 1),
                                  .entries = gr_job_entries(job)};
    compile_by_groups(run);
}

/* A histogram or bincount is a scatter that sums the weights, or sums ones if there are no
 * weights. */
static void compile_samples(gr_cpu_run *run)
{
    run->source = (gr_row_source){.x = gr_matrix_of(&run->job->weights, 1),
                                  .entries = gr_array_elements(&run->job->x)};
    compile_by_groups(run);
}

void gr_compile_scatter(gr_cpu_run *run)
{
    compile_rows(run);
}

void gr_compile_segment(gr_cpu_run *run)
{
    compile_rows(run);
}

void gr_compile_histogram(gr_cpu_run *run)
{
    compile_samples(run);
}

void gr_compile_bincount(gr_cpu_run *run)
{
    compile_samples(run);
}
