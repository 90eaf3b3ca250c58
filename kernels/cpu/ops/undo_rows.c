/* The undo_rows operation puts back what keep_rows copied. A keyed table's index may be in any
 * state, so it is built again from the keys. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/table.h"

#include <string.h>

static void put_rows_back(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    const int32_t *numbers = job->gather.data;
    gr_table table = gr_table_of(&job->out);
    gr_table kept = gr_table_of(&job->x);
    gr_range range = gr_chunk(job->index.rows, gr_table_part_rows(&job->out), part->number);
    for (uint64_t e = range.begin; e < range.end; e++) {
        int64_t id = 0;
        gr_load_integers(run, &id, &job->index, e, 1);
        uint64_t row = (uint64_t)(table.block ? numbers[e] : id);
        if (row >= (table.block ? table.capacity : table.count))
            continue;
        memcpy(gr_table_row(&table, row), gr_table_row(&kept, e), table.row_bytes);
        if (table.block)
            table.keys[row] = id;
    }
}

static void clear_index(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_table table = gr_table_of(&job->out);
    gr_range range = gr_chunk(table.index.bucket_count, GR_PART_KEYS, part->number);
    memset(table.index.buckets + range.begin, 0, (range.end - range.begin) * sizeof(gr_bucket));
    table.block->count = (uint32_t)((const int32_t *)job->gather.data)[job->index.rows];
}

static void insert_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_table table = gr_table_of(&run->job->out);
    gr_range rows = gr_chunk(table.count, GR_PART_KEYS, part->number);
    for (uint64_t row = rows.begin; row < rows.end; row++)
        gr_index_insert(&table.index, table.keys[row], row);
}

/* Every phase is in order, since repeated ids store the same row. */
void gr_compile_undo_rows(gr_cpu_run *run)
{
    enum { FLAGS = GR_PHASE_IN_ORDER | GR_PHASE_COMMITS };
    const gpureduce_job *job = run->job;
    uint64_t row_parts = gr_ceil_div(job->index.rows, gr_table_part_rows(&job->out));
    gr_add_phase(run, (gr_phase){put_rows_back, row_parts, FLAGS, 0});
    if (!gr_array_is_keyed(&job->out))
        return;
    uint64_t bucket_parts = gr_ceil_div(gr_bucket_count(job->groups), GR_PART_KEYS);
    gr_add_phase(run, (gr_phase){clear_index, bucket_parts, FLAGS, 0});
    gr_add_phase(run, (gr_phase){insert_keys, gr_ceil_div(job->groups, GR_PART_KEYS), FLAGS, 0});
}
