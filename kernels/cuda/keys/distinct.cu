// Numbers keys in one pass, by entering them into a KeyIndex in scratch memory.
//
// The index maps words to numbers. The word of a key of one column is that key XOR a secret
// seed, so that no client can aim at the word 0, which is never cached. The word of a longer key is
// a hash, so the key is then compared with the one that owns the word, and tries its next hash if
// they differ.
//
// An index with room for every entry is slow to clear, and most jobs have far fewer keys. A long
// job therefore first tries an index that fits the L2 cache, and starts again if that gets crowded.
#include "kernels/cuda/keys/distinct.cuh"

#include "kernels/cuda/keys/number_cache.cuh"
#include "kernels/cuda/table/key_index.cuh"

namespace gr {
namespace {

// The most entries that a block takes, and how many of its first may add their keys to its cache.
constexpr unsigned kMaxBlockEntries = 1 << 16, kCachedEntries = 4096;

constexpr unsigned kThreads = 256, kWarps = kThreads / kWarp, kBlocksPerSm = 4;

struct Progress {
    uint32_t count;
    uint32_t is_crowded; // A key has found no slot, so the pass is void.
    uint32_t is_done;    // The trial has made a second pass needless.
};

struct NumberArgs {
    KeyColumns keys, distinct;
    KeyIndex index;
    uint64_t seed; // For making words. The index has another for placing them.
    Progress *progress;
    int32_t *labels;
    uint32_t entries, room, max_probes, block_tiles;
};

struct Shared {
    NumberCache cache;
    KeyIndex::Exchange exchanges[kWarps];
    uint32_t warp_sums[kWarps];
    uint32_t first_number;
};

// A thread's share of a tile, which is kItems keys of up to kColumns columns. A mask has a bit for
// each of those keys. The whole block must call the public methods.
template <int kColumns, int kItems>
class KeyTile {
public:
    static constexpr unsigned kSize = kThreads * kItems;

    __device__ __forceinline__ KeyTile(const NumberArgs &args, Shared &shared, uint32_t begin)
        : args_(args), shared_(shared), first_(begin + threadIdx.x), seed_(args.seed)
    {
#pragma unroll
        for (int c = 0; c < kColumns; c++)
            load_each(
                args.keys.at[c], [&](int u) { return entry(u); },
                [&](int u) { return has_column(c) && is_present(u); }, keys_[c]);
    }

    // Stores the label of each entry, or returns false if the index is crowded.
    __device__ __forceinline__ bool label(bool fills_cache)
    {
        unsigned open = those_of(~0U, [&](int u) { return is_present(u); });
        do {
            unsigned missing = those_of(open, [&](int u) {
                return (numbers_[u] = shared_.cache.find(word(u))) == kAbsent;
            });
            if (__syncthreads_or(missing)) {
                if (!number_by_index(missing))
                    return false;
                if (fills_cache)
                    remember(missing);
            }
            open = those_of(open, [&](int u) { return !owns_number(u); });
            seed_++;
        } while (kColumns > 1 && __syncthreads_or(open));
#pragma unroll
        for (int u = 0; u < kItems; u++)
            if (is_present(u))
                args_.labels[entry(u)] = int32_t(numbers_[u]);
        return true;
    }

private:
    // Calls `use` for each key of the mask.
    template <class Use>
    static __device__ __forceinline__ void each_of(unsigned mask, Use use)
    {
#pragma unroll
        for (int u = 0; u < kItems; u++)
            if (mask >> u & 1)
                use(u);
    }

    template <class Test>
    static __device__ __forceinline__ unsigned those_of(unsigned mask, Test test)
    {
        unsigned passed = 0;
        each_of(mask, [&](int u) { passed |= unsigned{test(u)} << u; });
        return passed;
    }

    __device__ uint32_t entry(int u) const
    {
        return first_ + u * kThreads;
    }
    __device__ bool is_present(int u) const
    {
        return entry(u) < args_.entries;
    }
    __device__ bool has_column(int c) const
    {
        return c == 0 || unsigned(c) < args_.keys.count;
    }

    __device__ __forceinline__ uint64_t word(int u) const
    {
        uint64_t word = keys_[0][u];
#pragma unroll
        for (int c = 1; c < kColumns; c++)
            word = gr_mix_key(word, seed_) ^ keys_[c][u];
        return word ^ seed_;
    }

    // Whether the key's number is its own, and not that of another key with the same word.
    __device__ __forceinline__ bool owns_number(int u) const
    {
        bool is_same = true;
#pragma unroll
        for (int c = 0; c < kColumns; c++)
            if (kColumns > 1 && has_column(c))
                is_same &= load_one<int64_t>(args_.distinct.at[c], numbers_[u]) == keys_[c][u];
        return is_same;
    }

    // Finds the numbers of the `missing` keys, entering those that are new. Returns false if the
    // index is crowded.
    __device__ __forceinline__ bool number_by_index(unsigned missing)
    {
        // To save registers, numbers_ holds the slot of a `claimed` key until its number is known.
        // This thread has taken the slots of those that it has `won`.
        unsigned claimed = 0, won = 0;
#pragma unroll
        for (int u = 0; u < kItems; u++) {
            bool wanted = missing >> u & 1;
            if (!__any_sync(kAllLanes, wanted))
                continue;
            KeyIndex::Claim claim = args_.index.claim_together(
                wanted, word(u), args_.max_probes, shared_.exchanges[threadIdx.x / kWarp]);
            if (wanted) {
                numbers_[u] = claim.number == kAbsent ? claim.slot : claim.number;
                claimed |= unsigned{claim.number == kAbsent} << u;
                won |= unsigned{claim.is_new} << u;
            }
        }
        if (__syncthreads_or(claimed)) {
            // A block settles its own claims before it waits for any others, and those belong to
            // blocks that are already running, so the wait ends however the launch is sliced.
            settle(won);
            if (__syncthreads_or(those_of(claimed, [&](int u) { return numbers_[u] == kAbsent; })))
                return false;
            each_of(claimed & ~won, [&](int u) { numbers_[u] = args_.index.await(numbers_[u]); });
        }
        if (kColumns > 1)
            __threadfence(); // This pairs with the fence in settle().
        return true;
    }

    // Gives the next numbers to the keys that have taken a slot, with one atomic for the block.
    __device__ __forceinline__ void settle(unsigned won)
    {
        uint32_t total;
        uint32_t first = block_exclusive_sum<uint32_t>(__popc(won), shared_.warp_sums, total);
        if (threadIdx.x == 0 && total)
            shared_.first_number = atomicAdd(&args_.progress->count, total);
        __syncthreads();
        auto number = [&](int u) {
            return shared_.first_number + first + __popc(won & ((1U << u) - 1));
        };
        each_of(won, [&](int u) {
#pragma unroll
            for (int c = 0; c < kColumns; c++)
                if (has_column(c) && number(u) < args_.room)
                    store_one(args_.distinct.at[c], number(u), keys_[c][u]);
        });
        if (kColumns > 1)
            __threadfence(); // Whoever sees a number must also see its key.
        each_of(won, [&](int u) {
            args_.index.settle(numbers_[u], number(u));
            numbers_[u] = number(u);
        });
    }

    __device__ __forceinline__ void remember(unsigned mask)
    {
        each_of(mask, [&](int u) { shared_.cache.insert(word(u), numbers_[u]); });
        __syncthreads();
    }

    const NumberArgs &args_;
    Shared &shared_;
    uint32_t first_;
    uint64_t seed_;
    int64_t keys_[kColumns][kItems];
    uint32_t numbers_[kItems];
};

template <class Tile>
__global__ void __launch_bounds__(kThreads, blocks_per_sm(kThreads, kBlocksPerSm))
    number_kernel(LaunchContext context, const __grid_constant__ NumberArgs args)
{
    __shared__ Shared shared;
    shared.cache.clear();
    volatile uint32_t &is_crowded = args.progress->is_crowded;
    if (!begin_kernel(context, args) || __syncthreads_or(is_crowded))
        return;
    uint32_t begin = block_number(context) * args.block_tiles * Tile::kSize;
    for (unsigned tile = 0; tile < args.block_tiles && begin < args.entries; tile++) {
        if (!Tile(args, shared, begin).label(tile < kCachedEntries / Tile::kSize)) {
            is_crowded = true;
            return;
        }
        begin += Tile::kSize;
    }
}

// Decides whether the trial's result stands, and otherwise forgets it.
__global__ void judge_kernel(LaunchContext context, NumberArgs args)
{
    if (begin_kernel(context, args) && args.progress->is_crowded)
        *args.progress = {};
    else
        args.progress->is_done = true;
}

template <class Tile>
void launch_numbering(Builder &builder, NumberArgs args, uint64_t cost)
{
    uint64_t tiles = divide_up(args.entries, Tile::kSize);
    uint64_t blocks = blocks_in_waves(tiles, uint64_t{kReferenceCard.sm_count} * kBlocksPerSm,
                                      kMaxBlockEntries / Tile::kSize);
    args.block_tiles = uint32_t(divide_up(tiles, blocks));
    builder.launch(number_kernel<Tile>, {divide_up(tiles, args.block_tiles), kThreads, cost}, args);
}

// Large tiles keep the most loads in flight. In an index that outgrows the L2 cache, small ones are
// a tenth faster for the whole job (H100).
auto launcher_for(unsigned columns, bool is_cached)
{
    if (columns == 1)
        return is_cached ? launch_numbering<KeyTile<1, 8>> : launch_numbering<KeyTile<1, 2>>;
    return columns == 2 ? launch_numbering<KeyTile<2, 4>>
                        : launch_numbering<KeyTile<GPUREDUCE_MAX_KEYS, 2>>;
}

// Adds a pass over the keys, with an index that has room for `room` of them.
void number_keys(Builder &builder, NumberArgs args, uint32_t room)
{
    uint32_t buckets = gr_bucket_count(room);
    args.max_probes = room < args.entries ? tuning::kTrialProbes : buckets;
    bool is_cached = room <= tuning::kTrialKeys;
    uint64_t cost = uint64_t{args.entries} * sizeof(gr_bucket) * (is_cached ? 1 : 4);
    for (const Values &column : args.keys.at)
        cost += column.cost(args.entries);
    builder.with_temporary_scratch([&] {
        args.index = {builder.zeroed_scratch<gr_bucket>(buckets + KeyIndex::kSpareBuckets),
                      random_word(), buckets};
        launcher_for(args.keys.count, is_cached)(builder, args, cost);
    });
}

} // namespace

DistinctKeys find_distinct(Builder &builder, const KeyColumns &keys, uint32_t entries,
                           uint32_t room)
{
    NumberArgs args{keys, keys};
    args.seed = random_word();
    args.entries = entries;
    args.room = keys.count == 1 ? room : entries; // Longer keys are kept to be compared with.
    for (unsigned c = 0; c < keys.count; c++)
        args.distinct.at[c] = builder.scratch_values(keys.at[c].dtype, args.room);
    args.labels = builder.scratch<int32_t>(entries);
    args.progress = builder.zeroed_scratch<Progress>(1);
    if (entries >= tuning::kTrialMinEntries) {
        number_keys(builder, args, tuning::kTrialKeys);
        builder.launch(judge_kernel, {1, 1, 0}, args);
        builder.unless(&args.progress->is_done, [&] { number_keys(builder, args, entries); });
    } else if (entries) {
        number_keys(builder, args, entries);
    }
    return {args.distinct, &args.progress->count, args.labels, entries, room};
}

} // namespace gr
