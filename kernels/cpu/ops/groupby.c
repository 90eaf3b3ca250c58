/* The groupby operation numbers the distinct keys, sorts the entries by those numbers once, and
 * folds each aggregate in that order.
 *
 * Each aggregate is a fold with a job and a run of its own. The number of groups is known only once
 * the keys are numbered, so a phase has the parts that the most groups would need. Each part
 * compiles the fold again, for the true number, and does its share of that if it has one. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/group/radix_sort.h"
#include "kernels/cpu/ops/distinct_keys.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/ops/outputs.h"

typedef struct aggregate {
    gpureduce_job job;
    gr_cpu_run run;
} aggregate;

/* The folds take turns, so they all have `run->carries` as their scratch memory. */
static void compile_aggregate(const gr_cpu_run *run, aggregate *own, unsigned number,
                              uint64_t groups)
{
    const gpureduce_input *input = &run->job->inputs[number];
    own->job = (gpureduce_job){.operation = GPUREDUCE_SEGMENT,
                               .op = input->op,
                               .flags = input->flags,
                               .ddof = input->ddof,
                               .x = input->array,
                               .out = run->job->outputs[number].array,
                               .fill = run->job->fill};
    gr_start_run(&own->run, run->simd, &own->job, run->carries, UINT64_MAX);
    own->run.source = run->source;
    own->run.source.x = gr_matrix_of(&input->array, input->array.cols);
    own->run.groups = (gr_groups){.count = groups, .bounds = run->groups.bounds};
    gr_choose_operator(&own->run);
    gr_compile_into_outputs(&own->run, gr_compile_fold);
}

static void fold_aggregate(const gr_cpu_run *run, gr_cpu_part *part)
{
    unsigned number = part->phase->argument % GPUREDUCE_MAX_INPUTS;
    unsigned phase = part->phase->argument / GPUREDUCE_MAX_INPUTS;
    aggregate own;
    compile_aggregate(run, &own, number, run->distinct.tally->count);
    if (phase < own.run.phase_count && part->number < own.run.phases[phase].parts)
        gr_cpu_run_part(&own.run, &(gr_cpu_part){&own.run.phases[phase], part->number, {0}});
}

static void compile_aggregates(gr_cpu_run *run)
{
    uint64_t scratch_bytes = 0;
    for (unsigned number = run->job->key_count; number < gr_role_length(run->job, GR_INPUTS);
         number++) {
        aggregate own;
        compile_aggregate(run, &own, number, run->groups.count);
        scratch_bytes = gr_max(scratch_bytes, own.run.needed);
        for (unsigned phase = 0; phase < own.run.phase_count; phase++)
            gr_add_phase(run, (gr_phase){fold_aggregate, own.run.phases[phase].parts, 0,
                                         phase * GPUREDUCE_MAX_INPUTS + number});
    }
    run->carries = gr_reserve_scratch(run, scratch_bytes, 1);
}

static void store_sizes(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_array *out = &run->job->out;
    const uint64_t *bounds = run->groups.bounds;
    gr_range range = gr_chunk(out->rows, GR_PART_ELEMENTS, part->number);
    for (uint64_t g = range.begin; g < range.end; g++)
        gr_store_integer(out, g, g < run->groups.count ? (int64_t)(bounds[g + 1] - bounds[g]) : 0);
}

static void clear_spare_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    for (unsigned number = 0; number < gr_role_length(run->job, GR_OUTPUTS); number++) {
        const gpureduce_array *array = &run->job->outputs[number].array;
        gr_range elements = gr_chunk(gr_array_elements(array), GR_PART_ELEMENTS, part->number);
        elements.begin = gr_max(elements.begin, run->distinct.tally->count * array->cols);
        gr_set_bytes(array, elements, 0);
    }
}

static void compile_spare_rows(gr_cpu_run *run)
{
    uint64_t most = 0;
    for (unsigned number = 0; number < gr_role_length(run->job, GR_OUTPUTS); number++)
        most = gr_max(most, gr_array_elements(&run->job->outputs[number].array));
    gr_add_phase(
        run, (gr_phase){.work = clear_spare_rows, .parts = gr_ceil_div(most, GR_PART_ELEMENTS)});
}

void gr_compile_groupby(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    uint64_t entries = gr_job_entries(job);
    run->source.entries = entries;
    run->groups.count = gr_min(gr_job_groups(job), gr_min(entries, GR_MAX_KEYS));
    gr_compile_distinct_keys(run);
    compile_spare_rows(run);
    if (!job->out.dtype && gr_role_length(job, GR_INPUTS) == job->key_count)
        return;
    run->groups.bounds = gr_reserve_scratch(run, run->groups.count + 1, sizeof *run->groups.bounds);
    run->sort.keys = run->distinct.groups;
    gr_compile_sort(run, gr_reserve_scratch(run, entries, sizeof(uint64_t)), 0);
    if (job->out.dtype)
        gr_add_phase(run, (gr_phase){.work = store_sizes,
                                     .parts = gr_ceil_div(job->out.rows, GR_PART_ELEMENTS)});
    compile_aggregates(run);
}
