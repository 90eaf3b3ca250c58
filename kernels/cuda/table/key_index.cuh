// A hash index from 64-bit keys to numbers, and the view of a keyed table's block that holds one.
// proto/job/keyed_table.h has the layout.
//
// CCCL 3.0 has no hash map for the device. The static_map of cuCollections reserves key values,
// leaves tombstones, and has a layout that the CPU back end could not share.
#pragma once

#include "kernels/cuda/core/values.cuh"
#include "proto/job/keyed_table.h"

namespace gr {

constexpr uint32_t kAbsent = UINT32_MAX;

// Any number of threads may call the methods at once, each with a key of its own if it changes the
// index. The exception is insert(), which must not run beside any of the others.
struct KeyIndex {
    gr_bucket *buckets;
    uint64_t seed;
    uint32_t bucket_count;

    // A bucket is read in vectors of 16 bytes.
    using Quarter = Pack<uint32_t, 4>;
    static constexpr unsigned kQuarters = sizeof(gr_bucket) / sizeof(Quarter);

    struct Search {
        uint32_t number; // What the key maps to, or kAbsent.
        uint32_t bucket, slot;
        uint32_t probes; // How many buckets were read.
    };

    __device__ __forceinline__ Search search(uint64_t key) const
    {
        Search found{kAbsent, home(key), 0, 0};
        for (bool goes_on = bucket_count != 0; goes_on;)
            goes_on = advance(found, key, read(found.bucket));
        return found;
    }

    // Returns the key's number, or kAbsent.
    __device__ __forceinline__ uint32_t find(uint64_t key) const { return search(key).number; }

    // Shared memory through which a warp hands out buckets. The padding avoids bank conflicts.
    using Exchange = Quarter[kWarp][kQuarters + 1];

    // The same, when the whole warp calls it. Four lanes then read each bucket in one request,
    // which takes a fifth less time in an index far larger than the L2 cache (H200).
    __device__ __forceinline__ uint32_t find_together(uint64_t key, Exchange &exchange) const
    {
        Search found{kAbsent, home(key), 0, 0};
        for (bool goes_on = bucket_count != 0; __any_sync(kAllLanes, goes_on);) {
            gr_bucket bucket = read_together(goes_on ? found.bucket : kAbsent, exchange);
            goes_on = goes_on && advance(found, key, bucket);
        }
        return found.number;
    }

    // The key must be absent, and the index must have a free slot.
    __device__ void insert(uint64_t key, uint32_t number) const
    {
        for (uint32_t at = home(key);; at = next(at)) {
            // A slot that looks free may have been taken since, but never the reverse.
            gr_bucket seen = read(at);
#pragma unroll
            for (unsigned slot = 0; slot < GR_BUCKET_SLOTS; slot++)
                if (!seen.rows[slot] && atomicCAS(&buckets[at].rows[slot], 0, number + 1) == 0) {
                    buckets[at].keys[slot] = key;
                    return;
                }
            atomicAdd(&buckets[at].passed, 1);
        }
    }

    // The key must be present.
    __device__ void renumber(uint64_t key, uint32_t number) const
    {
        Search found = search(key);
        buckets[found.bucket].rows[found.slot] = number + 1;
    }

    // The key must be present.
    __device__ void erase(uint64_t key) const
    {
        Search found = search(key);
        buckets[found.bucket].rows[found.slot] = 0;
        for (uint32_t at = home(key); at != found.bucket; at = next(at))
            atomicSub(&buckets[at].passed, 1);
    }

    // The methods from here on fill an index while they search it, and any number of threads may
    // have the same key. Such an index starts as zeros, and no method above may be used on it. One
    // atomic on a slot's key takes that slot, so the key 0 is kept in a spare bucket after the
    // last.
    static constexpr uint32_t kSpareBuckets = 1;

    struct Claim {
        uint32_t number; // This is kAbsent unless the key was seen to have one.
        uint32_t slot;   // In that case, the key's slot, or kAbsent if the probes found no room.
        bool is_new;     // This thread has taken the slot, and must call settle().
    };

    // Finds the key, or takes a slot for it. The whole warp must call it.
    __device__ __forceinline__ Claim claim_together(bool wanted, uint64_t key, uint32_t max_probes,
                                                    Exchange &exchange) const
    {
        uint32_t at = key ? home(key) : bucket_count;
        uint64_t stored = key ? key : 1;
        gr_bucket seen = read_together(wanted ? at : kAbsent, exchange);
        Claim claim{kAbsent, kAbsent, false};
#pragma unroll
        for (unsigned slot = 0; slot < GR_BUCKET_SLOTS; slot++)
            if (seen.keys[slot] == stored)
                claim.number = seen.rows[slot] - 1;
        unsigned seekers = __ballot_sync(kAllLanes, wanted && claim.number == kAbsent);
        if (!seekers)
            return claim;
        // Atomics on one address run one at a time, so the head of a run of equal keys acts for it.
        unsigned heads =
            seekers & ~(__ballot_sync(kAllLanes, shuffle_up(key, 1) == key) & seekers << 1);
        if (heads >> lane_number() & 1)
            claim = take_slot(stored, at, seen, max_probes);
        claim.slot = shuffle_from(claim.slot, lane_number() - __clz(heads << (31 - lane_number())));
        return claim;
    }

    __device__ void settle(uint32_t slot, uint32_t number) const
    {
        cell_of(slot) = number + 1;
    }

    // Waits until the slot has been settled, and returns its number.
    __device__ uint32_t await(uint32_t slot) const
    {
        for (;;)
            if (uint32_t held = cell_of(slot))
                return held - 1;
    }

private:
    __device__ volatile uint32_t &cell_of(uint32_t slot) const
    {
        return buckets[slot / GR_BUCKET_SLOTS].rows[slot % GR_BUCKET_SLOTS];
    }

    // Probes from the bucket `at`, which has been `seen`. A slot that looked free may have been
    // taken since, but one that had a key still has it.
    __device__ __forceinline__ Claim take_slot(uint64_t key, uint32_t at, gr_bucket seen,
                                               uint32_t max_probes) const
    {
        for (uint32_t probes = 1;; probes++, at = next(at), seen = read(at)) {
            unsigned slot = GR_BUCKET_SLOTS;
            uint64_t held = 0;
#pragma unroll
            for (unsigned other = GR_BUCKET_SLOTS; other--;)
                if (seen.keys[other] == 0 || seen.keys[other] == key) {
                    slot = other;
                    held = seen.keys[other];
                }
            for (auto *keys = reinterpret_cast<unsigned long long *>(buckets[at].keys);
                 slot < GR_BUCKET_SLOTS; slot++) {
                if (held != key)
                    held = atomicCAS(keys + slot, 0, key);
                if (held == 0 || held == key)
                    return {kAbsent, at * GR_BUCKET_SLOTS + slot, held == 0};
            }
            if (probes == max_probes)
                return {kAbsent, kAbsent, false};
        }
    }

    __device__ uint32_t home(uint64_t key) const
    {
        return gr_home_bucket(key, seed, bucket_count);
    }

    __device__ uint32_t next(uint32_t at) const
    {
        return at + 1 < bucket_count ? at + 1 : 0;
    }

    // Looks for the key in the search's bucket, and returns whether the search goes on to the next.
    __device__ __forceinline__ bool advance(Search &found, uint64_t key,
                                            const gr_bucket &bucket) const
    {
#pragma unroll
        for (unsigned slot = 0; slot < GR_BUCKET_SLOTS; slot++)
            if (bucket.rows[slot] && bucket.keys[slot] == key) {
                found.number = bucket.rows[slot] - 1;
                found.slot = slot;
            }
        // After deletions, every bucket of a small index may have been passed.
        if (++found.probes == bucket_count || found.number != kAbsent || !bucket.passed)
            return false;
        found.bucket = next(found.bucket);
        return true;
    }

    __device__ __forceinline__ Quarter read_quarter(bool wanted, uint32_t at, unsigned q) const
    {
        return load_if<uint32_t, 4>(wanted, reinterpret_cast<const Quarter *>(buckets + at)[q].at);
    }

    // The four loads are issued together, so a bucket costs one trip to memory.
    __device__ __forceinline__ gr_bucket read(uint32_t at) const
    {
        Quarter quarters[kQuarters];
#pragma unroll
        for (unsigned q = 0; q < kQuarters; q++)
            quarters[q] = read_quarter(true, at, q);
        return same_bits<gr_bucket>(quarters);
    }

    // Each lane reads one quarter for each lane of its team of four. A lane that needs no bucket
    // passes kAbsent.
    __device__ __forceinline__ gr_bucket read_together(uint32_t at, Exchange &exchange) const
    {
        unsigned own = lane_number() % kQuarters;
        Quarter quarters[kQuarters];
#pragma unroll
        for (unsigned mate = 0; mate < kQuarters; mate++) {
            uint32_t wanted = shuffle_from(at, mate, kQuarters);
            quarters[mate] = read_quarter(wanted != kAbsent, wanted, own);
        }
#pragma unroll
        for (unsigned mate = 0; mate < kQuarters; mate++)
            exchange[lane_number() - own + mate][own] = quarters[mate];
        __syncwarp();
#pragma unroll
        for (unsigned q = 0; q < kQuarters; q++)
            quarters[q] = exchange[lane_number()][q];
        __syncwarp();
        return same_bits<gr_bucket>(quarters);
    }
};

// Where the parts of a keyed table lie. A table that has no block yet is empty and has no room.
struct KeyedBlock {
    gr_keyed_block *header;
    KeyIndex index;
    uint64_t *keys;
    char *rows;
    uint32_t capacity, count;

    static __host__ __device__ KeyedBlock at(void *address, const gr_keyed_block &header)
    {
        auto *base = static_cast<char *>(address);
        return {static_cast<gr_keyed_block *>(address),
                {reinterpret_cast<gr_bucket *>(base + GR_BLOCK_ALIGNMENT), header.seed,
                 gr_bucket_count(header.capacity)},
                reinterpret_cast<uint64_t *>(base + gr_keys_offset(header.capacity)),
                base + gr_rows_offset(header.capacity),
                header.capacity,
                header.count};
    }

    // `grow` may store a new block in the anchor at any time, so a reader must not mix the parts of
    // two results. Both blocks hold the same keys in the same rows.
    static __device__ __forceinline__ KeyedBlock from_anchor(const void *anchor)
    {
        gr_keyed_block *block;
        asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(block) : "l"(anchor) : "memory");
        return block ? at(block, *block) : KeyedBlock{};
    }

    // Gives a free row to a key that is absent. The caller updates the header's count.
    __device__ void insert(uint64_t key, uint32_t row) const
    {
        keys[row] = key;
        index.insert(key, row);
    }
};

} // namespace gr
