/* The scale and bias that were checked are kept in scratch memory, and those are what is stored. A
 * client that rewrites x meanwhile can therefore change only the codes. */
#include "kernels/cpu/table/quantised_rows.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/table/table.h"

static const char *packed_row(const gr_cpu_run *run, uint64_t entry)
{
    const gpureduce_array *x = &run->job->x;
    return (const char *)x->data + entry * gr_row_bytes(x->dtype, x->cols);
}

static void load_tile(const gr_cpu_run *run, float *values, uint64_t entry, gr_tile tile)
{
    const gr_matrix *x = &run->source.x;
    gr_convert(run, values, GPUREDUCE_F32, gr_cell(x, entry, tile.column), x->dtype, tile.width);
}

static gr_quantiser quantiser_of(const gr_cpu_run *run, uint64_t entry)
{
    const gr_matrix *x = &run->source.x;
    if (gr_dtype_is_quantised(x->dtype))
        return (gr_quantiser){.scaling =
                                  gr_load_scaling(x->dtype, packed_row(run, entry), x->cols)};
    int32_t least = INT32_MAX;
    int32_t greatest = INT32_MIN;
    for (uint64_t number = 0; number < gr_tile_count(x->cols); number++) {
        float values[GR_TILE];
        gr_tile tile = gr_tile_of(x->cols, number);
        load_tile(run, values, entry, tile);
        run->simd->widen_ranks(&least, &greatest, values, tile.width);
    }
    return gr_quantiser_of(run->job->out.dtype, least, greatest);
}

static void find_quantisers(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_write_plan *write = &run->write;
    bool may_skip = !gr_array_is_keyed(&run->job->out);
    gr_range range = gr_chunk(run->source.entries, gr_table_part_rows(&run->job->x), part->number);
    for (uint64_t e = range.begin; e < range.end && !part->fault.code; e++) {
        if (may_skip && (uint64_t)write->targets[e] == gr_key_count(run))
            continue;
        write->quantisers[e] = quantiser_of(run, e);
        if (!gr_scaling_is_finite(write->quantisers[e].scaling))
            gr_report_fault(part, GPUREDUCE_FAULT_UNQUANTISABLE, e, 0, 0);
    }
}

void gr_compile_quantisers(gr_cpu_run *run)
{
    uint64_t entries = run->source.entries;
    run->write.quantisers = gr_reserve_scratch(run, entries, sizeof(gr_quantiser));
    gr_add_phase(run, (gr_phase){.work = find_quantisers,
                                 .parts = gr_ceil_div(entries, gr_table_part_rows(&run->job->x))});
}

void gr_store_quantised(const gr_cpu_run *run, char *row, uint64_t entry, gr_tile tile)
{
    const gpureduce_array *out = &run->job->out;
    gr_quantiser quantiser = run->write.quantisers[entry];
    uint64_t offset = gr_column_offset(out->dtype, tile.column);
    if (run->source.x.dtype == out->dtype) {
        memcpy(row + offset, packed_row(run, entry) + offset,
               gr_column_offset(out->dtype, tile.width));
    } else {
        float values[GR_TILE];
        load_tile(run, values, entry, tile);
        run->simd->encode((uint8_t *)row + offset, out->dtype, quantiser, values, tile.width);
    }
    if (tile.column == 0)
        gr_store_scaling(out->dtype, row, out->cols, quantiser.scaling);
}
