// Scans down the columns of a matrix, by reduce-then-scan. Each thread totals one column of a band
// of rows. The totals form a shorter matrix, which is scanned in the same way. Each band is then
// scanned, starting from the total of the bands before it.
#include "kernels/cuda/ops/scan_columns.cuh"

namespace gr {
namespace {

// Bands are short to bound rounding errors: each level adds two bands' worth to a chain of
// additions.
constexpr unsigned kThreads = 256, kBand = 32;
constexpr int kBatch = 8;

struct BandArgs {
    ScanArgs scan;
    uint64_t cols, bands;
    Values totals;       // One row for each band. It is absent if there is only one band.
    uint8_t *band_heads; // For each band, whether a run begins in it.
    bool totalling;      // Whether this pass writes `totals`, or reads them and writes the output.
};

template <class Op>
__global__ void __launch_bounds__(kThreads) band_kernel(LaunchContext context, BandArgs args)
{
    using A = typename Op::Value;
    const ScanArgs &scan = args.scan;
    uint64_t band = thread_number(context) / args.cols;
    uint64_t column = thread_number(context) % args.cols;
    if (!begin_kernel(context, args) || band >= args.bands)
        return;

    A acc = Op::identity();
    if (!args.totalling && band)
        acc = Op::lift(scan.params, load_one<A>(args.totals, (band - 1) * args.cols + column), 0);
    bool restarts = false;
    uint64_t end = min(scan.count, (band + 1) * kBand);
    for (uint64_t first = band * kBand; first < end; first += kBatch) {
        auto has = [&](int u, int) { return first + u < end; };
        auto at = [&](int u, int) {
            return (scan.reverse ? scan.count - 1 - first - u : first + u) * args.cols + column;
        };
        A v[kBatch][1];
        load(scan.x, true, at, has, v);
#pragma unroll
        for (int u = 0; u < kBatch; u++) {
            if (!has(u, 0))
                continue;
            if (scan.heads && scan.heads[first + u]) {
                acc = Op::identity();
                restarts = true;
            }
            A next = Op::combine(acc, Op::lift(scan.params, v[u][0], 0));
            v[u][0] = Op::value_of(scan.params, scan.exclusive ? acc : next);
            acc = next;
        }
        if (!args.totalling)
            store(scan.out, true, at, has, v);
    }
    if (args.totalling) {
        store_one(args.totals, band * args.cols + column, Op::value_of(scan.params, acc));
        if (column == 0)
            args.band_heads[band] = restarts;
    }
}

} // namespace

void scan_columns(Builder &builder, const ScanArgs &scan, uint64_t cols)
{
    with_running_operator(scan.params.op, scan.x.dtype, [&](auto op) {
        using Op = decltype(op);
        BandArgs args{scan, cols, divide_up(scan.count, kBand)};
        Grid grid{divide_up(args.bands * cols, kThreads), kThreads, scan.x.cost(scan.count * cols)};
        if (args.bands > 1) {
            args.totals = builder.scratch_values(kDtypeOf<typename Op::Value>, args.bands * cols);
            args.band_heads = builder.scratch<uint8_t>(args.bands);
            args.totalling = true;
            builder.launch(band_kernel<Op>, grid, args);
            scan_columns(builder,
                         {args.totals, args.totals, scan.params, args.bands, 0, 0, args.band_heads},
                         cols);
            args.totalling = false;
        }
        grid.cost += scan.out.cost(scan.count * cols);
        builder.launch(band_kernel<Op>, grid, args);
    });
}

} // namespace gr
