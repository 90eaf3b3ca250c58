// `lookup`, which pools bags of rows from up to 256 tables in one launch. Like FBGEMM's
// table-batched lookup, the kernel reads a small descriptor for each table.
//
// A large lookup has other launches first. They turn its lengths into offsets, pool the pieces of
// its longest bags, and, if it will be sliced, give every block an equal share of the work.
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/merge_path.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/table/pool.cuh"

namespace gr::lookup {
namespace {

// This leaves each thread 64 registers, to which the readers' batches are fitted (H200).
constexpr unsigned kBlocksPerSm = 4;

// A lookup that will be sliced gives each block this many steps of its merge path.
constexpr uint32_t kShareSteps = 4 * kWindow;

struct Tables {
    Table at[GPUREDUCE_MAX_TABLES];
};

// How the bags are dealt to blocks, at most a batch to each: at the cuts of a merge path if there
// is one, or else evenly.
struct Shares {
    const Cut *cuts;
    uint64_t count;
    uint32_t bags_each;

    __device__ Span<uint64_t> bags_of(const Lookup &lookup, uint64_t share) const
    {
        if (cuts)
            return {cuts[share].group,
                    share + 1 < count ? cuts[share + 1].group : lookup.bags.count};
        return {share * bags_each, min((share + 1) * bags_each, lookup.bags.count)};
    }
};

struct BagsArgs {
    Lookup lookup;
    Shares shares;
};

// Most lookups that have pieces have no long bag, so this kernel runs beside that of the pieces
// until it needs them. That kernel lets it start only once all earlier ones have ended.
__global__ void __launch_bounds__(kThreads, blocks_per_sm(kThreads, kBlocksPerSm))
    bags_kernel(const __grid_constant__ LaunchContext context,
                const __grid_constant__ BagsArgs args, const __grid_constant__ Tables tables)
{
    __shared__ Pooler pooler;
    const Lookup &lookup = args.lookup;
    bool follows_pieces = lookup.pieces.rows && !args.shares.cuts;
    if (!begin_kernel(context, args, follows_pieces ? Start::kEarly : Start::kUsual) ||
        offsets_failed(context))
        return pdl_wait();
    uint32_t band = block_number(context) % lookup.bands;
    Span<uint64_t> bags = args.shares.bags_of(lookup, block_number(context) / lookup.bands);
    if (bags.begin < bags.end)
        pooler.pool_batch(context, lookup, bags, band, [&](uint32_t t) { return tables.at[t]; });
    pdl_wait();
}

// A block whose piece reaches over the end of a bag has nothing to do.
__global__ void __launch_bounds__(kThreads, blocks_per_sm(kThreads, kBlocksPerSm))
    pieces_kernel(LaunchContext context, const __grid_constant__ Lookup lookup,
                  const __grid_constant__ Tables tables)
{
    __shared__ Pooler pooler;
    if (!begin_kernel(context, lookup) || offsets_failed(context))
        return;
    const Pieces &pieces = lookup.pieces;
    uint64_t block = block_number(context);
    uint64_t piece = block / lookup.bands;
    Span<uint64_t> ids{piece << pieces.log_size, (piece + 1) << pieces.log_size};
    uint64_t bag =
        lookup.bags.offsets ? group_at(lookup.bags, ids.begin) : ids.begin / lookup.bag_length;
    Batch &batch = pooler.batch;
    if (!batch.open(context, lookup, {bag, bag + 1}, block % lookup.bands,
                    [&](uint32_t t) { return tables.at[t]; }) ||
        batch.offsets[1] < ids.end)
        return;

    Pooled total = Pooled::empty(lookup.op);
    pooler.pool_ids(context, lookup, batch.tables[0], ids, total);
    if (threadIdx.x < pieces.cols)
        pieces.rows[block * pieces.cols + threadIdx.x] = total.value;
    if (threadIdx.x == 0)
        pieces.masses[block] = total.mass;
}

gr_cuda_array_list tables_of(const Job &job)
{
    return {job.tables, job.table_count, describe_tables};
}

// The cost of pooling so many ids. All of them may belong to the widest table.
uint64_t cost_of_ids(const Job &job, const Lookup &lookup, uint64_t ids)
{
    uint64_t each =
        widest_of(job).row_bytes +
        lookup.bands * (sizeof(gr_bucket) + lookup.ids.cost(1) + lookup.weights.cost(1));
    return ids * each;
}

// A piece has about the square root of the number of ids, so that adding up the pieces of one huge
// bag takes no longer than pooling one of them.
void pool_pieces(Builder &builder, const Job &job, Lookup &lookup)
{
    unsigned log_size = max(tuning::kLookupMinLogPiece, log2_up(lookup.bags.entries) / 2);
    if (lookup.bags.entries <= tuning::kLookupMaxEntriesWithoutPieces ||
        (!lookup.lengths && lookup.bag_length >> log_size == 0))
        return;
    uint64_t blocks = (lookup.bags.entries >> log_size) * lookup.bands;
    auto cols = uint32_t(min<uint64_t>(round_up(widest_of(job).cols, 4), kBandCols));
    lookup.pieces = {builder.scratch<float>(blocks * cols), builder.scratch<float>(blocks), cols,
                     log_size};
    builder.launch(pieces_kernel, {blocks, kThreads, cost_of_ids(job, lookup, lookup.bags.entries)},
                   lookup, tables_of(job));
}

// The most ids and pieces that the block of one bag may have to pool.
uint64_t most_work_of_bag(const Lookup &lookup)
{
    unsigned log_size = lookup.pieces.log_size;
    return lookup.pieces.rows ? (uint64_t{2} << log_size) + (lookup.bags.entries >> log_size)
                              : lookup.bags.entries;
}

// Gives each block about a window of ids, or fewer if that would leave the card short of blocks.
Shares even_shares(const Lookup &lookup)
{
    const Groups &bags = lookup.bags;
    uint64_t average = divide_up(bags.entries, max<uint64_t>(bags.count, 1));
    uint64_t min_blocks =
        lookup.lengths.on_host ? tuning::kLookupMinHostBlocks : tuning::kLookupMinBlocks;
    uint32_t each = kMaxBatchBags;
    auto is_too_many = [&] {
        return each > batch_bags_of(lookup.table_bags) || each * average > kWindow ||
               (each > kWarps && bags.count / each * lookup.bands < min_blocks);
    };
    while (each > 1 && is_too_many())
        each /= 2;
    return {nullptr, divide_up(bags.count, each), each};
}

// The slicer takes all blocks to cost the same, but the lengths may put all the ids in a few bags.
Shares balanced_shares(Builder &builder, const Lookup &lookup)
{
    // The end of a bag takes so many steps that no share is more than one batch.
    auto end_steps = uint32_t(divide_up(kShareSteps, batch_bags_of(lookup.table_bags) - 2));
    MergePath path = cut_merge_path(builder, lookup.bags, kShareSteps, end_steps);
    return {path.cuts, path.tiles};
}

bool blocks_can_add_up_lengths(const Lookup &lookup, const Shares &shares)
{
    uint64_t blocks = shares.count * lookup.bands;
    return lookup.bags.entries <= tuning::kLookupMaxEntriesWithoutPieces && blocks > 0 &&
           blocks <= tuning::kLookupMaxAddingBlocks &&
           blocks * lookup.lengths.cost(lookup.bags.count) / 2 <= tuning::kLookupMaxAddingCost;
}

void compile(Builder &builder, Job &job)
{
    // Every band reads the ids again.
    if (widest_of(job).bands() > 1)
        for (gr_role role : {GR_INDEX, GR_WEIGHTS})
            stage_if_on_host(builder, job, role);
    Lookup lookup = lookup_of(job);
    Groups &bags = lookup.bags;
    Shares shares = even_shares(lookup);
    if (lookup.lengths && !blocks_can_add_up_lengths(lookup, shares))
        bags = groups_of_lengths(builder, lookup.lengths, bags.count, bags.entries);
    else if (lookup.lengths || !job.has(GPUREDUCE_SKIP_INVALID | GPUREDUCE_ZERO_INVALID))
        builder.expect_faults();
    pool_pieces(builder, job, lookup);

    uint64_t most = most_work_of_bag(lookup);
    uint64_t ids = most && bags.count < bags.entries / most ? bags.count * most : bags.entries;
    uint64_t cost = cost_of_ids(job, lookup, ids) + lookup.out.cost(gr_array_elements(&job.out));
    if (bags.offsets && builder.will_slice(cost) && max(bags.count, bags.entries) < INT32_MAX)
        shares = balanced_shares(builder, lookup);
    builder.launch(bags_kernel, {shares.count * lookup.bands, kThreads, cost}, {lookup, shares},
                   tables_of(job));
}

} // namespace
} // namespace gr::lookup

void gr::compile_lookup(Builder &builder, Job &job)
{
    lookup::compile(builder, job);
}
