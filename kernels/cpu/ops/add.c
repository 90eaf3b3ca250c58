/* The add operation adds to rows: out[index[e]] += x[e].
 *
 * Each row's deltas are folded into scratch memory, and its old value is added there. The commit
 * only rounds and stores those sums. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/new_keys.h"

static char *stored_tile(const gr_cpu_run *run, const gr_table *table, uint64_t group, gr_tile tile)
{
    return gr_table_row(table, gr_key_at(run, group)) +
           gr_column_offset(run->job->out.dtype, tile.column);
}

static void add_old_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    static const gr_scalar zeros[GR_TILE];
    const gpureduce_array *out = &run->job->out;
    gr_table table = gr_table_of(out);
    gr_patch patch = gr_patch_of(run->groups.count, out->cols, part->number);
    gr_scalar old[GR_TILE];
    for (uint64_t group = patch.rows.begin; group < patch.rows.end; group++) {
        if (!gr_group_has_target(run, group))
            continue;
        bool is_new = gr_key_at(run, group) >= table.count;
        if (!is_new)
            gr_convert(run, old, run->source.work, stored_tile(run, &table, group, patch.tile),
                       out->dtype, patch.tile.width);
        char *sums = gr_cell(&run->output.values, group, patch.tile.column);
        run->monoid->pair(sums, sums, is_new ? zeros : old, patch.tile.width);
    }
}

static void store_sums(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_array *out = &run->job->out;
    gr_table table = gr_table_of(out);
    gr_patch patch = gr_patch_of(run->groups.count, out->cols, part->number);
    for (uint64_t group = patch.rows.begin; group < patch.rows.end; group++)
        if (gr_group_has_target(run, group))
            gr_convert(run, stored_tile(run, &table, group, patch.tile), out->dtype,
                       gr_cell(&run->output.values, group, patch.tile.column), run->source.work,
                       patch.tile.width);
}

static void compile_sums(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    gpureduce_dtype work =
        job->out.dtype == GPUREDUCE_F64 ? GPUREDUCE_F64 : gr_dtype_arithmetic(job->x.dtype);
    run->source.work = work;
    run->fold = &gr_plain_operator;
    run->monoid = &run->simd->monoids[work][GPUREDUCE_SUM];
    run->output.values =
        (gr_matrix){gr_reserve_scratch(run, gr_array_elements(&job->x), gr_dtype_size(work)),
                    job->x.cols, work};
    gr_compile_fold(run);
}

void gr_compile_add(gr_cpu_run *run)
{
    uint64_t patches = gr_patch_count(run->job->x.rows, run->job->x.cols);
    gr_compile_targets(run);
    gr_compile_new_targets(run);
    gr_compile_groups(run);
    compile_sums(run);
    gr_add_phase(run, (gr_phase){.work = add_old_rows, .parts = patches});
    gr_add_phase(run, (gr_phase){store_sums, patches, GR_PHASE_COMMITS, 0});
    gr_compile_insertion(run);
}
