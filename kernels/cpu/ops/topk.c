/* TODO */
#include "kernels/cpu/ops/ops.h"

void gr_compile_topk(gr_cpu_run *run)
{
    (void)run;
}
