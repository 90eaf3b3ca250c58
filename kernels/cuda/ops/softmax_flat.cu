// The softmax of contiguous groups of one column.
//
// A team of threads takes a group in rounds, and keeps the last round in registers. Teams are sized
// so that the average group is one round. The earlier rounds of a longer group are read again,
// latest first, which finds most of them in the L2 cache.
//
// As in the segment kernel, a group that is too long for its team is left to the whole block, and
// one that is too long for a block is cut into pieces. A second launch normalises those pieces.
#include "kernels/cuda/ops/softmax_flat.cuh"

#include "kernels/cuda/group/offsets_check.cuh"

#include <limits>

namespace gr {
namespace {

constexpr unsigned kMinThreads = 128, kMaxThreads = 512;

// In one round a thread has U packs of V elements. Packs begin at multiples of V in x, so they are
// aligned wherever a group begins, and the order of operations does not depend on addresses.
template <class A>
constexpr int kWidth = 16 / sizeof(A);
constexpr int kTinyLength = 7;

// Returns exp(x) for an x that is not positive, or NaN. A subnormal result may be 0.
__device__ inline float decay(float x)
{
    return quick_exp(x);
}

// The library's exp() branches on the range of x, which keeps a thread from overlapping several.
// Here x is n ln 2 + r, and exp(r) is a Taylor polynomial that is good to 2^-52.
__device__ inline double decay(double x)
{
    constexpr double kLog2E = 1.4426950408889634, kLeast = -708.4;
    constexpr double kLn2High = 0.6931471805599453, kLn2Low = 2.3190468138462996e-17;
    constexpr double kRounder = 0x1.8p52; // Adding this leaves the nearest integer in the low word.
    constexpr int kDegree = 12, kBias = 1023, kExponentShift = 20;
    double rounded = fma(x, kLog2E, kRounder);
    double n = rounded - kRounder;
    double r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
    double coefficient = 1 / 479001600.0; // The divisor is the factorial of kDegree.
    double sum = coefficient;
#pragma unroll
    for (int power = kDegree; power > 0; power--)
        sum = fma(sum, r, power <= 2 ? 1 : coefficient *= power);
    auto exponent = unsigned(__double2loint(rounded)) + kBias;
    return x < kLeast ? 0 : sum * __hiloint2double(int(exponent << kExponentShift), 0);
}

struct FlatArgs {
    Values x, out;
    Groups groups;
    void *piece_sums;
    uint64_t longest_short, piece;
    uint32_t pieces, team_blocks;
    unsigned log_team;
    bool reads_packs, writes_packs;
};

// The larger of two values, or the first if the second is NaN. fmax() is slower for doubles.
template <class A>
__device__ inline A larger(A a, A b)
{
    if constexpr (std::is_same_v<A, float>)
        return fmaxf(a, b);
    else
        return b > a ? b : a;
}

// The maximum of some values, and the sum of exp(value - maximum). The maximum starts as the lowest
// finite number, so a value of -inf adds 0. A NaN or +inf makes the sum NaN, and if every value is
// -inf the sum is 0. Each of those gives NaN results with no test.
template <class A>
struct ExpSum {
    static constexpr A kLowest = std::numeric_limits<A>::lowest();
    A maximum = kLowest, sum = 0;

    __device__ void raise_to(A higher)
    {
        sum *= decay(maximum - higher);
        maximum = higher;
    }
};

// Returns the combination of `value` over a team, in all of its threads. The whole warp calls this,
// and the whole block if a team is larger than a warp. `shared` has one element for each warp.
template <class A, class Combine>
__device__ __forceinline__ A across_team(A value, unsigned team, A *shared, Combine combine)
{
    auto across_lanes = [&](unsigned lanes) {
        for (unsigned step = lanes / 2; step; step /= 2)
            value = combine(value, __shfl_xor_sync(kAllLanes, value, int(step)));
    };
    across_lanes(min(team, kWarp));
    if (team <= kWarp)
        return value;
    if (lane_number() == 0)
        shared[threadIdx.x / kWarp] = value;
    __syncthreads();
    unsigned warps = team / kWarp;
    value = shared[(threadIdx.x / kWarp & ~(warps - 1)) + (lane_number() & (warps - 1))];
    across_lanes(warps);
    return value;
}

template <class A>
__device__ __forceinline__ ExpSum<A> team_total(ExpSum<A> own, unsigned team)
{
    __shared__ A maxima[kMaxThreads / kWarp], sums[kMaxThreads / kWarp];
    own.raise_to(across_team(own.maximum, team, maxima, [](A a, A b) { return larger(a, b); }));
    return {own.maximum, across_team(own.sum, team, sums, [](A a, A b) { return a + b; })};
}

// A thread's share of a span.
template <class A, int U>
class Share {
    static constexpr int V = kWidth<A>;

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
        A inverse = 1 / total.sum;
        bool is_held = at_ >= 0;
        if (!is_held && end_ > 0)
            at_ = (end_ - 1) / (U * stride_) * (U * stride_);
#pragma unroll 1
        for (; at_ >= 0; at_ -= U * stride_, is_held = false) {
            if (is_held) {
                A scale = decay(own_maximum - total.maximum) * inverse;
                each_value([&](A &value) { value *= scale; });
            } else {
                read();
                each_value([&](A &value) { value = decay(value - total.maximum) * inverse; });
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
    ExpSum<A> total;
#pragma unroll
    for (int u = 0; u < kTinyLength; u++)
        if (u < length)
            total.maximum = larger(total.maximum, v[u][0]);
#pragma unroll
    for (int u = 0; u < kTinyLength; u++)
        if (u < length)
            total.sum += v[u][0] = decay(v[u][0] - total.maximum);
    A inverse = 1 / total.sum;
#pragma unroll
    for (auto &value : v)
        value[0] *= inverse;
    store(args.out, true, at, has, v);
}

// Returns the places of a block's piece, which are none unless it lies in a long group, and sets
// `group` to the places of that group.
__device__ inline Span<uint64_t> find_piece(const FlatArgs &args, uint64_t place,
                                            Span<uint64_t> &group)
{
    group = span_of(args.groups, min(group_at(args.groups, place), args.groups.count - 1));
    if (group.length() <= args.piece || place < group.begin || place >= group.end)
        return {};
    // The first piece also takes what comes before it.
    return {place - group.begin < args.piece ? group.begin : place,
            min(group.end, place + args.piece)};
}

// The first launch leaves the total of each piece, and the second normalises the piece.
template <class A, int U>
__device__ __forceinline__ void take_piece(const FlatArgs &args, uint32_t piece, bool normalises)
{
    Span<uint64_t> group;
    Span<uint64_t> span = find_piece(args, piece * args.piece, group);
    if (span.length() == 0)
        return;
    Share<A, U> share(args, span, blockDim.x);
    ExpSum<A> total =
        team_total(normalises ? sum_of_pieces<A>(args, group) : share.sum_up(), blockDim.x);
    if (normalises)
        share.normalise(total.maximum, total);
    else if (threadIdx.x == 0)
        static_cast<ExpSum<A> *>(args.piece_sums)[piece] = total;
}

template <class A, int U>
__global__ void __launch_bounds__(kMaxThreads)
    normalise_pieces_kernel(LaunchContext context, const __grid_constant__ FlatArgs args)
{
    if (begin_kernel(context, args) && !offsets_failed(context))
        take_piece<A, U>(args, block_number(context), true);
}

template <class A, int U>
__global__ void __launch_bounds__(kMaxThreads, 2)
    softmax_kernel(LaunchContext context, const __grid_constant__ FlatArgs args)
{
    __shared__ uint8_t mediums[kMinThreads]; // The first thread of each team whose group is medium.
    __shared__ unsigned medium_count;
    const Groups &groups = args.groups;
    uint32_t block = block_number(context);
    auto span_of_thread = [&](unsigned thread) {
        auto group =
            Teams{args.log_team, max(args.log_team, 5U), args.team_blocks}.group_of<uint64_t>(
                block - args.pieces, thread);
        return group < groups.count ? span_of(groups, group) : Span<uint64_t>{};
    };
    if (threadIdx.x == 0)
        medium_count = 0;
    __syncthreads();
    if (!begin_kernel(context, args))
        return;
    Span<uint64_t> span = block < args.pieces ? Span<uint64_t>{} : span_of_thread(threadIdx.x);
    if (offsets_failed(context))
        return;
    if (block < args.pieces)
        return take_piece<A, U>(args, block, false);

    unsigned team = 1U << args.log_team;
    if (span.length() > args.longest_short) {
        if (span.length() <= args.piece && (threadIdx.x & (team - 1)) == 0)
            mediums[atomicAdd(&medium_count, 1)] = uint8_t(threadIdx.x);
        span = {};
    }
    // After the teams' own groups, the whole block takes each of its medium groups in turn.
#pragma unroll 1
    for (unsigned turn = 0;; turn++) {
        if (team == 1 && __all_sync(kAllLanes, span.length() <= kTinyLength)) {
            take_tiny<A>(args, span);
        } else {
            Share<A, U> share(args, span, team);
            ExpSum<A> own = share.sum_up();
            share.normalise(own.maximum, team_total(own, team));
        }
        __syncthreads();
        if (turn >= medium_count)
            return;
        team = blockDim.x;
        span = span_of_thread(mediums[turn]);
        span.end = min(span.end, span.begin + args.piece); // The offsets may have changed.
    }
}

// The log2 of the size of a team for groups of this average length.
template <class A, int U>
unsigned log_team_for(uint64_t average)
{
    constexpr int V = kWidth<A>;
    // A group whose length is not a multiple of V may begin anywhere in a pack.
    uint64_t packs = divide_up(average + (average % V ? V - 1 : 0), V);
    unsigned log_team = log2_up(divide_up(packs, U));
    // Beyond a warp, two rounds are quicker than one with twice the threads. That does not hold for
    // doubles, whose exponentials are too costly to take twice.
    log_team -= std::is_same_v<A, float> && log_team > 5;
    return min(log_team,
               log2_up(kMaxThreads / (average > tuning::kSoftmaxLargeBlockLength ? 1 : 2)));
}

template <class A, int U>
void launch_softmax(Builder &builder, FlatArgs args)
{
    constexpr int V = kWidth<A>;
    args.reads_packs = args.x.allows_packs(V);
    args.writes_packs = args.out.allows_packs(V);
    const Groups &groups = args.groups;
    uint64_t average = divide_up(groups.entries, groups.count);
    args.log_team = log_team_for<A, U>(average);
    unsigned threads = max(kMinThreads, 1U << args.log_team);
    args.team_blocks =
        uint32_t(min<uint64_t>(divide_up(groups.count << args.log_team, threads), INT32_MAX));

    uint64_t piece = max(groups.entries / tuning::kSoftmaxPieces,
                         groups.count >= tuning::kSoftmaxEnoughGroups ? 2 * average : 0);
    args.piece = round_up(min(piece + 1, tuning::kSegmentLongestPiece), tuning::kSoftmaxMinPiece);
    args.pieces = groups.entries > args.piece ? uint32_t(divide_up(groups.entries, args.piece)) : 0;
    uint64_t team_limit = uint64_t{tuning::kSegmentMaxShares} * U * V << args.log_team;
    args.longest_short = 1U << args.log_team == threads ? args.piece : min(args.piece, team_limit);
    args.piece_sums = builder.scratch<ExpSum<A>>(args.pieces);

    uint64_t cost = args.x.cost(groups.entries) + args.out.cost(groups.entries);
    builder.launch(softmax_kernel<A, U>,
                   {uint64_t{args.pieces} + args.team_blocks, threads, cost + 16 * groups.count},
                   args);
    builder.split_for_slicing(args.pieces);
    builder.launch(normalise_pieces_kernel<A, U>, {args.pieces, kMaxThreads / 2, cost}, args);
}

} // namespace

void softmax_flat(Builder &builder, const Values &x, const Values &out, const Groups &groups)
{
    FlatArgs args{x, out, groups};
    uint64_t average = divide_up(groups.entries, groups.count);
    // A team's size is a power of two, so up to half of a round may be empty. Doubles have no time
    // to spare for that, and take whichever of two sizes of round fits the average group better.
    if (out.dtype != GPUREDUCE_F64)
        launch_softmax<float, 4>(builder, args);
    else if (log_team_for<double, 6>(average) == log_team_for<double, 8>(average))
        launch_softmax<double, 6>(builder, args);
    else
        launch_softmax<double, 8>(builder, args);
}

} // namespace gr
