/* Compiles a chain's steps one at a time, and divides their launches among slices. See slicer.h. */
#include "server/backend/cuda/slicer.h"

#include "kernels/cuda/compile.h"

/* A slice ends with the launch that takes its cost past this: 3 ms on an H100. Each gap between
 * slices costs up to 0.2 ms if the loop has gone to sleep. That price is worth paying for work on
 * the device, which fills the card. Slices that wait for the bus leave room for other tasks, and so
 * may be longer. */
#define DEVICE_SLICE_COST (UINT64_C(8) << 30)
#define HOST_SLICE_COST (8 * DEVICE_SLICE_COST)

/* Reads over the bus queue behind one another, and delay those of small jobs. A launch that touches
 * host memory is therefore cut to 16 MiB, which a few blocks are enough to move. A launch that
 * stays on the device keeps enough blocks to fill the card. */
#define HOST_LAUNCH_COST (UINT64_C(1) << 30)
enum { MIN_HOST_BLOCKS = 32, MIN_DEVICE_BLOCKS = 512 };

static uint32_t host_roles(const gr_job *step)
{
    return gr_job_roles_in(step, GR_ON_HOST);
}

static uint64_t launch_cost(const gr_job *step)
{
    return host_roles(step) ? HOST_LAUNCH_COST : DEVICE_SLICE_COST;
}

gr_cuda_setting gr_slicer_setting(const gr_job *step, uint64_t scratch_limit)
{
    return (gr_cuda_setting){.fault_is_clear = true,
                             .card = gr_cuda_current_card(),
                             .max_scratch = scratch_limit,
                             .slice_cost = launch_cost(step)};
}

gpureduce_status gr_slicer_measure(const gr_job *steps, size_t count, uint64_t scratch_limit,
                                   gr_demand *demand, gr_error *error)
{
    *demand = (gr_demand){0};
    for (size_t i = 0; i < count; i++) {
        gr_cuda_program program;
        gr_cuda_setting setting = gr_slicer_setting(&steps[i], scratch_limit);
        gpureduce_status status = gr_cuda_compile(&steps[i], &setting, &program, error);
        if (status != GPUREDUCE_OK)
            return status;
        uint64_t cost = 0;
        for (size_t launch = 0; launch < program.count; launch++)
            cost += program.launches[launch].cost;
        gr_demand_add(demand, i, (double)cost, program.scratch_bytes);
    }
    return GPUREDUCE_OK;
}

void gr_slicer_start(gr_slicer *slicer, const gr_job *steps, size_t count, uint64_t scratch_limit,
                     void *scratch, gr_chain_state *state, gr_completion *completion)
{
    slicer->steps = steps;
    slicer->step_count = count;
    slicer->scratch_limit = scratch_limit;
    slicer->scratch = scratch;
    slicer->state = state;
    slicer->completion = completion;
    slicer->step = 0;
    slicer->compiled = false;
}

static void compile_step(gr_slicer *slicer)
{
    const gr_job *step = &slicer->steps[slicer->step];
    gr_cuda_setting setting = gr_slicer_setting(step, slicer->scratch_limit);
    setting.scratch = slicer->scratch;
    setting.fault = &slicer->state->faults[0];
    setting.abort_flag = slicer->step ? &slicer->state->abort_flag : NULL;
    gr_error error; /* cannot be set, since the step compiled when it was measured */
    (void)gr_cuda_compile(step, &setting, &slicer->program, &error);
    slicer->launch = 0;
    slicer->block = 0;
    slicer->compiled = true;
}

/* Adds the step's next launch to the slice, cut to the blocks that launch_cost() allows. */
static void add_blocks(gr_slicer *slicer, gr_slice *slice)
{
    const gr_job *step = &slicer->steps[slicer->step];
    const gr_cuda_launch *whole = &slicer->program.launches[slicer->launch];
    uint64_t block_cost = whole->cost / whole->blocks + 1;
    uint64_t blocks = launch_cost(step) / block_cost;
    uint64_t min_blocks = host_roles(step) ? MIN_HOST_BLOCKS : MIN_DEVICE_BLOCKS;
    if (blocks < min_blocks)
        blocks = min_blocks;
    if (blocks > whole->blocks - slicer->block)
        blocks = whole->blocks - slicer->block;

    gr_cuda_launch *part = &slice->launches[slice->count++];
    *part = *whole;
    part->context.first_block += slicer->block;
    part->blocks = (uint32_t)blocks;
    slice->cost += blocks * block_cost;
    slice->commits |= whole->commits;
    slicer->block += part->blocks;
    if (slicer->block == whole->blocks) {
        slicer->launch++;
        slicer->block = 0;
    }
}

static void add_signal(const gr_slicer *slicer, gr_slice *slice, unsigned ends)
{
    gr_step_range step = {(uint32_t)slicer->step, 1};
    slice->launches[slice->count++] =
        gr_signal_completion(slicer->state, slicer->completion, step, ends);
}

void gr_slicer_next(gr_slicer *slicer, gr_slice *slice)
{
    slice->count = 0;
    slice->cost = 0;
    slice->commits = false;
    slice->last = false;
    while (slice->count + 1 < GR_SLICE_LAUNCHES) {
        if (!slicer->compiled)
            compile_step(slicer);
        if (slicer->launch < slicer->program.count) {
            bool on_host = host_roles(&slicer->steps[slicer->step]) & GR_BIT(GR_X);
            if (slice->cost >= (on_host ? HOST_SLICE_COST : DEVICE_SLICE_COST))
                break;
            add_blocks(slicer, slice);
        } else if (slicer->step + 1 < slicer->step_count) {
            add_signal(slicer, slice, GR_END_OF_STEP);
            slicer->step++;
            slicer->compiled = false;
        } else {
            slice->last = true;
            break;
        }
    }
    add_signal(slicer, slice,
               GR_END_OF_SLICE | (slice->last ? GR_END_OF_STEP | GR_END_OF_CHAIN : 0));
}
