/* The grow operation builds a keyed table again in a new block, while other jobs read the old one.
 *
 * The number of keys is not known when the job is compiled, so its parts are those of a full block.
 */
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/table.h"

#include <string.h>

static gr_keyed_block *new_block(const gr_cpu_run *run)
{
    return run->job->out.data;
}

static void write_header(const gr_cpu_run *run, gr_cpu_part *part)
{
    (void)part;
    *new_block(run) = (gr_keyed_block){.seed = gr_secret_seed(),
                                       .capacity = (uint32_t)run->job->groups,
                                       .count = (uint32_t)gr_table_of(&run->job->x).count};
}

static void copy_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_array *x = &run->job->x;
    gr_table from = gr_table_of(x);
    gr_table to = gr_table_in(new_block(run), x);
    gr_range rows = gr_chunk(from.count, gr_table_part_rows(x), part->number);
    memcpy(gr_table_row(&to, rows.begin), gr_table_row(&from, rows.begin),
           (rows.end - rows.begin) * from.row_bytes);
}

static void copy_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_table from = gr_table_of(&run->job->x);
    gr_table to = gr_table_in(new_block(run), &run->job->x);
    gr_range rows = gr_chunk(from.count, GR_PART_KEYS, part->number);
    for (uint64_t row = rows.begin; row < rows.end; row++) {
        to.keys[row] = from.keys[row];
        gr_index_insert(&to.index, from.keys[row], row);
    }
}

static void publish(const gr_cpu_run *run, gr_cpu_part *part)
{
    (void)part;
    gr_publish_block(&run->job->x, new_block(run));
}

void gr_compile_grow(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    uint64_t row_parts = gr_ceil_div(job->groups, gr_table_part_rows(&job->x));
    uint64_t key_parts = gr_ceil_div(job->groups, GR_PART_KEYS);
    gr_add_phase(run, (gr_phase){.work = write_header, .parts = 1});
    gr_add_phase(run, (gr_phase){.work = copy_rows, .parts = row_parts});
    gr_add_phase(run, (gr_phase){copy_keys, key_parts, GR_PHASE_IN_ORDER, 0});
    gr_add_phase(run, (gr_phase){publish, 1, GR_PHASE_COMMITS, 0});
}
