// Finds the repeats in an index, in time and memory that follow its length. Of the entries that
// have the same id, the first or the last is their leader. That depends on the index alone, so a
// deterministic job stays so.
//
// The passes ClearSlots, EnterIds and LabelEntries do this with a hash table. A slot holds only an
// entry, whose id is the slot's key, so one atomic both claims a slot and elects a leader.
#pragma once

#include "kernels/cuda/core/entry_passes.cuh"
#include "kernels/cuda/core/staging.cuh"
#include "proto/job/keyed_table.h"

namespace gr {

constexpr unsigned kSlotsPerEntry = 2;
constexpr uint64_t kMaxLabelledEntries = INT32_MAX / kSlotsPerEntry;

// An index that does not change while the job runs. Its ids name rows of `out`.
struct Ids {
    Values index;
    uint64_t bound;
    uint32_t entries;
    bool are_keys; // Every id is then valid.

    __device__ int64_t id_of(uint32_t entry) const { return load_one<int64_t>(index, entry); }
    __device__ bool is_valid(int64_t id) const { return are_keys || uint64_t(id) < bound; }
};

inline Ids ids_of(Builder &builder, const Job &job)
{
    builder.require(job.index.rows <= kMaxLabelledEntries);
    return {snapshot(builder, job, GR_INDEX), job.out.rows, uint32_t(job.index.rows),
            gr_array_is_keyed(&job.out)};
}

enum class Leader : uint8_t { kFirst, kLast };

struct Leaders : Ids {
    Leader leader;
    uint32_t index_fault; // The code to report for an id that is not valid, or 0 to skip it.
    uint64_t seed;        // No client can choose ids that collide, since none knows this.
    uint32_t *slots;      // Each is 0, or one more than the earliest turn with its id.
    int32_t *labels;      // Each entry's leader, or -1 if its id is not valid.

    __device__ bool leads(uint32_t entry) const { return labels[entry] == int32_t(entry); }

    // Entries take turns from the leaders' end, so that most find their leader already there.
    __device__ uint32_t entry_at(uint32_t turn) const
    {
        return leader == Leader::kFirst ? turn : entries - 1 - turn;
    }

    // Returns the id's slot, or the free one where it would be. `visit(slot)` must return what a
    // slot holds.
    template <class Visit>
    __device__ uint32_t *probe(int64_t id, Visit visit) const
    {
        uint32_t size = kSlotsPerEntry * entries;
        for (uint32_t at = gr_home_bucket(id, seed, size);; at = at + 1 < size ? at + 1 : 0) {
            uint32_t held = visit(slots + at);
            if (held == 0 || id_of(entry_at(held - 1)) == id)
                return slots + at;
        }
    }
};

// Only the passes below use the slots, so those may be temporary scratch memory.
inline Leaders leaders_of(Builder &builder, const Ids &ids, Leader leader, uint32_t index_fault,
                          int32_t *labels)
{
    auto *slots = builder.scratch<uint32_t>(uint64_t{kSlotsPerEntry} * ids.entries);
    return {ids, leader, index_fault, random_word(), slots, labels};
}

struct ClearSlots {
    static __device__ void run(const LaunchContext &, const Leaders &args, uint32_t entry)
    {
        reinterpret_cast<Pack<uint32_t, kSlotsPerEntry> *>(args.slots)[entry] = {};
    }
};

struct EnterIds {
    static __device__ void run(const LaunchContext &, const Leaders &args, uint32_t turn)
    {
        int64_t id = args.id_of(args.entry_at(turn));
        if (!args.is_valid(id))
            return;
        // Reading first spares a frequent id's slot from most atomics.
        uint32_t held = 0;
        uint32_t *slot = args.probe(id, [&](uint32_t *at) {
            held = *const_cast<volatile uint32_t *>(at);
            return held = held ? held : atomicCAS(at, 0, turn + 1);
        });
        if (held > turn + 1)
            atomicMin(slot, turn + 1);
    }
};

struct LabelEntries {
    static __device__ void run(const LaunchContext &context, const Leaders &args, uint32_t entry)
    {
        int64_t id = args.id_of(entry);
        if (args.index_fault && !args.is_valid(id))
            report(context, args.index_fault, entry, id, int64_t(args.bound));
        auto read = [](const uint32_t *at) { return *at; };
        args.labels[entry] =
            args.is_valid(id) ? int32_t(args.entry_at(*args.probe(id, read) - 1)) : -1;
    }
};

} // namespace gr
