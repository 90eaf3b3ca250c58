// Every block reads the whole index and the whole `gather`, so each knows by itself whether the job
// fails, and then none of them writes. A warp takes one entry. If that is the first of its group,
// the warp folds the group's entries, in their order, and adds the result to the group's row of
// `out`.
#include "kernels/cuda/scatter/few_entries.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/segment/fold.cuh"
#include "kernels/cuda/segment/output.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256, kWarps = kThreads / kWarp;
constexpr int kItems = kFewEntries / kThreads, U = 4;
constexpr int64_t kSkipped = -1;

struct FewArgs {
    Rows rows; // If there is no x, every value is 1.
    Values index, out;
    OpParams params;
    uint64_t groups;
    uint32_t entries, index_fault, tiles;
    unsigned log_lanes;
};

// Copies the index into `groups`, with kSkipped for each entry that is left out. It returns false
// if the job fails, which block 0 reports. The whole block calls this.
__device__ __forceinline__ bool check_entries(const LaunchContext &context, const FewArgs &args,
                                              int64_t *groups)
{
    const Rows &rows = args.rows;
    auto at = [](int u) { return u * kThreads + threadIdx.x; };
    auto has = [&](int u) { return at(u) < args.entries; };
    int64_t group[kItems];
    int64_t gathered[kItems];
    load_each(args.index, at, has, group);
    if (rows.gather)
        load_each(rows.gather, at, has, gathered);
    FirstBadIndex bad_index;
    FirstBadIndex bad_gather;
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        bool is_good = has(u) && bad_index.check(group[u], args.groups, at(u)) &&
                       (!rows.gather || bad_gather.check(gathered[u], rows.x_rows, at(u)));
        groups[at(u)] = is_good ? group[u] : kSkipped;
    }
    if (!__syncthreads_or((args.index_fault && bad_index.found()) ||
                          (rows.gather_fault && bad_gather.found())))
        return true;
    if (block_number(context) == 0) {
        if (threadIdx.x == 0)
            seal_fault(context);
        __syncthreads();
        bad_index.report_as(context, args.index_fault, args.groups);
        bad_gather.report_as(context, rows.gather_fault, rows.x_rows);
    }
    return false;
}

// Lists the entries of the same group as `entry`, and returns their number. It returns 0 if that
// entry is not the first. The whole warp calls this.
__device__ __forceinline__ unsigned list_group(const int64_t *groups, uint32_t entries,
                                               uint32_t entry, uint16_t *list)
{
    unsigned count = 0;
#pragma unroll 4
    for (unsigned first = 0; first < entries; first += kWarp) {
        bool matches = groups[first + lane_number()] == groups[entry];
        unsigned lanes = __ballot_sync(kAllLanes, matches);
        if (matches)
            list[count + __popc(lanes & ((1U << lane_number()) - 1))] = first + lane_number();
        count += __popc(lanes);
    }
    __syncwarp();
    return list[0] == entry ? count : 0;
}

template <class Op>
__global__ void __launch_bounds__(kThreads)
    few_kernel(LaunchContext context, const __grid_constant__ FewArgs args)
{
    using A = typename Op::Value;
    __shared__ int64_t groups[kFewEntries];
    __shared__ uint16_t lists[kWarps][kFewEntries];
    const Rows &rows = args.rows;
    unsigned lanes = 1U << args.log_lanes;
    unsigned stride = kWarp >> args.log_lanes;
    uint32_t entry = block_number(context) / args.tiles * kWarps + threadIdx.x / kWarp;
    uint32_t column = block_number(context) % args.tiles * lanes + (threadIdx.x & (lanes - 1));
    if (!begin_kernel(context, args) || !check_entries(context, args, groups) ||
        groups[entry] == kSkipped)
        return;
    uint16_t *list = lists[threadIdx.x / kWarp];
    unsigned count = list_group(groups, args.entries, entry, list);
    if (count == 0)
        return;

    bool writes = lane_number() < lanes && column < rows.cols;
    uint64_t at = groups[entry] * rows.cols + column;
    A held = writes ? load_one<A>(args.out, at) : 0;
    auto total = Partial<Op, 1>::empty();
    FirstBadIndex none;
#pragma unroll 1
    for (unsigned first = lane_number() >> args.log_lanes; first < count; first += U * stride) {
        uint64_t entries[U];
        A v[U][1];
        unsigned live = 0;
#pragma unroll
        for (int u = 0; u < U; u++) {
            live |= unsigned{first + u * stride < count} << u;
            entries[u] = list[min(first + u * stride, count - 1)];
            v[u][0] = 1;
        }
        if (rows.x)
            load_entries<Op>(rows, entries, column, live, none, v);
        auto batch = Partial<Op, 1>::empty();
#pragma unroll
        for (int u = 0; u < U; u++)
            if (live >> u & 1)
                batch.add_entry(args.params, v[u], 0);
        total.add(batch);
    }
    combine_team(total, lanes, kWarp, static_cast<Partial<Op, 1> *>(nullptr));
    if (writes)
        store_one(args.out, at, accumulated<Op>(args.params, held, total.acc[0]));
}

} // namespace

void accumulate_few(Builder &builder, const Job &job, uint32_t index_fault)
{
    FewArgs args{
        rows_of(job), snapshot(builder, job, GR_INDEX), job.values(GR_OUT), job.op_params(),
        job.out.rows, uint32_t(job.index.rows),         index_fault};
    if (job.gather.dtype)
        args.rows.gather = snapshot(builder, job, GR_GATHER);
    args.log_lanes = log2_up(min<uint64_t>(job.out.cols, kWarp));
    args.tiles = uint32_t(max<uint64_t>(1, divide_up(job.out.cols, kWarp)));
    Grid grid{divide_up(args.entries, kWarps) * args.tiles, kThreads,
              args.rows.cost(args.entries) + 2 * args.out.lookup_cost(args.entries, job.out.cols)};
    builder.begin_commit();
    with_running_operator(job.op, job.out.dtype,
                          [&](auto op) { builder.launch(few_kernel<decltype(op)>, grid, args); });
}

} // namespace gr
