// `topk`. A few of the best in a short line are picked one at a time, by a team of lanes. Any other
// line gets a block, which runs a radix select in registers.
//
// A line that is too long for that first gets a tree of maxima, in which each level has the best
// key of every node of the level below. The k best values lie under the k best keys of any level:
// every value under another key loses to the best under each of those k, in a tie too. The block
// therefore descends the tree, and selects among the children of k keys at each level. The line is
// read little more than once, whatever its values are.
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/topk_block.cuh"

namespace gr {
namespace topk {
namespace {

constexpr unsigned kThreads = 256;

// ---- Short lines: a team of lanes has a node each, and picks one value in each round ----

struct TeamArgs {
    Selection selection;
    unsigned log_lanes;
};

template <class Key>
__device__ inline Key best_in_team(Key key, unsigned lanes)
{
#pragma unroll
    for (unsigned step = 1; step < kWarp; step *= 2)
        if (step < lanes)
            key = max(key, __shfl_xor_sync(kAllLanes, key, int(step)));
    return key;
}

// Returns the greatest key below `bound`, if there is one. Only such keys wrap around when `bound`
// is subtracted, which saves comparing them with it.
template <class Key>
__device__ inline Key best_below(const Node<Key> &node, Key bound)
{
    Key best = 0;
#pragma unroll
    for (Key key : node.keys)
        best = max<Key>(best, key - bound);
    return best + bound;
}

template <class Key>
__global__ void __launch_bounds__(kThreads) team_kernel(LaunchContext context, TeamArgs args)
{
    __shared__ uint16_t picks[kThreads * kNodeSize]; // These lie in the order of the output.
    if (!begin_kernel(context, args))
        return;
    const Selection &selection = args.selection;
    unsigned lanes = 1U << args.log_lanes;
    unsigned member = threadIdx.x & (lanes - 1);
    unsigned earlier_members = ((1U << member) - 1) << (lane_number() - member);
    unsigned team = threadIdx.x >> args.log_lanes;
    uint64_t first_line = (thread_number(context) - threadIdx.x) >> args.log_lanes;
    auto teams =
        unsigned(min<uint64_t>(kThreads >> args.log_lanes, selection.x.count - first_line));
    bool by_columns = selection.x.are_columns;
    Node<Key> node{};
    if (team < teams)
        node = selection.x.node_at<Key>(first_line + team, member);

    Key offer = node.best();
#pragma unroll 1
    for (unsigned rank = 0; rank < selection.k; rank++) {
        bool leads = offer == best_in_team(offer, lanes) && node.present;
        if (!(__ballot_sync(kAllLanes, leads) & earlier_members) && leads) {
            unsigned ties = node.where([&](Key key) { return key == offer; });
            unsigned i = __ffs(int(ties)) - 1;
            picks[by_columns ? rank * teams + team : team * selection.k + rank] =
                uint16_t(node.first + i);
            node.present ^= 1U << i;
            if (ties == 1U << i)
                offer = node.present ? best_below(node, offer) : 0;
        }
    }
    __syncthreads();

    unsigned width = by_columns ? teams : selection.k;
    for (unsigned at = threadIdx.x; at < teams * selection.k; at += kThreads)
        selection.put(first_line + (by_columns ? at % width : at / width),
                      by_columns ? at / width : at % width, picks[at]);
}

// ---- Longer lines: a block selects, and descends a tree of maxima if the line has one ----

// So many levels bring the longest line down to what one warp holds.
constexpr unsigned kMaxLevels = 8;
static_assert(GR_MAX_ELEMENTS >> log2_up(kNodeSize) * kMaxLevels < kWarp * kNodeSize);

struct Tree {
    Selection selection;
    unsigned ranked; // This is k, rounded up to a power of two.
    unsigned height;
    struct Level {
        void *keys;
        uint64_t length;
    } levels[kMaxLevels];

    // Level 0 is x. The others hold their keys as signed integers, and are read as any x is.
    __host__ __device__ Lines level(unsigned number) const
    {
        Lines lines = selection.x;
        if (number) {
            lines.size = max(lines.size, 4U);
            lines.values = {levels[number - 1].keys,
                            lines.size == 4 ? GPUREDUCE_I32 : GPUREDUCE_I64, false};
            lines.length = levels[number - 1].length;
            lines.prefers_smallest = false;
        }
        return lines;
    }
};

struct MaximaArgs {
    Lines lines;
    void *maxima;
};

template <class Key>
__global__ void __launch_bounds__(kThreads) maxima_kernel(LaunchContext context, MaximaArgs args)
{
    const Lines &lines = args.lines;
    uint64_t at = thread_number(context);
    uint64_t width = lines.are_columns ? lines.count : lines.nodes();
    uint64_t row = at / width;
    uint64_t column = at % width;
    if (!begin_kernel(context, args) || at >= lines.count * lines.nodes())
        return;
    Node<Key> node =
        lines.node_at<Key>(lines.are_columns ? column : row, lines.are_columns ? row : column);
    static_cast<Key *>(args.maxima)[at] = node.best() ^ kTopBit<Key>;
}

template <class Key>
__global__ void __launch_bounds__(kMaxThreads)
    block_kernel(LaunchContext context, const __grid_constant__ Tree tree)
{
    __shared__ SelectMemory memory;
    extern __shared__ uint64_t chosen[]; // There are k of these, and then `ranked` keys.
    for (unsigned digit = threadIdx.x; digit < kDigits; digit += blockDim.x)
        memory.counts.at[digit] = 0;
    if (!begin_kernel(context, tree))
        return;
    __syncthreads();
    const Selection &selection = tree.selection;
    uint64_t line = block_number(context);
    bool has_choice = threadIdx.x < selection.k;

    // A choice at one level is the number of a node at the level below.
    uint64_t choice = threadIdx.x;
#pragma unroll 1
    for (int level = int(tree.height); level >= 0; level--) {
        Node<Key> node{};
        if (has_choice || level == int(tree.height))
            node = tree.level(level).node_at<Key>(line, choice);
        select_best(node, selection.k, memory, chosen);
        choice = chosen[has_choice ? threadIdx.x : 0];
    }

    Key key = has_choice ? selection.x.key_at<Key>(line, choice) : 0;
    unsigned rank =
        rank_among_keys(key, tree.ranked, reinterpret_cast<Key *>(chosen + selection.k));
    __syncthreads();
    if (has_choice)
        chosen[rank] = choice;
    __syncthreads();
    if (has_choice)
        selection.put(line, threadIdx.x, chosen[threadIdx.x]);
}

// ---- Launches ----

uint64_t output_cost(const Job &job)
{
    uint64_t elements = gr_array_elements(&job.out);
    return job.values(GR_OUT).cost(elements) + job.values(GR_POSITIONS).cost(elements);
}

// The cost of selecting from so many nodes of each line, which takes longer than reading them.
uint64_t selection_cost(const Lines &lines, uint64_t nodes)
{
    return lines.values.cost(lines.count * nodes * kNodeSize) * (lines.are_columns ? 8 : 4);
}

template <class Key>
void add_level(Builder &builder, Tree &tree)
{
    Lines below = tree.level(tree.height);
    uint64_t nodes = below.count * below.nodes();
    Key *maxima = builder.scratch<Key>(nodes);
    builder.launch(maxima_kernel<Key>,
                   {divide_up(nodes, kThreads), kThreads, below.values.cost(nodes * kNodeSize)},
                   {below, maxima});
    tree.levels[tree.height++] = {maxima, below.nodes()};
}

template <class Key>
void select_by_blocks(Builder &builder, const Job &job, const Selection &selection)
{
    Tree tree{selection, 1U << log2_up(selection.k)};
    uint64_t least_threads = max(tree.ranked, kWarp);
    uint64_t most_threads = min<uint64_t>(
        kMaxThreads,
        max(least_threads * (selection.x.are_columns ? 1 : tuning::kSelectRowThreadsPerChoice),
            tuning::kSelectBusyThreads / selection.x.count));
    tree.selection.x.aligns_nodes = selection.x.nodes() > most_threads;
    uint64_t cost = output_cost(job);
    while (tree.level(tree.height).nodes() > most_threads) {
        cost += selection_cost(tree.level(tree.height), least_threads);
        add_level<Key>(builder, tree);
    }
    Lines top = tree.level(tree.height);
    uint64_t threads = max(least_threads, round_up(top.nodes(), kWarp));
    builder.launch(block_kernel<Key>,
                   {top.count, unsigned(threads), cost + selection_cost(top, threads),
                    unsigned(selection.k * sizeof(uint64_t) + tree.ranked * sizeof(Key))},
                   tree);
}

template <class Key>
void select(Builder &builder, const Job &job, const Selection &selection)
{
    const Lines &x = selection.x;
    unsigned log_lanes = log2_up(x.nodes());
    if (x.nodes() > kWarp || selection.k << log_lanes > tuning::kSelectTeamMaxSteps)
        return select_by_blocks<Key>(builder, job, selection);
    uint64_t cost = output_cost(job) + selection_cost(x, 1U << log_lanes) * divide_up(job.k, 8);
    builder.launch(team_kernel<Key>, {divide_up(x.count << log_lanes, kThreads), kThreads, cost},
                   {selection, log_lanes});
}

Selection selection_of(const Job &job)
{
    Lines x{job.values(GR_X), gr_array_elements(&job.out) / job.k, gr_job_entries(&job),
            gr_dtype_size(job.x.dtype)};
    x.are_columns = job.per == GPUREDUCE_PER_COLUMN && x.count > 1;
    x.prefers_smallest = job.has(GPUREDUCE_SMALLEST);
    return {x, job.out.data, static_cast<int64_t *>(job.positions.data), job.k,
            job.positions.dtype != GPUREDUCE_NONE};
}

} // namespace
} // namespace topk

void compile_topk(Builder &builder, Job &job)
{
    if (gr_array_elements(&job.out) == 0)
        return;
    stage_if_on_host(builder, job, GR_X);
    topk::Selection selection = topk::selection_of(job);
    if (selection.x.size == 8)
        topk::select<uint64_t>(builder, job, selection);
    else
        topk::select<uint32_t>(builder, job, selection);
}

} // namespace gr
