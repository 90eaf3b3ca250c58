// Describes a lookup and its tables to the device.
#include "kernels/cuda/table/lookup.cuh"

namespace gr::lookup {

Widest widest_of(const gpureduce_job &job)
{
    Widest widest{};
    for (const gpureduce_array *table = job.tables; table < job.tables + job.table_count; table++)
        widest = {max(widest.cols, table->cols),
                  max(widest.row_bytes, gr_row_bytes(table->dtype, table->cols))};
    return widest;
}

Lookup lookup_of(const Job &job)
{
    uint64_t table_bags = gr_lookup_bags(&job);
    return {job.values(GR_INDEX),
            job.values(GR_WEIGHTS),
            job.values(GR_OUT),
            {{}, nullptr, table_bags * job.table_count, gr_array_elements(&job.index)},
            job.values(GR_LENGTHS),
            job.index.cols,
            table_bags,
            job.padding,
            uint32_t(job.out.cols),
            widest_of(job).bands(),
            job.flags,
            job.op,
            job.values(GR_OUT).allows_packs(4) && job.out.cols % 4 == 0};
}

void describe_tables(void *descriptors, const gpureduce_array *arrays, size_t count)
{
    uint32_t out_col = 0;
    for (size_t i = 0; i < count; i++) {
        const gpureduce_array &array = arrays[i];
        Table table{array.data,
                    array.rows,
                    out_col,
                    uint32_t(array.cols),
                    uint32_t(array.dtype),
                    gr_array_is_keyed(&array)};
        memcpy(static_cast<Table *>(descriptors) + i, &table, sizeof table);
        out_col += table.cols;
    }
}

} // namespace gr::lookup
