/* The reduce operation folds a whole array, each of its rows, or each of its columns.
 *
 * A reduction is a fold of equal groups: one group for each row when it is per row, and otherwise a
 * single group. Unless it is per column, x is read as one long column. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/ops/outputs.h"

void gr_compile_reduce(gr_cpu_run *run)
{
    const gpureduce_array *x = &run->job->x;
    bool columns = run->job->per == GPUREDUCE_PER_COLUMN;
    run->source.x = gr_matrix_of(x, columns ? x->cols : 1);
    run->source.entries = columns ? x->rows : gr_array_elements(x);
    run->groups = run->job->per == GPUREDUCE_PER_ROW
                      ? (gr_groups){.count = x->rows, .length = x->cols}
                      : (gr_groups){.count = 1, .length = run->source.entries};
    gr_choose_operator(run);
    gr_compile_into_outputs(run, gr_compile_fold);
}
