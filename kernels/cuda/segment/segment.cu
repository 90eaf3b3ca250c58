// Chooses the kernel that folds contiguous groups. Short jobs of narrow rows, jobs too large for
// 32-bit arithmetic, and the rarer jobs with several heads get the general variant of the segment
// kernel, which is instantiated here.
#include "kernels/cuda/segment/segment.cuh"

#include "kernels/cuda/group/gather_reorder.cuh"
#include "kernels/cuda/segment/packed.cuh"
#include "kernels/cuda/segment/segment_kernel.cuh"
#include "kernels/cuda/segment/small.cuh"
#include "kernels/cuda/segment/tiled.cuh"
#include "kernels/cuda/segment/wide.cuh"

namespace gr {
namespace {

bool suits_tiles(const Rows &rows, const Groups &groups, const Output &output)
{
    if (groups.entries * rows.cols < tuning::kTiledMinElements)
        return false;
    if (groups.sorted || rows.gather || rows.weights)
        return rows.cols <= tuning::kTiledMaxLookupCols;
    bool is_vectorised = with_vectorised_operator(output, rows.x.dtype, [](auto) {});
    unsigned size = gr_dtype_size(rows.x.dtype);
    uint64_t row_bytes = rows.cols * size;
    return !is_vectorised || row_bytes % 16 || row_bytes <= tuning::tiled_max_row_bytes(size);
}

} // namespace

void fold_groups(Builder &builder, Rows rows, Groups groups, const Output &output)
{
    if (groups.count == 0 || (rows.cols == 0 && !rows.gather))
        return check_groups(builder, groups);
    if (rows.gather && rows.gather_fault)
        builder.expect_faults();
    builder.require(!rows.heads || rows.cols <= UINT32_MAX);
    rows.band_bytes = segment::band_bytes(rows, groups);
    if (groups.sorted && !output.needs_entries() && rows.band_bytes)
        reorder_gather(builder, rows, groups);
    bool is_wide = suits_wide(rows, groups.entries, groups.count);
    if (is_wide && segment::fold_flat(builder, rows, groups, output))
        return;
    if (is_wide && suits_tiles(rows, groups, output) &&
        (segment::fold_by_columns(builder, rows, groups, output) ||
         segment::fold_tiled(builder, rows, groups, output)))
        return;
    if (is_wide && rows.heads && segment::fold_heads(builder, rows, groups, output))
        return;
    if (rows.cols < 4 || !is_wide || rows.heads)
        with_operator(output, rows.x.dtype, [&](auto op) {
            using Op = decltype(op);
            constexpr int U = segment::kBatch<Op>;
            segment::launch_fold<Op, void, 1, U, 3>(builder, rows, groups, output,
                                                    segment::choose_layout(groups, rows, 1, U));
        });
    else if (!segment::fold_small(builder, rows, groups, output) &&
             !segment::fold_packed(builder, rows, groups, output))
        segment::fold_wide(builder, rows, groups, output);
}

} // namespace gr
