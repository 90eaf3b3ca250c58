// The format of the requests and responses in a mailbox slot, and the sizes that the kernel can
// serve. The host packs requests in mailbox_request.cu, and mailbox_kernel.cu runs them.
#pragma once

#include "kernels/cuda/ops/offsets.cuh"
#include "kernels/cuda/ops/scan.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"
#include "kernels/cuda/table/lookup.cuh"
#include "server/backend/cuda/mailbox_slots.h"

namespace gr::mailbox {

// One block of this many threads serves a request.
constexpr unsigned kThreads = 256;

// A scan must fit in one such tile.
template <class A>
using SumScanTile = ScanTile<A, kScanFewItems>;

// The most bags in one request.
constexpr uint64_t kMaxPartBags = kThreads;

enum class Kind : uint32_t { kReduce, kOffsets, kScan, kBags, kLookup };

// The part of a request that the kernel polls. It describes a reduce completely, which saves the
// commonest request a second read over the bus.
//
// CUDA promises only that each 32-bit word is read whole, so a poll may see any mixture of words
// from the slot's last request and from its next. The requests of a slot are therefore numbered,
// and the top bit of every word in the slot is replaced by a phase bit, which is the parity of that
// number. A request has arrived once all words show its phase. One bit is enough, because the host
// never gets more than one request ahead of the kernel.
struct Head {
    uint32_t number;         // This counts modulo 2^31.
    uint32_t argument_words; // How much of its Arguments the request has in the slot's body.
    Values x;
    uint32_t count; // The number of elements in x.
    gpureduce_operator op;
    Values out;
    uint32_t packed; // Whether x can be read four elements at a time.
    Kind kind;
    uint32_t unused;
    // In the slot, bit i of this is the bit that the phase displaced from word i.
    uint32_t top_bits;
};
static_assert(sizeof(Head) == sizeof(gr_mailbox_slot::head));

constexpr unsigned kHeadWords = sizeof(Head) / 4;
static_assert(offsetof(Head, top_bits) == 4 * (kHeadWords - 1));

// Replaces the top bit of `word` with the lowest bit of `bit`.
__host__ __device__ constexpr uint32_t with_top_bit(uint32_t word, uint32_t bit)
{
    return (word & INT32_MAX) | bit << 31;
}

// Whether a word of a slot's head belongs to the request after number `served`.
__host__ __device__ constexpr bool is_after(uint32_t word, uint32_t served)
{
    return word >> 31 != served % 2;
}

// One part of an embedding bag: `count` bags, starting with bag `first`.
struct Bags {
    Rows rows;
    Groups groups;
    Output output;
    uint32_t first, count;
    unsigned log_lanes; // 2^log_lanes threads read one row, four columns each.
};

// One part of a lookup: a band of one batch of bags, with the descriptors of that batch's tables.
struct LookupPart {
    lookup::Lookup lookup;
    Span<uint32_t> bags;
    uint32_t band, first_table;
    lookup::Table tables[lookup::kMaxBatchTables];
};

// The arguments of every kind of request but a reduce.
union Body {
    OffsetsArgs offsets;
    ScanArgs scan;
    Bags bags;
    LookupPart lookup;
};

struct Arguments {
    gr_mailbox_gate gate;
    Body body;
};
static_assert(sizeof(Arguments) <= sizeof(gr_mailbox_slot::body) &&
              sizeof(Arguments) / 4 <= kThreads);

// A response is two 64-bit words, which the host may see arrive separately. Each word holds:
//
//   bits 33 to 63  the request's number, so that the host can tell a new word from an old one
//   bit 32         in the first word, whether the job failed or was skipped
//   bits 0 to 31   half of a reduce's result, the low half in the first word
//
// A reduce whose output is in host memory thus needs neither another write nor a fence.
constexpr uint64_t kFailed = uint64_t{1} << 32;

__host__ __device__ constexpr uint64_t response_tag(uint32_t number)
{
    return uint64_t{number} << 33;
}

} // namespace gr::mailbox
