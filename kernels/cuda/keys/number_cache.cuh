// A cache in shared memory of what a KeyIndex maps its words to. It is a two-way set-associative
// cache that never evicts, so a frequent word, which is likely to come early, keeps its place.
#pragma once

#include "kernels/cuda/table/key_index.cuh"

namespace gr {

// There must be a barrier between the calls of different methods.
class NumberCache {
public:
    // The whole block must call this.
    __device__ void clear()
    {
        for (unsigned set = threadIdx.x; set < kSets; set += blockDim.x)
            words_[set] = {};
    }

    // Returns the word's number, or kAbsent.
    __device__ __forceinline__ uint32_t find(uint64_t word) const
    {
        unsigned set = set_of(word);
        Words held = words_[set];
        bool is_held = word != kFree && (held.at[0] == word || held.at[1] == word);
        return is_held ? numbers_[set][held.at[0] != word] : kAbsent;
    }

    // Does nothing if the word is there already, or if its set is full.
    __device__ void insert(uint64_t word, uint32_t number)
    {
        unsigned set = set_of(word);
        for (unsigned way = 0; way < kWays && word != kFree; way++) {
            uint64_t held = atomicCAS(&words_[set].at[way], kFree, word);
            if (held == kFree)
                numbers_[set][way] = number;
            if (held == kFree || held == word)
                return;
        }
    }

private:
    static constexpr unsigned kSetBits = 10, kSets = 1 << kSetBits, kWays = 2;
    static constexpr uint64_t kFree = 0;
    using Words = Pack<unsigned long long, kWays>;

    // Words that are chosen to collide only miss the cache, so a quick hash is enough.
    static __device__ unsigned set_of(uint64_t word)
    {
        return word * 0x9e3779b97f4a7c15 >> (64 - kSetBits);
    }

    Words words_[kSets];
    uint32_t numbers_[kSets][kWays];
};

} // namespace gr
