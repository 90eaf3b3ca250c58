// With so few partitions, it is cheaper to read the entries once for each than to move them. The
// blocks of a team start together and read the same entries, so all but one find them in the L2
// cache. Each block adds the entries of its own range of groups: in shared memory as far as that
// goes, and otherwise by atomics.
#include "kernels/cuda/scatter/partitioned_teams.cuh"

#include "kernels/cuda/scatter/partitioned_fragment.cuh"

namespace gr::partitioned {
namespace {

constexpr unsigned kThreads = 1024;

// The entries that a thread has in flight. With 8, rows of 8 bytes take a quarter longer (H200).
constexpr int kEach = 6;

struct TeamArgs {
    PartitionedArgs sum;
    unsigned members;
    uint32_t member_groups, window_groups;
};

template <class T, int W, class Index>
__global__ void __launch_bounds__(kThreads, 1)
    teams_kernel(LaunchContext context, const __grid_constant__ TeamArgs team)
{
    using A = SumOf<T>;
    extern __shared__ uint4 shared[];
    const PartitionedArgs &args = team.sum;
    A *window = reinterpret_cast<A *>(shared);
    if (!begin_kernel(context, team) || !args.choice().chooses_partitions())
        return;
    for (unsigned cell = threadIdx.x; cell < team.window_groups * W; cell += kThreads)
        window[cell] = 0;
    __syncthreads();

    uint32_t low = block_number(context) % team.members * team.member_groups;
    uint32_t first = block_number(context) / team.members * args.share;
    uint32_t end = min(first + args.share, args.entries);
    uint32_t first_bad = UINT32_MAX;
    Fragment<T, W, kThreads, kEach> fragment;
#pragma unroll 1
    for (; first < end; first += fragment.kSize) {
        fragment.template fetch<Index, false>(args, first, end - first);
        first_bad = min(first_bad, fragment.check(args, first, end - first));
#pragma unroll
        for (int u = 0; u < fragment.U; u++) {
            uint32_t row = fragment.group[u] - low;
            if (row < team.window_groups)
#pragma unroll
                for (int j = 0; j < W; j++)
                    add_in_shared(&window[row * W + j], A(fragment.v[u][j]));
            else if (row < team.member_groups)
                fragment.add_directly(context, args, u);
        }
    }
    __syncthreads();
    // The cells beyond the last group are still zero.
    for (unsigned cell = threadIdx.x; cell < team.window_groups * W; cell += kThreads)
        if (window[cell] != 0)
            add_in_global(static_cast<A *>(args.sums) + low * W + cell, window[cell]);
    report_bad_index(context, args, first_bad);
}

} // namespace

template <class T, int W>
void sum_in_teams(Builder &builder, PartitionedArgs args, unsigned members)
{
    constexpr unsigned kRowBytes = W * sizeof(SumOf<T>);
    uint64_t teams = blocks_in_waves(args.entries, max(1U, builder.card().sm_count / members),
                                     tuning::kPartitionedMaxBlockValues / W);
    args.share = uint32_t(divide_up(args.entries, teams * kWarp) * kWarp);
    auto member_groups = uint32_t(divide_up(args.groups, members));
    uint32_t window_groups = min(member_groups, GR_CUDA_MAX_SHARED / kRowBytes);
    uint64_t atomics = uint64_t{args.entries} * (member_groups - window_groups) / member_groups;
    uint64_t cost = members * (args.index.cost(args.entries) + args.x.cost(args.entries * W)) +
                    atomics * 2 * kSector;
    builder.launch(
        args.index.dtype == GPUREDUCE_I32 ? teams_kernel<T, W, int32_t>
                                          : teams_kernel<T, W, int64_t>,
        {divide_up(args.entries, args.share) * members, kThreads, cost, window_groups * kRowBytes},
        {args, members, member_groups, window_groups});
}

template void sum_in_teams<float, 1>(Builder &, PartitionedArgs, unsigned);
template void sum_in_teams<float, 2>(Builder &, PartitionedArgs, unsigned);
template void sum_in_teams<float, 3>(Builder &, PartitionedArgs, unsigned);
template void sum_in_teams<double, 1>(Builder &, PartitionedArgs, unsigned);
template void sum_in_teams<int32_t, 1>(Builder &, PartitionedArgs, unsigned);
template void sum_in_teams<int64_t, 1>(Builder &, PartitionedArgs, unsigned);

} // namespace gr::partitioned
