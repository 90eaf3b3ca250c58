// A thread copies one unit of one row.
#include "kernels/cuda/table/kept_rows.cuh"

#include "kernels/cuda/core/device_copy.cuh"

namespace gr {
namespace {

struct CopyArgs : KeptRows {
    uint64_t row_units;
    Direction direction;
};

template <class Unit>
__global__ void __launch_bounds__(kCopyThreads) copy_kernel(LaunchContext context, CopyArgs args)
{
    uint64_t at = thread_number(context);
    uint64_t entry = at / args.row_units;
    if (!begin_kernel(context, args) || entry >= args.id_count)
        return;
    bool is_keyed = args.table.is_keyed;
    int64_t row = is_keyed ? args.numbers[entry] : load_one<int64_t>(args.ids, entry);
    if (row < 0 || (!is_keyed && uint64_t(row) >= args.table.rows))
        return;
    auto *table = static_cast<Unit *>(args.table.in_use().out.data);
    Unit &in_table = table[row * args.row_units + (at - entry * args.row_units)];
    Unit &in_copy = static_cast<Unit *>(args.copy.data)[at];
    if (args.direction == Direction::kToCopy)
        in_copy = in_table;
    else
        in_table = in_copy;
}

} // namespace

KeptRows kept_rows_of(Builder &builder, const Job &job, gr_role table, gr_role copy,
                      gr_role numbers)
{
    builder.require(job.index.rows < INT32_MAX);
    auto count = uint32_t(job.index.rows);
    return {Destination(job, table),
            job.values(GR_INDEX),
            job.values(copy),
            static_cast<int32_t *>(job.values(numbers).data),
            count,
            count};
}

void copy_kept_rows(Builder &builder, const KeptRows &rows, Direction direction)
{
    const Destination &table = rows.table;
    uint64_t row_bytes = gr_row_bytes(table.out.dtype, table.cols);
    uint64_t cost = rows.id_count * 2 * (row_bytes + kSector);
    // A keyed table's rows start at an address that suits every unit.
    uint64_t addresses = address_bits(table.is_keyed ? Values{} : table.out, rows.copy);
    with_unit(addresses | row_bytes, [&](auto unit) {
        uint64_t row_units = row_bytes / sizeof unit;
        builder.launch(copy_kernel<decltype(unit)>,
                       {divide_up(rows.id_count * row_units, kCopyThreads), kCopyThreads, cost},
                       CopyArgs{rows, row_units, direction});
    });
}

} // namespace gr
