// A block selects the k best of the keys that its threads hold, and ranks them. Threads must hold
// their keys in order of position, since that is how ties are decided.
#pragma once

#include "kernels/cuda/ops/topk_lines.cuh"

namespace gr::topk {

constexpr unsigned kMaxThreads = GPUREDUCE_MAX_K;
constexpr unsigned kDigitBits = 8, kDigits = 1U << kDigitBits;

// The digit that the last of the wanted keys has.
struct Cut {
    unsigned digit;
    unsigned wanted, held; // How many keys with that digit are wanted, and how many there are.
};

// Shared memory. The counts must be zero at first, and are left so.
struct SelectMemory {
    Pack<unsigned, kDigits> counts;
    Cut cut;
    unsigned warp_sums[kMaxThreads / kWarp];
};

// The first warp finds the cut from the counts of the digits, and clears them.
__device__ inline void find_cut(SelectMemory &memory, unsigned wanted)
{
    constexpr int kEach = kDigits / kWarp;
    unsigned lowest = kDigits - (lane_number() + 1) * kEach;
    auto &share = reinterpret_cast<Pack<unsigned, kEach> &>(memory.counts.at[lowest]);
    Pack<unsigned, kEach> counts = share;
    share = {};
    unsigned sum = 0;
#pragma unroll
    for (unsigned count : counts.at)
        sum += count;
    unsigned above = warp_inclusive_scan(sum, [](unsigned a, unsigned b) { return a + b; }) - sum;
#pragma unroll
    for (int i = kEach - 1; i >= 0; above += counts.at[i--])
        if (above < wanted && wanted <= above + counts.at[i])
            memory.cut = {lowest + i, wanted - above, counts.at[i]};
}

// The best keys are all that lie above a range, and the first `wanted` of those within it.
template <class Key>
struct Threshold {
    Key low, high;
    unsigned wanted;
};

// A radix select, which narrows the range by one digit in each pass. An absent key counts as a
// zero, which can only delay the last pass.
template <class Key>
__device__ __forceinline__ Threshold<Key> find_threshold(const Node<Key> &node, unsigned k,
                                                         SelectMemory &memory)
{
    Key low = 0;
    unsigned wanted = k;
#pragma unroll 1
    for (unsigned shift = 8 * sizeof(Key) - kDigitBits;; shift -= kDigitBits) {
        if (node.present) {
#pragma unroll
            for (Key key : node.keys)
                if (Key digit = (key - low) >> shift; digit < kDigits)
                    atomicAdd(&memory.counts.at[digit], 1);
        }
        __syncthreads();
        if (threadIdx.x < kWarp)
            find_cut(memory, wanted);
        __syncthreads();
        Cut cut = memory.cut;
        low += Key{cut.digit} << shift;
        wanted = cut.wanted;
        if (shift == 0 || wanted == cut.held)
            return {low, low + ((Key{1} << shift) - 1), wanted};
    }
}

// Writes the positions of the block's k best keys to `chosen`, in rising order. The block must hold
// at least k keys.
template <class Key>
__device__ __forceinline__ void select_best(const Node<Key> &node, unsigned k, SelectMemory &memory,
                                            uint64_t *chosen)
{
    Threshold<Key> threshold = find_threshold(node, k, memory);
    unsigned reaching = node.where([&](Key key) { return key >= threshold.low; });
    unsigned above = node.where([&](Key key) { return key > threshold.high; });

    // One sum counts the earlier keys of both kinds, in the two halves of a word.
    unsigned total;
    unsigned earlier = block_exclusive_sum<unsigned>(__popc(above) << 16 | __popc(reaching ^ above),
                                                     memory.warp_sums, total);
    unsigned tied = earlier & UINT16_MAX;
    unsigned slot = (earlier >> 16) + min(tied, threshold.wanted);
    for (unsigned left = tied < threshold.wanted ? reaching : above; left; left &= left - 1) {
        unsigned i = __ffs(int(left)) - 1;
        if ((above >> i & 1) || tied++ < threshold.wanted)
            chosen[slot++] = node.first + i;
    }
    __syncthreads();
}

// Counts the keys above `bound` in a falling run, whose length is a power of two.
template <unsigned kLength, class Key>
__device__ __forceinline__ unsigned count_above(const Key *run, Key bound)
{
    unsigned count = 0;
#pragma unroll
    for (unsigned step = kLength / 2; step; step /= 2)
        if (run[count + step - 1] > bound)
            count += step;
    return count + (run[count] > bound);
}

// Each of the first `count` threads, which are a power of two, passes a key and gets its rank. This
// is a merge sort in which a thread keeps its key, and finds its place in each merged run by a
// search of the other half. `runs` is shared memory for `count` keys.
template <class Key, unsigned kWidth = 1>
__device__ __forceinline__ unsigned rank_among_keys(Key key, unsigned count, Key *runs,
                                                    unsigned place = threadIdx.x)
{
    if constexpr (kWidth < kMaxThreads) {
        if (kWidth >= count)
            return place;
        auto meet = [] { kWidth < kWarp ? __syncwarp() : __syncthreads(); };
        if (threadIdx.x < count)
            runs[place] = key;
        meet();
        if (threadIdx.x < count) {
            bool loses_ties = (place & kWidth) != 0;
            const Key *other = runs + ((place ^ kWidth) & -kWidth);
            unsigned ahead = count_above<kWidth, Key>(other, key - loses_ties);
            place = (place & ~kWidth) + (loses_ties && key == 0 ? kWidth : ahead);
        }
        meet();
        place = rank_among_keys<Key, 2 * kWidth>(key, count, runs, place);
    }
    return place;
}

} // namespace gr::topk
