#include "server/backend/cuda/mailbox_kernel.h"

#include "kernels/cuda/ops/offsets.cuh"
#include "kernels/cuda/ops/reduce.cuh"
#include "kernels/cuda/ops/scan.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
static_assert(kThreads == kReduceThreads && kThreads == kScanThreads);

// A job is small if one block ends it sooner than a launch of its own would (H100).
constexpr uint64_t kMaxReduced = 32768, kMaxSplits = 2048;
constexpr int kScanPacks = 4;
constexpr uint64_t kMaxBagEntries = 16384, kPartElements = 65536, kPartBags = kThreads;

// A read of 64 bytes may arrive as two of 32, so both halves hold the letter's number.
struct Head {
    uint32_t number;
    gpureduce_operation operation;
    Values x;
    uint32_t count;
    gpureduce_operator op;
    Values out; // on the host, a reduce's result travels with the answer
    uint32_t packed;
    uint32_t unused[2];
    uint32_t number_again;
};
static_assert(sizeof(Head) == sizeof(gr_mailbox_slot::head));

// Some of the groups of an embedding bag.
struct Bags {
    Rows rows;
    Groups groups;
    Output output;
    uint32_t first, count;
    unsigned log_lanes;
};

union Body {
    OffsetsArgs offsets;
    ScanArgs scan;
    Bags bags;
};
static_assert(sizeof(Body) <= sizeof(gr_mailbox_slot::body));

struct BagMemory {
    int64_t offsets[kPartBags + 1];
    uint32_t gather[16 * kThreads];
    Partial<Sum<float>, 4> partials[kThreads];
};

union Memory {
    BagMemory bags;
    uint64_t words[2 * kThreads / kWarp];
};

constexpr uint64_t kFailed = uint64_t{1} << 32;

__host__ __device__ constexpr uint64_t stamp(uint32_t number)
{
    return uint64_t{number} << 33;
}

template <class Use>
__device__ __forceinline__ void with_device_arithmetic(gpureduce_dtype dtype, Use use)
{
    if (dtype == GPUREDUCE_I32 || dtype == GPUREDUCE_I64)
        use(int64_t{});
    else if (dtype == GPUREDUCE_F64)
        use(double{});
    else
        use(float{});
}

// Gives thread 0 the result's bytes.
template <class Op>
__device__ __forceinline__ uint64_t serve_reduce(const Head &head, Memory &memory)
{
    OpParams params{head.op};
    auto acc = fold_tiles<Op>(params, head.x, head.packed, 0, head.count);
    acc = combine_block<Op>(acc, reinterpret_cast<typename Op::Acc *>(memory.words));
    uint64_t bytes = 0;
    if (threadIdx.x == 0)
        with_pointer<typename Op::Value, 4>(head.out, [&](auto *out) {
            auto result =
                convert<std::remove_pointer_t<decltype(out)>>(Op::finish(params, acc, head.count));
            memcpy(&bytes, &result, sizeof result);
            if (!head.out.on_host)
                *out = result;
        });
    return bytes;
}

template <class A>
__device__ __forceinline__ void serve_scan(const ScanArgs &args, Memory &memory)
{
    ScanTile<Sum<A>, kScanPacks, false> tile(args, 0);
    Carry<Sum<A>> whole;
    tile.finish(tile.scan_block(reinterpret_cast<Carry<Sum<A>> *>(memory.words), whole).acc);
}

// Reading the part's ids in one go saves a trip over the bus for each batch of rows.
__device__ __forceinline__ void stage_gather(Values &gather, uint64_t begin, uint64_t end,
                                             BagMemory &memory)
{
    constexpr int kEach = sizeof memory.gather / 4 / kThreads;
    unsigned words = gather.dtype == GPUREDUCE_I64 ? 2 : 1;
    if (!gather || (end - begin) * words > kEach * kThreads)
        return;
    const uint32_t *from = static_cast<const uint32_t *>(gather.data) + begin * words;
    uint32_t v[kEach];
#pragma unroll
    for (int u = 0; u < kEach; u++)
        v[u] = u * kThreads + threadIdx.x < (end - begin) * words ? from[u * kThreads + threadIdx.x]
                                                                  : 0;
#pragma unroll
    for (int u = 0; u < kEach; u++)
        memory.gather[u * kThreads + threadIdx.x] = v[u];
    gather.data =
        reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(memory.gather) - 4 * begin * words);
    __syncthreads();
}

__device__ __forceinline__ void serve_bags(const LaunchContext &context, const Bags &bags,
                                           BagMemory &memory)
{
    constexpr int64_t kLongestForTeam = 256;
    using Op = Sum<float>;
    const Groups &groups = bags.groups;
    for (unsigned i = threadIdx.x; i <= bags.count; i += kThreads)
        memory.offsets[i] = load_one<int64_t>(groups.offsets, bags.first + i);
    __syncthreads();

    // A later part's first offset is the last of the part before, which reports it.
    bool bad = uint64_t(memory.offsets[0]) > groups.entries;
    bool has_long = false;
    for (unsigned i = threadIdx.x + (bags.first != 0); i <= bags.count; i += kThreads) {
        int64_t previous = i ? memory.offsets[i - 1] : 0;
        bad |= !check_offset(context, bags.first + i, groups.count, previous, memory.offsets[i],
                             int64_t(groups.entries));
        has_long |= uint64_t(memory.offsets[i]) - uint64_t(previous) > kLongestForTeam;
    }
    if (__syncthreads_or(bad))
        return;
    unsigned lanes = 1U << bags.log_lanes;
    unsigned team = __syncthreads_or(has_long) ? kThreads : lanes;
    unsigned member = threadIdx.x % team;
    Rows rows = bags.rows;
    stage_gather(rows.gather, memory.offsets[0], memory.offsets[bags.count], memory);

    BadGather bad_gather;
    uint32_t column = threadIdx.x % lanes * 4;
    for (unsigned round = 0; round < bags.count; round += kThreads / team) {
        unsigned bag = round + threadIdx.x / team;
        auto partial = fold_wide_places<Op, AnyStored, 4, 8>(
            bags.output.params, rows, groups, memory.offsets[min(bag, bags.count)] + member / lanes,
            memory.offsets[min(bag + 1, bags.count)], team / lanes, lanes, column, bad_gather);
        if (team > lanes)
            combine_team(partial, lanes, team, memory.partials);
        if (bag < bags.count && member < lanes && column < rows.cols)
            bags.output.put<Op>((bags.first + bag) * rows.cols + column, partial.acc,
                                partial.count);
    }
    bad_gather.report(context, rows);
}

// Returns, in thread 0, the result's bytes and whether the job failed.
__device__ __forceinline__ uint64_t serve(const LaunchContext &context, gr_mailbox_slot &slot,
                                          const Head &head, Body &body, Memory &memory,
                                          bool &failed)
{
    uint64_t bytes = 0;
    if (head.operation == GPUREDUCE_REDUCE) {
        with_device_arithmetic(head.x.dtype, [&](auto zero) {
            bytes = head.op == GPUREDUCE_MIN || head.op == GPUREDUCE_MAX
                        ? serve_reduce<Extreme<decltype(zero)>>(head, memory)
                        : serve_reduce<Sum<decltype(zero)>>(head, memory);
        });
        if (threadIdx.x == 0 && !head.out.on_host)
            __threadfence_system();
        return bytes;
    }

    if (threadIdx.x < sizeof body / 4)
        reinterpret_cast<uint32_t *>(&body)[threadIdx.x] = slot.body[threadIdx.x];
    __syncthreads();
    if (head.operation == GPUREDUCE_OFFSETS)
        make_offsets(context, body.offsets, memory.words);
    else if (head.operation == GPUREDUCE_SEGMENT)
        serve_bags(context, body.bags, memory.bags);
    else
        with_device_arithmetic(head.x.dtype,
                               [&](auto zero) { serve_scan<decltype(zero)>(body.scan, memory); });
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence_system(); // the block's results arrive before its answer does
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

__device__ inline uint64_t now_ns()
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Acquiring drops what the cache holds of an earlier request's data.
__device__ inline uint32_t acquire(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

// Run by the first warp. Once one block has left, the others follow, so that the host has only
// whole launches to think about. Every launch looks at least once.
__device__ inline bool await_request(const MailboxArgs &args, uint32_t served, uint64_t born,
                                     bool first, Head &head)
{
    const volatile gr_mailbox_state *state = args.state;
    for (; first || args.idle_timeout_ns; first = false) {
        uint64_t departures = state->departures;
        uint64_t active = state->last_active_ns;
        uint32_t word = 0;
        if (lane_number() < sizeof head / 4)
            word = acquire(&args.mailbox->slots[blockIdx.x].head[lane_number()]);
        uint64_t now = now_ns();
        bool leaving = departures % GR_MAILBOX_SLOTS || now - born > args.lifetime_ns ||
                       int64_t(now - max(active, born)) > args.idle_timeout_ns;
        if (!first && __any_sync(kAllLanes, leaving))
            break;
        uint32_t number = shuffle_from(word, 0);
        if (number != served && number == shuffle_from(word, sizeof head / 4 - 1)) {
            if (lane_number() < sizeof head / 4)
                reinterpret_cast<uint32_t *>(&head)[lane_number()] = word;
            return true;
        }
    }
    return false;
}

__global__ void __launch_bounds__(kThreads, 2)
    mailbox_kernel(LaunchContext context, MailboxArgs args)
{
    __shared__ Head head;
    __shared__ Body body;
    __shared__ Memory memory;
    gr_mailbox_slot &slot = args.mailbox->slots[blockIdx.x];
    gr_mailbox_state &state = *args.state;
    context.fault = &state.faults[blockIdx.x];
    uint32_t served = state.served[blockIdx.x];
    uint64_t born = now_ns();

    for (bool first = true;
         __syncthreads_or(threadIdx.x < kWarp && await_request(args, served, born, first, head));
         first = false) {
        served = head.number;
        bool failed = false;
        uint64_t bytes = serve(context, slot, head, body, memory, failed);
        if (threadIdx.x == 0) {
            uint64_t low = stamp(served) | (failed ? kFailed : 0) | uint32_t(bytes);
            asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(slot.response), "l"(low),
                         "l"(stamp(served) | bytes >> 32)
                         : "memory");
            *const_cast<volatile uint64_t *>(&state.last_active_ns) = now_ns();
        }
        __syncthreads();
    }

    if (threadIdx.x != 0)
        return;
    state.served[blockIdx.x] = served;
    if (!args.idle_timeout_ns)
        return;
    uint64_t departures =
        atomicAdd(reinterpret_cast<unsigned long long *>(&state.departures), 1) + 1;
    if (departures % GR_MAILBOX_SLOTS == 0)
        *const_cast<volatile uint32_t *>(&args.mailbox->ended) =
            uint32_t(departures / GR_MAILBOX_SLOTS);
}

unsigned parts_of_bags(const Job &job)
{
    bool sums_floats =
        (job.op == GPUREDUCE_SUM || job.op == GPUREDUCE_MEAN) && is_summed_in_f32(job.x.dtype);
    if (!sums_floats || !job.offsets.dtype || job.values(GR_X).on_host || job.x.cols % 4 ||
        job.x.cols > 4 * kWarp || gr_job_entries(&job) > kMaxBagEntries || job.x.rows >= INT32_MAX)
        return 0;
    uint64_t parts = max(divide_up(gr_job_entries(&job) * job.x.cols, kPartElements),
                         divide_up(job.out.rows, kPartBags));
    return parts <= min<uint64_t>(GR_MAILBOX_SLOTS, job.out.rows) ? unsigned(parts) : 0;
}

Bags bags_of(const Job &job, unsigned part, unsigned parts)
{
    Bags bags{rows_of(job),
              {job.values(GR_OFFSETS), nullptr, job.out.rows, gr_job_entries(&job)},
              {job.op_params(), job.values(GR_OUT)}};
    bags.rows.packed = bags.rows.x.allows_packs(4);
    bags.output.packed = bags.output.out.allows_packs(4);
    bags.first = uint32_t(job.out.rows * part / parts);
    bags.count = uint32_t(job.out.rows * (part + 1) / parts) - bags.first;
    bags.log_lanes = max(2U, log2_up(job.x.cols / 4));
    return bags;
}

Body body_of(const Job &job, unsigned part, unsigned parts)
{
    Body body{};
    if (job.operation == GPUREDUCE_OFFSETS) {
        body.offsets = offsets_args(job);
    } else if (job.operation == GPUREDUCE_SEGMENT) {
        body.bags = bags_of(job, part, parts);
    } else {
        body.scan = scan_args(job);
    }
    return body;
}

} // namespace
} // namespace gr

// These paths add in another order than the kernels of the same operations, so a job that must give
// the same bits everywhere stays out.
unsigned gr_mailbox_parts(const gr_job *job)
{
    using namespace gr;
    uint64_t count = gr_array_elements(&job->fields.x);
    switch (job->fields.operation) {
    case GPUREDUCE_REDUCE:
        return !job->fields.flags && !job->fields.per && !job->fields.positions.dtype &&
               count <= kMaxReduced &&
               (job->fields.op == GPUREDUCE_SUM || job->fields.op == GPUREDUCE_MIN ||
                job->fields.op == GPUREDUCE_MAX ||
                (job->fields.op == GPUREDUCE_MEAN && !gr_dtype_is_integer(job->fields.x.dtype)));
    case GPUREDUCE_OFFSETS:
        return count <= kMaxSplits;
    case GPUREDUCE_SCAN:
        return !(job->fields.flags & ~GPUREDUCE_EXCLUSIVE) && !job->fields.per &&
               job->fields.op == GPUREDUCE_SUM && !job->fields.offsets.dtype &&
               !job->fields.lengths.dtype &&
               count <= ScanTile<Sum<float>, kScanPacks, false>::kSize;
    case GPUREDUCE_SEGMENT:
        return job->fields.flags & ~GPUREDUCE_SKIP_INVALID ? 0 : parts_of_bags(Job(*job));
    default:
        return 0;
    }
}

void gr_mailbox_write_request(gr_mailbox_slot *slot, const gr_job *job, unsigned part,
                              unsigned parts)
{
    using namespace gr;
    constexpr size_t kLast = sizeof(Head) / 4 - 1;
    if (job->fields.operation != GPUREDUCE_REDUCE) {
        Body body = body_of(Job(*job), part, parts);
        memcpy(slot->body, &body, sizeof body);
    }
    uint32_t host_roles = gr_job_roles_in(job, GR_ON_HOST);
    Head head{
        slot->head[0] + 1,
        job->fields.operation,
        Values{job->fields.x.data, job->fields.x.dtype, (host_roles & GR_BIT(GR_X)) != 0},
        uint32_t(gr_array_elements(&job->fields.x)),
        job->fields.op,
        Values{job->fields.out.data, job->fields.out.dtype, (host_roles & GR_BIT(GR_OUT)) != 0}};
    head.packed = head.x.allows_packs(4);
    memcpy(slot->head + 1, reinterpret_cast<const char *>(&head) + 4, 4 * (kLast - 1));
    __atomic_store_n(&slot->head[kLast], head.number, __ATOMIC_RELEASE);
    __atomic_store_n(&slot->head[0], head.number, __ATOMIC_RELEASE);
}

bool gr_mailbox_read_response(const gr_mailbox_slot *slot, const gr_job *job,
                              gpureduce_fault *fault)
{
    using namespace gr;
    uint64_t low = __atomic_load_n(&slot->response[0], __ATOMIC_ACQUIRE);
    uint64_t high = __atomic_load_n(&slot->response[1], __ATOMIC_ACQUIRE);
    uint64_t wanted = stamp(slot->head[0]);
    if (((low ^ wanted) | (high ^ wanted)) >= stamp(1))
        return false;
    if (job->fields.operation == GPUREDUCE_REDUCE &&
        (gr_job_roles_in(job, GR_ON_HOST) & GR_BIT(GR_OUT))) {
        uint64_t bytes = high << 32 | uint32_t(low);
        memcpy(job->fields.out.data, &bytes, gr_dtype_size(job->fields.out.dtype));
    }
    if ((low & kFailed) && (!fault->code || fault_rank(slot->fault.code, slot->fault.position) <
                                                fault_rank(fault->code, fault->position)))
        *fault = slot->fault;
    return true;
}

gr_cuda_launch gr_mailbox_launch(gr_mailbox *mailbox, gr_mailbox_state *state,
                                 uint32_t idle_timeout_ns, uint32_t lifetime_ns)
{
    return gr::standalone_launch(gr::mailbox_kernel, GR_MAILBOX_SLOTS, gr::kThreads, {},
                                 {mailbox, state, idle_timeout_ns, lifetime_ns});
}
