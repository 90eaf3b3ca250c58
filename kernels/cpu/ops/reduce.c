/* The reduce operation folds a whole array, each of its rows, or each of its columns. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/ops/outputs.h"

void gr_compile_reduce(gr_cpu_run *run)
{
    gr_group_along_axis(run);
    gr_choose_operator(run);
    gr_compile_into_outputs(run, gr_compile_fold);
}
