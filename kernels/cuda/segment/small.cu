// A small float sum over a sorted index, with one block for each group.
//
// Such a job takes about as long as three dependent reads, and the segment kernel's search for its
// work would add a third to that. This kernel does no load balancing. At worst one block gets every
// row, which is tolerable because the job is small.
#include "kernels/cuda/segment/small.cuh"

#include "kernels/cuda/segment/layout.cuh"

namespace gr::segment {
namespace {

constexpr unsigned kSmallThreads = 128;
constexpr int V = 4, U = 5;

struct SmallArgs {
    Values x;
    const int32_t *offsets;
    const uint64_t *sorted;
    Output output;
    uint32_t cols, entries, entry_mask;
    unsigned log_lanes;
    bool packed;
};

__global__ void __launch_bounds__(kSmallThreads) small_kernel(LaunchContext context, SmallArgs args)
{
    __shared__ Pack<float, V> shared[kSmallThreads];
    unsigned lanes = 1U << args.log_lanes;
    unsigned stride = kSmallThreads >> args.log_lanes;
    uint32_t column = (threadIdx.x & (lanes - 1)) * V;
    const int32_t *offsets = args.offsets + block_number(context);
    if (!begin_kernel(context, args))
        return;

    uint32_t end = column < args.cols ? min<uint32_t>(offsets[1], args.entries) : 0;
    double sum[V] = {}; // A block may get every row, which is too long a sum for f32.
    for (uint32_t first = offsets[0] + (threadIdx.x >> args.log_lanes); first < end;
         first += U * stride) {
        uint32_t entry[U];
#pragma unroll
        for (int u = 0; u < U; u++)
            entry[u] = uint32_t(args.sorted[min(first + u * stride, end - 1)]) & args.entry_mask;
        float v[U][V];
        load(
            args.x, args.packed, [&](int u, int j) { return entry[u] * args.cols + column + j; },
            [&](int u, int) { return first + u * stride < end && entry[u] < args.entries; }, v);
#pragma unroll
        for (int j = 0; j < V; j++) {
            float batch = v[0][j];
#pragma unroll
            for (int u = 1; u < U; u++)
                batch += v[u][j];
            sum[j] += batch;
        }
    }

    shared[threadIdx.x] = {float(sum[0]), float(sum[1]), float(sum[2]), float(sum[3])};
    __syncthreads();
    if (threadIdx.x >= args.cols)
        return;
    float total[1] = {};
#pragma unroll 4
    for (unsigned row = 0; row < stride; row++)
        total[0] += shared[row * lanes + threadIdx.x / V].at[threadIdx.x % V];
    args.output.put<Sum<float>>(block_number(context) * args.cols + threadIdx.x, total, 0);
}

} // namespace

bool fold_small(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    bool sums_floats = output.params.op == GPUREDUCE_SUM && !output.params.skips_nan &&
                       is_summed_in_f32(rows.x.dtype);
    if (!sums_floats || !groups.sorted || rows.gather || rows.weights || rows.cols % V ||
        rows.cols < 32 || rows.cols > 128 || !is_small(groups, rows.cols) ||
        groups.count > tuning::kSmallFoldMaxGroups)
        return false;
    SmallArgs args{rows.x,
                   static_cast<const int32_t *>(groups.offsets.data),
                   groups.sorted,
                   output,
                   uint32_t(rows.cols),
                   uint32_t(groups.entries),
                   ~(UINT32_MAX << groups.shift),
                   log2_up(rows.cols / V),
                   rows.x.allows_packs(V)};
    builder.launch(small_kernel, {groups.count, kSmallThreads, rows.cost(groups.entries)}, args);
    return true;
}

} // namespace gr::segment
