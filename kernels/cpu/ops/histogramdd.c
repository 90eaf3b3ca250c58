/* TODO */
#include "kernels/cpu/ops/ops.h"

void gr_compile_histogramdd(gr_cpu_run *run)
{
    (void)run;
}
