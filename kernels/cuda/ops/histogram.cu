// `histogram` and `bincount`, in which each element of x is a sample.
#include "kernels/cuda/ops/counting.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "proto/job/histogram_edges.h"

#include <limits>

namespace gr {
namespace {

using namespace counting;

// Adapts bins whose find() takes one element at a time, and needs no shared memory.
template <class Bins>
struct ElementBins : Bins {
    uint64_t search_cost() const { return 0; }
    __host__ __device__ unsigned shared_bytes() const { return 0; }
    __device__ void prepare(void *) const {}

    template <unsigned kThreads, class Use>
    __device__ __forceinline__ void bin_tile(const SampleTile &tile, FirstBadIndex &bad_index,
                                             Use use) const
    {
        constexpr int V = kWidth<Bins>;
        auto within = [](int u, int j) { return (u * kThreads + threadIdx.x) * V + j; };
        auto at = [&](int u, int j) { return tile.begin + within(u, j); };
        auto has = [&](int u, int j) { return within(u, j) < tile.length; };
        typename Bins::Value v[kBatch][V];
        load(tile.x, tile.packed && tile.length % V == 0, at, has, v);
        auto use_all = [&](auto wanted) {
#pragma unroll
            for (int i = 0; i < kBatch * V; i++)
                if (wanted(i / V, i % V))
                    use(at(i / V, i % V), Bins::find(v[i / V][i % V], at(i / V, i % V), bad_index));
        };
        if (tile.length == kThreads * kBatch * V)
            use_all([](int, int) { return true; });
        else
            use_all(has);
    }
};

__device__ __noinline__ int32_t find_bin_exactly(gr_bins bins, double value)
{
    return gr_bins_find(&bins, value);
}

// The bins of a histogram. It estimates a sample's bin in the sample's own precision, and compares
// the sample with an exact edge only if it is near one.
template <class A>
struct EqualBins {
    using Value = A;
    gr_bins bins;
    A lo, scale;
    A safe; // An estimate this close to the middle of a bin is certain to be right.

    explicit EqualBins(const gr_bins &exact)
        : bins(exact), lo(A(exact.lo)), scale(A(1 / exact.step))
    {
        // Rounding the edges, `lo`, `scale` and the two operations of find() moves an estimate by
        // less than `error`.
        double reach = max(fabs(bins.lo), fabs(bins.hi));
        double error = 4 * std::numeric_limits<A>::epsilon() * (bins.count + reach / bins.step);
        bool in_range = std::isnormal(scale) && std::isnormal(A(bins.step)) &&
                        reach < std::numeric_limits<A>::max() / 4;
        safe = in_range ? A(0.5 - error) : -1;
    }

    // Returns the sample's bin, or a number beyond the last bin if it falls in none.
    __device__ uint32_t find(A value, uint64_t, FirstBadIndex &) const
    {
        A centred = fma(value - lo, scale, A(-0.5));
        A nearest;
        uint32_t bin;
        if constexpr (std::is_same_v<A, float>) {
            // Adding 1.5 * 2^23 rounds to a whole number, and leaves it in the low bits.
            constexpr float kShift = 0x1.8p23F;
            nearest = centred + kShift;
            bin = __float_as_uint(nearest) - __float_as_uint(kShift);
            nearest -= kShift;
        } else {
            nearest = rint(centred);
            bin = uint32_t(int32_t(nearest));
        }
        A off_centre = centred - nearest;
        if (fabs(off_centre) < safe)
            return bin;
        uint32_t edge = bin + (off_centre > 0);
        if (safe > A(0.25) && fabs(off_centre) <= A(0.5) && edge - 1 < uint32_t(bins.count - 1))
            return edge - (value < A(gr_bins_edge(&bins, int32_t(edge))));
        return find_bin_exactly(bins, value);
    }
};

// The bins of a bincount, in which each sample is its own bin number.
struct NumberedBins {
    using Value = int64_t;
    uint64_t count;

    __device__ uint32_t find(int64_t value, uint64_t position, FirstBadIndex &bad_index) const
    {
        return bad_index.check(value, count, position) ? uint32_t(value) : kOutside;
    }
};

} // namespace

void compile_histogram(Builder &builder, Job &job)
{
    gr_bins bins = gr_bins_of(&job);
    if (bins.single)
        count_samples(builder, job, ElementBins<EqualBins<float>>{EqualBins<float>(bins)});
    else
        count_samples(builder, job, ElementBins<EqualBins<double>>{EqualBins<double>(bins)});
}

void compile_bincount(Builder &builder, Job &job)
{
    uint32_t bin_fault = job.fault_unless_skipped(GPUREDUCE_FAULT_BIN);
    ElementBins<NumberedBins> bins{{job.out.rows}};
    if (fits_in_shared(job, bins))
        count_in_shared(builder, job, bins, bin_fault);
    else
        count_by_scatter(builder, job, job.values(GR_X), bin_fault);
}

} // namespace gr
