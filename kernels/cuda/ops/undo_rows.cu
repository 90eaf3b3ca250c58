// `undo_rows`, which puts back what `keep_rows` copied. A keyed table's index may be in any state,
// so it is built again from the keys.
#include "kernels/cuda/core/entry_passes.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/kept_rows.cuh"

namespace gr {
namespace {

struct PutKeysBack {
    static __device__ void run(const LaunchContext &, const KeptRows &args, uint32_t entry)
    {
        int32_t row = args.numbers[entry];
        if (row >= 0)
            args.block().keys[row] = load_one<int64_t>(args.ids, entry);
    }
};

struct ClearIndex {
    static __device__ void run(const LaunchContext &, const KeptRows &args, uint32_t bucket)
    {
        KeyedBlock block = args.block();
        block.index.buckets[bucket] = {};
        if (bucket == 0)
            block.header->count = uint32_t(args.numbers[args.id_count]);
    }
};

struct InsertKeys {
    static __device__ void run(const LaunchContext &, const KeptRows &args, uint32_t row)
    {
        KeyedBlock block = args.block();
        if (row < block.count)
            block.index.insert(block.keys[row], row);
    }
};

} // namespace

void compile_undo_rows(Builder &builder, Job &job)
{
    KeptRows rows = kept_rows_of(builder, job, GR_OUT, GR_X, GR_GATHER);
    builder.begin_commit();
    copy_kept_rows(builder, rows, Direction::kToTable);
    if (!rows.table.is_keyed)
        return;
    run_passes<PutKeysBack>(builder, rows);
    rows.entries = gr_bucket_count(job.groups);
    run_passes<ClearIndex>(builder, rows);
    rows.entries = uint32_t(job.groups);
    run_passes<InsertKeys>(builder, rows);
}

} // namespace gr
