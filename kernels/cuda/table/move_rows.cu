// Threads take consecutive units of the list of moved rows, so rows of any width divide evenly
// among blocks.
#include "kernels/cuda/table/move_rows.cuh"

#include "kernels/cuda/core/device_copy.cuh"

namespace gr {
namespace {

struct MoveArgs {
    Destination to;
    Moves moves;
    uint64_t row_units;
};

template <class Unit>
__global__ void __launch_bounds__(kCopyThreads) move_kernel(LaunchContext context, MoveArgs args)
{
    if (!begin_kernel(context, args) || *context.failed)
        return;
    const Moves &moves = args.moves;
    auto *to = static_cast<Unit *>(args.to.in_use().out.data);
    const Unit *from = moves.sources ? to : static_cast<const Unit *>(moves.rows.data);
    uint64_t first = uint64_t{block_number(context)} * kCopyThreads * kCopyBatch + threadIdx.x;

    int64_t target[kCopyBatch];
    uint64_t source[kCopyBatch];
    uint64_t column[kCopyBatch];
#pragma unroll
    for (int u = 0; u < kCopyBatch; u++) {
        uint64_t move = (first + u * kCopyThreads) / args.row_units;
        column[u] = first + u * kCopyThreads - move * args.row_units;
        target[u] = move < moves.count ? moves.targets[move] : kNoRow;
        source[u] = moves.sources && target[u] != kNoRow ? moves.sources[move] : move;
    }
    Unit v[kCopyBatch];
#pragma unroll
    for (int u = 0; u < kCopyBatch; u++)
        if (target[u] != kNoRow)
            v[u] = from[source[u] * args.row_units + column[u]];
#pragma unroll
    for (int u = 0; u < kCopyBatch; u++)
        if (target[u] != kNoRow)
            to[target[u] * args.row_units + column[u]] = v[u];
}

} // namespace

void move_rows(Builder &builder, const Destination &to, const Moves &moves)
{
    uint64_t row_bytes = gr_row_bytes(to.out.dtype, to.cols);
    uint64_t row_elements = row_bytes / gr_dtype_size(to.out.dtype);
    // A store of part of a sector reads it too.
    uint64_t cost = (moves.rows ? moves.rows : to.out).lookup_cost(moves.count, row_elements) +
                    to.out.lookup_cost(moves.count, row_elements) + moves.count * 2 * kSector;
    // A keyed table's rows start at an address that suits every unit.
    uint64_t addresses = address_bits(to.is_keyed ? Values{} : to.out, moves.rows);
    with_unit(addresses | row_bytes, [&](auto unit) {
        using Unit = decltype(unit);
        builder.launch(move_kernel<Unit>, copy_grid<Unit>(moves.count * row_bytes, cost),
                       {to, moves, row_bytes / sizeof unit});
    });
}

} // namespace gr
