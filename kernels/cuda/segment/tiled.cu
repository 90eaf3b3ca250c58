// Folds contiguous groups through tiles in shared memory.
//
// A merge path gives each tile an equal share of the rows and the groups. A block copies the tile's
// rows, or one band of their columns, as a flat stream, so memory is read at full speed however
// narrow the rows and however short the groups are. Threads then fold the groups where they lie.
#include "kernels/cuda/segment/tiled.cuh"

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/carries.cuh"
#include "kernels/cuda/segment/fold.cuh"
#include "kernels/cuda/segment/range_fold.cuh"

namespace gr::segment {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 8; // The offsets, or the rows that it looks up, that a thread has in flight.
constexpr uint64_t kMaxTilesPerPiece = 128; // This bounds a block's time and its rounding error.
// These keep the carries and the cuts within the documented bound on scratch memory.
constexpr uint64_t kMaxCarryBytes = 8 << 20, kMaxTiles = 1 << 19;

struct TiledArgs {
    Rows rows;
    MergePath path;
    PathOutput output;
    // If the offsets are unchecked, a tile clears this unless its own offsets rise from its first
    // row to its last. The check, which finds the first fault, runs only if it is cleared.
    uint32_t *is_valid;
    const uint64_t *sorted;
    unsigned shift;
    unsigned size; // The size of an element in a tile.
    unsigned band, pitch;
    uint32_t bands;
    bool folds_abreast;
    unsigned nodes_offset, tile_offset; // Shared memory begins with two rows of carries.
};

// Fills the thread's column of a tile with the weighted rows of `height` places.
template <class Op, class A = typename Op::Value>
__device__ __forceinline__ void look_up(const TiledArgs &args, const TileThread &thread,
                                        const Box &box, A *tile, FirstBadIndex &bad_gather)
{
    Groups groups{{}, args.sorted, args.path.groups, args.path.entries, args.shift};
#pragma unroll 1
    for (unsigned row = thread.lane; row < box.height; row += kBatch * thread.lanes) {
        uint64_t entry[kBatch];
        unsigned live = find_entries(groups, box.row + row, box.height - row, thread.lanes, entry);
        A v[kBatch][1];
        load_entries<Op>(args.rows, entry, box.column + thread.column, live, bad_gather, v);
#pragma unroll
        for (int u = 0; u < kBatch; u++)
            if (row + u * thread.lanes < box.height)
                tile[(row + u * thread.lanes) * args.band + thread.column] = v[u][0];
    }
}

// Sets bounds[i] to the tile's first row of group from.group + i, for the `ended` groups that end
// in the tile and the one that is left open. It returns whether the thread met an offset that lies
// outside the tile.
__device__ __forceinline__ bool load_bounds(const MergePath &path, Cut from, unsigned ended,
                                            unsigned height, uint16_t *bounds)
{
    if (threadIdx.x == 0) {
        bounds[0] = 0;
        bounds[ended + 1] = uint16_t(height);
    }
    bool is_outside = false;
#pragma unroll 1
    for (unsigned first = 1 + threadIdx.x; first <= ended; first += kBatch * blockDim.x) {
        auto at = [&](int u) { return first + u * blockDim.x; };
        auto has = [&](int u) { return at(u) <= ended; };
        int64_t offsets[kBatch];
        load_each(
            path.offsets, [&](int u) { return from.group + at(u); }, has, offsets);
#pragma unroll
        for (int u = 0; u < kBatch; u++)
            if (has(u)) {
                uint64_t row = uint64_t(offsets[u]) - from.place;
                is_outside |= row > height;
                bounds[at(u)] = uint16_t(min(uint32_t(row), height));
            }
    }
    return is_outside;
}

template <class Op>
constexpr bool kFoldsAbreast = kIsVectorised<Op> &&std::is_same_v<typename Op::Value, float>;

// Folds the groups from the tile's second up to group `ended`, straight into the output. They must
// all be short. `first_result` is the element of the output for the tile's first group and column.
template <class Op>
__device__ __forceinline__ void
fold_inner_groups(const TiledArgs &args, const TileThread &usual, const Tile &tile, unsigned width,
                  const uint16_t *bounds, unsigned ended, uint64_t first_result)
{
    auto fold_by = [&](const TileThread &thread, auto fold) {
        char *column = tile.data + thread.column * args.size;
        fold(Runs{first_result + thread.column, uint32_t(args.rows.cols), 1 + thread.lane,
                  thread.is_active ? ended : 0, thread.lanes},
             [&](unsigned i) {
                 return StridedRun{column + bounds[i] * args.pitch, int(args.pitch),
                                   bounds[i + 1] - bounds[i]};
             });
    };
    const Output &output = args.output.output;
    if constexpr (kFoldsAbreast<Op>)
        if (args.folds_abreast) {
            unsigned apart = (width + kAbreast - 1) / kAbreast;
            TileThread thread(apart, apart);
            return fold_by(thread, [&](const Runs &runs, auto run_of) {
                fold_runs_abreast<Op>(output, args.rows.x.dtype, runs, run_of, apart,
                                      width - thread.column);
            });
        }
    fold_by(usual, [&](const Runs &runs, auto run_of) {
        fold_runs_into<Op>(output, args.rows.x.dtype, runs, run_of);
    });
}

template <class Op, bool kLooksUp>
__global__ void __launch_bounds__(kThreads,
                                  blocks_per_sm(kThreads, kIsVectorised<Op> && !kLooksUp ? 6 : 4))
    tiled_kernel(LaunchContext context, const __grid_constant__ TiledArgs args)
{
    using A = typename Op::Value;
    using Dtypes = std::conditional_t<kLooksUp, DtypeSet<kDtypeOf<A>>, DtypesFoldedBy<Op>>;
    extern __shared__ uint4 shared[];
    char *memory = reinterpret_cast<char *>(shared);
    const MergePath &path = args.path;
    const Rows &rows = args.rows;
    const Output &output = args.output.output;
    uint32_t piece = block_number(context) / args.bands;
    Box box{0, block_number(context) % args.bands * args.band};
    box.width = min(args.band, uint32_t(rows.cols - box.column));
    TileThread thread(args.band, box.width);
    auto column = uint32_t(box.column + thread.column);
    // The open group's partial result passes from tile to tile through these two rows in turn.
    auto open = [&](uint32_t tile) -> Counted<Op> & {
        return reinterpret_cast<Counted<Op> *>(memory)[tile % 2 * args.band + thread.column];
    };
    if (!begin_kernel(context, args))
        return;

    uint32_t number = piece * path.tiles_per_piece;
    uint32_t end = min(number + path.tiles_per_piece, path.tiles);
    Cut from = path.cuts[number];
    Cut to = path.cuts[number + 1];
    if (offsets_failed(context))
        return;
    uint32_t head_group = from.group;
    if (thread.lane == 0)
        open(number) = Counted<Op>::none();
    FirstBadIndex bad_gather;
#pragma unroll 1
    for (; number < end; number++) {
        // The limits matter only if the offsets are bad, or changed while the path was being cut.
        unsigned ended = min(max(to.group, from.group) - from.group, path.tile_steps);
        box.row = from.place;
        box.height = min(max(to.place, from.place) - from.place, path.tile_steps - ended);
        Tile tile{memory + args.tile_offset, args.pitch};
        if constexpr (kLooksUp) {
            if (thread.is_active)
                look_up<Op>(args, thread, box, reinterpret_cast<A *>(tile.data), bad_gather);
        } else if (box.height) {
            tile = request_tile({rows.x, rows.x_rows, rows.cols, args.size}, box, tile.data,
                                args.pitch);
        }
        auto *bounds = reinterpret_cast<uint16_t *>(memory + args.tile_offset +
                                                    tile_bytes(box.height, args.pitch));
        bool has_doubt = load_bounds(path, from, ended, box.height, bounds) ||
                         from.group + ended != to.group || from.place + box.height != to.place;
        Cut next = path.cuts[min(number + 2, end)];
        await_tile();

        auto run_of = [&](unsigned row, int count) {
            return StridedRun{tile.data + row * args.pitch + thread.column * args.size,
                              int(args.pitch), count};
        };
        RangeFolder folder(Op{}, thread, args.band, bounds, ended + 1, tuning::kTiledMaxShortRange,
                           reinterpret_cast<typename Op::Acc *>(memory + args.nodes_offset),
                           [&](unsigned row, int count) {
                               return fold_run<Op, Dtypes>(output.params, rows.x.dtype,
                                                           run_of(row, count), from.place + row, 1);
                           });
        if ((has_doubt || folder.has_backward_range(ended + 1)) && args.is_valid)
            *args.is_valid = false;
        // If every group is short, those that lie wholly in the tile take a quicker loop. The other
        // two go to the last lanes, which have the least to do in it.
        unsigned first = thread.lane;
        unsigned step = thread.lanes;
        if (!kLooksUp && !folder.has_long() && takes_plain_results<Op>(output) && ended > 1) {
            fold_inner_groups<Op>(args, thread, tile, box.width, bounds, ended,
                                  from.group * rows.cols + box.column);
            first = (thread.lanes - 1 - thread.lane) * ended;
            step *= ended;
        }
#pragma unroll 1
        for (unsigned i = first; thread.is_active && i <= ended; i += step) {
            Counted<Op> result{folder.fold(i), uint32_t(folder.length(i))};
            if (i == 0)
                result.add(open(number));
            if (i == ended)
                open(number + 1) = result;
            else if (from.group + i == head_group)
                args.output.head<Op>(piece)[column] = result;
            else
                args.output.put(path, from.group + i, column, result);
        }
        __syncthreads();
        from = to;
        to = next;
    }
    if (thread.lane == 0 && thread.is_active)
        args.output.tail<Op>(piece)[column] = open(end);
    bad_gather.report_as(context, rows.gather_fault, rows.x_rows);
}

template <class Op>
bool launch_tiled(Builder &builder, const Rows &rows, Groups groups, const Output &output)
{
    constexpr unsigned kAccBytes = sizeof(typename Op::Acc);
    bool looks_up = groups.sorted || rows.gather || rows.weights;
    Matrix x = matrix_of(rows.x, rows.x_rows, rows.cols);
    TiledArgs args{rows, {}, {}, nullptr, groups.sorted, groups.shift};
    args.size = looks_up ? sizeof(typename Op::Value) : x.size;
    args.band =
        band_width(x, min(kThreads, tuning::tiled_band_bytes(kIsVectorised<Op>) / args.size));
    args.folds_abreast = x.cols >= tuning::abreast_min_cols(x.size) &&
                         groups.entries <= tuning::kAbreastMaxAverage * groups.count;
    args.bands = uint32_t(divide_up(x.cols, args.band));
    args.pitch = looks_up ? args.band * args.size : least_pitch(x, args.band);

    // A step of the path is a row or the end of a group, whose 2-byte bound takes no more shared
    // memory than a row.
    constexpr unsigned kRowsPerNode = kLeafRows - 1;
    unsigned steps = (looks_up && x.cols == 1 ? tuning::kTiledLookupBytes : tuning::kTiledBytes) *
                     kRowsPerNode / (args.pitch * kRowsPerNode + args.band * kAccBytes);
    if (looks_up && steps > kBatch * (kThreads / args.band))
        steps -= steps % (kBatch * (kThreads / args.band));
    args.nodes_offset = 2 * args.band * sizeof(Counted<Op>);
    args.tile_offset =
        round_up(args.nodes_offset + range_nodes(steps) * args.band * kAccBytes, kChunk);

    uint64_t tiles = divide_up(groups.entries + groups.count, steps);
    uint64_t max_pieces = kMaxCarryBytes / (2 * x.cols * sizeof(Counted<Op>));
    if (tiles > min<uint64_t>(max_pieces * kMaxTilesPerPiece, kMaxTiles))
        return false;
    if (groups.is_unchecked)
        args.is_valid = builder.scratch<uint32_t>(1);
    args.path = cut_merge_path(builder, groups, steps, 1, args.is_valid);
    args.path.tiles_per_piece = uint32_t(divide_up(tiles, max_pieces));
    args.output =
        begin_path_output(builder, args.path, output, rows.x.dtype, uint32_t(x.cols), UINT64_MAX);
    builder.launch(looks_up ? tiled_kernel<Op, true> : tiled_kernel<Op, false>,
                   {uint64_t{args.path.pieces()} * args.bands, kThreads,
                    fold_cost(rows, groups, output),
                    args.tile_offset + tile_bytes(steps, args.pitch) + 2 * kChunk},
                   args);
    builder.unless(args.is_valid, [&] { check_groups(builder, groups); });
    join_carries(builder, args.path, args.output, rows.x.dtype);
    return true;
}

} // namespace

bool fold_tiled(Builder &builder, const Rows &rows, const Groups &groups, const Output &output)
{
    // A tile has no way to leave a row out, and knows a row's place but not its entry.
    if ((rows.gather && !rows.gather_fault) || (groups.sorted && output.needs_entries()))
        return false;
    bool is_done = false;
    with_operator(output, rows.x.dtype, [&](auto op) {
        is_done = launch_tiled<decltype(op)>(builder, rows, groups, output);
    });
    return is_done;
}

} // namespace gr::segment
