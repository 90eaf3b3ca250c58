// Folding rows into groups: what scatter, segment, reduce and softmax share.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr {

// Entry e is weights[e] * x[gather[e]], a row of `cols` values.
struct Rows {
    Values x, gather, weights;
    uint64_t x_rows, cols;
    uint32_t gather_fault; // the code to report, or 0
    bool packed;           // x allows the kernel's packs

    uint64_t cost(uint64_t entries) const
    {
        return (gather ? x.lookup_cost(entries, cols) : x.cost(entries * cols)) +
               gather.cost(entries) + weights.cost(entries);
    }
};

inline Rows rows_of(const Job &job)
{
    return {job.values(GR_X),
            job.values(GR_GATHER),
            job.values(GR_WEIGHTS),
            job.x.rows,
            job.x.cols,
            job.fault_unless_skipped(GPUREDUCE_FAULT_GATHER),
            false};
}

constexpr uint64_t kDropped = UINT64_MAX;

// `entries` places, divided into `count` runs. Each place is an entry, or names one if `sorted` is
// set.
struct Groups {
    Values offsets;         // absent: every run has `length` places, which is otherwise 0
    const uint64_t *sorted; // group << shift | entry, by rising group; then kDropped
    uint64_t count, entries, length;
    unsigned shift;

    __device__ uint64_t entry_in(uint64_t word) const { return word & ~(UINT64_MAX << shift); }
};

// Whether this job's offsets or lengths were found bad, and so must not be followed.
__device__ inline bool offsets_failed(const LaunchContext &context)
{
    return context.failed && *context.failed >= GPUREDUCE_FAULT_OFFSET_START;
}

// Reports offsets[i] if it is bad. `last` is the number of groups.
__device__ inline bool check_offset(const LaunchContext &context, uint64_t i, uint64_t last,
                                    int64_t previous, int64_t offset, int64_t entries)
{
    uint32_t code = GPUREDUCE_FAULT_OFFSET_END;
    int64_t bound = entries;
    if (i == 0 ? offset != 0 : offset < previous) {
        code = i == 0 ? GPUREDUCE_FAULT_OFFSET_START : GPUREDUCE_FAULT_OFFSET_ORDER;
        bound = i == 0 ? 0 : previous;
    } else if (i == last ? offset == entries : offset <= entries) {
        return true;
    }
    report(context, code, i, offset, bound);
    return false;
}

// Loads V columns from `column` of the entries that the bits of `live` mark, and takes those with
// a bad gather out of `live`.
template <class Op, int U, int V>
__device__ __forceinline__ void
load_entries(const Rows &rows, const uint64_t (&entry)[U], uint64_t column, unsigned &live,
             FirstBadIndex &bad_index, typename Op::Value (&v)[U][V])
{
    auto entry_at = [&](int u) { return entry[u]; };
    auto is_live = [&](int u) { return (live >> u & 1) != 0; };
    int64_t row[U];
    if (rows.gather) {
        load_each(rows.gather, entry_at, is_live, row);
#pragma unroll
        for (int u = 0; u < U; u++)
            if (is_live(u) && !bad_index.check(row[u], rows.x_rows, entry[u]))
                live &= ~(1U << u);
    } else {
#pragma unroll
        for (int u = 0; u < U; u++)
            row[u] = int64_t(entry[u]);
    }
    unsigned wanted = column < rows.cols ? live : 0;
    load(
        rows.x, rows.packed, [&](int u, int j) { return row[u] * rows.cols + column + j; },
        [&](int u, int) { return (wanted >> u & 1) != 0; }, v);
    if (rows.weights) {
        typename Op::Value weight[U];
        load_each(rows.weights, entry_at, is_live, weight);
#pragma unroll
        for (int i = 0; i < U * V; i++)
            v[i / V][i % V] = apply_weight<Op>(weight[i / V], v[i / V][i % V], rows.x.dtype);
    }
}

// V columns of part of a group.
template <class Op, int V>
struct Partial {
    typename Op::Acc acc[V];
    uint64_t count;

    static __device__ Partial empty()
    {
        Partial partial;
#pragma unroll
        for (auto &acc : partial.acc)
            acc = Op::identity();
        partial.count = 0;
        return partial;
    }

    // Leaves the count alone.
    __device__ void add_entry(const OpParams &params, const typename Op::Value (&v)[V],
                              uint64_t position)
    {
#pragma unroll
        for (int j = 0; j < V; j++)
            acc[j] = Op::combine(acc[j], Op::lift(params, v[j], position));
    }

    __device__ void add(const Partial &other)
    {
#pragma unroll
        for (int j = 0; j < V; j++)
            acc[j] = Op::combine(acc[j], other.acc[j]);
        count += other.count;
    }
};

// One thread's share of a group: places first, first + stride, ... below `end`. Positions count
// from `origin`.
template <class Op, int V, int U>
__device__ __forceinline__ Partial<Op, V>
fold_places(const OpParams &params, const Rows &rows, const Groups &groups, uint64_t first,
            uint64_t end, unsigned stride, uint64_t column, uint64_t origin,
            FirstBadIndex &bad_index)
{
    auto partial = Partial<Op, V>::empty();
    // Each batch is summed apart, which keeps long sums from stalling.
    auto add_batch = [&](const typename Op::Value(&v)[U][V], unsigned live, auto entry_at) {
        auto batch = Partial<Op, V>::empty();
#pragma unroll
        for (int u = 0; u < U; u++)
            if (live >> u & 1)
                batch.add_entry(params, v[u], entry_at(u) - origin);
        batch.count = __popc(live);
        partial.add(batch);
    };

    if (!groups.sorted && !rows.gather && !rows.weights && column < rows.cols)
        for (; first + (U - 1) * stride < end; first += U * stride) {
            auto entry_at = [&](int u) { return first + u * stride; };
            typename Op::Value v[U][V];
            load(
                rows.x, rows.packed,
                [&](int u, int j) { return entry_at(u) * rows.cols + column + j; }, Always{}, v);
            add_batch(v, (1U << U) - 1, entry_at);
        }

    for (; first < end; first += U * stride) {
        unsigned left = unsigned(min<uint64_t>(end - first, U * stride));
        uint64_t entry[U];
        unsigned live = 0;
#pragma unroll
        for (int u = 0; u < U; u++) {
            entry[u] = first + u * stride;
            live |= unsigned{u * stride < left} << u;
        }
        if (groups.sorted) {
#pragma unroll
            for (int u = 0; u < U; u++)
                if (live >> u & 1)
                    entry[u] = groups.sorted[entry[u]];
#pragma unroll
            for (int u = 0; u < U; u++) {
                entry[u] = groups.entry_in(entry[u]);
                if (entry[u] >= groups.entries)
                    live &= ~(1U << u);
            }
        }

        typename Op::Value v[U][V];
        load_entries<Op>(rows, entry, column, live, bad_index, v);
        add_batch(v, live, [&](int u) { return entry[u]; });
    }
    return partial;
}

// Combines the threads of each team that share a column, into the team's first `lanes` threads.
// Teams have `team` threads, a power of two. One wider than a warp uses `shared`, which has a place
// for each thread, and needs the whole block to call.
template <class P>
__device__ __forceinline__ void combine_team(P &partial, unsigned lanes, unsigned team, P *shared)
{
    for (unsigned step = min(team, kWarp) / 2; step >= lanes; step /= 2)
        partial.add(shuffle_down(partial, step));
    if (team <= kWarp)
        return;
    if (lane_number() < lanes)
        shared[threadIdx.x] = partial;
    __syncthreads();
    if ((threadIdx.x & (team - 1)) < lanes)
        for (unsigned other = kWarp; other < team; other += kWarp)
            partial.add(shared[threadIdx.x + other]);
    __syncthreads();
}

// When a sink takes raw accumulators in scratch memory, which finish_output() finishes into `out`.
enum class Indirect : uint8_t {
    kIfAccumulating,
    kAlways,
    kByPlace // to accumulate, and by place if that takes less; finish_output() then needs the
             // offsets
};

// The job's `out`.
Output begin_output(Builder &builder, const Job &job,
                    Indirect indirect = Indirect::kIfAccumulating);
void finish_output(Builder &builder, const Job &job, const Output &output,
                   const Values &offsets = {});

// The job's offsets or lengths, checked on the device.
Groups checked_groups(Builder &builder, const Job &job);

// The job's plan, or its index sorted into scratch memory.
Groups sorted_groups(Builder &builder, const Job &job, uint32_t index_fault);

// Fills `groups` from an index that cannot change, with each group's entries in any order.
bool can_partition(const Groups &groups);
void partition_index(Builder &builder, const Values &index, uint32_t index_fault,
                     const Groups &groups);

// Gives sorted groups without weights a `gather` in their own order, in place of `sorted`. It is
// checked, and -1 where it was bad. Positions are lost.
void reorder_gather(Builder &builder, Rows &rows, Groups &groups);

// The load-balanced segment kernel.
void fold_groups(Builder &builder, Rows rows, Groups groups, const Output &output);

// A scatter whose bad indices are reported as `index_fault`, or skipped if that is 0. A sum into
// i64 may leave out `x`, to count the entries.
void scatter(Builder &builder, const Job &job, uint32_t index_fault);

// Whether a job is a sum that may run in any order.
bool allows_atomics(const Job &job);

// A small sum in one launch, in a fixed order.
bool suits_block_owned(const Job &job);
void sum_by_block_owners(Builder &builder, const Job &job, uint32_t index_fault);

// out[i] = in[0] + ... + in[i - 1], as i64, for i up to `count`; in[count] is not read.
void running_total(Builder &builder, const Values &out, const Values &in, uint64_t count);

} // namespace gr
