/* TODO */
#include "kernels/cpu/ops/ops.h"

void gr_compile_dot(gr_cpu_run *run)
{
    (void)run;
}
