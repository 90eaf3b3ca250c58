#include "kernels/cpu/core/families.h"

#include <assert.h>
#include <string.h>

enum { CACHE_LINE = 64 };

static void (*const planners[])(gr_cpu_run *run) = {
    [GPUREDUCE_REDUCE] = gr_plan_reduce,       [GPUREDUCE_SCATTER] = gr_plan_grouped,
    [GPUREDUCE_SEGMENT] = gr_plan_grouped,     [GPUREDUCE_GATHER] = gr_plan_gather,
    [GPUREDUCE_SOFTMAX] = gr_plan_softmax,     [GPUREDUCE_SCAN] = gr_plan_scan,
    [GPUREDUCE_OFFSETS] = gr_plan_offsets,     [GPUREDUCE_HISTOGRAM] = gr_plan_counting,
    [GPUREDUCE_BINCOUNT] = gr_plan_counting,   [GPUREDUCE_COPY] = gr_plan_copy,
    [GPUREDUCE_MAKE_PLAN] = gr_plan_make_plan,
};

const gr_lanes *gr_cpu_lanes(void)
{
#ifdef GR_HAVE_AVX2
    if (__builtin_cpu_supports("avx2"))
        return &gr_lanes_avx2;
#endif
    return &gr_lanes_portable;
}

double gr_cpu_cost(const gpureduce_job *job)
{
    double cost = 0;
    GR_EACH_ROLE (role, gr_job_roles(job)) {
        const gpureduce_array *array = gr_job_array(job, (int)role);
        /* Of a table, only the rows that are looked up count. */
        bool table = role == GR_X && (job->gather.dtype || job->operation == GPUREDUCE_GATHER);
        const gpureduce_array *lookups = job->gather.dtype ? &job->gather : &job->index;
        if (array->dtype == GPUREDUCE_PLAN)
            cost += (double)(array->rows + array->cols);
        else
            cost += (double)(table ? lookups->rows : array->rows) * (double)array->cols;
    }
    return cost;
}

void gr_add_phase(gr_cpu_run *run, gr_phase phase)
{
    assert(run->phase_count < GR_MAX_PHASES);
    if (phase.parts)
        run->phases[run->phase_count++] = phase;
}

void *gr_reserve(gr_cpu_run *run, uint64_t count, uint64_t size)
{
    const uint64_t too_much = UINT64_C(1) << 62;
    uint64_t at = run->needed;
    uint64_t bytes = gr_least(gr_times(count, size), too_much);
    run->needed = gr_least(at + gr_pieces(bytes, CACHE_LINE) * CACHE_LINE, too_much);
    return run->scratch && run->needed <= run->capacity ? run->scratch + at : NULL;
}

static void enter_phase(gr_cpu_run *run, unsigned phase)
{
    bool faulted = run->fault.code != GPUREDUCE_FAULT_NONE;
    while (phase < run->phase_count && !(run->phases[phase].flags & GR_PHASE_ON_FAULT) == faulted)
        phase++;
    run->phase = phase;
    run->claimed = run->settled = 0;
}

uint64_t gr_cpu_plan(gr_cpu_run *run, const gr_lanes *lanes, const gpureduce_job *job,
                     void *scratch, uint64_t capacity)
{
    memset(run, 0, offsetof(gr_cpu_run, phases));
    run->job = job;
    run->lanes = lanes;
    run->scratch = scratch;
    run->capacity = capacity;
    planners[job->operation](run);
    enter_phase(run, 0);
    return run->needed;
}

/* Parts are claimed in order, so those after a faulty one cannot hold an earlier fault. */
static bool phase_has_more(const gr_cpu_run *run)
{
    const gr_phase *phase = &run->phases[run->phase];
    return run->claimed < phase->parts && (!run->fault.code || (phase->flags & GR_PHASE_ON_FAULT));
}

bool gr_cpu_ready(const gr_cpu_run *run)
{
    return !gr_cpu_done(run) && phase_has_more(run) &&
           (run->settled == run->claimed || !(run->phases[run->phase].flags & GR_PHASE_IN_ORDER));
}

bool gr_cpu_claim(gr_cpu_run *run, gr_cpu_part *part)
{
    if (!gr_cpu_ready(run))
        return false;
    const gr_phase *phase = &run->phases[run->phase];
    run->committed |= (phase->flags & GR_PHASE_COMMITS) != 0;
    *part = (gr_cpu_part){.phase = phase, .number = run->claimed++};
    return true;
}

void gr_cpu_work(const gr_cpu_run *run, gr_cpu_part *part)
{
    part->phase->work(run, part);
}

void gr_cpu_settle(gr_cpu_run *run, const gr_cpu_part *part)
{
    if (part->fault.code && (!run->fault.code || part->fault.position < run->fault.position))
        run->fault = part->fault;
    if (++run->settled == run->claimed && !phase_has_more(run))
        enter_phase(run, run->phase + 1);
}

void gr_cpu_finish(gr_cpu_run *run)
{
    for (gr_cpu_part part; gr_cpu_claim(run, &part); gr_cpu_settle(run, &part))
        gr_cpu_work(run, &part);
}
