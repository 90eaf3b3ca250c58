// `gather` and `copy`, which move bytes in the widest unit that addresses and sizes allow.
#include "kernels/cuda/core/builder.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

// Calls `use` with the widest type whose size divides `bits`.
template <class Use>
void with_unit(uint64_t bits, Use use)
{
    if (bits % 16 == 0)
        use(uint4{});
    else if (bits % 8 == 0)
        use(uint64_t{});
    else if (bits % 4 == 0)
        use(uint32_t{});
    else
        use(uint16_t{});
}

uint64_t address_bits(const Values &a, const Values &b)
{
    return reinterpret_cast<uintptr_t>(a.data) | reinterpret_cast<uintptr_t>(b.data);
}

struct CopyArgs {
    char *to;
    const char *from;
    uint64_t bytes;
};

template <class Unit>
__global__ void __launch_bounds__(kThreads) copy_kernel(LaunchContext context, CopyArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint64_t units = args.bytes / sizeof(Unit);
    uint64_t first = uint64_t{block_number(context)} * kThreads * kBatch + threadIdx.x;
    Unit v[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        if (first + u * kThreads < units)
            v[u] = reinterpret_cast<const Unit *>(args.from)[first + u * kThreads];
    if (first < args.bytes % sizeof(Unit))
        args.to[units * sizeof(Unit) + first] = args.from[units * sizeof(Unit) + first];
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        if (first + u * kThreads < units)
            reinterpret_cast<Unit *>(args.to)[first + u * kThreads] = v[u];
}

struct GatherArgs {
    Values x, index, out;
    OpParams params;
    uint64_t entries, x_rows, row_units;
    uint32_t index_fault, tiles;
    unsigned log_lanes;
};

// A unit full of `fill`.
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

void copy(Builder &builder, const Values &to, const Values &from, uint64_t count)
{
    uint64_t bytes = count * gr_dtype_size(from.dtype);
    with_unit(address_bits(to, from), [&](auto unit) {
        builder.launch(copy_kernel<decltype(unit)>,
                       {divide_up(bytes, sizeof unit * kThreads * kBatch), kThreads,
                        to.cost(count) + from.cost(count)},
                       {static_cast<char *>(to.data), static_cast<const char *>(from.data), bytes});
    });
}

void compile_copy(Builder &builder, const Job &job)
{
    Values x = job.values(GR_X);
    copy(builder, job.values(GR_OUT), x, gr_array_elements(&job.x));
    if (job.has(GPUREDUCE_RESET)) {
        builder.begin_commit();
        builder.clear(x.data, gr_array_bytes(&job.x), x.on_host);
    }
}

void compile_gather(Builder &builder, const Job &job)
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
