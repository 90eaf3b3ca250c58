// A block sorts a tile of the index by pass in shared memory, and appends each run to its list.
#include "kernels/cuda/scatter/pass_lists.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 8;
constexpr unsigned kTile = kThreads * kItems;

struct DealArgs {
    Values index;
    PassLists lists;
    uint32_t *fails;
    uint32_t entries, groups, pass_groups;
    bool checks_index;
};

__global__ void __launch_bounds__(kThreads, blocks_per_sm(kThreads, 6))
    deal_kernel(LaunchContext context, DealArgs args)
{
    __shared__ ListedEntry ordered[kTile];
    // The count of each pass, and later the start of its run in `ordered`.
    __shared__ uint32_t counts[kMaxListedPasses];
    // For each pass, what to add to a position in `ordered` to get one in its list.
    __shared__ uint32_t shifts[kMaxListedPasses];
    __shared__ uint32_t listed;
    if (threadIdx.x < kMaxListedPasses)
        counts[threadIdx.x] = 0;
    // `fails` may be the abort flag, which other blocks can set at any time.
    if (!__syncthreads_and(begin_kernel(context, args)))
        return;

    auto entry = [&](int u) { return block_number(context) * kTile + u * kThreads + threadIdx.x; };
    auto exists = [&](int u) { return entry(u) < args.entries; };
    int64_t named[kItems];
    load_each(args.index, entry, exists, named);
    auto is_listed = [&](int u) { return exists(u) && uint64_t(named[u]) < args.groups; };
    auto pass = [&](int u) { return uint32_t(named[u]) / args.pass_groups; };
    bool fails = false;
    uint32_t rank[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        rank[u] = is_listed(u) ? atomicAdd(&counts[pass(u)], 1) : 0;
        fails |= args.checks_index && exists(u) && !is_listed(u);
    }
    __syncthreads();

    uint32_t start = 0, taken = 0;
    if (threadIdx.x < kMaxListedPasses) {
        uint32_t count = counts[threadIdx.x];
        taken = count ? atomicAdd(&args.lists.sizes[threadIdx.x], count) : 0;
        start = warp_inclusive_scan(count, [](uint32_t a, uint32_t b) { return a + b; }) - count;
        counts[threadIdx.x] = start;
        if (threadIdx.x == kMaxListedPasses - 1)
            listed = start + count;
    }
    __syncthreads();
#pragma unroll
    for (int u = 0; u < kItems; u++)
        if (is_listed(u))
            ordered[counts[pass(u)] + rank[u]] = {uint32_t(named[u]), entry(u)};
    if (threadIdx.x < kMaxListedPasses)
        shifts[threadIdx.x] = taken - start;
    __syncthreads();

#pragma unroll 4
    for (uint32_t position = threadIdx.x; position < listed; position += kThreads) {
        ListedEntry own = ordered[position];
        uint32_t list = own.group / args.pass_groups;
        if (uint32_t place = shifts[list] + position; place < args.lists.capacity)
            args.lists.entries[uint64_t{list} * args.lists.capacity + place] = own;
        else
            fails = true;
    }
    if (fails)
        *args.fails = true;
}

} // namespace

PassLists deal_to_passes(Builder &builder, const Job &job, uint32_t pass_groups, bool checks_index,
                         uint32_t *fails)
{
    uint64_t entries = job.index.rows;
    uint64_t passes = divide_up(job.out.rows, pass_groups);
    auto capacity = uint32_t(2 * entries / passes);
    PassLists lists{builder.scratch<ListedEntry>(passes * capacity),
                    builder.zeroed_scratch<uint32_t>(kMaxListedPasses), capacity};
    Values index = job.values(GR_INDEX);
    builder.launch(
        deal_kernel,
        {divide_up(entries, kTile), kThreads, index.cost(entries) + entries * sizeof(ListedEntry)},
        {index, lists, fails, uint32_t(entries), uint32_t(job.out.rows), pass_groups,
         checks_index});
    return lists;
}

} // namespace gr
