// `histogramdd`. The edges of all columns are first copied into one list and checked there. The
// samples are then counted as those of any histogram are, in a grid of bins that searches the list.
#include "kernels/cuda/core/entry_passes.cuh"
#include "kernels/cuda/ops/counting.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

using namespace counting;

// The edges of column c are those from starts[c] up to starts[c + 1].
struct EdgeList {
    double *edges;
    uint32_t starts[GR_MAX_GRID_COLUMNS + 1];
    unsigned columns;

    __host__ __device__ uint32_t length() const { return starts[columns]; }

    __device__ unsigned column_of(uint32_t edge) const
    {
        unsigned column = 0;
        while (edge >= starts[column + 1])
            column++;
        return column;
    }
};

// ---- Checking the edges ----

struct CheckArgs {
    EdgeList list;
    const double *sources[GR_MAX_GRID_COLUMNS];
    uint32_t *first_bad;
    uint32_t entries;
};

struct CopyEdges {
    static __device__ void run(const LaunchContext &context, const CheckArgs &args, uint32_t edge)
    {
        unsigned column = args.list.column_of(edge);
        args.list.edges[edge] = args.sources[column][edge - args.list.starts[column]];
        if (edge == 0) {
            *args.first_bad = UINT32_MAX;
            seal_fault(context);
        }
    }
};

struct FindBadEdge {
    static __device__ void run(const LaunchContext &, const CheckArgs &args, uint32_t edge)
    {
        const EdgeList &list = args.list;
        if (edge != list.starts[list.column_of(edge)] && !(list.edges[edge] > list.edges[edge - 1]))
            atomicMin(args.first_bad, edge);
    }
};

// No sample lies above an edge that is NaN, so a job that has failed counts none.
struct ReportBadEdge {
    static __device__ void run(const LaunchContext &context, const CheckArgs &args, uint32_t edge)
    {
        if (edge != *args.first_bad)
            return;
        unsigned column = args.list.column_of(edge);
        report(context, GPUREDUCE_FAULT_EDGE_ORDER, edge - args.list.starts[column], 0, column);
        args.list.edges[0] = NAN;
    }
};

EdgeList checked_edges(Builder &builder, const Job &job)
{
    CheckArgs args{};
    EdgeList &list = args.list;
    list.columns = unsigned(job.x.cols);
    for (unsigned column = 0; column < list.columns; column++) {
        const gpureduce_array &edges = job.inputs[column].array;
        args.sources[column] = static_cast<const double *>(edges.data);
        list.starts[column + 1] = list.starts[column] + uint32_t(edges.rows);
    }
    list.edges = builder.scratch<double>(list.length());
    args.first_bad = builder.scratch<uint32_t>(1);
    args.entries = list.length();
    run_passes<CopyEdges, FindBadEdge, ReportBadEdge>(builder, args);
    return list;
}

// ---- Finding bins ----

// Finds the bins of a batch of values among one column's edges, or kOutside. It first tries the bin
// that evenly spaced edges would give. If that misses for any value, all are searched for together,
// which keeps several loads in flight.
template <int U>
__device__ __forceinline__ void find_in_column(const double *edges, uint32_t count, double scale,
                                               const double (&values)[U], uint32_t (&bins)[U])
{
    double lo = edges[0];
    double hi = edges[count];
    auto is_inside = [&](double value) { return value >= lo && value <= hi; };
    bool missed = false;
#pragma unroll
    for (int u = 0; u < U; u++) {
        bins[u] = min(__double2uint_rz((values[u] - lo) * scale), count - 1);
        missed |= is_inside(values[u]) &
                  ((values[u] < edges[bins[u]]) | (values[u] >= edges[bins[u] + 1]));
    }
    if (missed) {
#pragma unroll
        for (uint32_t &bin : bins)
            bin = 0;
        for (uint32_t range = count, step; range > 1; range -= step) {
            // Long steps are odd, or the lanes' probes could all lie in one bank of shared memory.
            step = range > kWarp ? (range / 2 - 1) | 1 : range / 2;
#pragma unroll
            for (int u = 0; u < U; u++)
                bins[u] += edges[bins[u] + step] <= values[u] ? step : 0;
        }
    }
#pragma unroll
    for (int u = 0; u < U; u++)
        bins[u] = is_inside(values[u]) ? bins[u] : kOutside;
}

struct GridBins {
    using Value = double;
    EdgeList list;

    // The edges are kept in shared memory if there are few enough.
    __host__ __device__ unsigned shared_bytes() const
    {
        return list.length() <= kMaxBinsBytes / sizeof(double) ? list.length() * sizeof(double) : 0;
    }

    // Each step of a search reads a sector, unless the edges are in shared memory.
    uint64_t search_cost() const
    {
        constexpr uint64_t kSharedStepCost = 2;
        uint64_t steps = 0;
        for (unsigned column = 0; column < list.columns; column++)
            steps += log2_up(list.starts[column + 1] - list.starts[column]);
        return steps * (shared_bytes() ? kSharedStepCost : kSector);
    }

    __device__ void prepare(void *shared) const
    {
        for (unsigned edge = threadIdx.x; edge < shared_bytes() / sizeof(double);
             edge += blockDim.x)
            static_cast<double *>(shared)[edge] = list.edges[edge];
    }

    template <unsigned kThreads, class Use>
    __device__ __forceinline__ void bin_tile(const SampleTile &tile, FirstBadIndex &, Use use) const
    {
        constexpr int U = kBatch * kWidth<GridBins>;
        auto within = [](int u) { return u * kThreads + threadIdx.x; };
        auto has = [&](int u) { return within(u) < tile.length; };
        const double *all = shared_bytes() ? static_cast<const double *>(tile.shared) : list.edges;
        uint32_t cells[U] = {};
#pragma unroll 1
        for (unsigned column = 0; column < list.columns; column++) {
            auto at = [&](int u) { return (tile.begin + within(u)) * list.columns + column; };
            double values[U];
            load_each(tile.x, at, has, values);
            const double *edges = all + list.starts[column];
            uint32_t count = list.starts[column + 1] - list.starts[column] - 1;
            uint32_t bins[U];
            find_in_column(edges, count, count / (edges[count] - edges[0]), values, bins);
#pragma unroll
            for (int u = 0; u < U; u++)
                cells[u] =
                    max(cells[u], bins[u]) == kOutside ? kOutside : cells[u] * count + bins[u];
        }
#pragma unroll
        for (int u = 0; u < U; u++)
            if (has(u))
                use(tile.begin + within(u), cells[u]);
    }
};

} // namespace

void compile_histogramdd(Builder &builder, Job &job)
{
    count_samples(builder, job, GridBins{checked_edges(builder, job)});
}

} // namespace gr
