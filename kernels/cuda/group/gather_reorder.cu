// Reorders `gather` for a table that is looked up far more often than it has rows, but that does
// not fit in the L2 cache.
//
// Following a sorted index into `gather`, and from there into the table, reads both at random, and
// each evicts the other from the cache. With `gather` in sorted order it is read sequentially, and
// the segment kernel can keep one band of the table's columns in the cache at a time. The weights,
// of which each entry must have at most one, move with it.
#include "kernels/cuda/group/gather_reorder.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 4;

struct ReorderArgs {
    Rows rows;
    Groups groups;
    int32_t *gather;
    Values weights;
};

__global__ void __launch_bounds__(kThreads) reorder_kernel(LaunchContext context, ReorderArgs args)
{
    const Groups &groups = args.groups;
    uint64_t first = uint64_t{block_number(context)} * kThreads * kItems + threadIdx.x;
    auto place = [&](int u) { return first + u * kThreads; };
    if (!begin_kernel(context, args))
        return;

    uint64_t entry[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        bool present = place(u) < groups.entries;
        uint64_t word = load_if<uint64_t, 1, true>(present, groups.sorted + place(u)).at[0];
        entry[u] = present && word != kDropped ? groups.entry_in(word) : kDropped;
    }
    auto is_live = [&](int u) { return entry[u] < groups.entries; };
    int64_t row[kItems];
    load_each(
        args.rows.gather, [&](int u) { return entry[u]; }, is_live, row);
    if (args.weights)
        with_pointer<double, 1>(args.weights, [&](auto *to) {
            using T = std::remove_pointer_t<decltype(to)>;
            const auto *from = static_cast<const T *>(args.rows.weights.data);
            T weight[kItems];
#pragma unroll
            for (int u = 0; u < kItems; u++)
                weight[u] = load_if<T, 1>(is_live(u), from + entry[u]).at[0];
#pragma unroll
            for (int u = 0; u < kItems; u++)
                if (place(u) < groups.entries)
                    to[place(u)] = weight[u];
        });
    FirstBadIndex bad_index;
#pragma unroll
    for (int u = 0; u < kItems; u++)
        if (place(u) < groups.entries)
            args.gather[place(u)] =
                is_live(u) && bad_index.check(row[u], args.rows.x_rows, entry[u]) ? int32_t(row[u])
                                                                                  : -1;
    bad_index.report_as(context, args.rows.gather_fault, args.rows.x_rows);
}

} // namespace

void reorder_gather(Builder &builder, Rows &rows, Groups &groups)
{
    Values reordered = builder.scratch_values(GPUREDUCE_I32, groups.entries);
    Values weights =
        rows.weights ? builder.scratch_values(rows.weights.dtype, groups.entries) : Values{};
    builder.launch(reorder_kernel,
                   {divide_up(groups.entries, kThreads * kItems), kThreads, 128 * groups.entries},
                   {rows, groups, static_cast<int32_t *>(reordered.data), weights});
    rows.gather = reordered;
    rows.weights = weights;
    rows.gather_fault = 0;
    groups.sorted = nullptr;
}

} // namespace gr
