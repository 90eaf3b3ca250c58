// Finds the cuts of a merge path, by one binary search for each.
#include "kernels/cuda/group/merge_path.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 64; // Searches wait on memory, so they are spread over many SMs.

// The cuts lie within the groups and the entries, whatever the offsets hold.
__global__ void __launch_bounds__(kThreads) cut_kernel(LaunchContext context, MergePath path)
{
    uint64_t tile = thread_number(context);
    if (!begin_kernel(context, path) || tile > path.tiles)
        return;
    auto steps = int64_t(tile * path.tile_steps);
    auto places_by = [&](uint32_t group) { return steps - int64_t{group} * path.end_steps; };
    uint32_t low = 0;
    for (uint32_t high = path.groups; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (path.offset(middle + 1) < places_by(middle))
            low = middle + 1;
        else
            high = middle;
    }
    int64_t place = max<int64_t>(path.offset(low), places_by(low));
    const_cast<Cut *>(path.cuts)[tile] = {low, uint32_t(min<int64_t>(place, path.entries))};
}

} // namespace

MergePath cut_merge_path(Builder &builder, const Groups &groups, uint32_t tile_steps,
                         uint32_t end_steps)
{
    uint64_t tiles = divide_up(groups.entries + groups.count * end_steps, tile_steps);
    MergePath path{groups.offsets, nullptr,   uint32_t(groups.count), uint32_t(groups.entries),
                   tile_steps,     end_steps, uint32_t(tiles),        1};
    if (!groups.offsets)
        return path;
    path.cuts = builder.scratch<Cut>(tiles + 1);
    builder.launch(cut_kernel,
                   {divide_up(tiles + 1, kThreads), kThreads,
                    groups.offsets.lookup_cost(tiles * log2_up(groups.count), 1)},
                   path);
    return path;
}

} // namespace gr
