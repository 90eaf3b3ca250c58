/* The copy operation copies x to `out`.
 *
 * With the `reset` flag, each part also sets the elements of x that it has copied to `fill`. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/ops/ops.h"

#include <string.h>

/* The elements of a quantised array are its bytes. */
static uint64_t stored_elements(const gpureduce_array *array)
{
    return gr_array_bytes(array) / gr_dtype_size(array->dtype);
}

static void copy_elements(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_range range = gr_chunk(stored_elements(&job->x), GR_PART_ELEMENTS, part->number);
    size_t size = gr_dtype_size(job->x.dtype);
    size_t bytes = (range.end - range.begin) * size;
    char *from = (char *)job->x.data + range.begin * size;
    memcpy((char *)job->out.data + range.begin * size, from, bytes);
    if (job->flags & GPUREDUCE_RESET)
        gr_fill_elements(run, from, range.end - range.begin);
}

void gr_compile_copy(gr_cpu_run *run)
{
    uint64_t parts = gr_ceil_div(stored_elements(&run->job->x), GR_PART_ELEMENTS);
    unsigned flags = run->job->flags & GPUREDUCE_RESET ? GR_PHASE_COMMITS : 0;
    gr_add_phase(run, (gr_phase){copy_elements, parts, flags, 0});
}
