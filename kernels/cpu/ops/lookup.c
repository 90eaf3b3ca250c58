#include "kernels/cpu/ops/ops.h"

void gr_compile_lookup(gr_cpu_run *run)
{
    (void)run; /* TODO */
}
