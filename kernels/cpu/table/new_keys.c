/* New keys get the rows after the table's last, in the order in which they first appear. An index
 * in scratch memory recognises those that appear again. */
#include "kernels/cpu/table/new_keys.h"

static void clear_index(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_index_clear(run->write.new_keys, gr_bucket_count(run->source.entries), part->number);
}

/* The new key's number, counting from 0 in this job. */
static uint64_t number_new_key(const gr_cpu_run *run, int64_t key)
{
    gr_write_tally *tally = run->write.tally;
    if (tally->changed == 0)
        tally->seed = gr_secret_seed();
    gr_key_index seen = {run->write.new_keys, tally->seed, gr_bucket_count(run->source.entries)};
    int64_t number = 0;
    gr_index_find(&seen, &number, &key, 1);
    if (number != GR_ABSENT)
        return (uint64_t)number;
    gr_index_insert(&seen, key, tally->changed);
    run->write.ids[tally->changed] = key;
    return tally->changed++;
}

static void target_new_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_plan *write = &run->write;
    gr_range range = gr_chunk(run->source.entries, GR_PART_KEYS, part->number);
    for (uint64_t e = range.begin; e < range.end; e++)
        if (write->targets[e] == GR_ABSENT)
            write->targets[e] =
                (int64_t)(write->tally->old_count + number_new_key(run, write->ids[e]));
    uint64_t keys = write->tally->old_count + write->tally->changed;
    uint64_t capacity = gr_table_of(&run->job->out).capacity;
    if (range.end == run->source.entries && (keys > capacity || write->tally->searched_too_far))
        gr_report_fault(part, GPUREDUCE_FAULT_CAPACITY, 0, (int64_t)keys, capacity);
}

void gr_compile_new_targets(gr_cpu_run *run)
{
    if (!gr_array_is_keyed(&run->job->out))
        return;
    uint64_t buckets = gr_buckets_to_reserve(run->source.entries);
    run->write.new_keys = gr_reserve_scratch(run, buckets, sizeof(gr_bucket));
    gr_add_phase(run,
                 (gr_phase){.work = clear_index, .parts = gr_ceil_div(buckets, GR_PART_BUCKETS)});
    gr_add_phase(run, (gr_phase){target_new_keys, gr_key_parts(run), GR_PHASE_IN_ORDER, 0});
}

static void insert_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_tally *tally = run->write.tally;
    gr_table table = gr_table_of(&run->job->out);
    gr_range range = gr_chunk(tally->changed, GR_PART_KEYS, part->number);
    for (uint64_t i = range.begin; i < range.end; i++) {
        table.keys[tally->old_count + i] = run->write.ids[i];
        gr_index_insert(&table.index, run->write.ids[i], tally->old_count + i);
    }
    table.block->count = (uint32_t)(tally->old_count + range.end);
}

void gr_compile_insertion(gr_cpu_run *run)
{
    if (gr_array_is_keyed(&run->job->out))
        gr_add_phase(run, (gr_phase){insert_keys, gr_key_parts(run),
                                     GR_PHASE_IN_ORDER | GR_PHASE_COMMITS, 0});
}
