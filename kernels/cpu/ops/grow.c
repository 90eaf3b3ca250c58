#include "kernels/cpu/ops/ops.h"

void gr_compile_grow(gr_cpu_run *run)
{
    (void)run; /* TODO */
}
