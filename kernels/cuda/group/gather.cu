// Rows move in the widest unit that the addresses and the size of a row allow, so one kernel serves
// every type.
#include "kernels/cuda/group/gather.cuh"

#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/group/element_index.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

struct GatherArgs {
    Values x, index, out;
    OpParams params;
    uint64_t entries, x_rows, row_units;
    uint32_t index_fault, tiles;
    unsigned lanes; // The number of threads across a row.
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

// A thread moves kColumns units of each of kBatch rows. The units are `lanes` apart.
template <class Unit, int kColumns>
__global__ void __launch_bounds__(kThreads, blocks_per_sm(kThreads, kColumns == 1 ? 6 : 5))
    gather_kernel(LaunchContext context, GatherArgs args)
{
    if (!begin_kernel(context, args))
        return;
    unsigned lanes = args.lanes;
    unsigned stride = kThreads / lanes;
    uint64_t column =
        uint64_t{block_number(context) % args.tiles} * lanes * kColumns + threadIdx.x % lanes;
    uint64_t first =
        uint64_t{block_number(context) / args.tiles} * stride * kBatch + threadIdx.x / lanes;
    auto at = [&](int u) { return first + u * stride; };
    auto has = [&](int u) { return at(u) < args.entries && threadIdx.x < stride * lanes; };
    auto in_row = [&](int j) { return column + j * lanes < args.row_units; };

    int64_t row[kBatch];
    load_each(args.index, at, has, row);
    FirstBadIndex bad_index;
    Unit v[kBatch][kColumns];
    unsigned bad = 0;
#pragma unroll
    for (int u = 0; u < kBatch; u++) {
        bool is_good = has(u) && bad_index.check(row[u], args.x_rows, at(u));
        bad |= unsigned{has(u) && !is_good} << u;
        const Unit *from =
            static_cast<const Unit *>(args.x.data) + row[u] * args.row_units + column;
#pragma unroll
        for (int j = 0; j < kColumns; j++)
            if (is_good && in_row(j))
                v[u][j] = from[j * lanes];
    }
    Unit fill = bad ? filled<Unit>(args.params, args.x.dtype) : Unit{};
#pragma unroll
    for (int u = 0; u < kBatch; u++) {
        Unit *to = static_cast<Unit *>(args.out.data) + at(u) * args.row_units + column;
#pragma unroll
        for (int j = 0; j < kColumns; j++)
            if (has(u) && in_row(j))
                to[j * lanes] = bad >> u & 1 ? fill : v[u][j];
    }
    bad_index.report_as(context, args.index_fault, args.x_rows);
}

template <class Unit, int kColumns>
void launch_gather(Builder &builder, GatherArgs args, uint64_t cost)
{
    uint64_t threads = max<uint64_t>(1, divide_up(args.row_units, kColumns));
    uint64_t tiles = divide_up(threads, kThreads);
    args.tiles = uint32_t(tiles);
    args.lanes = unsigned(divide_up(threads, tiles));
    uint64_t blocks = divide_up(args.entries, kThreads / args.lanes * kBatch) * tiles;
    builder.launch(gather_kernel<Unit, kColumns>, {blocks, kThreads, cost}, args);
}

void gather_rows(Builder &builder, const Job &job, uint32_t index_fault)
{
    GatherArgs args{job.values(GR_X), job.values(GR_INDEX), job.values(GR_OUT),
                    job.op_params(),  job.index.rows,       job.x.rows};
    args.index_fault = index_fault;
    uint64_t row_bytes = job.x.cols * gr_dtype_size(job.x.dtype);
    uint64_t cost = args.x.lookup_cost(args.entries, job.x.cols) + args.index.cost(args.entries) +
                    args.out.cost(args.entries * job.x.cols);
    with_unit<uint16_t>(address_bits(args.x, args.out) | row_bytes, [&](auto unit) {
        args.row_units = row_bytes / sizeof unit;
        // A thread takes several small units, so as to have enough bytes in flight.
        constexpr int kColumns = min<int>(4, 16 / sizeof unit);
        if (row_bytes >= 4 * kSector)
            launch_gather<decltype(unit), kColumns>(builder, args, cost);
        else
            launch_gather<decltype(unit), 1>(builder, args, cost);
    });
}

struct ElementArgs {
    ElementIndex index;
    Values x, out;
    OpParams params;
};

template <class Unit>
__global__ void __launch_bounds__(ElementIndex::kThreads)
    element_kernel(LaunchContext context, ElementArgs args)
{
    constexpr int kItems = ElementIndex::kItems;
    if (!begin_kernel(context, args))
        return;
    uint64_t source[kItems];
    args.index.find_targets(context, source);
    Unit v[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++)
        v[u] = load_if<Unit, 1>(source[u] != kNoTarget,
                                static_cast<const Unit *>(args.x.data) + source[u])
                   .at[0];
#pragma unroll
    for (int u = 0; u < kItems; u++)
        if (uint64_t at = ElementIndex::at(context, u); at < args.index.elements)
            static_cast<Unit *>(args.out.data)[at] =
                source[u] == kNoTarget ? filled<Unit>(args.params, args.x.dtype) : v[u];
}

void gather_elements(Builder &builder, const Job &job, uint32_t index_fault)
{
    ElementArgs args{ElementIndex::of(job, job.x.rows, index_fault), job.values(GR_X),
                     job.values(GR_OUT), job.op_params()};
    uint64_t count = args.index.elements;
    unsigned size = gr_dtype_size(job.x.dtype);
    builder.launch(size == 2   ? element_kernel<uint16_t>
                   : size == 4 ? element_kernel<uint32_t>
                               : element_kernel<uint64_t>,
                   args.index.grid(args.x.lookup_cost(count, 1) + args.out.cost(count)), args);
}

} // namespace

void gather(Builder &builder, const Job &job, uint32_t index_fault)
{
    if (index_fault)
        builder.expect_faults();
    (job.has(GPUREDUCE_ELEMENTWISE) ? gather_elements : gather_rows)(builder, job, index_fault);
}

} // namespace gr
