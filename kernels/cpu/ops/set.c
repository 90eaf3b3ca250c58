#include "kernels/cpu/ops/ops.h"

void gr_compile_set(gr_cpu_run *run)
{
    (void)run; /* TODO */
}
