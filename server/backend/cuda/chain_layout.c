/* Decides which of a chain's steps run together, and compiles them. See chain_layout.h. */
#include "server/backend/cuda/chain_layout.h"

#include "kernels/cuda/compile.h"
#include "server/backend/cuda/deferred_outputs.h"
#include "server/backend/cuda/device.h"
#include "server/backend/cuda/slicer.h"

#include <sys/param.h>

enum {
    /* With fewer steps, forking and joining cost as much as the branches save (H200). */
    MIN_PARALLEL_STEPS = 3,
    /* This bounds the scratch memory and the copying that deferring a step costs. It is not tuned.
     */
    MAX_DEFERRED_BYTES = 512 << 10,
};

/* Returns the number of the step's outputs, or SIZE_MAX if they must be written in place. */
static size_t deferrable_outputs(const gr_job *step)
{
    size_t outputs = 0;
    uint64_t bytes = 0;
    GR_EACH_OPERAND (operand, step) {
        if (operand->access == GR_READ_WRITE)
            return SIZE_MAX;
        if (operand->access == GR_WRITE) {
            outputs++;
            bytes += gr_array_bytes(gr_operand_array(step, operand));
        }
    }
    return bytes <= MAX_DEFERRED_BYTES ? outputs : SIZE_MAX;
}

/* Returns how many steps run together, starting with `first`. */
static size_t parallel_steps(const gr_chain_setting *chain, size_t first)
{
    size_t end = first + 1;
    size_t room = GR_MAX_DEFERRED_OUTPUTS;
    for (; end < chain->step_count && (chain->independent_steps & GR_BIT(end)); end++) {
        size_t outputs = deferrable_outputs(&chain->steps[end]);
        if (outputs > room)
            break;
        room -= outputs;
    }
    return end - first >= MIN_PARALLEL_STEPS ? end - first : 1;
}

/* The state of laying out one set of steps that run together. */
typedef struct builder {
    const gr_chain_setting *chain;
    gr_chain_layout *layout;
    size_t first_step;
    uint64_t scratch_used;
    gr_deferred_outputs deferred;
} builder;

/* Launches beyond the layout's room are only counted. */
static void add_launch(gr_chain_layout *layout, gr_cuda_launch launch, size_t branch)
{
    if (layout->count < GR_MAX_LAYOUT_LAUNCHES) {
        layout->launches[layout->count] = launch;
        layout->branches[layout->count] = (uint8_t)branch;
    }
    layout->count++;
    layout->commits |= launch.commits;
}

static void *next_scratch(const builder *self)
{
    return (char *)gr_cuda_or_placeholder(self->chain->scratch) + self->scratch_used;
}

static void use_scratch(builder *self, uint64_t bytes)
{
    self->scratch_used += roundup(bytes, GR_CUDA_SCRATCH_ALIGNMENT);
    self->layout->scratch_bytes = MAX(self->layout->scratch_bytes, self->scratch_used);
}

/* Points the step's outputs at scratch memory. */
static void defer_outputs(builder *self, gr_job *step, size_t place)
{
    GR_EACH_OPERAND (operand, step) {
        gpureduce_array *array = gr_operand_array(step, operand);
        if (operand->access != GR_WRITE)
            continue;
        self->deferred.at[self->deferred.count++] =
            (gr_deferred_output){.to = array->data,
                                 .scratch_offset = (uint32_t)self->scratch_used,
                                 .bytes = (unsigned)gr_array_bytes(array),
                                 .place = (unsigned)place};
        array->data = next_scratch(self);
        operand->location = GR_ON_DEVICE;
        use_scratch(self, gr_array_bytes(array));
    }
}

/* Adds the step that has that place among those that run together, if it compiles. */
static bool add_step(builder *self, size_t place, size_t branch)
{
    const gr_chain_setting *chain = self->chain;
    gr_job step = chain->steps[self->first_step + place];
    if (place)
        defer_outputs(self, &step, place);
    gr_cuda_setting setting = gr_slicer_setting(&step, chain->scratch_limit);
    setting.scratch = next_scratch(self);
    setting.fault = &chain->state->faults[place];
    setting.abort_flag = self->first_step ? &chain->state->abort_flag : NULL;
    gr_cuda_program program;
    gr_error ignored; /* the chain can run without a graph */
    if (gr_cuda_compile(&step, &setting, &program, &ignored) != GPUREDUCE_OK)
        return false;
    use_scratch(self, program.scratch_bytes);
    for (size_t i = 0; i < program.count; i++)
        add_launch(self->layout, program.launches[i], branch);
    return true;
}

static bool add_steps(const gr_chain_setting *chain, gr_chain_layout *layout, gr_step_range steps)
{
    builder self = {.chain = chain, .layout = layout, .first_step = steps.first};
    for (size_t place = 0; place < steps.count; place++) {
        size_t branch = steps.count > 1 ? 1 + place % GR_MAX_BRANCHES : GR_TRUNK;
        if (!add_step(&self, place, branch))
            return false;
    }
    if (self.deferred.count)
        add_launch(layout, gr_deliver_outputs(chain->state, chain->scratch, &self.deferred),
                   GR_TRUNK);
    bool last = steps.first + steps.count == chain->step_count;
    unsigned ends = GR_END_OF_STEP | (last ? GR_END_OF_SLICE | GR_END_OF_CHAIN : 0);
    add_launch(layout, gr_signal_completion(chain->state, chain->completion, steps, ends),
               GR_TRUNK);
    return true;
}

bool gr_chain_lay_out(const gr_chain_setting *chain, gr_chain_layout *layout)
{
    layout->count = 0;
    layout->scratch_bytes = 0;
    layout->commits = false;
    for (gr_step_range steps = {0}; steps.first < chain->step_count; steps.first += steps.count) {
        steps.count = (uint32_t)parallel_steps(chain, steps.first);
        if (!add_steps(chain, layout, steps))
            return false;
    }
    return layout->count <= GR_MAX_LAYOUT_LAUNCHES;
}
