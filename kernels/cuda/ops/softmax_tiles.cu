// The softmax of lines, which are rows, columns or contiguous groups, in one pass over memory.
//
// A block copies a band of whole lines into a tile. A team of threads goes over a line three times
// there: for its maximum, for its sum, and to overwrite it with the results. The size of a team
// follows from the length and type alone, so a row gives the same bits wherever it lies in a tile.
#include "kernels/cuda/ops/softmax_tiles.cuh"

#include "kernels/cuda/core/floats.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/ops/softmax_math.cuh"

namespace gr {

extern __shared__ uint4 shared_memory[]; // of both kernels

namespace {

// The usual size of a block, and the narrowest band of columns that is read at full speed (H100).
constexpr unsigned kUsualThreads = 256, kMinBandBytes = 128;
// A thread takes about this many bytes of a line (H100).
constexpr unsigned kShareBytes = 64;

// A thread reads up to kBoundsEach offsets of a tile. It sums up to kMaxShare values of a group in
// a row, which bounds its rounding error and how long the others wait for it.
constexpr unsigned kBoundsEach = 8, kMaxShare = 128;

// A thread's share of a line, as a run of packs of V elements.
template <class T, int V>
struct Share {
    using A = ArithmeticOf<T>;

    StridedRun run;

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
#pragma unroll 1
        for (; i + kBatch <= run.count; i += kBatch)
            visit_batch<kWrites, kBatch>(i, use);
#pragma unroll 1
        for (; i < run.count; i++)
            visit_batch<kWrites, 1>(i, use);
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
    using A = ArithmeticOf<T>;
    ExpSum<A> total;
    share.each_value([&](A value) { total.maximum = larger(total.maximum, value); });
    total.maximum = team_maximum(total.maximum, team);

    // The exponentials of doubles are too costly to take twice, and lose nothing in the tile.
    bool keeps_powers = std::is_same_v<T, double> && !form.is_log;
    auto add_power = [&](A value) {
        A power = decay(value - total.maximum);
        total.sum += power;
        return power;
    };
    if (keeps_powers)
        share.transform(add_power);
    else
        share.each_value(add_power);
    total.sum = team_sum(total.sum, team);

    Normaliser<A> normaliser(total, form);
    if (keeps_powers)
        share.transform([&](A power) { return power * normaliser.divisor; });
    else
        normaliser.with_function([&](auto result) { share.transform(result); });
}

// The same for a line of at most N elements, on which loops would spend most of the time.
template <class T, int N>
__device__ __forceinline__ void normalise_tiny(const TypedRun<T> &line, SoftmaxForm form)
{
    using A = ArithmeticOf<T>;
    A values[N][1];
#pragma unroll
    for (int i = 0; i < N; i++)
        values[i][0] = i < line.count ? convert<A>(line[i]) : 0;
    normalise_held(values, line.count, form);
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i < line.count)
            line[i] = convert<T>(values[i][0]);
}

// What the two kernels have in common.
struct TileArgs {
    Matrix x, out;
    SoftmaxForm form;
    unsigned band; // The number of lines in a tile.
    unsigned log_team;
    bool has_whole_chunks; // Every line is a whole number of chunks, or for groups, may be.
    bool streams;
};

// Normalises a tile's lines in packs of V elements. `line_of(data, i)` is the run of the
// elements of line i, in a tile that begins at `data`.
template <class T, int V, class LineOf>
__device__ __forceinline__ void normalise_lines(const TileArgs &args, char *data, unsigned lines,
                                                LineOf line_of)
{
    unsigned team = 1U << args.log_team;
    unsigned lane = threadIdx.x & (team - 1);
#pragma unroll 1
    for (unsigned done = 0; done < lines; done += blockDim.x >> args.log_team) {
        unsigned own = done + (threadIdx.x >> args.log_team);
        StridedRun line = line_of(data, min(own, lines - 1));
        unsigned packs = own < lines ? unsigned(line.count) / V : 0;
        StridedRun run{line.address(int(lane * V)), line.step * int(team * V),
                       int((packs + team - 1 - lane) >> args.log_team)};
        bool is_alone = V == 1 && team == 1;
        if (is_alone && __all_sync(kAllLanes, run.count == 2))
            normalise_tiny<T, 2>({{run.first, run.step, 2}}, args.form);
        else if (is_alone && __all_sync(kAllLanes, run.count <= 3))
            normalise_tiny<T, 3>({run}, args.form);
        else
            normalise_line<T, V>({run}, team, args.form);
    }
}

// Moves a tile that has no gaps down to the start of its first chunk. The whole block calls this.
__device__ inline void align_tile(Tile &tile, unsigned bytes)
{
    char *start = tile.data - __cvta_generic_to_shared(tile.data) % kChunk;
    if (start == tile.data)
        return;
#pragma unroll 1
    for (unsigned done = 0; done < bytes; done += blockDim.x * kChunk) {
        unsigned at = done + threadIdx.x * kChunk;
        uint4 chunk = at < bytes ? read_chunk(tile.data + at) : uint4{};
        __syncthreads();
        if (at < bytes)
            *reinterpret_cast<uint4 *>(start + at) = chunk;
    }
    __syncthreads();
    tile.data = start;
}

// Normalises a tile's lines, and stores the tile. Lines of whole chunks must have no gaps.
template <class T, class LineOf>
__device__ __forceinline__ void finish_tile(const TileArgs &args, const Box &box, Tile tile,
                                            unsigned lines, bool has_whole_chunks, LineOf line_of)
{
    if (has_whole_chunks) {
        align_tile(tile, box.height * box.width * sizeof(T));
        normalise_lines<T, kChunk / sizeof(T)>(args, tile.data, lines, line_of);
    } else {
        normalise_lines<T, 1>(args, tile.data, lines, line_of);
    }
    __syncthreads();
    store_tile(args.out, box, tile, args.streams);
}

template <class T>
constexpr unsigned kBlocksPerSm = sizeof(T) == 8 ? 2 : 3;

struct LineArgs : TileArgs {
    bool per_row;
    unsigned length, pitch;

    unsigned shared_bytes() const { return tile_bytes(per_row ? band : length, pitch); }
};

template <class T>
__global__ void __launch_bounds__(kMaxSoftmaxTeam, blocks_per_sm(kMaxSoftmaxTeam, kBlocksPerSm<T>))
    short_lines_kernel(LaunchContext context, const __grid_constant__ LineArgs args)
{
    bool per_row = args.per_row;
    uint64_t first = uint64_t{block_number(context)} * args.band;
    auto lines = unsigned(min<uint64_t>(args.band, (per_row ? args.x.rows : args.x.cols) - first));
    Box box = per_row ? Box{first, 0, lines, args.length} : Box{0, first, args.length, lines};
    if (!begin_kernel(context, args))
        return;
    Tile tile = request_tile(args.x, box, reinterpret_cast<char *>(shared_memory), args.pitch);
    unsigned line_step = per_row ? args.pitch : sizeof(T);
    auto step = int(per_row ? sizeof(T) : args.pitch);
    await_tile();
    finish_tile<T>(args, box, tile, lines, args.has_whole_chunks, [&](char *data, unsigned line) {
        return StridedRun{data + line * line_step, step, int(args.length)};
    });
}

// Here x and out are single rows.
struct GroupArgs : TileArgs {
    Groups groups;
    Leftovers left;
    uint32_t bands;
    unsigned capacity;    // The most elements in a tile.
    unsigned tile_chunks; // The size of that tile, which the bounds of its groups follow.
};

// Reads the offsets of `count` groups, and writes them to `bounds` as positions in the `span` that
// they cover. Returns whether the groups suit a tile. The whole block calls this.
__device__ __forceinline__ bool read_bounds(const GroupArgs &args, uint64_t first, unsigned count,
                                            Span<uint64_t> span, uint16_t *bounds)
{
    auto at = [](int u) { return u * kUsualThreads + threadIdx.x; };
    int64_t offsets[kBoundsEach];
    load_each(
        args.groups.offsets, [&](int u) { return first + at(u); },
        [&](int u) { return at(u) < count; }, offsets);
    bool suits = true;
#pragma unroll
    for (int u = 0; u < int(kBoundsEach); u++)
        if (at(u) < count) {
            uint64_t position = uint64_t(offsets[u]) - span.begin;
            suits &= position <= span.length();
            bounds[at(u)] = uint16_t(position);
        }
    if (threadIdx.x == 0)
        bounds[count] = uint16_t(span.length());
    __syncthreads();
    for (unsigned i = threadIdx.x; i < count; i += kUsualThreads)
        suits &= unsigned(bounds[i + 1] - bounds[i]) <= kMaxShare << args.log_team;
    return __syncthreads_and(suits);
}

// Whether each of `count` groups is a whole number of chunks. The whole block calls this.
template <class T>
__device__ inline bool are_whole_chunks(const uint16_t *bounds, unsigned count)
{
    unsigned bits = 0;
    for (unsigned i = threadIdx.x; i < count; i += kUsualThreads)
        bits |= bounds[i + 1];
    return __syncthreads_and(bits * sizeof(T) % kChunk == 0);
}

template <class T>
__global__ void __launch_bounds__(kUsualThreads, blocks_per_sm(kUsualThreads, 2 * kBlocksPerSm<T>))
    short_groups_kernel(LaunchContext context, const __grid_constant__ GroupArgs args)
{
    auto *bounds = reinterpret_cast<uint16_t *>(shared_memory + args.tile_chunks);
    uint32_t band = block_number(context);
    uint64_t first = uint64_t{band} * args.band;
    auto count = unsigned(min<uint64_t>(args.band, args.groups.count - first));
    if (!begin_kernel(context, args))
        return;
    int64_t ends[2];
    load_each(
        args.groups.offsets, [&](int u) { return first + u * count; }, Always{}, ends);
    Groups bands{{}, nullptr, args.bands, args.groups.entries};
    Span<uint64_t> span{uint64_t(ends[0]), uint64_t(ends[1])};
    bool suits = __syncthreads_and(are_valid(bands, band, {ends[0], ends[1]}) &&
                                   span.length() <= args.capacity);
    if (suits) {
        Box box{0, span.begin, 1, unsigned(span.length())};
        Tile tile = request_tile(args.x, box, reinterpret_cast<char *>(shared_memory), 0);
        suits = read_bounds(args, first, count, span, bounds);
        await_tile();
        if (suits)
            finish_tile<T>(args, box, tile, count,
                           args.has_whole_chunks && are_whole_chunks<T>(bounds, count),
                           [&](char *data, unsigned group) {
                               return StridedRun{data + bounds[group] * sizeof(T), sizeof(T),
                                                 bounds[group + 1] - bounds[group]};
                           });
    }
    if (threadIdx.x == 0) {
        args.left.bands[band] = !suits;
        if (!suits)
            *args.left.any = 1;
    }
}

// The log2 of the size of a team for lines of this size.
unsigned log_team_for(uint64_t line_bytes, bool has_whole_chunks)
{
    // With few lanes to a row of chunks, the rows of a warp would meet in the banks of shared
    // memory.
    unsigned share = kShareBytes / (has_whole_chunks && line_bytes <= 2 * kShareBytes ? 2 : 1);
    unsigned log_team = log2_up(divide_up(line_bytes, share));
    // A team that is larger than a warp has barriers to repay.
    return min(log_team - (log_team > log2_up(kWarp)), log2_up(kMaxSoftmaxTeam));
}

TileArgs tile_args(const Job &job, const Matrix &x, uint64_t length, bool has_whole_chunks)
{
    TileArgs args{x, matrix_of(job.values(GR_OUT), x.rows, x.cols), softmax_form(job)};
    args.log_team = log_team_for(length * x.size, has_whole_chunks);
    args.has_whole_chunks = has_whole_chunks;
    args.streams = x.rows * x.row_bytes() > tuning::cached_bytes(kReferenceCard);
    return args;
}

// The lines that fill about so many bytes. Each team gets the same number, and at least one.
unsigned band_for(uint64_t bytes, uint64_t line_bytes, unsigned teams)
{
    return max(1U, unsigned((bytes + bytes / 8) / (teams * line_bytes))) * teams;
}

// The most shared memory for a tile of lines. On a card with little, a long row goes to the flat
// kernel instead. That adds in another order, which rules out large tiles for a deterministic job.
// It also needs scratch memory to cut up few rows, which no card may need if this one does not.
unsigned max_tile_bytes(const Builder &builder, const Job &job, const Matrix &x, bool per_row)
{
    bool may_be_large = has_large_shared(builder.card()) && !job.has(GPUREDUCE_DETERMINISTIC) &&
                        per_row && x.rows >= tuning::kSoftmaxEnoughGroups;
    return may_be_large ? GR_CUDA_MAX_SHARED : GR_CUDA_DEFAULT_SHARED - GR_CUDA_STATIC_SHARED;
}

} // namespace

bool softmax_short_lines(Builder &builder, const Job &job, const Matrix &x, bool per_row)
{
    uint64_t length = per_row ? x.cols : x.rows;
    uint64_t max_bytes = max_tile_bytes(builder, job, x, per_row);
    if (gr_dtype_is_integer(x.values.dtype) || length * x.size > max_bytes)
        return false;
    LineArgs args{tile_args(job, x, length, per_row && x.row_bytes() % kChunk == 0), per_row,
                  unsigned(length)};
    unsigned threads = max(kUsualThreads, 1U << args.log_team);
    uint64_t spread = x.rows * x.row_bytes() / tuning::kFoldMinTiles;
    unsigned band = band_for(min(max(spread, tuning::kFoldMinTileBytes), tuning::kFoldMaxTileBytes),
                             length * x.size, threads >> args.log_team);
    args.band = per_row
                    ? unsigned(min<uint64_t>(band, x.rows))
                    : band_width(x, max(band * x.size / kSector * kSector, kMinBandBytes) / x.size);
    args.pitch = least_pitch(x, per_row ? args.length : args.band);
    if (args.shared_bytes() > max_bytes)
        return false;
    Grid grid{divide_up(per_row ? x.rows : x.cols, args.band), threads, x.cost() + args.out.cost(),
              args.shared_bytes()};
    with_element(job.x.dtype, [&](auto element) {
        builder.launch(short_lines_kernel<decltype(element)>, grid, args);
    });
    return true;
}

Leftovers softmax_short_groups(Builder &builder, const Job &job, const Groups &groups)
{
    uint64_t average = divide_up(groups.entries, groups.count);
    if (gr_dtype_is_integer(job.x.dtype) || groups.entries < tuning::kTiledMinElements ||
        average > tuning::kSoftmaxGroupsMaxAverage)
        return {};
    // If the lengths average a whole number of chunks exactly, they are likely all the same.
    Matrix x = matrix_of(job.values(GR_X), 1, groups.entries);
    GroupArgs args{tile_args(job, x, average, x.row_bytes() % (groups.count * kChunk) == 0),
                   groups};
    constexpr unsigned kBytes = tuning::kFoldMaxTileBytes;
    args.band = min(kBoundsEach * kUsualThreads,
                    band_for(kBytes * tuning::kSoftmaxGroupsQuarters / 4, average * x.size,
                             kUsualThreads >> args.log_team));
    args.capacity = unsigned(args.band * average * 4 / tuning::kSoftmaxGroupsQuarters);
    args.tile_chunks = tile_bytes(args.capacity, x.size) / kChunk;
    uint64_t bands = divide_up(groups.count, args.band);
    args.bands = uint32_t(bands);
    args.left = {builder.zeroed_scratch<uint32_t>(1), builder.scratch<uint8_t>(bands), args.band};
    Grid grid{bands, kUsualThreads, x.cost() + args.out.cost() + groups.offsets.cost(groups.count),
              unsigned(args.tile_chunks * kChunk + (args.band + 1) * sizeof(uint16_t))};
    with_element(job.x.dtype, [&](auto element) {
        builder.launch(short_groups_kernel<decltype(element)>, grid, args);
    });
    return args.left;
}

} // namespace gr
