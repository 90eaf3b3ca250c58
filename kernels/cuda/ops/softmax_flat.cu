// The softmax of contiguous groups of one column, which may be the long rows of a matrix.
//
// A team of threads takes a group in rounds, and keeps the last round in registers. Teams are sized
// so that the average group is one round. The earlier rounds of a longer group are read again,
// latest first, which finds most of them in the L2 cache.
//
// As in the segment kernel, a group that is too long for its team is left to the whole block, and
// one that is too long for a block is cut into pieces. A second launch normalises those pieces.
#include "kernels/cuda/ops/softmax_flat.cuh"

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/ops/softmax_math.cuh"

namespace gr {
namespace {

constexpr unsigned kMinThreads = 128, kMaxThreads = kMaxSoftmaxTeam;

constexpr int kTinyLength = 7;

struct FlatArgs {
    Values x, out;
    Groups groups;
    Leftovers left;
    SoftmaxForm form;
    uint64_t length; // That of every group, if they have no offsets.
    void *piece_sums;
    uint64_t longest_short, piece;
    // The blocks for pieces come first. The others deal `sets` sets of groups among themselves.
    uint32_t pieces, team_blocks, sets;
    unsigned log_team;
    bool reads_packs, writes_packs;

    __device__ Span<int64_t> ends_of(uint64_t group) const
    {
        return groups.offsets
                   ? offsets_of(groups, group)
                   : Span<int64_t>{int64_t(group * length), int64_t((group + 1) * length)};
    }

    __device__ Span<uint64_t> places_of(uint64_t group) const
    {
        return span_between<uint64_t>(groups, ends_of(group));
    }
};

template <class A>
__device__ __forceinline__ ExpSum<A> team_total(ExpSum<A> own, unsigned team)
{
    own.raise_to(team_maximum(own.maximum, team));
    return {own.maximum, team_sum(own.sum, team)};
}

// A thread's share of a span. In one round it has U packs of V elements. Packs begin at multiples
// of V in x, so they are aligned wherever a group begins, and the order of operations does not
// depend on addresses.
template <class A, int U, int V>
class Share {
public:
    __device__ Share(const FlatArgs &args, Span<uint64_t> span, unsigned team)
        : args_(args), stride_(int(team) * V),
          origin_(span.begin / V * V + (threadIdx.x & (team - 1)) * V),
          begin_(int(span.begin - origin_)), end_(span.length() ? int(span.end - origin_) : 0)
    {
    }

    // Reads every round. The last stays in registers, as exponentials about the returned maximum.
    __device__ __forceinline__ ExpSum<A> sum_up()
    {
        ExpSum<A> own;
#pragma unroll 1
        for (int next = 0; next < end_; next += U * stride_) {
            at_ = next;
            read();
            A maximum = own.maximum;
            each_value([&](A &value) { maximum = larger(maximum, value); });
            if (at_ > 0)
                own.raise_to(maximum);
            own.maximum = maximum;
            A sum = 0;
            each_value([&](A &value) { sum += value = decay(value - maximum); });
            own.sum += sum;
        }
        return own;
    }

    // Writes the results, given the maximum that sum_up() returned and the total of the group. If
    // sum_up() was not called, every round is read here.
    __device__ __forceinline__ void normalise(A own_maximum, ExpSum<A> total)
    {
        Normaliser<A> normaliser(total, args_.form);
        bool is_held = at_ >= 0 && !normaliser.is_log; // A logarithm needs the value itself.
        if (at_ < 0 && end_ > 0)
            at_ = (end_ - 1) / (U * stride_) * (U * stride_);
#pragma unroll 1
        for (; at_ >= 0; at_ -= U * stride_, is_held = false) {
            if (is_held) {
                A scale = decay(own_maximum - total.maximum) * normaliser.divisor;
                each_value([&](A &value) { value *= scale; });
            } else {
                read();
                normaliser.with_function(
                    [&](auto result) { each_value([&](A &value) { value = result(value); }); });
            }
            write();
        }
    }

private:
    __device__ bool holds(int at) const
    {
        return at >= begin_ && at < end_;
    }

    // Packs that lie wholly past the span are skipped.
    template <class Use>
    __device__ __forceinline__ void each_value(Use use)
    {
#pragma unroll
        for (int u = 0; u < U; u++)
            if (at_ + u * stride_ < end_)
#pragma unroll
                for (A &value : v_[u])
                    use(value);
    }

    // A pack at either end of the span is read whole, unless it overhangs x, and its elements
    // outside the span then become -inf.
    __device__ __forceinline__ void read()
    {
        auto within = [&](int u, int j) { return at_ + u * stride_ + j; };
        bool packed = args_.reads_packs && origin_ + end_ + V <= args_.groups.entries;
        load(
            args_.x, packed, [&](int u, int j) { return origin_ + within(u, j); },
            [&](int u, int j) { return within(u, j) < end_; }, v_);
#pragma unroll
        for (int u = 0; u < U; u++)
            if (within(u, 0) < begin_ || within(u, V) > end_)
#pragma unroll
                for (int j = 0; j < V; j++)
                    v_[u][j] = holds(within(u, j)) ? v_[u][j] : -INFINITY;
    }

    __device__ __forceinline__ void write()
    {
#pragma unroll
        for (int u = 0; u < U; u++) {
            int at = at_ + u * stride_;
            if (at >= end_)
                return;
            A pack[1][V];
            memcpy(pack, v_[u], sizeof pack);
            bool is_whole = at >= begin_ && at + V <= end_;
            store<true>(
                args_.out, args_.writes_packs && is_whole,
                [&](int, int j) { return origin_ + at + j; },
                [&](int, int j) { return holds(at + j); }, pack);
        }
    }

    const FlatArgs &args_;
    int stride_;      // The distance between the thread's packs.
    uint64_t origin_; // The thread's first pack. The other positions are counted from here.
    int begin_, end_;
    int at_ = -1; // The round that is in registers, if any.
    A v_[U][V];
};

// The total of a thread's share of the pieces of a long group.
template <class A>
__device__ __forceinline__ ExpSum<A> sum_of_pieces(const FlatArgs &args, Span<uint64_t> group)
{
    const auto *sums = static_cast<const ExpSum<A> *>(args.piece_sums);
    uint64_t first = divide_up(group.begin, args.piece) + threadIdx.x;
    uint64_t end = divide_up(group.end, args.piece);
    ExpSum<A> own;
    for (uint64_t piece = first; piece < end; piece += blockDim.x)
        own.maximum = fmax(own.maximum, sums[piece].maximum);
    double sum = 0;
    for (uint64_t piece = first; piece < end; piece += blockDim.x)
        sum += sums[piece].sum * decay(sums[piece].maximum - own.maximum);
    own.sum = A(sum);
    return own;
}

// The softmax of a group of at most kTinyLength elements, by one thread. It takes a quarter of the
// instructions that packs and rounds would.
template <class A>
__device__ __forceinline__ void take_tiny(const FlatArgs &args, Span<uint64_t> span)
{
    auto length = int(span.length());
    auto at = [&](int u, int) { return span.begin + u; };
    auto has = [&](int u, int) { return u < length; };
    A v[kTinyLength][1];
    load(args.x, true, at, has, v);
    normalise_held(v, length, args.form);
    store(args.out, true, at, has, v);
}

// Returns the places of a block's piece, which are none unless it lies in a long group, and sets
// `group` to the places of that group.
__device__ inline Span<uint64_t> find_piece(const FlatArgs &args, uint64_t place,
                                            Span<uint64_t> &group)
{
    const Groups &groups = args.groups;
    uint64_t number = groups.offsets ? group_at(groups, place) : place / args.length;
    group = args.places_of(min(number, groups.count - 1));
    if (group.length() <= args.piece || place < group.begin || place >= group.end)
        return {};
    // The first piece also takes what comes before it.
    return {place - group.begin < args.piece ? group.begin : place,
            min(group.end, place + args.piece)};
}

// The first launch leaves the total of each piece, and the second normalises the piece.
template <class A, int U, int V>
__device__ __forceinline__ void take_piece(const FlatArgs &args, uint32_t piece, bool normalises)
{
    Span<uint64_t> group;
    Span<uint64_t> span = find_piece(args, piece * args.piece, group);
    if (span.length() == 0)
        return;
    Share<A, U, V> share(args, span, blockDim.x);
    ExpSum<A> total =
        team_total(normalises ? sum_of_pieces<A>(args, group) : share.sum_up(), blockDim.x);
    if (normalises)
        share.normalise(total.maximum, total);
    else if (threadIdx.x == 0)
        static_cast<ExpSum<A> *>(args.piece_sums)[piece] = total;
}

template <class A, int U, int V>
__global__ void __launch_bounds__(kMaxThreads)
    normalise_pieces_kernel(LaunchContext context, const __grid_constant__ FlatArgs args)
{
    if (begin_kernel(context, args) && !args.left.are_none() && !offsets_failed(context))
        take_piece<A, U, V>(args, block_number(context), true);
}

// The softmax of one set of groups, which has a group for each of the block's teams. Even after a
// fault their offsets are checked, because an earlier one may be among them.
template <class A, int U, int V>
__device__ __forceinline__ void take_groups(const LaunchContext &context, const FlatArgs &args,
                                            uint32_t set)
{
    __shared__ uint8_t mediums[kMinThreads]; // The first thread of each team whose group is medium.
    __shared__ unsigned medium_count;
    const Groups &groups = args.groups;
    auto group_of = [&](unsigned thread) {
        return Teams{args.log_team, max(args.log_team, 5U), args.sets}.group_of<uint64_t>(set,
                                                                                          thread);
    };
    if (threadIdx.x == 0)
        medium_count = 0;
    uint64_t group = group_of(threadIdx.x);
    bool is_due = group < groups.count && args.left.include(group);
    Span<int64_t> ends = is_due ? args.ends_of(group) : Span<int64_t>{};
    bool has_failed = offsets_failed(context);
    if (is_due && groups.is_unchecked && !are_valid(groups, group, ends)) {
        report_group(context, groups, group);
        has_failed = true;
    }
    if (__syncthreads_or(has_failed))
        return;

    unsigned team = 1U << args.log_team;
    Span<uint64_t> span = span_between<uint64_t>(groups, ends);
    if (span.length() > args.longest_short) {
        if (span.length() <= args.piece && (threadIdx.x & (team - 1)) == 0)
            mediums[atomicAdd(&medium_count, 1)] = uint8_t(threadIdx.x);
        span = {};
    }
    // After the teams' own groups, the whole block takes each of its medium groups.
#pragma unroll 1
    for (unsigned medium = 0;; medium++) {
        if (team == 1 && __all_sync(kAllLanes, span.length() <= kTinyLength)) {
            take_tiny<A>(args, span);
        } else {
            Share<A, U, V> share(args, span, team);
            ExpSum<A> own = share.sum_up();
            share.normalise(own.maximum, team_total(own, team));
        }
        __syncthreads();
        if (medium >= medium_count)
            return;
        team = blockDim.x;
        span = args.places_of(group_of(mediums[medium]));
        span.end = min(span.end, span.begin + args.piece); // The offsets may have changed.
    }
}

template <class A, int U, int V>
__global__ void __launch_bounds__(kMaxThreads, 2)
    softmax_kernel(LaunchContext context, const __grid_constant__ FlatArgs args)
{
    uint32_t block = block_number(context);
    if (!begin_kernel(context, args) || args.left.are_none())
        return;
    if (block < args.pieces) {
        if (!__syncthreads_or(offsets_failed(context)))
            take_piece<A, U, V>(args, block, false);
        return;
    }
#pragma unroll 1
    for (uint32_t set = block - args.pieces;; __syncthreads()) {
        take_groups<A, U, V>(context, args, set);
        set += args.team_blocks;
        if (set >= args.sets)
            return;
    }
}

// The log2 of the size of a team for groups of this average length.
template <class A, int U, int V>
unsigned log_team_for(uint64_t average)
{
    // A group whose length is not a multiple of V may begin anywhere in a pack.
    uint64_t packs = divide_up(average + (average % V ? V - 1 : 0), V);
    unsigned log_team = log2_up(divide_up(packs, U));
    // Beyond a warp, two rounds are quicker than one with twice the threads. That does not hold for
    // doubles, whose exponentials are too costly to take twice.
    log_team -= std::is_same_v<A, float> && log_team > 5;
    return min(log_team,
               log2_up(kMaxThreads / (average > tuning::kSoftmaxLargeBlockLength ? 1 : 2)));
}

template <class A, int U, int V>
void launch_softmax(Builder &builder, FlatArgs args)
{
    args.reads_packs = args.x.allows_packs(V);
    args.writes_packs = args.out.allows_packs(V);
    const Groups &groups = args.groups;
    uint64_t average = divide_up(groups.entries, groups.count);
    args.log_team = log_team_for<A, U, V>(average);
    unsigned threads = max(kMinThreads, 1U << args.log_team);
    uint64_t sets = divide_up(groups.count << args.log_team, threads);
    builder.require(sets < INT32_MAX);
    args.sets = uint32_t(sets);
    args.team_blocks = uint32_t(divide_up(sets, args.left.any ? tuning::kSoftmaxLeftoverTurns : 1));

    uint64_t piece = max(
        groups.entries / (args.left.any ? tuning::kSoftmaxLeftoverPieces : tuning::kSoftmaxPieces),
        groups.count >= tuning::kSoftmaxEnoughGroups ? 2 * average : 0);
    args.piece = round_up(min(piece + 1, tuning::kSegmentLongestPiece), tuning::kSoftmaxMinPiece);
    uint64_t longest = groups.offsets ? groups.entries : args.length;
    args.pieces = longest > args.piece ? uint32_t(divide_up(groups.entries, args.piece)) : 0;
    uint64_t team_limit = uint64_t{tuning::kSegmentMaxShares} * U * V << args.log_team;
    args.longest_short = 1U << args.log_team == threads ? args.piece : min(args.piece, team_limit);
    args.piece_sums = builder.scratch<ExpSum<A>>(args.pieces);

    uint64_t cost = args.x.cost(groups.entries) + args.out.cost(groups.entries);
    builder.launch(softmax_kernel<A, U, V>,
                   {uint64_t{args.pieces} + args.team_blocks, threads, cost + 16 * groups.count},
                   args);
    builder.split_for_slicing(args.pieces);
    builder.launch(normalise_pieces_kernel<A, U, V>, {args.pieces, kMaxThreads / 2, cost}, args);
}

} // namespace

void softmax_flat(Builder &builder, const Job &job, const Groups &groups, const Leftovers &left)
{
    uint64_t average = divide_up(groups.entries, groups.count);
    FlatArgs args{job.values(GR_X), job.values(GR_OUT), groups, left, softmax_form(job), average};
    // A team's size is a power of two, so up to half of a round may be empty. Doubles have no time
    // to spare for that, and take whichever of two sizes of round fits the average group better.
    if (gr_dtype_size(job.out.dtype) == 2 && average >= tuning::kSoftmaxLongPackMinLength)
        launch_softmax<float, 4, 8>(builder, args);
    else if (job.out.dtype != GPUREDUCE_F64)
        launch_softmax<float, 4, 4>(builder, args);
    else if (log_team_for<double, 6, 2>(average) == log_team_for<double, 8, 2>(average))
        launch_softmax<double, 6, 2>(builder, args);
    else
        launch_softmax<double, 8, 2>(builder, args);
}

} // namespace gr
