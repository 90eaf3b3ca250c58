// The builder collects a job's launches and hands out its scratch memory. The amount of scratch
// that is asked for must never depend on addresses, so that a dry run with null pointers gives the
// size that the real run needs.
#pragma once

#include "kernels/cuda/core/operators.cuh"
#include "kernels/cuda/core/tuning.cuh"

namespace gr {

// The exponent of the first power of two that is at least `value`.
constexpr unsigned log2_up(uint64_t value)
{
    return value <= 1 ? 0 : 64 - __builtin_clzll(value - 1);
}

// The fewest blocks that fill whole waves and leave no block more than `max_each` units of `work`.
// A wave is the `wave` blocks that the card runs at once.
constexpr uint64_t blocks_in_waves(uint64_t work, uint64_t wave, uint64_t max_each)
{
    return divide_up(work, wave * max_each) * wave;
}

// Returns a number that no client can guess, and that is new on each call.
uint64_t random_word();

// The shape of a launch. `cost` is as in gr_cuda_launch.
struct Grid {
    uint64_t blocks;
    unsigned threads;
    uint64_t cost;
    unsigned shared_bytes = 0;
};

template <class Args>
constexpr bool
    kFitsLaunch = sizeof(Args) <= GR_CUDA_MAX_ARGUMENTS &&std::is_trivially_copyable_v<Args>;

// Makes a launch that is no part of any job's program.
template <class Args>
gr_cuda_launch standalone_launch(void (*kernel)(LaunchContext, Args), uint32_t blocks,
                                 uint32_t threads, LaunchContext context, const Args &args)
{
    gr_cuda_launch launch{reinterpret_cast<const void *>(kernel), blocks, threads};
    launch.context = context;
    memcpy(launch.arguments, &args, sizeof args);
    return launch;
}

class Builder {
public:
    Builder(const gr_cuda_setting &setting, gr_cuda_program &program);

    // Takes scratch memory for `count` elements. It may hold anything when the job starts.
    template <class T>
    T *scratch(uint64_t count)
    {
        return static_cast<T *>(scratch_bytes(count * sizeof(T)));
    }

    // Takes scratch memory and clears it.
    template <class T>
    T *zeroed_scratch(uint64_t count)
    {
        T *data = scratch<T>(count);
        clear(data, round_up(count * sizeof(T), GR_CUDA_SCRATCH_ALIGNMENT));
        return data;
    }

    // Calls `add_launches`, and lets later launches reuse the scratch memory that it takes.
    template <class AddLaunches>
    void with_temporary_scratch(AddLaunches add_launches)
    {
        uint64_t used = scratch_used_;
        add_launches();
        scratch_used_ = used;
    }

    Values scratch_values(gpureduce_dtype dtype, uint64_t count)
    {
        return {scratch_bytes(count * gr_dtype_size(dtype)), dtype, false};
    }

    // Adds a launch, unless its grid has no blocks.
    template <class Args>
    void launch(void (*kernel)(LaunchContext, Args), Grid grid, const Args &args)
    {
        static_assert(kFitsLaunch<Args>);
        add(reinterpret_cast<const void *>(kernel), grid, &args, sizeof args, {});
    }

    // The same for a kernel that also takes the descriptors of a list of arrays.
    template <class Args, class Descriptors>
    void launch(void (*kernel)(LaunchContext, Args, Descriptors), Grid grid, const Args &args,
                const gr_cuda_array_list &list)
    {
        static_assert(kFitsLaunch<Args> && sizeof(Descriptors) <= GR_CUDA_MAX_DESCRIPTORS);
        add(reinterpret_cast<const void *>(kernel), grid, &args, sizeof args, list);
    }

    // Splits the last launch in two at `block`, if it will be sliced. The slicer takes cost to be
    // spread evenly over blocks, but this launch's work may lie wholly on either side of `block`.
    void split_for_slicing(uint64_t block);

    // Calls `add_launches`, whose kernels will do nothing if `*flag` is not zero by then. The flag
    // takes the place of the abort flag, so the kernel that writes it must set it if that is set.
    template <class AddLaunches>
    void unless(const uint32_t *flag, AddLaunches add_launches)
    {
        const uint32_t *abort_flag = context_.abort_flag;
        context_.abort_flag = flag;
        add_launches();
        context_.abort_flag = abort_flag;
    }

    bool has_launches() const { return program_.count != 0; }

    // Whether the only launch so far is that of clear(), so that the next kernel may start early.
    bool has_only_cleared() const;

    // Whether the caller will cut a launch of this cost into slices.
    bool will_slice(uint64_t cost) const
    {
        return setting_.slice_cost && cost > setting_.slice_cost;
    }

    // The card to compile for. card.h says what may depend on it.
    const gr_cuda_card &card() const { return setting_.card ? *setting_.card : kReferenceCard; }

    // Marks the launches from here on as changing memory that the job also reads.
    void begin_commit() { committing_ = true; }

    // Zeroes memory, and seals any earlier job's fault (see seal_fault()). It adds a launch even
    // for no bytes, unless it can extend one that has just cleared the memory before. Pass the next
    // kernel's `shared_bytes` to let that kernel start while this one runs, which it can do only on
    // SMs that are configured for as much shared memory.
    void clear(void *data, uint64_t bytes, bool on_host = false, unsigned shared_bytes = 0);

    // Seals any earlier job's fault, unless that has been done. Call it before adding a kernel that
    // may report bad data from more than one block.
    void expect_faults();

    // Does the same, and also gives later kernels a `failed` word that tells whether this job has
    // failed.
    void watch_faults();

    // Marks the job as too large unless `condition` holds. A job is too large if it needs more
    // launches, blocks or bits than are available.
    void require(bool condition) { fits_ = fits_ && condition; }
    bool fits() const { return fits_; }

private:
    void *scratch_bytes(uint64_t bytes);
    void add(const void *kernel, Grid grid, const void *args, size_t size,
             const gr_cuda_array_list &list);

    const gr_cuda_setting &setting_;
    gr_cuda_program &program_;
    LaunchContext context_;
    uint64_t scratch_used_ = 0;
    bool sealed_, watching_ = false, committing_ = false, fits_ = true;
};

// The row of `out` that each group of a renumbered job stands for.
struct Renumbering {
    Values rows;
    // If not null, group g is in use only if labels[g] is g.
    const int32_t *labels;
    uint64_t bound; // The number of rows that `out` really has.

    // The result lies outside `out` for a group that is not in use.
    __device__ int64_t row_of(uint64_t group) const
    {
        auto row = load_one<int64_t>(rows, group);
        return labels && uint64_t(labels[group]) != group ? -1 : row;
    }
};

// A checked job. Staging replaces an array's address and location with those of its copy.
struct Job : gpureduce_job {
    bool minimise_scratch; // Use as little scratch memory as possible, however slow that is.
    // A scatter may be attempted on padded rows, which takes many launches and much scratch memory.
    bool may_pad = true;
    // The reference card makes that attempt, and skips the job's launches unless it declines.
    bool is_fallback = false;
    // The scratch memory for each entry that has gone into making the index, as for a histogram.
    unsigned index_scratch_bytes = 0;
    // If present, the job accumulates and has been renumbered. `out.rows` then counts the new
    // groups.
    Renumbering renumbering{};

    explicit Job(const gr_job &job, bool minimise = false)
        : gpureduce_job(job.fields), minimise_scratch(minimise)
    {
        GR_EACH_OPERAND (operand, &job)
            locate(operand->role, operand->location, operand->number);
    }

    // In all of these, `number` picks one of the arrays of GR_INPUTS or GR_OUTPUTS.
    gr_location location(gr_role role, unsigned number = 0) const
    {
        return gr_location(locations_[role][number]);
    }

    void locate(gr_role role, gr_location location, unsigned number = 0)
    {
        locations_[role][number] = location;
    }

    Values values(gr_role role, unsigned number = 0) const
    {
        const gpureduce_array *array = gr_role_array(this, role, number);
        return {array->data, array->dtype, location(role, number) == GR_ON_HOST};
    }

    // Whether a client could rewrite the array while the job runs.
    bool is_client_writable(gr_role role, unsigned number = 0) const
    {
        return location(role, number) != GR_ON_DEVICE;
    }

    bool has(uint32_t flag) const { return (flags & flag) != 0; }

    // The code to report for a bad index, or 0 to skip it.
    uint32_t fault_unless_skipped(gpureduce_fault_code code) const
    {
        return has(GPUREDUCE_SKIP_INVALID) ? 0 : code;
    }

    bool skips_nan() const { return has(GPUREDUCE_SKIP_NAN) && gr_dtype_is_float(x.dtype); }

    OpParams op_params() const { return {op, ddof, fill, skips_nan()}; }

private:
    static_assert(GPUREDUCE_MAX_INPUTS <= GPUREDUCE_MAX_OUTPUTS);
    uint8_t locations_[GR_ROLE_COUNT][GPUREDUCE_MAX_OUTPUTS] = {};
};

} // namespace gr
