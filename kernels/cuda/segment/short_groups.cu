// One short group has too few rows to keep memory busy. Here a team of lanes therefore takes
// several groups, and reads their rows as one stream, in batches that ignore where groups end.
// It has as many loads in flight whatever the lengths are.
#include "kernels/cuda/segment/short_groups.cuh"

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"

namespace gr::segment {
namespace {

constexpr unsigned kShortThreads = 128;
constexpr unsigned kLogBatch = 3;
constexpr int U = 1 << kLogBatch;

struct ShortArgs {
    Rows rows;
    Groups groups;
    Output output;
    uint32_t tiles, longest;
    unsigned log_lanes; // A team has at least U lanes.
    unsigned each;      // The number of groups for each team, which is at most that of its lanes.
    // The first groups of neighbouring teams are `team_step` apart, and a team's own `group_step`.
    uint32_t team_step, group_step;
};

// The places of a team's groups, one group after another. Each lane holds one group.
struct Stream {
    unsigned lanes;
    uint32_t end;   // The position in the stream at which the lane's group ends.
    uint32_t shift; // Adding this to a position in that group gives its place.

    // The whole warp calls each of these functions.
    __device__ Stream(Span<uint32_t> own, unsigned team) : lanes(team), end(own.length())
    {
        for (unsigned step = 1; step < lanes; step *= 2) {
            uint32_t earlier = shuffle_up(end, step);
            end += (threadIdx.x & (lanes - 1)) >= step ? earlier : 0;
        }
        shift = own.end - end;
    }

    __device__ uint32_t end_of(unsigned group) const { return shuffle_from(end, group, lanes); }

    // Returns UINT32_MAX for a position past the last group.
    __device__ uint32_t place_at(uint32_t position) const
    {
        unsigned group = 0;
#pragma unroll 1
        for (unsigned step = lanes / 2; step; step /= 2)
            group += end_of(group + step - 1) <= position ? step : 0;
        uint32_t place = position + shuffle_from(shift, group, lanes);
        return position < end_of(group) ? place : UINT32_MAX;
    }
};

template <class A>
__device__ inline A *lane_weights()
{
    __shared__ A weights[kShortThreads];
    return weights;
}

// Does what a RowBuffer does, in registers, for an x that is aligned for vector loads.
template <class Op, class T, int V>
class PackBatch {
    using A = typename Op::Value;

public:
    __device__ PackBatch(uint32_t column, unsigned lanes) : column_(column), lanes_(lanes) {}

    __device__ __forceinline__ void request(const T *x, const Rows &rows, uint32_t own_row,
                                            A own_weight, unsigned first, unsigned live)
    {
        A *weights = lane_weights<A>();
        __syncwarp();
        weights[threadIdx.x] = rows.weights ? own_weight : 1;
        __syncwarp();
        weights_ = weights + (threadIdx.x & ~(lanes_ - 1)) + first;
        load_rows(x, rows, true, {column_}, own_row, lanes_, first,
                  column_ < uint32_t(rows.cols) ? live : 0, raw_);
    }

    __device__ void await() const {}

    template <class>
    __device__ __forceinline__ void fold(const OpParams &params, const Rows &rows, unsigned run,
                                         A (&acc)[V]) const
    {
#pragma unroll
        for (int u = 0; u < U; u++) {
            if (!(run >> u & 1))
                continue;
            // This keeps the compiler from widening the whole batch before the caller's loop, which
            // would take twice the registers.
            auto words = same_bits<WordsOf<Pack<T, V>>>(raw_[u]);
            if constexpr (sizeof(T) < sizeof(A)) {
#pragma unroll
                for (uint32_t &word : words.at)
                    asm volatile("" : "+r"(word));
            }
            fold_row<Op>(params, rows, weights_[u], same_bits<Pack<T, V>>(words), acc);
        }
    }

private:
    uint32_t column_;
    unsigned lanes_;
    const A *weights_;
    Pack<T, V> raw_[U];
};

template <class Op, int V>
using ShortBuffer = RowBuffer<Op, V, U, U>;

// `kPacked` promises that x is aligned for vector loads.
template <class Op, int V, bool kPacked>
__global__ void __launch_bounds__(kShortThreads, kPacked  ? 6
                                                 : V == 2 ? 7
                                                          : 8)
    short_kernel(LaunchContext context, const __grid_constant__ ShortArgs args)
{
    using A = typename Op::Value;
    const Rows &rows = args.rows;
    const Groups &groups = args.groups;
    unsigned lanes = 1U << args.log_lanes;
    unsigned member = threadIdx.x & (lanes - 1);
    uint32_t team = block_number(context) / args.tiles * (kShortThreads >> args.log_lanes) +
                    (threadIdx.x >> args.log_lanes);
    auto group_of = [&](unsigned nth) { return team * args.team_step + nth * args.group_step; };
    auto columns =
        Columns::of<V, kPacked>(rows, block_number(context) % args.tiles, args.log_lanes);
    auto team_ballot = [&](bool vote) {
        return __ballot_sync(kAllLanes, vote) >> (lane_number() - member);
    };
    if (!begin_kernel(context, args))
        return;
    bool exists = member < args.each && group_of(member) < groups.count;
    Span<uint32_t> span = exists ? span_of(groups, group_of(member)) : Span<uint32_t>{};
    if (offsets_failed(context))
        return;
    bool is_own = exists && span.length() <= args.longest;
    unsigned owned = team_ballot(is_own);
    Stream stream(is_own ? span : Span<uint32_t>{}, lanes);

    BadGather bad;
    auto look_up = [&](uint32_t first) {
        uint32_t entry = entry_at(groups, stream.place_at(first + member), UINT32_MAX);
        return Lookup<A>(rows, entry, entry < uint32_t(groups.entries), bad);
    };
    Lookup<A> own = look_up(0);
    auto partial = Partial<Op, V>::empty();
    unsigned group = 0; // The team's open group, and the number of its rows that have been folded.
    unsigned count = 0;
    with_rows<A, V>(rows, [&](auto *x) {
        using T = std::remove_pointer_t<decltype(x)>;
#pragma unroll 1
        for (uint32_t first = 0; __any_sync(kAllLanes, group < args.each); first += U) {
            // The lanes look up a row each, which may last for several batches.
            unsigned step = first & (lanes - 1);
            unsigned left = team_ballot(own.live) >> step & ((1U << U) - 1);
            std::conditional_t<kPacked, PackBatch<Op, T, V>, ShortBuffer<Op, V>> batch(
                columns.first, lanes);
            batch.request(x, rows, own.row, own.weight, step, left);
            if (step + U == lanes)
                own = look_up(first + U);
            batch.await();

            // Each turn folds the part of the batch that belongs to one group.
#pragma unroll 1
            for (bool has_more = true; __any_sync(kAllLanes, has_more);) {
                uint32_t stop = min(stream.end_of(group) - first, U + 1U);
                unsigned run = left & ((1U << stop) - 1);
                batch.template fold<T>(args.output.params, rows, run, partial.acc);
                left -= run;
                count += __popc(run);
                if (stop <= U && group < args.each) {
                    if (owned >> group & 1)
                        put_columns<Op, V, kPacked>(args.output, rows, group_of(group), columns,
                                                    partial.acc, count);
                    partial = Partial<Op, V>::empty();
                    count = 0;
                    group++;
                }
                has_more = stop < U && group < args.each;
            }
        }
    });
    bad.report(context, rows);
}

} // namespace

bool suits_short_groups(const Rows &rows, const Groups &groups, unsigned width)
{
    uint64_t packs = divide_up(rows.cols, width);
    // The segment kernel competes best on rows that are looked up, in whole packs of floats. The
    // groups of a sparse matrix are too skewed for that, unless it can read the table in bands.
    bool is_sparse_matrix = !groups.sorted && reuses_rows(rows, groups) && !rows.band_bytes;
    bool has_quick_teams = rows.cols % width == 0 && is_summed_in_f32(rows.x.dtype) &&
                           (groups.sorted || rows.gather) && !is_sparse_matrix;
    uint64_t max_average = packs <= U / 2    ? tuning::kShortGroupNarrowAveragePerPack * packs
                           : has_quick_teams ? tuning::kShortGroupMaxAverageLookedUp
                                             : tuning::kShortGroupMaxAverage;
    if (groups.is_fallback)
        max_average = tuning::kShortGroupMaxAverageOfFallback;
    return packs > 1 && groups.entries <= max_average * groups.count &&
           groups.count * divide_up(packs, kWarp) >= tuning::kShortGroupMinTiles;
}

template <class Op, int V>
void fold_short_groups(Builder &builder, Rows rows, const Groups &groups, Output output,
                       const Layout &layout)
{
    rows.packed = rows.allows_packs(V);
    output.packed = output.out.allows_packs(V);
    // A row of fewer lanes than this is a single tile, so the layout's count of tiles still holds.
    unsigned log_lanes = max(layout.log_lanes, kLogBatch);
    uint64_t average = max<uint64_t>(1, divide_up(groups.entries, groups.count));
    auto each =
        unsigned(min<uint64_t>(divide_up(tuning::kShortGroupTeamRows, average), 1U << log_lanes));
    uint64_t blocks = divide_up(divide_up(groups.count, each) << log_lanes, kShortThreads);
    auto teams = uint32_t(blocks * kShortThreads >> log_lanes);
    bool spreads = spreads_groups(groups);
    builder.launch(rows.packed ? short_kernel<Op, V, true> : short_kernel<Op, V, false>,
                   {blocks * layout.tiles, kShortThreads, fold_cost(rows, groups, output),
                    rows.packed ? 0 : ShortBuffer<Op, V>::shared_bytes(kShortThreads)},
                   {rows, groups, output, layout.tiles, uint32_t(layout.longest_short), log_lanes,
                    each, spreads ? 1 : each, spreads ? teams : 1});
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
