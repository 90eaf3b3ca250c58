// `gather`, which copies the rows of x that an index names. It moves bytes in the widest unit that
// the addresses and the size of a row allow, so one kernel serves every type.
#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

struct GatherArgs {
    Values x, index, out;
    OpParams params;
    uint64_t entries, x_rows, row_units;
    uint32_t index_fault, tiles;
    unsigned log_lanes;
};

// Returns a unit whose elements all hold the job's fill value, for the row of a bad index.
template <class Unit>
__device__ __noinline__ Unit filled(OpParams params, gpureduce_dtype dtype)
{
    Unit unit;
    auto repeat = [&](auto element) {
        constexpr unsigned kSize = min(sizeof element, sizeof unit);
#pragma unroll
        for (unsigned at = 0; at < sizeof unit; at += kSize)
            memcpy(reinterpret_cast<char *>(&unit) + at, &element, kSize);
    };
    with_pointer<double, 1>({nullptr, dtype, false}, [&](auto *typed) {
        repeat(convert<std::remove_pointer_t<decltype(typed)>>(params.fill));
    });
    return unit;
}

template <class Unit>
__global__ void __launch_bounds__(kThreads) gather_kernel(LaunchContext context, GatherArgs args)
{
    if (!begin_kernel(context, args))
        return;
    unsigned lanes = 1U << args.log_lanes;
    unsigned stride = kThreads >> args.log_lanes;
    uint64_t column = uint64_t{block_number(context) % args.tiles} * lanes + threadIdx.x % lanes;
    uint64_t first =
        uint64_t{block_number(context) / args.tiles} * stride * kBatch + threadIdx.x / lanes;
    auto at = [&](int u) { return first + u * stride; };
    auto has = [&](int u) { return at(u) < args.entries; };

    int64_t row[kBatch];
    load_each(args.index, at, has, row);
    FirstBadIndex bad_index;
    Unit v[kBatch];
    unsigned bad = 0;
#pragma unroll
    for (int u = 0; u < kBatch; u++) {
        if (has(u) && !bad_index.check(row[u], args.x_rows, at(u)))
            bad |= 1U << u;
        else if (has(u) && column < args.row_units)
            v[u] = static_cast<const Unit *>(args.x.data)[row[u] * args.row_units + column];
    }
    Unit fill = bad ? filled<Unit>(args.params, args.x.dtype) : Unit{};
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        if (has(u) && column < args.row_units)
            static_cast<Unit *>(args.out.data)[at(u) * args.row_units + column] =
                bad >> u & 1 ? fill : v[u];
    bad_index.report_as(context, args.index_fault, args.x_rows);
}

} // namespace

void compile_gather(Builder &builder, Job &job)
{
    GatherArgs args{job.values(GR_X), job.values(GR_INDEX), job.values(GR_OUT),
                    job.op_params(),  job.index.rows,       job.x.rows};
    args.index_fault = job.fault_unless_skipped(GPUREDUCE_FAULT_LOOKUP);
    if (args.index_fault)
        builder.expect_faults();
    uint64_t row_bytes = job.x.cols * gr_dtype_size(job.x.dtype);
    uint64_t cost = args.x.lookup_cost(args.entries, job.x.cols) + args.index.cost(args.entries) +
                    args.out.cost(args.entries * job.x.cols);
    with_unit(address_bits(args.x, args.out) | row_bytes, [&](auto unit) {
        args.row_units = row_bytes / sizeof unit;
        args.log_lanes = log2_up(min<uint64_t>(args.row_units, kThreads));
        uint64_t tiles = max<uint64_t>(1, divide_up(args.row_units, kThreads));
        args.tiles = uint32_t(tiles);
        uint64_t blocks = divide_up(args.entries, (kThreads >> args.log_lanes) * kBatch) * tiles;
        builder.launch(gather_kernel<decltype(unit)>, {blocks, kThreads, cost}, args);
    });
}

} // namespace gr
