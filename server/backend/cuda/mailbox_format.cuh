// The format of the requests and responses in a mailbox slot, and the sizes that the kernel can
// serve. The host packs requests in mailbox_request.cu, and mailbox_kernel.cu runs them.
#pragma once

#include "kernels/cuda/ops/offsets.cuh"
#include "kernels/cuda/ops/scan.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"
#include "server/backend/cuda/mailbox_slots.h"

namespace gr::mailbox {

// One block of this many threads serves a request.
constexpr unsigned kThreads = 256;

// A scan must fit in one such tile.
template <class A>
using SumScanTile = ScanTile<Sum<A>, 4, false>;

// The most bags in one request.
constexpr uint64_t kMaxPartBags = kThreads;

enum class Kind : uint32_t { kReduce, kOffsets, kScan, kBags };

// The part of a request that the kernel polls. It describes a reduce completely, which saves the
// commonest request a second read over the bus.
//
// The requests of a slot are numbered, and a new number announces a new request. A read of these 64
// bytes may arrive as two reads of 32, so each half holds the number, and both must agree.
struct Head {
    uint32_t number;
    Kind kind;
    Values x;
    uint32_t count; // The number of elements in x.
    gpureduce_operator op;
    Values out;
    uint32_t packed; // Whether x can be read four elements at a time.
    uint32_t unused[2];
    uint32_t number_again;
};
static_assert(sizeof(Head) == sizeof(gr_mailbox_slot::head));

// One part of an embedding bag: `count` bags, starting with bag `first`.
struct Bags {
    Rows rows;
    Groups groups;
    Output output;
    uint32_t first, count;
    unsigned log_lanes; // 2^log_lanes threads read one row, four columns each.
};

// The arguments of every kind of request but a reduce.
union Body {
    OffsetsArgs offsets;
    ScanArgs scan;
    Bags bags;
};
static_assert(sizeof(Body) <= sizeof(gr_mailbox_slot::body));

// A response is two 64-bit words, which the host may see arrive separately. Each word holds:
//
//   bits 33 to 63  the request's number, so that the host can tell a new word from an old one
//   bit 32         in the first word, whether the job failed
//   bits 0 to 31   half of a reduce's result, the low half in the first word
//
// A reduce whose output is in host memory thus needs neither another write nor a fence.
constexpr uint64_t kFailed = uint64_t{1} << 32;

__host__ __device__ constexpr uint64_t response_tag(uint32_t number)
{
    return uint64_t{number} << 33;
}

} // namespace gr::mailbox
