// The softmax of lines, which are rows or columns, in one pass over memory.
//
// A block copies a band of whole lines into a tile. A team of threads goes over a line three times
// there: for its maximum, for its sum, and to overwrite it with the results. The size of a team
// follows from the length and type alone, so a line gives the same bits wherever it lies in a tile.
#include "kernels/cuda/ops/softmax_tiles.cuh"

#include "kernels/cuda/core/knob.cuh"

namespace gr {
namespace {

// tuning
// The usual size of a block, and the narrowest band of columns that is read at full speed (H100).
constexpr unsigned kUsualThreads = 256, kMinBandBytes = 128;
// A thread takes about this many whole chunks of a line, or this many single elements (H100).
constexpr unsigned kChunksEach = 4, kElementsEach = 16;

struct Layout {
    bool per_row;
    unsigned length, band; // The elements in a line, and the lines in a tile.
    unsigned pitch, log_team, threads;

    unsigned tile_bytes() const { return gr::tile_bytes(per_row ? band : length, pitch); }
};

struct TileArgs {
    Matrix x, out;
    Layout layout;
    SoftmaxForm form;
    bool streams;
};

// A thread's share of a line, as a run of packs of V elements.
template <class T, int V>
struct Share {
    using A = std::conditional_t<std::is_same_v<T, double>, double, float>;

    StridedRun run;
    bool is_aligned;

    template <class Use>
    __device__ __forceinline__ void each_value(Use use) const
    {
        visit<false>([&](T value) { use(convert<A>(value)); });
    }

    template <class Function>
    __device__ __forceinline__ void transform(Function function) const
    {
        visit<true>([&](T &value) { value = convert<T>(function(convert<A>(value))); });
    }

private:
    using Unit = std::conditional_t<V == 1, T, uint4>;
    static constexpr int kBatch = V == 1 ? 4 : 2;

    // Calls `use` with each element in order, and keeps its changes if `kWrites` is set.
    template <bool kWrites, class Use>
    __device__ __forceinline__ void visit(Use use) const
    {
        int i = 0;
        if (V == 1 || is_aligned) {
#pragma unroll 1
            for (; i + kBatch <= run.count; i += kBatch)
                visit_batch<kWrites, kBatch>(i, use);
#pragma unroll 1
            for (; i < run.count; i++)
                visit_batch<kWrites, 1>(i, use);
        } else if constexpr (V > 1) {
#pragma unroll 1
            for (; i < run.count; i++)
#pragma unroll
                for (int j = 0; j < V; j++)
                    use(reinterpret_cast<T *>(run.address(i))[j]);
        }
    }

    // The compiler cannot move a load ahead of a store, so all of a batch is loaded first.
    template <bool kWrites, int kPacks, class Use>
    __device__ __forceinline__ void visit_batch(int first, Use use) const
    {
        TypedRun<Unit> units{run};
        Pack<T, V> packs[kPacks];
#pragma unroll
        for (int u = 0; u < kPacks; u++)
            packs[u] = same_bits<Pack<T, V>>(Unit(units[first + u]));
#pragma unroll
        for (int u = 0; u < kPacks; u++) {
#pragma unroll
            for (T &value : packs[u].at)
                use(value);
            if (kWrites)
                units[first + u] = same_bits<Unit>(packs[u]);
        }
    }
};

// The whole block calls this.
template <class T, int V>
__device__ __forceinline__ void normalise_line(const Share<T, V> &share, unsigned team,
                                               SoftmaxForm form)
{
    using A = typename Share<T, V>::A;
    ExpSum<A> total;
    share.each_value([&](A value) { total.maximum = larger(total.maximum, value); });
    total.maximum = team_maximum(total.maximum, team);
    share.each_value([&](A value) { total.sum += decay(value - total.maximum); });
    total.sum = team_sum(total.sum, team);
    Normaliser<A>(total, form).with_function([&](auto result) { share.transform(result); });
}

template <class T, int V>
__global__ void __launch_bounds__(kMaxSoftmaxTeam,
                                  blocks_per_sm(kMaxSoftmaxTeam, sizeof(T) == 8 ? 2 : 3))
    softmax_tile_kernel(LaunchContext context, const __grid_constant__ TileArgs args)
{
    extern __shared__ uint4 shared[];
    const Layout &layout = args.layout;
    bool per_row = layout.per_row;
    uint64_t first = uint64_t{block_number(context)} * layout.band;
    auto lines =
        unsigned(min<uint64_t>(layout.band, (per_row ? args.x.rows : args.x.cols) - first));
    Box box = per_row ? Box{first, 0, lines, layout.length} : Box{0, first, layout.length, lines};
    if (!begin_kernel(context, args))
        return;
    Tile tile = request_tile(args.x, box, reinterpret_cast<char *>(shared), layout.pitch);

    unsigned team = 1U << layout.log_team;
    unsigned lane = threadIdx.x & (team - 1);
    unsigned line_step = per_row ? layout.pitch : sizeof(T);
    unsigned pack_step = per_row ? V * sizeof(T) : layout.pitch;
    auto count = int((layout.length / V + team - 1 - lane) >> layout.log_team);
    await_tile();

#pragma unroll 1
    for (unsigned done = 0; done < lines; done += blockDim.x >> layout.log_team) {
        unsigned line = done + (threadIdx.x >> layout.log_team);
        StridedRun run{tile.data + line * line_step + lane * pack_step, int(pack_step * team),
                       line < lines ? count : 0};
        normalise_line<T, V>({run, misalignment(args.x.values.data) == 0}, team, args.form);
    }
    __syncthreads();
    store_tile(args.out, box, tile, args.streams);
}

bool has_whole_chunks(const Matrix &x, bool per_row)
{
    return per_row && x.row_bytes() % kChunk == 0;
}

unsigned log_team_for(const Matrix &x, bool per_row, uint64_t length)
{
    bool in_chunks = has_whole_chunks(x, per_row);
    uint64_t packs = in_chunks ? length * x.size / kChunk : length;
    uint64_t each = in_chunks ? knob("TILE_CHUNKS", kChunksEach)
                              : knob("TILE_ELEMENTS", kElementsEach) / (x.size == 8 ? 2 : 1);
    // With few lanes to a row, the rows of a warp would meet in the banks of shared memory.
    if (in_chunks && packs <= 2 * each)
        each /= 2;
    // A team that is larger than a warp has barriers to repay.
    unsigned log_team = log2_up(divide_up(packs, each));
    return min(log_team - (log_team > log2_up(kWarp)), log2_up(kMaxSoftmaxTeam));
}

Layout choose_layout(const Matrix &x, bool per_row, unsigned length)
{
    Layout layout{per_row, length};
    layout.log_team = log_team_for(x, per_row, length);
    layout.threads = max(unsigned(knob("TILE_THREADS", kUsualThreads)), 1U << layout.log_team);
    uint64_t bytes =
        min(max(x.rows * x.row_bytes() / tuning::kFoldMinTiles, tuning::kFoldMinTileBytes),
            knob("TILE_BYTES", tuning::kFoldMaxTileBytes));
    unsigned teams = layout.threads >> layout.log_team;
    unsigned band = max(1U, unsigned(bytes / (teams * length * x.size))) * teams;
    layout.band = per_row ? unsigned(min<uint64_t>(band, x.rows))
                          : band_width(x, max(band * x.size / kSector * kSector,
                                              unsigned(knob("TILE_BAND", kMinBandBytes))) /
                                              x.size);
    layout.pitch = least_pitch(x, per_row ? length : layout.band);
    return layout;
}

// The most shared memory that a tile may take. Where a card has less, the job takes another way, so
// only a job whose bits may differ and whose scratch memory would not grow gets more than the
// least.
unsigned max_tile_bytes(const Builder &builder, const Job &job, const Matrix &x, bool per_row)
{
    bool may_be_large = has_large_shared(builder.card()) && !job.has(GPUREDUCE_DETERMINISTIC) &&
                        per_row && x.rows >= tuning::kSoftmaxEnoughGroups;
    return may_be_large ? GR_CUDA_MAX_SHARED : GR_CUDA_DEFAULT_SHARED - GR_CUDA_STATIC_SHARED;
}

template <class T>
auto kernel_for(bool in_chunks)
{
    return in_chunks ? softmax_tile_kernel<T, kChunk / sizeof(T)> : softmax_tile_kernel<T, 1>;
}

} // namespace

bool softmax_tiles(Builder &builder, const Job &job, const Matrix &x, bool per_row,
                   SoftmaxForm form)
{
    gpureduce_dtype dtype = x.values.dtype;
    uint64_t length = per_row ? x.cols : x.rows;
    uint64_t max_bytes = knob("TILE_MAX", max_tile_bytes(builder, job, x, per_row));
    if (gr_dtype_is_integer(dtype) || length * x.size > max_bytes)
        return false;
    Layout layout = choose_layout(x, per_row, unsigned(length));
    if (layout.tile_bytes() > max_bytes)
        return false;

    Matrix out = matrix_of(job.values(GR_OUT), x.rows, x.cols);
    bool in_chunks = has_whole_chunks(x, per_row);
    builder.launch(dtype == GPUREDUCE_F64   ? kernel_for<double>(in_chunks)
                   : dtype == GPUREDUCE_F32 ? kernel_for<float>(in_chunks)
                   : dtype == GPUREDUCE_F16 ? kernel_for<__half>(in_chunks)
                                            : kernel_for<__nv_bfloat16>(in_chunks),
                   {divide_up(per_row ? x.rows : x.cols, layout.band), layout.threads,
                    x.cost() + out.cost(), layout.tile_bytes()},
                   {x, out, layout, form,
                    out.rows * out.row_bytes() > tuning::cached_bytes(kReferenceCard) &&
                        knob("TILE_STREAMS", 1)});
    return true;
}

} // namespace gr
