/* The ids are read from the client's array once, so every later phase sees the same ones. */
#include "kernels/cpu/table/targets.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/keys.h"

static void check_row_numbers(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->source.entries, GR_PART_KEYS, part->number);
    gr_load_keys(run, part, run->write.targets + range.begin, range.begin, range.end - range.begin);
}

static void start_tally(const gr_cpu_run *run, gr_cpu_part *part)
{
    (void)part;
    *run->write.tally = (gr_write_tally){.old_count = gr_table_of(&run->job->out).count};
}

static void find_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_plan *write = &run->write;
    gr_table table = gr_table_of(&run->job->out);
    gr_range range = gr_chunk(run->source.entries, GR_PART_KEYS, part->number);
    size_t count = range.end - range.begin;
    int64_t *ids = write->ids + range.begin;
    gr_load_integers(run, ids, &run->job->index, range.begin, count);
    /* Only a later phase reads the flag, and the caller orders one phase after another. */
    if (gr_index_find(&table.index, write->targets + range.begin, ids, count) > GR_MAX_PROBES)
        atomic_store_explicit(&write->tally->searched_too_far, true, memory_order_relaxed);
}

void gr_compile_targets(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    gr_write_plan *write = &run->write;
    uint64_t entries = job->index.rows;
    run->source = (gr_row_source){.x = gr_matrix_of(&job->x, job->out.cols), .entries = entries};
    run->groups.sparse = true;
    run->sort.keys = write->targets = gr_reserve_scratch(run, entries, sizeof *write->targets);
    if (!gr_array_is_keyed(&job->out)) {
        gr_add_phase(run, (gr_phase){.work = check_row_numbers, .parts = gr_key_parts(run)});
        return;
    }
    write->ids = gr_reserve_scratch(run, entries, sizeof *write->ids);
    write->tally = gr_reserve_scratch(run, 1, sizeof *write->tally);
    gr_add_phase(run, (gr_phase){.work = start_tally, .parts = 1});
    gr_add_phase(run, (gr_phase){.work = find_keys, .parts = gr_key_parts(run)});
}
