// `keep_rows`, which copies the rows that a write is about to change, so that `undo_rows` can put
// them back.
#include "kernels/cuda/core/entry_passes.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/kept_rows.cuh"

namespace gr {
namespace {

struct FindRows {
    static __device__ void run(const LaunchContext &, const KeptRows &args, uint32_t entry)
    {
        static_assert(int32_t(kAbsent) == -1);
        KeyedBlock block = args.block();
        args.numbers[entry] =
            int32_t(entry < args.id_count ? block.index.find(load_one<int64_t>(args.ids, entry))
                                          : block.count);
    }
};

} // namespace

void compile_keep_rows(Builder &builder, Job &job)
{
    KeptRows rows = kept_rows_of(builder, job, GR_X, GR_OUT, GR_POSITIONS);
    rows.entries = rows.id_count + 1;
    if (rows.table.is_keyed)
        run_passes<FindRows>(builder, rows);
    copy_kept_rows(builder, rows, Direction::kToCopy);
}

} // namespace gr
