/* The contains operation tells which keys a keyed table has. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/targets.h"

static void test_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_table table = gr_table_of(&job->x);
    gr_range range = gr_chunk(job->index.rows, GR_PART_KEYS, part->number);
    int32_t *out = job->out.data;
    int64_t keys[GR_BLOCK];
    int64_t rows[GR_BLOCK];
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK) {
        size_t count = gr_block_length(range, at);
        gr_load_integers(run, keys, &job->index, at, count);
        gr_index_find(&table.index, rows, keys, count);
        for (size_t i = 0; i < count; i++)
            out[at + i] = rows[i] != GR_ABSENT;
    }
}

void gr_compile_contains(gr_cpu_run *run)
{
    gr_add_phase(run, (gr_phase){.work = test_keys, .parts = gr_key_parts(run)});
}
