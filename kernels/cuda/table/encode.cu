// Rows of the right type are left where they are. Any others are converted or quantised into
// scratch memory, by the rules of proto/job/quantise.h.
#include "kernels/cuda/table/encode.cuh"

#include "proto/job/quantise.h"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

struct ConvertArgs {
    Values from, to;
    uint64_t count;
};

// An f64 holds every float exactly, so going by way of one rounds only once.
__global__ void __launch_bounds__(kThreads) convert_kernel(LaunchContext context, ConvertArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint64_t first = uint64_t{block_number(context)} * kThreads * kBatch + threadIdx.x;
    auto at = [&](int u, int) { return first + u * kThreads; };
    auto has = [&](int u, int) { return at(u, 0) < args.count; };
    double v[kBatch][1];
    load(args.from, true, at, has, v);
    store(args.to, true, at, has, v);
}

// Quantised rows, one for each entry. They have any alignment, so they are accessed as bytes.
struct QuantisedRows : Ids {
    Values rows;
    uint64_t code_bytes, row_bytes;

    __device__ uint8_t *row(uint32_t entry) const
    {
        return static_cast<uint8_t *>(rows.data) + entry * row_bytes;
    }

    __device__ void check(const LaunchContext &context, uint32_t entry, gr_scaling scaling) const
    {
        if (!gr_scaling_is_finite(scaling) && is_valid(id_of(entry)))
            report(context, GPUREDUCE_FAULT_UNQUANTISABLE, entry, 0, 0);
    }
};

QuantisedRows quantised_rows(const Ids &ids, const Values &rows, uint64_t cols)
{
    uint64_t row_bytes = gr_row_bytes(rows.dtype, cols);
    return {ids, rows, row_bytes - gr_row_bytes(rows.dtype, 0), row_bytes};
}

struct CheckScalings {
    static __device__ void run(const LaunchContext &context, const QuantisedRows &args,
                               uint32_t entry)
    {
        uint64_t word = 0;
        for (uint64_t at = args.row_bytes; at-- > args.code_bytes;)
            word = word << 8 | args.row(entry)[at];
        args.check(context, entry, gr_unpack_scaling(args.rows.dtype, word));
    }
};

struct QuantiseArgs {
    QuantisedRows to;
    Values x;
    uint32_t cols;
};

// A warp quantises a row. It reads the row twice, and its codes are in range even if the row has
// changed in between.
__global__ void __launch_bounds__(kThreads)
    quantise_kernel(LaunchContext context, const __grid_constant__ QuantiseArgs args)
{
    const QuantisedRows &to = args.to;
    auto entry = uint32_t(thread_number(context) / kWarp);
    if (!begin_kernel(context, args) || entry >= to.entries)
        return;
    gpureduce_dtype dtype = to.rows.dtype;
    uint8_t *row = to.row(entry);
    auto value = [&](uint32_t column) {
        uint64_t at = uint64_t{entry} * args.cols + column;
        return args.x.dtype == GPUREDUCE_F64 ? float(load_one<double>(args.x, at))
                                             : load_one<float>(args.x, at);
    };

    int32_t least = INT32_MAX;
    int32_t greatest = INT32_MIN;
    for (uint32_t column = lane_number(); column < args.cols; column += kWarp) {
        int32_t rank = gr_rank_of(value(column));
        least = min(least, rank);
        greatest = max(greatest, rank);
    }
    least = shuffle_from(warp_inclusive_scan(least, min<int32_t>), kWarp - 1);
    greatest = shuffle_from(warp_inclusive_scan(greatest, max<int32_t>), kWarp - 1);
    gr_quantiser quantiser = gr_quantiser_of(dtype, least, greatest);

    auto code = [&](uint32_t column) { return gr_code_of(quantiser, value(column)); };
    for (uint32_t at = lane_number(); at < to.code_bytes; at += kWarp)
        row[at] = dtype == GPUREDUCE_INT8 ? code(at) : code(2 * at) | code(2 * at + 1) << 4;
    if (uint64_t at = to.code_bytes + lane_number(); at < to.row_bytes)
        row[at] = uint8_t(gr_pack_scaling(dtype, quantiser.scaling) >> 8 * lane_number());
    if (lane_number() == 0)
        to.check(context, entry, quantiser.scaling);
}

Values quantise(Builder &builder, Job &job, const Ids &ids)
{
    stage_if_on_host(builder, job, GR_X);
    uint64_t bytes = ids.entries * gr_row_bytes(job.out.dtype, job.out.cols);
    Values rows = builder.scratch_values(job.out.dtype, bytes);
    Values x = job.values(GR_X);
    // A warp takes as long over a narrow row as over one that gives work to all its lanes.
    uint64_t cost = 2 * x.cost(ids.entries * max<uint64_t>(job.x.cols, kWarp)) + bytes;
    builder.launch(quantise_kernel, {divide_up(ids.entries, kThreads / kWarp), kThreads, cost},
                   {quantised_rows(ids, rows, job.x.cols), x, uint32_t(job.x.cols)});
    return rows;
}

} // namespace

void convert_x(Builder &builder, Job &job, gpureduce_dtype dtype)
{
    Values x = job.values(GR_X);
    if (x.dtype == dtype)
        return;
    uint64_t count = gr_array_elements(&job.x);
    Values converted = builder.scratch_values(dtype, count);
    builder.launch(
        convert_kernel,
        {divide_up(count, kThreads * kBatch), kThreads, x.cost(count) + converted.cost(count)},
        {x, converted, count});
    substitute(job, GR_X, converted);
}

Values encode_rows(Builder &builder, Job &job, const Ids &ids)
{
    if (!gr_dtype_is_quantised(job.out.dtype)) {
        convert_x(builder, job, job.out.dtype);
        return job.values(GR_X);
    }
    if (!gr_dtype_is_quantised(job.x.dtype))
        return quantise(builder, job, ids);
    // The bytes that are checked must be the bytes that are stored.
    Values rows = snapshot(builder, job, GR_X);
    run_passes<CheckScalings>(builder, quantised_rows(ids, rows, job.x.cols));
    return rows;
}

} // namespace gr
