/* The keys operation counts a keyed table's keys, and lists them in the order of their rows. */
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/table.h"

static void count_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    uint64_t count = gr_table_of(&job->x).count;
    *(int64_t *)job->count.data = (int64_t)count;
    if (job->out.dtype && count > job->out.rows)
        gr_report_fault(part, GPUREDUCE_FAULT_CAPACITY, 0, (int64_t)count, job->out.rows);
}

static void list_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_table table = gr_table_of(&run->job->x);
    gr_range range = gr_chunk(run->job->out.rows, GR_PART_ELEMENTS, part->number);
    int64_t *out = run->job->out.data;
    for (uint64_t row = range.begin; row < range.end; row++)
        out[row] = row < table.count ? table.keys[row] : 0;
}

void gr_compile_keys(gr_cpu_run *run)
{
    const gpureduce_array *out = &run->job->out;
    gr_add_phase(run, (gr_phase){.work = count_keys, .parts = 1});
    if (out->dtype)
        gr_add_phase(
            run, (gr_phase){.work = list_keys, .parts = gr_ceil_div(out->rows, GR_PART_ELEMENTS)});
}
