/* The set operation overwrites rows: out[index[e]] = x[e].
 *
 * The sort is stable, so the entry that wins a row is the last of its group. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/new_keys.h"
#include "kernels/cpu/table/quantised_rows.h"

static void store_plain(const gr_cpu_run *run, char *row, uint64_t entry, gr_tile tile)
{
    const gr_matrix *x = &run->source.x;
    gpureduce_dtype to = run->job->out.dtype;
    gpureduce_dtype from = x->dtype;
    const void *values = gr_cell(x, entry, tile.column);
    float singles[GR_TILE];
    /* No loop converts between the 16-bit types, but f32 holds both exactly. */
    if (from != to && !run->simd->convert[from][to]) {
        gr_convert(run, singles, GPUREDUCE_F32, values, from, tile.width);
        values = singles;
        from = GPUREDUCE_F32;
    }
    gr_convert(run, row + gr_column_offset(to, tile.column), to, values, from, tile.width);
}

static void store_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_array *out = &run->job->out;
    gr_table table = gr_table_of(out);
    gr_patch patch = gr_patch_of(run->groups.count, out->cols, part->number);
    for (uint64_t group = patch.rows.begin; group < patch.rows.end; group++) {
        if (!gr_group_has_target(run, group))
            continue;
        char *row = gr_table_row(&table, gr_key_at(run, group));
        uint64_t winner =
            run->source.order[run->groups.bounds[group + 1] - 1] & run->source.entry_mask;
        if (gr_dtype_is_quantised(out->dtype))
            gr_store_quantised(run, row, winner, patch.tile);
        else
            store_plain(run, row, winner, patch.tile);
    }
}

void gr_compile_set(gr_cpu_run *run)
{
    const gpureduce_array *out = &run->job->out;
    gr_compile_targets(run);
    if (gr_dtype_is_quantised(out->dtype))
        gr_compile_quantisers(run);
    gr_compile_new_targets(run);
    gr_compile_groups(run);
    gr_add_phase(run, (gr_phase){store_rows, gr_patch_count(run->groups.count, out->cols),
                                 GR_PHASE_COMMITS, 0});
    gr_compile_insertion(run);
}
