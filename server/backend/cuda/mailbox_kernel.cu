// The kernel that serves a mailbox. Each block polls one slot, runs the request that it finds
// there, and writes the response. mailbox_kernel.h describes the kernel's life.
#include "server/backend/cuda/mailbox_kernel.h"

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/ops/reduce.cuh"
#include "kernels/cuda/table/pool.cuh"
#include "server/backend/cuda/mailbox_gate.cuh"

namespace gr::mailbox {
namespace {

static_assert(kThreads == kReduceThreads && kThreads == kScanThreads &&
              kThreads == lookup::kThreads);

struct BagMemory {
    int64_t offsets[kMaxPartBags + 1];
    uint32_t gather[16 * kThreads];
    Partial<Sum<float>, 4> partials[kThreads];
};

// A block serves one request at a time, so the kinds of request overlay their shared memory.
union SharedMemory {
    BagMemory bags;
    lookup::Pooler pooler;
    uint64_t words[2 * kThreads / kWarp];
};

// Calls `use` with a zero of the type in which values of `dtype` are computed.
template <class Use>
__device__ __forceinline__ void with_device_arithmetic(gpureduce_dtype dtype, Use use)
{
    if (DtypesOfI64::has(dtype))
        use(int64_t{});
    else if (DtypesOfF64::has(dtype))
        use(double{});
    else
        use(float{});
}

// Returns the bits of the result in thread 0, which also stores it if the output is on the device.
template <class Op>
__device__ __forceinline__ uint64_t serve_reduce(const Head &head, SharedMemory &memory)
{
    OpParams params{head.op};
    auto acc = fold_tiles<Op>(params, head.x, head.packed, 0, head.count);
    acc = combine_block<Op>(acc, reinterpret_cast<typename Op::Acc *>(memory.words));
    uint64_t result_bits = 0;
    if (threadIdx.x == 0)
        with_pointer<typename Op::Value, 4>(head.out, [&](auto *out) {
            auto result =
                convert<std::remove_pointer_t<decltype(out)>>(Op::finish(params, acc, head.count));
            memcpy(&result_bits, &result, sizeof result);
            if (!head.out.on_host)
                *out = result;
        });
    return result_bits;
}

template <class A>
__device__ __forceinline__ void serve_scan(const ScanArgs &args, SharedMemory &memory)
{
    SumScanTile<A> tile(args, 0);
    A whole;
    tile.finish(tile.scan_block(reinterpret_cast<A *>(memory.words), whole));
}

// Copies this part's row numbers into shared memory if they fit, and points `gather` there. That
// saves a trip over the bus for each batch of rows.
__device__ __forceinline__ void stage_gather(Values &gather, uint64_t begin, uint64_t end,
                                             BagMemory &memory)
{
    constexpr int kEach = sizeof memory.gather / 4 / kThreads;
    unsigned words = gather.dtype == GPUREDUCE_I64 ? 2 : 1;
    if (!gather || (end - begin) * words > kEach * kThreads)
        return;
    const uint32_t *from = static_cast<const uint32_t *>(gather.data) + begin * words;
    uint32_t loaded[kEach];
#pragma unroll
    for (int u = 0; u < kEach; u++)
        loaded[u] = u * kThreads + threadIdx.x < (end - begin) * words
                        ? from[u * kThreads + threadIdx.x]
                        : 0;
#pragma unroll
    for (int u = 0; u < kEach; u++)
        memory.gather[u * kThreads + threadIdx.x] = loaded[u];
    // The pointer is offset so that the entries keep their positions in the whole array.
    gather.data =
        reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(memory.gather) - 4 * begin * words);
    __syncthreads();
}

// Whether one of this thread's share of the row numbers from `begin` up to `end` is a fault.
__device__ __forceinline__ bool has_bad_gather(const Rows &rows, uint64_t begin, uint64_t end)
{
    bool bad = false;
    if (rows.gather && rows.gather_fault)
        for (uint64_t i = begin + threadIdx.x; i < end; i += kThreads)
            bad |= uint64_t(load_one<int64_t>(rows.gather, i)) >= rows.x_rows;
    return bad;
}

// Whether one of this thread's share of the splits is bad, or so large that the total might be.
__device__ __forceinline__ bool has_doubtful_split(const OffsetsArgs &args)
{
    bool doubtful = false;
    for (uint64_t i = threadIdx.x; i < args.count; i += kThreads) {
        auto split = uint64_t(load_one<int64_t>(args.splits, i));
        doubtful |=
            padded_split(args, split) > args.limit / args.count || is_misaligned(split, args.align);
    }
    return doubtful;
}

// A team of threads sums each bag. A team is just wide enough to read one row, unless some bag is
// long. In that case the whole block is one team, and takes the bags one after another.
__device__ __forceinline__ void serve_bags(const LaunchContext &context,
                                           const gr_mailbox_state &state, const Bags &bags,
                                           const gr_mailbox_gate &gate, BagMemory &memory)
{
    constexpr int64_t kMaxNarrowTeamRows = 256;
    using Op = Sum<float>;
    const Groups &groups = bags.groups;
    for (unsigned i = threadIdx.x; i <= bags.count; i += kThreads)
        memory.offsets[i] = load_one<int64_t>(groups.offsets, bags.first + i);
    __syncthreads();

    // Check the offsets. The first offset of a later part is also the last of the part before, and
    // only that part reports it.
    bool bad = uint64_t(memory.offsets[0]) > groups.entries;
    bool has_long = false;
    for (unsigned i = threadIdx.x + (bags.first != 0); i <= bags.count; i += kThreads) {
        int64_t previous = i ? memory.offsets[i - 1] : 0;
        bad |= !check_offset(context, bags.first + i, groups.count, previous, memory.offsets[i],
                             int64_t(groups.entries));
        has_long |= uint64_t(memory.offsets[i]) - uint64_t(previous) > kMaxNarrowTeamRows;
    }
    if (__syncthreads_or(bad)) {
        if (gate.verdicts && threadIdx.x == 0)
            post_verdict(gate, true);
        return;
    }
    unsigned lanes = 1U << bags.log_lanes;
    unsigned team = __syncthreads_or(has_long) ? kThreads : lanes;
    unsigned member = threadIdx.x % team;
    Rows rows = bags.rows;
    uint64_t begin = memory.offsets[0];
    uint64_t end = memory.offsets[bags.count];
    stage_gather(rows.gather, begin, end, memory);
    if (gate.verdicts && !pass_gate(context, state, gate, has_bad_gather(rows, begin, end)))
        return;

    BadGather bad_gather;
    uint32_t column = threadIdx.x % lanes * 4;
    for (unsigned round = 0; round < bags.count; round += kThreads / team) {
        unsigned bag = round + threadIdx.x / team;
        auto partial = fold_wide_places<Op, AnyStored, 4, 8>(
            bags.output.params, rows, groups, memory.offsets[min(bag, bags.count)] + member / lanes,
            memory.offsets[min(bag + 1, bags.count)], team / lanes, lanes, {column}, bad_gather);
        if (team > lanes)
            combine_team(partial, lanes, team, memory.partials);
        if (bag < bags.count && member < lanes && column < rows.cols)
            bags.output.put<Op>((bags.first + bag) * rows.cols + column, partial.acc,
                                partial.count);
    }
    bad_gather.report(context, rows);
}

// A lookup finds bad ids only as it pools them, so it posts its verdict when it has ended. It is
// not inlined, which leaves the code of the smallest requests short.
__device__ __noinline__ void serve_lookup(LaunchContext context, const gr_mailbox_state &state,
                                          const Arguments &arguments, lookup::Pooler &pooler)
{
    __builtin_assume(__isShared(&arguments) && __isShared(&pooler));
    const LookupPart &part = arguments.body.lookup;
    const gr_mailbox_gate &gate = arguments.gate;
    if (!gate.verdicts || await_verdicts(context, state, gate))
        pooler.pool_batch(context, part.lookup, {part.bags.begin, part.bags.end}, part.band,
                          [&](uint32_t table) { return part.tables[table - part.first_table]; });
    __syncthreads();
    if (gate.verdicts && threadIdx.x == 0)
        post_verdict(gate, context.fault->code != 0);
}

// Runs one request. In thread 0 it returns the bits of a reduce's result, and sets `failed`. All
// output has been made visible to the host by then, so the response may follow at once.
__device__ __forceinline__ uint64_t serve(const LaunchContext &context,
                                          const gr_mailbox_state &state, gr_mailbox_slot &slot,
                                          const Head &head, Arguments &arguments,
                                          SharedMemory &memory, bool &failed)
{
    const Body &body = arguments.body;
    bool may_run = true;
    if (head.argument_words) {
        if (threadIdx.x < head.argument_words)
            reinterpret_cast<uint32_t *>(&arguments)[threadIdx.x] = slot.body[threadIdx.x];
        __syncthreads();
        // Bags and lookups pass their gates themselves.
        if (arguments.gate.verdicts && head.kind != Kind::kBags && head.kind != Kind::kLookup)
            may_run = pass_gate(context, state, arguments.gate,
                                head.kind == Kind::kOffsets && has_doubtful_split(body.offsets));
    }

    if (may_run) {
        switch (head.kind) {
        case Kind::kReduce: {
            uint64_t result_bits = 0;
            with_device_arithmetic(head.x.dtype, [&](auto zero) {
                result_bits = head.op == GPUREDUCE_MIN || head.op == GPUREDUCE_MAX
                                  ? serve_reduce<Extreme<decltype(zero)>>(head, memory)
                                  : serve_reduce<Sum<decltype(zero)>>(head, memory);
            });
            if (threadIdx.x == 0 && !head.out.on_host)
                __threadfence_system();
            return result_bits;
        }
        case Kind::kOffsets:
            make_offsets(context, body.offsets, memory.words);
            break;
        case Kind::kScan:
            with_device_arithmetic(
                head.x.dtype, [&](auto zero) { serve_scan<decltype(zero)>(body.scan, memory); });
            break;
        case Kind::kBags:
            serve_bags(context, state, body.bags, arguments.gate, memory.bags);
            break;
        case Kind::kLookup:
            serve_lookup(context, state, arguments, memory.pooler);
            break;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        // The block's results must reach the host before its response does.
        __threadfence_system();
        failed = context.fault->code != 0;
        if (failed) {
            slot.fault = *context.fault;
            *context.fault = {};
            __threadfence_system();
        }
    }
    return 0;
}

struct MailboxArgs {
    gr_mailbox *mailbox;
    gr_mailbox_state *state;
    uint32_t idle_timeout_ns, lifetime_ns;
};

// PTX leaves the behaviour of %globaltimer to each card, so a block also exits after this many
// polls, whatever the clock says. A poll crosses the bus, so they last some milliseconds.
constexpr uint32_t kMaxPolls = 4096;

__device__ inline uint64_t now_ns()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// A load with acquire order also discards what the cache holds of an earlier request's data.
__device__ inline uint32_t load_acquire(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

// Polls the block's slot until it holds the request after number `served`, and copies its head.
// Returns false if the block must exit instead. Only the first warp calls this.
//
// Once one block has exited, the others follow, so the host only has to track whole launches. The
// first poll of a launch is always made, so that every launch serves what is already waiting.
// `polls` counts the launch's polls.
__device__ inline bool await_request(const MailboxArgs &args, uint32_t served, uint64_t start_ns,
                                     uint32_t &polls, Head &head)
{
    const volatile gr_mailbox_state *state = args.state;
    uint32_t max_polls = args.idle_timeout_ns ? kMaxPolls : 1;
    bool has_word = lane_number() < kHeadWords;
    while (polls < max_polls) {
        bool first = polls++ == 0;
        bool exiting = is_exiting(*state);
        uint64_t active_ns = state->last_active_ns;
        uint32_t word = 0;
        if (has_word)
            word = load_acquire(&args.mailbox->slots[blockIdx.x].head[lane_number()]);
        uint64_t now = now_ns();
        bool must_exit = exiting || now - start_ns > args.lifetime_ns ||
                         int64_t(now - max(active_ns, start_ns)) > args.idle_timeout_ns;
        if (!first && __any_sync(kAllLanes, must_exit))
            break;
        uint32_t top_bits = shuffle_from(word, kHeadWords - 1);
        if (__all_sync(kAllLanes, !has_word || is_after(word, served))) {
            if (has_word)
                reinterpret_cast<uint32_t *>(&head)[lane_number()] =
                    with_top_bit(word, top_bits >> lane_number());
            return true;
        }
    }
    return false;
}

__global__ void __launch_bounds__(kThreads, 2)
    mailbox_kernel(LaunchContext context, MailboxArgs args)
{
    __shared__ Head head;
    __shared__ Arguments arguments;
    __shared__ SharedMemory memory;
    gr_mailbox_slot &slot = args.mailbox->slots[blockIdx.x];
    gr_mailbox_state &state = *args.state;
    context.fault = &state.faults[blockIdx.x];
    uint32_t served = state.served[blockIdx.x];
    uint64_t start_ns = now_ns();

    uint32_t polls = 0;
    while (__syncthreads_or(threadIdx.x < kWarp &&
                            await_request(args, served, start_ns, polls, head))) {
        served = head.number;
        bool failed = false;
        uint64_t result_bits = serve(context, state, slot, head, arguments, memory, failed);
        if (threadIdx.x == 0) {
            uint64_t low = response_tag(served) | (failed ? kFailed : 0) | uint32_t(result_bits);
            asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(slot.response), "l"(low),
                         "l"(response_tag(served) | result_bits >> 32)
                         : "memory");
            *const_cast<volatile uint64_t *>(&state.last_active_ns) = now_ns();
        }
        __syncthreads();
    }

    if (threadIdx.x != 0)
        return;
    // Save the state for the next launch. The last block of a persistent kernel to exit tells the
    // host.
    state.served[blockIdx.x] = served;
    if (!args.idle_timeout_ns)
        return;
    uint64_t exited_blocks =
        atomicAdd(reinterpret_cast<unsigned long long *>(&state.exited_blocks), 1) + 1;
    if (exited_blocks % GR_MAILBOX_POLLED_SLOTS == 0)
        *const_cast<volatile uint32_t *>(&args.mailbox->ended) =
            uint32_t(exited_blocks / GR_MAILBOX_POLLED_SLOTS);
}

} // namespace
} // namespace gr::mailbox

gr_cuda_launch gr_mailbox_launch(gr_mailbox *mailbox, gr_mailbox_state *state,
                                 uint32_t idle_timeout_ns, uint32_t lifetime_ns)
{
    return gr::standalone_launch(
        gr::mailbox::mailbox_kernel, idle_timeout_ns ? GR_MAILBOX_POLLED_SLOTS : GR_MAILBOX_SLOTS,
        gr::mailbox::kThreads, {}, {mailbox, state, idle_timeout_ns, lifetime_ns});
}
