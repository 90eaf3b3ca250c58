/* The delete operation removes keys from a keyed table.
 *
 * Rows stay dense. If n keys go, the table loses its last n rows, and those of them whose keys stay
 * move, in order, into the holes that are left further down. */
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/group/search.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/targets.h"

#include <string.h>

static uint64_t new_count(const gr_cpu_run *run)
{
    return run->write.tally->old_count - run->write.tally->changed;
}

static uint64_t holes_below(const gr_cpu_run *run, uint64_t row)
{
    return gr_lower_bound(run->write.holes, (gr_range){0, run->write.tally->changed}, row);
}

static void refuse_absent(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->source.entries, GR_PART_KEYS, part->number);
    for (uint64_t e = range.begin; e < range.end && !part->fault.code; e++)
        if (run->write.targets[e] == GR_ABSENT)
            gr_report_fault(part, GPUREDUCE_FAULT_ABSENT, e, run->write.ids[e], 0);
}

static void list_holes(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->groups.count, GR_PART_KEYS, part->number);
    for (uint64_t group = range.begin; group < range.end; group++)
        if (gr_group_has_target(run, group))
            run->write.holes[run->write.tally->changed++] = gr_key_at(run, group);
}

/* A part takes some of the rows that the table loses. */
static void list_fillers(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_plan *write = &run->write;
    uint64_t first_lost = new_count(run);
    gr_range lost = gr_chunk(write->tally->changed, GR_PART_KEYS, part->number);
    uint64_t hole = holes_below(run, first_lost + lost.begin);
    uint64_t filler = lost.begin - (hole - holes_below(run, first_lost));
    for (uint64_t row = first_lost + lost.begin; row < first_lost + lost.end; row++)
        if (hole < write->tally->changed && write->holes[hole] == row)
            hole++;
        else
            write->fillers[filler++] = row;
}

static void move_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_plan *write = &run->write;
    gr_table table = gr_table_of(&run->job->out);
    gr_range moves = gr_chunk(holes_below(run, new_count(run)), gr_table_part_rows(&run->job->out),
                              part->number);
    for (uint64_t i = moves.begin; i < moves.end; i++)
        memcpy(gr_table_row(&table, write->holes[i]), gr_table_row(&table, write->fillers[i]),
               table.row_bytes);
}

static void erase_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_plan *write = &run->write;
    gr_table table = gr_table_of(&run->job->out);
    gr_range range = gr_chunk(write->tally->changed, GR_PART_KEYS, part->number);
    for (uint64_t i = range.begin; i < range.end; i++) {
        uint64_t hole = write->holes[i];
        gr_index_erase(&table.index, table.keys[hole]);
        if (hole < new_count(run)) {
            table.keys[hole] = table.keys[write->fillers[i]];
            gr_index_renumber(&table.index, table.keys[hole], hole);
        }
    }
    if (range.begin < range.end)
        table.block->count = (uint32_t)new_count(run);
}

void gr_compile_delete(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    uint64_t entries = job->index.rows;
    uint64_t parts = gr_key_parts(run);
    gr_compile_targets(run);
    if (!(job->flags & GPUREDUCE_SKIP_INVALID))
        gr_add_phase(run, (gr_phase){.work = refuse_absent, .parts = parts});
    gr_compile_groups(run);
    run->write.holes = gr_reserve_scratch(run, entries, sizeof(uint64_t));
    run->write.fillers = gr_reserve_scratch(run, entries, sizeof(uint64_t));
    gr_add_phase(run, (gr_phase){list_holes, parts, GR_PHASE_IN_ORDER, 0});
    gr_add_phase(run, (gr_phase){.work = list_fillers, .parts = parts});
    gr_add_phase(run, (gr_phase){move_rows, gr_ceil_div(entries, gr_table_part_rows(&job->out)),
                                 GR_PHASE_COMMITS, 0});
    gr_add_phase(run, (gr_phase){erase_keys, parts, GR_PHASE_IN_ORDER | GR_PHASE_COMMITS, 0});
}
