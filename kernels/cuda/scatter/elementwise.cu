#include "kernels/cuda/scatter/elementwise.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/element_index.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = ElementIndex::kThreads;
constexpr int kItems = ElementIndex::kItems;

struct FlattenArgs {
    ElementIndex index;
    Values flat;
};

__global__ void __launch_bounds__(kThreads) flatten_kernel(LaunchContext context, FlattenArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint64_t target[kItems];
    args.index.find_targets(context, target);
#pragma unroll
    for (int u = 0; u < kItems; u++)
        if (uint64_t at = ElementIndex::at(context, u); at < args.index.elements)
            store_one(args.flat, at, int64_t(target[u]));
}

struct PositionArgs {
    int64_t *positions;
    uint64_t count, cols;
};

__global__ void __launch_bounds__(kThreads)
    unflatten_kernel(LaunchContext context, PositionArgs args)
{
    uint64_t at = thread_number(context);
    if (!begin_kernel(context, args) || at >= args.count)
        return;
    if (int64_t position = args.positions[at]; position > 0)
        args.positions[at] = int64_t(position / args.cols);
}

struct SumArgs {
    ElementIndex index;
    Values x;
    void *sums;
};

template <class A>
__global__ void __launch_bounds__(kThreads) sum_kernel(LaunchContext context, SumArgs args)
{
    auto at = [&](int u) { return ElementIndex::at(context, u); };
    if (!begin_kernel(context, args))
        return;
    A value[kItems];
    load_each(
        args.x, at, [&](int u) { return at(u) < args.index.elements; }, value);
    uint64_t target[kItems];
    args.index.find_targets(context, target);
#pragma unroll
    for (int u = 0; u < kItems; u++)
        if (target[u] != kNoTarget)
            add_in_global(static_cast<A *>(args.sums) + target[u], value[u]);
}

} // namespace

Job flatten_elements(Builder &builder, Job job, uint32_t index_fault)
{
    auto index = ElementIndex::of(job, job.out.rows, index_fault);
    bool is_narrow = gr_array_elements(&job.out) <= INT32_MAX;
    Values flat = builder.scratch_values(is_narrow ? GPUREDUCE_I32 : GPUREDUCE_I64, index.elements);
    if (index_fault)
        builder.expect_faults();
    builder.launch(flatten_kernel, index.grid(flat.cost(index.elements)), {index, flat});

    for (gpureduce_array *array : {&job.x, &job.index, &job.out, &job.positions}) {
        array->rows *= array->cols;
        array->cols = 1;
    }
    substitute(job, GR_INDEX, flat);
    job.index_scratch_bytes += gr_dtype_size(flat.dtype);
    job.flags &= ~GPUREDUCE_ELEMENTWISE;
    return job;
}

void unflatten_positions(Builder &builder, const Job &job)
{
    bool gives_only_positions = job.op == GPUREDUCE_ARGMIN || job.op == GPUREDUCE_ARGMAX;
    Values positions = job.values(gives_only_positions ? GR_OUT : GR_POSITIONS);
    uint64_t count = positions ? gr_array_elements(&job.out) : 0;
    builder.launch(unflatten_kernel,
                   {divide_up(count, kThreads), kThreads, 2 * positions.cost(count)},
                   {static_cast<int64_t *>(positions.data), count, job.x.cols});
}

void sum_elements_by_atomics(Builder &builder, const AnyOrderSum &sum)
{
    const Job &job = sum.job;
    auto index = ElementIndex::of(job, job.out.rows, sum.index_fault);
    Values x = job.values(GR_X);
    with_arithmetic(job.out.dtype, [&](auto zero) {
        builder.clear(sum.sums, gr_array_elements(&job.out) * sizeof zero);
        builder.launch(sum_kernel<decltype(zero)>,
                       index.grid(x.cost(index.elements) + 2 * kSector * index.elements),
                       {index, x, sum.sums});
    });
}

} // namespace gr
