// Decides which jobs a mailbox takes, packs them into requests, and reads the responses. All of
// this runs on the host.
#include "server/backend/cuda/mailbox_request.h"

#include "server/backend/cuda/mailbox_format.cuh"

namespace gr::mailbox {
namespace {

// Up to these sizes, one block finishes a job sooner than a launch of its own would (H100).
constexpr uint64_t kMaxReduced = 32768, kMaxSplits = 2048, kMaxBagEntries = 16384;

// An embedding bag or a lookup is divided into parts that read about this many elements each.
constexpr uint64_t kPartElements = 65536;

// Except in a lookup, the mailbox kernel adds in another order than the operations' own kernels do.
// The functions below therefore accept only the flags that they name, which keeps deterministic
// sums out.

unsigned reduce_parts(const gr_job &job)
{
    const gpureduce_job &fields = job.fields;
    bool has_operator = fields.op == GPUREDUCE_SUM || fields.op == GPUREDUCE_MIN ||
                        fields.op == GPUREDUCE_MAX ||
                        (fields.op == GPUREDUCE_MEAN && !gr_dtype_is_integer(fields.x.dtype));
    return has_operator && !fields.flags && !fields.per && !fields.positions.dtype &&
           gr_array_elements(&fields.x) <= kMaxReduced;
}

unsigned offsets_parts(const gr_job &job)
{
    return gr_array_elements(&job.fields.x) <= kMaxSplits;
}

unsigned scan_parts(const gr_job &job)
{
    const gpureduce_job &fields = job.fields;
    return fields.op == GPUREDUCE_SUM && !(fields.flags & ~GPUREDUCE_EXCLUSIVE) && !fields.per &&
           !fields.offsets.dtype && !fields.lengths.dtype &&
           gr_array_elements(&fields.x) <= SumScanTile<float>::kSize;
}

// An embedding bag is a segmented sum or mean of rows of floats that lie on the device.
unsigned bags_parts(const gr_job &job)
{
    const gpureduce_job &fields = job.fields;
    const gpureduce_array &x = fields.x;
    bool sums_floats =
        (fields.op == GPUREDUCE_SUM || fields.op == GPUREDUCE_MEAN) && is_summed_in_f32(x.dtype);
    if (!sums_floats || (fields.flags & ~GPUREDUCE_SKIP_INVALID) || !fields.offsets.dtype ||
        gr_job_heads(&fields) > 1 || (gr_job_roles_in(&job, GR_ON_HOST) & GR_BIT(GR_X)))
        return 0;
    uint64_t entries = gr_job_entries(&fields);
    if (x.cols % 4 || x.cols > 4 * kWarp || x.rows >= INT32_MAX || entries > kMaxBagEntries)
        return 0;
    uint64_t parts =
        max(divide_up(entries * x.cols, kPartElements), divide_up(fields.out.rows, kMaxPartBags));
    return parts <= min<uint64_t>(GR_MAILBOX_POLLED_SLOTS, fields.out.rows) ? unsigned(parts) : 0;
}

// Each band of a lookup is divided in the same way, into parts that are one batch each.
unsigned lookup_parts(const gr_job &job)
{
    const gpureduce_job &fields = job.fields;
    uint64_t entries = gr_array_elements(&fields.index);
    uint64_t bags = fields.out.rows * fields.table_count;
    if (!bags || entries > kMaxBagEntries)
        return 0;
    lookup::Widest widest = lookup::widest_of(fields);
    uint64_t band_cols = min<uint64_t>(widest.cols, kBandCols);
    uint64_t each = max(divide_up(entries * band_cols, kPartElements),
                        divide_up(bags, lookup::batch_bags_of(fields.out.rows)));
    uint64_t parts = each * widest.bands();
    return each <= bags && parts <= GR_MAILBOX_POLLED_SLOTS ? unsigned(parts) : 0;
}

// Part number `part` of `parts` nearly equal ranges of `count` things.
Span<uint32_t> share_of(uint64_t count, unsigned part, unsigned parts)
{
    return {uint32_t(count) * part / parts, uint32_t(count) * (part + 1) / parts};
}

Head head_of(const gr_job &job, Kind kind)
{
    const gpureduce_job &fields = job.fields;
    uint32_t host_roles = gr_job_roles_in(&job, GR_ON_HOST);
    Values x{fields.x.data, fields.x.dtype, (host_roles & GR_BIT(GR_X)) != 0};
    Values out{fields.out.data, fields.out.dtype, (host_roles & GR_BIT(GR_OUT)) != 0};
    return {0,   0, x, uint32_t(gr_array_elements(&fields.x)), fields.op, out, x.allows_packs(4),
            kind};
}

// A head as it lies in a slot, but for its number, its argument_words and its phase bits. The words
// are held in pairs, the earlier in the low half, which halves the stores to a line that the kernel
// is polling.
struct EncodedHead {
    static constexpr uint64_t kPhaseBits = uint64_t{1} << 63 | uint64_t{1} << 31;
    uint64_t pairs[kHeadWords / 2];

    explicit EncodedHead(const Head &head)
    {
        memcpy(pairs, &head, sizeof pairs);
        uint64_t top_bits = 0;
        for (unsigned i = 0; i < kHeadWords / 2; i++) {
            top_bits |= ((pairs[i] >> 31 & 1) | pairs[i] >> 63 << 1) << 2 * i;
            pairs[i] &= ~kPhaseBits;
        }
        pairs[kHeadWords / 2 - 1] |= top_bits << 32;
    }

    // Makes this the slot's next request. The fence makes the body visible first.
    void publish(gr_mailbox_slot &slot, uint32_t argument_words) const
    {
        static_assert(offsetof(Head, number) == 0 && offsetof(Head, argument_words) == 4);
        using Pair [[gnu::may_alias]] = uint64_t;
        uint32_t number = with_top_bit(slot.head[0] + 1, 0);
        uint64_t phase = number % 2 ? kPhaseBits : 0;
        __atomic_thread_fence(__ATOMIC_RELEASE);
        for (unsigned i = 0; i < kHeadWords / 2; i++)
            __atomic_store_n(reinterpret_cast<Pair *>(slot.head) + i,
                             pairs[i] | phase |
                                 (i == 0 ? uint64_t{argument_words} << 32 | number : 0),
                             __ATOMIC_RELAXED);
    }
};

// Writes the requests of one job, each into the next of the chosen slots. The daemon's loop limits
// the rate of lookups, so whatever the parts share is computed only once.
class Writer {
public:
    Writer(gr_mailbox_slot *slots, uint32_t chosen, const Head &head, const gr_mailbox_gate *gate)
        : slots_(slots), chosen_(chosen), parts_(__builtin_popcount(chosen)), head_(head),
          gate_(gate ? *gate : gr_mailbox_gate{})
    {
    }

    unsigned parts() const { return parts_; }

    // Writes a request whose head says everything.
    void write()
    {
        if (gate_.verdicts)
            write(gate_, 0);
        else
            head_.publish(next_slot(), 0);
    }

    // Writes a request with a member of Body, of which the kernel needs the first `bytes`.
    template <class Member>
    void write(const Member &body, size_t bytes = sizeof(Member))
    {
        gr_mailbox_slot &slot = next_slot();
        memcpy(slot.body, &gate_, sizeof gate_);
        memcpy(reinterpret_cast<char *>(slot.body) + offsetof(Arguments, body), &body, bytes);
        head_.publish(slot, uint32_t(divide_up(offsetof(Arguments, body) + bytes, 4)));
        gate_.place++;
    }

private:
    gr_mailbox_slot &next_slot()
    {
        int slot = __builtin_ctz(chosen_);
        chosen_ &= chosen_ - 1;
        return slots_[slot];
    }

    gr_mailbox_slot *slots_;
    uint32_t chosen_;
    unsigned parts_;
    EncodedHead head_;
    gr_mailbox_gate gate_;
};

void write_reduce(Writer &writer, const gr_job & /*unused*/)
{
    writer.write();
}

void write_offsets(Writer &writer, const gr_job &job)
{
    writer.write(offsets_args(Job(job)));
}

void write_scan(Writer &writer, const gr_job &job)
{
    writer.write(scan_args(Job(job)));
}

void write_bags(Writer &writer, const gr_job &checked)
{
    Job job(checked);
    Bags bags{rows_of(job),
              {job.values(GR_OFFSETS), nullptr, job.out.rows, gr_job_entries(&job)},
              {job.op_params(), job.values(GR_OUT)}};
    bags.rows.packed = bags.rows.x.allows_packs(4);
    bags.output.packed = bags.output.out.allows_packs(4);
    bags.log_lanes = max(2U, log2_up(job.x.cols / 4));
    for (unsigned part = 0; part < writer.parts(); part++) {
        auto [begin, end] = share_of(job.out.rows, part, writer.parts());
        bags.first = begin;
        bags.count = end - begin;
        writer.write(bags);
    }
}

// A negative length counts as a huge one, but not so huge that the total could wrap around.
template <class Unsigned>
uint64_t total_of(const void *lengths, Span<uint64_t> bags)
{
    uint64_t total = 0;
    for (uint64_t bag = bags.begin; bag < bags.end; bag++)
        total += min<uint64_t>(static_cast<const Unsigned *>(lengths)[bag], UINT32_MAX);
    return total;
}

// Adds up the lengths before bag `end`, which saves each part from reading them all over the bus.
void add_up_lengths(lookup::Lookup &lookup, uint64_t end)
{
    auto add_up = lookup.lengths.dtype == GPUREDUCE_I32 ? total_of<uint32_t> : total_of<uint64_t>;
    lookup.added_total += add_up(lookup.lengths.data, {lookup.added_lengths, end});
    lookup.added_lengths = end;
}

void write_lookup(Writer &writer, const gr_job &job)
{
    lookup::Table tables[GPUREDUCE_MAX_TABLES];
    lookup::describe_tables(tables, job.fields.tables, job.fields.table_count);
    LookupPart part{lookup::lookup_of(Job(job))};
    auto table_bags = uint32_t(part.lookup.table_bags);
    unsigned batches = writer.parts() / part.lookup.bands;
    for (unsigned batch = 0; batch < batches; batch++) {
        part.bags = share_of(part.lookup.bags.count, batch, batches);
        if (part.lookup.lengths.on_host)
            add_up_lengths(part.lookup, part.bags.begin);
        part.first_table = part.bags.begin / table_bags;
        size_t bytes = ((part.bags.end - 1) / table_bags + 1 - part.first_table) * sizeof *tables;
        memcpy(part.tables, tables + part.first_table, bytes);
        for (part.band = 0; part.band < part.lookup.bands; part.band++)
            writer.write(part, offsetof(LookupPart, tables) + bytes);
    }
}

struct RequestType {
    gpureduce_operation operation;
    Kind kind;
    // Returns the number of parts for a job of that operation, or 0 if it does not qualify.
    unsigned (*parts)(const gr_job &job);
    void (*write)(Writer &writer, const gr_job &job);
};

// The operations that a mailbox can serve. Any other runs on a stream.
constexpr RequestType kRequestTypes[] = {
    {GPUREDUCE_REDUCE, Kind::kReduce, reduce_parts, write_reduce},
    {GPUREDUCE_OFFSETS, Kind::kOffsets, offsets_parts, write_offsets},
    {GPUREDUCE_SCAN, Kind::kScan, scan_parts, write_scan},
    {GPUREDUCE_SEGMENT, Kind::kBags, bags_parts, write_bags},
    {GPUREDUCE_LOOKUP, Kind::kLookup, lookup_parts, write_lookup},
};

const RequestType *request_type(const gr_job &job)
{
    for (const RequestType &type : kRequestTypes)
        if (type.operation == job.fields.operation)
            return &type;
    return nullptr;
}

// Reads back the head that publish() wrote last.
Head published(const gr_mailbox_slot &slot)
{
    uint32_t words[kHeadWords];
    for (unsigned i = 0; i < kHeadWords; i++)
        words[i] = with_top_bit(slot.head[i], slot.head[kHeadWords - 1] >> i);
    Head head;
    memcpy(&head, words, sizeof head);
    return head;
}

bool comes_before(const gpureduce_fault &a, const gpureduce_fault &b)
{
    if (a.code == GR_MAILBOX_SKIPPED || b.code == GR_MAILBOX_SKIPPED)
        return a.code == GR_MAILBOX_SKIPPED;
    return fault_rank(a.code, a.position) < fault_rank(b.code, b.position);
}

} // namespace
} // namespace gr::mailbox

using namespace gr::mailbox;

unsigned gr_mailbox_parts(const gr_job *job)
{
    const RequestType *type = request_type(*job);
    return type ? type->parts(*job) : 0;
}

void gr_mailbox_write_requests(gr_mailbox_slot *slots, uint32_t chosen, const gr_job *job,
                               const gr_mailbox_gate *gate)
{
    const RequestType &type = *request_type(*job);
    Writer writer(slots, chosen, head_of(*job, type.kind), gate);
    type.write(writer, *job);
}

bool gr_mailbox_read_response(const gr_mailbox_slot *slot, gpureduce_fault *fault)
{
    uint64_t low = __atomic_load_n(&slot->response[0], __ATOMIC_ACQUIRE);
    uint64_t high = __atomic_load_n(&slot->response[1], __ATOMIC_ACQUIRE);
    uint64_t tag = response_tag(slot->head[0]); // A tag leaves out the top bit, which is the phase.
    bool has_stale_word = ((low ^ tag) | (high ^ tag)) >= response_tag(1);
    if (has_stale_word)
        return false;

    auto kind = Kind(with_top_bit(slot->head[offsetof(Head, kind) / 4], 0));
    if (kind == Kind::kReduce && !(low & kFailed)) {
        gr::Values out = published(*slot).out;
        uint64_t result = high << 32 | uint32_t(low);
        if (out.on_host)
            memcpy(out.data, &result, gr_dtype_size(out.dtype));
    }
    if ((low & kFailed) && (!fault->code || comes_before(slot->fault, *fault)))
        *fault = slot->fault;
    return true;
}
