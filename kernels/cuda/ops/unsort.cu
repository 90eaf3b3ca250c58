// `unsort`, which gives back the index that `make_plan` sorted. A plan does not say which entries
// it dropped, so every entry starts as one of those.
#include "kernels/cuda/core/entry_passes.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

struct UnsortArgs {
    Groups groups;
    int64_t *index;
    uint32_t entries;
};

struct DropAll {
    static __device__ void run(const LaunchContext &, const UnsortArgs &args, uint32_t entry)
    {
        args.index[entry] = -1;
    }
};

struct StoreGroups {
    static __device__ void run(const LaunchContext &, const UnsortArgs &args, uint32_t place)
    {
        uint64_t word = args.groups.sorted[place];
        if (uint64_t group = word >> args.groups.shift; group < args.groups.count)
            args.index[args.groups.entry_in(word)] = int64_t(group);
    }
};

} // namespace

void compile_unsort(Builder &builder, Job &job)
{
    builder.require(job.index.rows <= UINT32_MAX);
    run_passes<DropAll, StoreGroups>(builder, UnsortArgs{groups_of_plan(job.index),
                                                         static_cast<int64_t *>(job.out.data),
                                                         uint32_t(job.index.rows)});
}

} // namespace gr
