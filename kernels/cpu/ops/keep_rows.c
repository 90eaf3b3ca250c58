/* The keep_rows operation copies the rows that a write is about to change, so that undo_rows can
 * put them back. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/table.h"

#include <string.h>

static void keep_count(const gr_cpu_run *run, gr_cpu_part *part)
{
    (void)part;
    const gpureduce_job *job = run->job;
    ((int32_t *)job->positions.data)[job->index.rows] = (int32_t)gr_table_of(&job->x).count;
}

static void keep_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_table table = gr_table_of(&job->x);
    gr_table kept = gr_table_of(&job->out);
    gr_range range = gr_chunk(job->index.rows, gr_table_part_rows(&job->x), part->number);
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK) {
        int64_t ids[GR_BLOCK];
        int64_t numbers[GR_BLOCK];
        size_t count = gr_block_length(range, at);
        gr_load_integers(run, ids, &job->index, at, count);
        if (table.block)
            gr_index_find(&table.index, numbers, ids, count);
        for (size_t i = 0; i < count; i++) {
            uint64_t row = (uint64_t)(table.block ? numbers[i] : ids[i]);
            if (table.block)
                ((int32_t *)job->positions.data)[at + i] = row < table.count ? (int32_t)row : -1;
            if (row < table.count)
                memcpy(gr_table_row(&kept, at + i), gr_table_row(&table, row), table.row_bytes);
        }
    }
}

void gr_compile_keep_rows(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    uint64_t parts = gr_ceil_div(job->index.rows, gr_table_part_rows(&job->x));
    gr_add_phase(run, (gr_phase){.work = keep_count, .parts = gr_array_is_keyed(&job->x)});
    gr_add_phase(run, (gr_phase){.work = keep_rows, .parts = parts});
}
