// Groups an index by radix partitioning, for a job whose entries may be folded in any order. The
// result has the form of a plan. Entries are ranked with atomics, which is not stable, but takes 60
// us for 2^22 entries where the radix sort takes 150 us (H100).
//
// A pass partitions the entries by one digit of their group number. One kernel counts the digits. A
// second orders each block's piece of the input in shared memory, and appends the run of each digit
// to that digit's range of the output. The first pass makes buckets by the upper digit, and the
// second, if there is one, partitions each bucket by the lower digit. A large bucket is cut into
// many pieces, so a skewed index is no slower.
#include "kernels/cuda/group/partition.cuh"

#include <utility>

namespace gr {
namespace {

constexpr unsigned kThreads = 512;
constexpr unsigned kMaxBits = 10, kMaxDigits = 1U << kMaxBits;
static_assert(kMaxPartitionedGroups == kMaxDigits * kMaxDigits);

// The log2 of a piece's length. `Word` is the unsigned type that represents an entry. In the first
// pass's shared memory it holds the group and the entry's position in the piece. Between the passes
// it holds the lower digit and the entry's number.
template <class Word>
constexpr unsigned kLogPiece = sizeof(Word) == 4 ? 13 : 12;

// The length of a piece. In the second pass it may be an eighth longer, so that most buckets are a
// single piece.
template <class Word, bool kFirst>
constexpr unsigned kPiece = (kFirst ? 8 : 9) << (kLogPiece<Word> - 3);

// The input of one block, which is a range of words within one bucket.
struct alignas(16) Piece {
    uint32_t begin, end;
    uint32_t bucket_begin;
    uint16_t bucket;
    uint8_t exists, is_whole; // A piece that is a whole bucket needs no counting kernel.
};

struct PartitionArgs {
    const void *from; // The index in the first pass, and words in the second.
    void *to;
    Groups groups;
    // For each bucket and digit, the number of entries, and how many of their places blocks have
    // taken so far. Both start as zero.
    uint32_t *totals, *taken;
    Piece *pieces; // The pieces of the second pass, if any. They start as zero.
    uint32_t index_fault;
    unsigned rounds;         // The number of pieces that each counting block reads.
    unsigned low_bits, bits; // The number of a group's bits below this pass's digit, and in it.
};

// A thread's share of a piece. `From` is the index's type in the first pass, and `Word` after it.
template <class From, class Word>
struct Fragment {
    static constexpr bool kFirst = std::is_signed_v<From>;
    static constexpr unsigned kSize = kPiece<Word, kFirst>;
    static constexpr int kItems = kSize / kThreads;

    const PartitionArgs &args;
    Piece piece;
    std::make_unsigned_t<From> items[kItems];

    __device__ Fragment(const PartitionArgs &args, uint32_t number) : args(args)
    {
        if constexpr (kFirst)
            piece = {number * kSize, min(number * kSize + kSize, uint32_t(args.groups.entries)), 0,
                     0, true};
        else
            piece = args.pieces[number];
    }

    static __device__ unsigned at(int u) { return u * kThreads + threadIdx.x; }
    __device__ bool is_present(int u) const { return piece.begin + at(u) < piece.end; }

    __device__ __forceinline__ void fetch()
    {
        const From *from = static_cast<const From *>(args.from) + piece.begin;
#pragma unroll
        for (int u = 0; u < kItems; u++)
            items[u] = load_if<From, 1>(is_present(u), from + at(u)).at[0];
    }

    __device__ bool is_good(int u) const
    {
        return is_present(u) && (!kFirst || items[u] < uint32_t(args.groups.count));
    }

    // An item in the form that it has in shared memory.
    __device__ Word word(int u) const
    {
        return kFirst ? Word(items[u]) << kLogPiece<Word> | at(u) : Word(items[u]);
    }

    __device__ unsigned digit_of(Word word) const
    {
        if constexpr (kFirst)
            return unsigned(word >> (kLogPiece<Word> + args.low_bits));
        else
            return unsigned(word >> args.groups.shift) & ((1U << args.bits) - 1);
    }

    // Expands a word to a plan's form, group << shift | entry. The upper digit may have been lost
    // between the passes, and is restored from the bucket's number.
    __device__ uint64_t in_full(Word word) const
    {
        if constexpr (kFirst)
            return uint64_t{word >> kLogPiece<Word>} << args.groups.shift |
                   (piece.begin + (unsigned(word) & (kSize - 1)));
        else
            return uint64_t{piece.bucket} << (args.groups.shift + args.bits) | word;
    }
};

// Adds the number of entries with each digit to `totals`. The first pass also checks the index.
template <class From, class Word>
__global__ void __launch_bounds__(kThreads)
    count_digits_kernel(LaunchContext context, const __grid_constant__ PartitionArgs args)
{
    __shared__ uint32_t counts[kMaxDigits];
    unsigned digits = 1U << args.bits;
    for (unsigned digit = threadIdx.x; digit < digits; digit += kThreads)
        counts[digit] = 0;
    __syncthreads();
    if (!begin_kernel(context, args))
        return;

    uint32_t bucket = 0;
    uint32_t first_bad = UINT32_MAX;
#pragma unroll 1
    for (unsigned round = 0; round < args.rounds; round++) {
        Fragment<From, Word> fragment(args, block_number(context) * args.rounds + round);
        if (!fragment.piece.exists || fragment.piece.is_whole)
            return;
        bucket = fragment.piece.bucket;
        fragment.fetch();
#pragma unroll
        for (int u = 0; u < fragment.kItems; u++)
            if (fragment.is_good(u))
                atomicAdd(&counts[fragment.digit_of(fragment.word(u))], 1);
            else if (fragment.is_present(u))
                first_bad = min(first_bad, fragment.piece.begin + fragment.at(u));
    }
    __syncthreads();

    for (unsigned digit = threadIdx.x; digit < digits; digit += kThreads)
        if (counts[digit])
            add_in_global(&args.totals[bucket << args.bits | digit], counts[digit]);
    if (first_bad != UINT32_MAX && args.index_fault)
        report(context, args.index_fault, first_bad,
               static_cast<const From *>(args.from)[first_bad], int64_t(args.groups.count));
}

// Lists the pieces of the second pass, by cutting each bucket into pieces of equal length. An empty
// bucket gets one too, because some block must write the offsets of its groups.
template <class Word, int kEach>
__device__ inline void list_pieces(const PartitionArgs &args, const uint32_t (&totals)[kEach],
                                   uint32_t begin, uint64_t *warp_sums)
{
    auto pieces_of = [&](int k) {
        bool exists = uint64_t{threadIdx.x * kEach + k} << args.low_bits < args.groups.count;
        return exists ? max(1U, uint32_t(divide_up(totals[k], kPiece<Word, false>))) : 0;
    };
    uint64_t own = 0;
    uint64_t all = 0;
#pragma unroll
    for (int k = 0; k < kEach; k++)
        own += pieces_of(k);
    Piece *piece = args.pieces + block_exclusive_sum(own, warp_sums, all);
#pragma unroll
    for (int k = 0; k < kEach; begin += totals[k++]) {
        uint32_t end = begin + totals[k];
        uint32_t length = (totals[k] + pieces_of(k) - 1) / max(1U, pieces_of(k));
#pragma unroll 1
        for (uint32_t i = 0, at = begin; i < pieces_of(k); i++, at += length)
            *piece++ = {min(at, end), min(at + length, end),
                        begin,        uint16_t(threadIdx.x * kEach + k),
                        true,         pieces_of(k) == 1};
    }
}

// Writes the thread's words into `ordered`, by digit. `places` holds the next free position for
// each digit.
template <class From, class Word>
__device__ __forceinline__ void put_in_order(const Fragment<From, Word> &fragment, uint32_t *places,
                                             Word *ordered)
{
    auto is_one_run = [&](int u) {
        unsigned digit = fragment.digit_of(fragment.word(u));
        return __all_sync(kAllLanes, (digit == shuffle_from(digit, 0)) & fragment.is_good(u));
    };
    // A warp whose lanes all hold one digit would serialise its atomics, so it takes 32 places with
    // one. That is looked for only if the first item suggests a sorted index.
    bool has_runs = is_one_run(0);
#pragma unroll
    for (int u = 0; u < Fragment<From, Word>::kItems; u++) {
        uint32_t *place = &places[fragment.digit_of(fragment.word(u))];
        if (has_runs && is_one_run(u))
            ordered[shuffle_from(lane_number() ? 0 : atomicAdd(place, kWarp), 0) + lane_number()] =
                fragment.word(u);
        else if (fragment.is_good(u))
            ordered[atomicAdd(place, 1)] = fragment.word(u);
    }
}

// Moves one piece to its places in the output. The last pass also writes the groups' offsets.
template <class From, class Word>
__global__ void __launch_bounds__(kThreads, 2)
    partition_kernel(LaunchContext context, const __grid_constant__ PartitionArgs args)
{
    using OwnFragment = Fragment<From, Word>;
    constexpr int kEach = kMaxDigits / kThreads;
    __shared__ Word ordered[OwnFragment::kSize];
    // The count of each digit, and later its next position in `ordered`.
    __shared__ uint32_t counts[kMaxDigits];
    // For each digit, what to add to a position in `ordered` to get one in the output.
    __shared__ uint32_t shifts[kMaxDigits];
    __shared__ uint64_t warp_sums[kThreads / kWarp];
    const Groups &groups = args.groups;
    unsigned digits = 1U << args.bits;
    for (unsigned digit = threadIdx.x; digit < kMaxDigits; digit += kThreads)
        counts[digit] = 0;
    __syncthreads();
    if (!begin_kernel(context, args))
        return;
    OwnFragment fragment(args, block_number(context));
    const Piece &piece = fragment.piece;
    if (!piece.exists)
        return;
    fragment.fetch();
    uint32_t first = uint32_t{piece.bucket} << args.bits;
    auto own_digit = [](int k) { return threadIdx.x * kEach + k; };
    uint32_t totals[kEach];
#pragma unroll
    for (int k = 0; k < kEach; k++)
        totals[k] =
            own_digit(k) < digits && !piece.is_whole ? args.totals[first + own_digit(k)] : 0;

        // Count the piece's digits, and reserve output space for the run of each.
#pragma unroll
    for (int u = 0; u < fragment.kItems; u++)
        if (fragment.is_good(u))
            atomicAdd(&counts[fragment.digit_of(fragment.word(u))], 1);
    __syncthreads();
    uint32_t taken[kEach];
#pragma unroll
    for (int k = 0; k < kEach; k++) {
        unsigned digit = k * kThreads + threadIdx.x;
        taken[k] = counts[digit] && !piece.is_whole
                       ? atomicAdd(&args.taken[first + digit], counts[digit])
                       : 0;
    }

    // One prefix sum finds two things: in its lower half, where each digit begins in the piece, and
    // in its upper half, where it begins in the bucket.
    uint64_t own = 0;
#pragma unroll
    for (int k = 0; k < kEach; k++) {
        if (piece.is_whole)
            totals[k] = counts[own_digit(k)];
        own += uint64_t{totals[k]} << 32 | counts[own_digit(k)];
    }
    uint64_t all = 0;
    uint64_t before = block_exclusive_sum(own, warp_sums, all);
    auto place = uint32_t(before);
    uint32_t begin = piece.bucket_begin + uint32_t(before >> 32);
    bool is_first_piece = piece.begin == piece.bucket_begin;
    auto *offsets = static_cast<uint32_t *>(groups.offsets.data);
#pragma unroll
    for (int k = 0; k < kEach; begin += totals[k++]) {
        unsigned digit = own_digit(k);
        shifts[digit] = begin - place;
        uint32_t count = counts[digit];
        counts[digit] = place;
        place += count;
        if (is_first_piece && args.low_bits == 0 && digit < digits && first + digit < groups.count)
            offsets[first + digit] = begin;
    }
    __syncthreads();

    // Order the piece in shared memory, so that the writes to global memory are coalesced.
    put_in_order(fragment, counts, ordered);
#pragma unroll
    for (int k = 0; k < kEach; k++)
        shifts[k * kThreads + threadIdx.x] += taken[k];
    __syncthreads();
#pragma unroll 4
    for (unsigned at = threadIdx.x; at < uint32_t(all); at += kThreads) {
        Word word = ordered[at];
        uint32_t to = shifts[fragment.digit_of(word)] + at;
        if (to >= uint32_t(groups.entries))
            continue; // A caller of the library changed the index after it was counted.
        if (OwnFragment::kFirst && args.low_bits)
            static_cast<Word *>(args.to)[to] = Word(fragment.in_full(word));
        else
            static_cast<uint64_t *>(args.to)[to] = fragment.in_full(word);
    }

    // The first pass also fills the places of dropped entries, and lists the second pass's pieces.
    if constexpr (OwnFragment::kFirst) {
        auto kept = uint32_t(all >> 32);
        for (uint32_t at = max(kept, piece.begin) + threadIdx.x; at < piece.end; at += kThreads)
            const_cast<uint64_t *>(groups.sorted)[at] = kDropped;
        if (is_first_piece && threadIdx.x == 0)
            offsets[groups.count] = kept;
        if (is_first_piece && args.low_bits)
            list_pieces<Word>(args, totals, uint32_t(before >> 32), warp_sums);
    }
}

template <class From, class Word>
void partition_pass(Builder &builder, const PartitionArgs &args, uint64_t pieces)
{
    uint64_t entries = args.groups.entries;
    builder.launch(count_digits_kernel<From, Word>,
                   {divide_up(pieces, args.rounds), kThreads, sizeof(From) * entries}, args);
    builder.launch(partition_kernel<From, Word>, {pieces, kThreads, 24 * entries}, args);
}

// Adds the launches of both passes, with entries held in a `Word` between them.
template <class Word>
void partition_with(Builder &builder, const Values &index, PartitionArgs args)
{
    const Groups &groups = args.groups;
    unsigned low_bits = args.low_bits;
    uint64_t pieces = divide_up(groups.entries, kPiece<Word, true>);
    uint64_t buckets = low_bits ? divide_up(groups.count, 1U << low_bits) : 0;
    uint64_t listed = low_bits ? groups.entries / kPiece<Word, false> + buckets : 0;
    uint64_t counters = kMaxDigits + (buckets << low_bits);
    uint64_t bytes = listed * sizeof(Piece) + 2 * counters * sizeof(uint32_t);
    args.pieces = reinterpret_cast<Piece *>(builder.scratch<char>(bytes));
    builder.clear(args.pieces, bytes);
    args.totals = reinterpret_cast<uint32_t *>(args.pieces + listed);
    args.taken = args.totals + counters;

    void *sorted = const_cast<uint64_t *>(groups.sorted);
    args.from = index.data;
    args.to = low_bits ? builder.scratch<Word>(groups.entries) : sorted;
    uint64_t counting_blocks = tuning::kCountingBlocksPerSm * builder.card().sm_count;
    args.rounds = unsigned(min<uint64_t>(divide_up(pieces, counting_blocks), 16));
    if (index.dtype == GPUREDUCE_I32)
        partition_pass<int32_t, Word>(builder, args, pieces);
    else
        partition_pass<int64_t, Word>(builder, args, pieces);
    if (!low_bits)
        return;

    args.from = std::exchange(args.to, sorted);
    args.totals += kMaxDigits;
    args.taken += kMaxDigits;
    args.rounds = 1;
    args.bits = std::exchange(args.low_bits, 0);
    partition_pass<Word, Word>(builder, args, listed);
}

// The number of bits in the lower digit, chosen so that the average bucket is about one piece. It
// is 0 if one pass is enough.
template <class Word>
unsigned low_bits_of(const Groups &groups)
{
    unsigned key_bits = log2_up(groups.count);
    if (key_bits <= kMaxBits)
        return 0;
    unsigned bits = log2_up(divide_up(groups.entries, kPiece<Word, true>));
    return key_bits - min(kMaxBits, max(bits, max(tuning::kMinBucketBits, key_bits - kMaxBits)));
}

} // namespace

bool can_partition(const Groups &groups)
{
    return groups.entries > 0 && groups.entries <= INT32_MAX && groups.count > 0 &&
           groups.count <= kMaxPartitionedGroups;
}

void partition_index(Builder &builder, const Values &index, uint32_t index_fault,
                     const Groups &groups)
{
    unsigned key_bits = log2_up(groups.count);
    unsigned low_bits = low_bits_of<uint32_t>(groups);
    // Entries take 32-bit words if their bits fit, which halves the traffic between the passes.
    bool fits = key_bits + kLogPiece<uint32_t> <= 32 && groups.shift + low_bits <= 32;
    PartitionArgs args{};
    args.groups = groups;
    args.index_fault = index_fault;
    args.low_bits = fits ? low_bits : low_bits_of<uint64_t>(groups);
    args.bits = key_bits - args.low_bits;
    if (fits)
        partition_with<uint32_t>(builder, index, args);
    else
        partition_with<uint64_t>(builder, index, args);
}

} // namespace gr
