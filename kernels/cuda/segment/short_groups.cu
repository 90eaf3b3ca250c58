// One short group has too few rows to keep memory busy. Here a team of lanes therefore takes as
// many groups as it has lanes, reads all their offsets at once, and folds four of them at a time.
#include "kernels/cuda/segment/short_groups.cuh"

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"

namespace gr::segment {
namespace {

constexpr unsigned kShortThreads = 128;
constexpr int kGroups = 4, kRowsEach = 2, U = kGroups * kRowsEach;

struct ShortArgs {
    Rows rows;
    Groups groups;
    Output output;
    uint32_t tiles, longest;
    unsigned log_lanes;
};

template <class Op, int V>
__global__ void __launch_bounds__(kShortThreads, 4)
    short_kernel(LaunchContext context, const __grid_constant__ ShortArgs args)
{
    const Rows &rows = args.rows;
    const Groups &groups = args.groups;
    unsigned lanes = 1U << args.log_lanes;
    unsigned member = threadIdx.x & (lanes - 1);
    uint32_t group = block_number(context) / args.tiles * kShortThreads + threadIdx.x;
    Columns columns = Columns::of<V>(rows, block_number(context) % args.tiles, args.log_lanes);
    auto team_ballot = [&](bool vote) {
        return __ballot_sync(kAllLanes, vote) >> (lane_number() - member);
    };
    if (!begin_kernel(context, args))
        return;
    Span<uint32_t> span = group < groups.count ? span_of(groups, group) : Span<uint32_t>{};
    if (offsets_failed(context))
        return;
    bool is_own = group < groups.count && span.length() <= args.longest;
    unsigned owned = team_ballot(is_own);
    if (!is_own)
        span = {};

    BadGather bad;
    auto look_up = [&](uint32_t place, uint32_t end) {
        uint32_t entry = entry_at(groups, place, end);
        return Lookup<typename Op::Value>(rows, entry, entry < uint32_t(groups.entries), bad);
    };
    // This brings the row numbers of all the team's groups into the L1 cache together.
    look_up(span.begin, span.end);
#pragma unroll 1
    for (unsigned first = 0; first < lanes; first += kGroups, owned >>= kGroups) {
        // Each of the team's first U lanes looks up one row in each round.
        auto [place, end] = shuffle_from(span, first + member / kRowsEach, lanes);
        place += member % kRowsEach;
        end = member < U ? end : 0;
        Partial<Op, V> partials[kGroups];
#pragma unroll
        for (auto &partial : partials)
            partial = Partial<Op, V>::empty();
        uint32_t counts = 0; // One byte for each group.
#pragma unroll 1
        for (; __any_sync(kAllLanes, place < end); place += kRowsEach) {
            auto own = look_up(place, end);
            unsigned live = team_ballot(own.live) & ((1U << U) - 1);
#pragma unroll
            for (int k = 0; k < kGroups; k++)
                counts += __popc(live >> k * kRowsEach & ((1U << kRowsEach) - 1)) << 8 * k;
            fold_looked_up<Op, AnyStored, V, U>(
                args.output.params, rows, columns, own, lanes, 0,
                columns.first < uint32_t(rows.cols) ? live : 0, [&](int u) -> auto & {
                    return partials[u / kRowsEach].acc;
                });
        }
#pragma unroll
        for (int k = 0; k < kGroups; k++)
            if (owned >> k & 1)
                put_columns<Op, V>(args.output, rows, group - member + first + k, columns,
                                   partials[k].acc, counts >> 8 * k & 0xff);
    }
    bad.report(context, rows);
}

} // namespace

bool suits_short_groups(const Rows &rows, const Groups &groups, unsigned width)
{
    uint64_t packs = divide_up(rows.cols, width);
    return packs > U / 2 &&
           groups.entries <= (rows.cols % width ? tuning::kShortGroupMaxAverageRagged
                                                : tuning::kShortGroupMaxAverage) *
                                 groups.count &&
           groups.count * divide_up(packs, kWarp) >= tuning::kShortGroupMinTiles;
}

template <class Op, int V>
void fold_short_groups(Builder &builder, Rows rows, const Groups &groups, Output output,
                       const Layout &layout)
{
    static_assert(tuning::kShortGroupMaxLength <= UINT8_MAX);
    rows.packed = rows.allows_packs(V);
    output.packed = output.out.allows_packs(V);
    builder.launch(
        short_kernel<Op, V>,
        {divide_up(groups.count, kShortThreads) * layout.tiles, kShortThreads,
         fold_cost(rows, groups, output)},
        {rows, groups, output, layout.tiles, uint32_t(layout.longest_short), layout.log_lanes});
}

#define GR_INSTANTIATE(A, V)                                                                       \
    template void fold_short_groups<Sum<A>, V>(Builder &, Rows, const Groups &, Output,            \
                                               const Layout &);                                    \
    template void fold_short_groups<Extreme<A>, V>(Builder &, Rows, const Groups &, Output,        \
                                                   const Layout &)
GR_INSTANTIATE(float, 4);
GR_INSTANTIATE(float, 8);
GR_INSTANTIATE(double, 2);
GR_INSTANTIATE(int64_t, 2);
#undef GR_INSTANTIATE

} // namespace gr::segment
