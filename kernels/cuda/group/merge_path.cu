// Finds the cuts of a merge path, by one search for each.
#include "kernels/cuda/group/merge_path.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kTeam = 8; // The number of lanes that search for one cut.

struct CutArgs {
    MergePath path;
    uint32_t *is_valid;
};

// Returns how many groups have ended after `steps`. A search waits on memory at each turn, so every
// lane of a team probes a group of its own. The whole warp must call this.
__device__ inline uint32_t groups_ended(const MergePath &path, int64_t steps)
{
    unsigned member = threadIdx.x % kTeam;
    uint32_t ended = 0;
    for (uint32_t range = path.groups; range;) {
        range /= kTeam + 1;
        uint64_t probe = ended + (member + 1) * uint64_t{range + 1} - 1;
        bool has_ended = probe < path.groups &&
                         path.offset(uint32_t(probe) + 1) + int64_t(probe * path.end_steps) < steps;
        unsigned votes = __ballot_sync(kAllLanes, has_ended) >> (lane_number() - member);
        ended += __popc(votes & ((1U << kTeam) - 1)) * (range + 1);
    }
    return ended;
}

// The cuts lie within the groups and the entries, whatever the offsets hold.
__global__ void __launch_bounds__(kThreads) cut_kernel(LaunchContext context, CutArgs args)
{
    const MergePath &path = args.path;
    uint64_t tile = thread_number(context) / kTeam;
    bool is_leader = threadIdx.x % kTeam == 0;
    bool judges = args.is_valid && is_leader && tile == path.tiles;
    if (!begin_kernel(context, args)) {
        if (judges)
            *args.is_valid = true;
        return;
    }
    auto steps = int64_t(tile * path.tile_steps);
    uint32_t group = groups_ended(path, steps);
    if (!is_leader || tile > path.tiles)
        return;
    int64_t place = max<int64_t>(path.offset(group), steps - int64_t{group} * path.end_steps);
    const_cast<Cut *>(path.cuts)[tile] = {group, uint32_t(min<int64_t>(place, path.entries))};
    if (judges)
        *args.is_valid = group == path.groups && load_one<int64_t>(path.offsets, 0) == 0 &&
                         load_one<int64_t>(path.offsets, group) == path.entries;
}

} // namespace

MergePath cut_merge_path(Builder &builder, const Groups &groups, uint32_t tile_steps,
                         uint32_t end_steps, uint32_t *is_valid)
{
    uint64_t tiles = divide_up(groups.entries + groups.count * end_steps, tile_steps);
    MergePath path{groups.offsets, nullptr,   uint32_t(groups.count), uint32_t(groups.entries),
                   tile_steps,     end_steps, uint32_t(tiles),        1};
    if (!groups.offsets)
        return path;
    path.cuts = builder.scratch<Cut>(tiles + 1);
    builder.launch(cut_kernel,
                   {divide_up((tiles + 1) * kTeam, kThreads), kThreads,
                    groups.offsets.lookup_cost(tiles * log2_up(groups.count), 1)},
                   {path, is_valid});
    return path;
}

} // namespace gr
