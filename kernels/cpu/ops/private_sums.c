/* Each part adds its entries into a private table with a row for each group, and a second phase
 * adds the tables together in order.
 *
 * The tables hold f64 or i64. For f32 input, a running sum in f64 is more accurate than a pairwise
 * sum in f32. Input that is f64 already gains no extra precision, so it takes the sorted path. */
#include "kernels/cpu/ops/private_sums.h"

#include "kernels/cpu/core/row_reader.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/ops/outputs.h"

enum {
    MAX_COLUMNS = 16,
    MAX_CELLS = 1 << 20,
    /* A part takes at least this many entries for each group, so that clearing its table and adding
     * it to the others is a small share of the work. */
    ENTRIES_PER_GROUP = 4
};

static uint64_t part_entries(const gr_cpu_run *run)
{
    return gr_max(gr_part_rows(run->source.x.cols), ENTRIES_PER_GROUP * run->groups.count);
}

static uint64_t table_count(const gr_cpu_run *run)
{
    return gr_max(1, gr_ceil_div(run->source.entries, part_entries(run)));
}

/* A table has a row for each group, and one more that absorbs the skipped entries. */
static uint64_t table_cells(const gr_cpu_run *run)
{
    return (run->groups.count + 1) * run->source.x.cols;
}

static void *table_at(const gr_cpu_run *run, uint64_t table, uint64_t cell)
{
    return run->carries + (table * table_cells(run) + cell) * sizeof(gr_scalar);
}

/* Adds each row to the table's row for its key. Both hold i64 if `integers`, and otherwise f64. */
static inline void add_rows(void *table, const int64_t *keys, const gr_rows *rows, size_t width,
                            bool integers)
{
    size_t count = rows->count;
    const void *values = rows->values;
    for (size_t r = 0; r < count; r++)
        for (size_t c = 0; c < width; c++) {
            size_t cell = (size_t)keys[r] * width + c;
            if (integers)
                ((uint64_t *)table)[cell] += ((const uint64_t *)values)[r * width + c];
            else
                ((double *)table)[cell] += ((const double *)values)[r * width + c];
        }
}

static void fill_table(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range places = gr_chunk(run->source.entries, part_entries(run), part->number);
    void *table = table_at(run, part->number, 0);
    bool integers = gr_dtype_is_integer(run->source.work);
    int64_t keys[GR_BLOCK];
    gr_row_reader reader;
    gr_row_reader_start(&reader, run, gr_tile_of(run->source.x.cols, 0), places.end);
    gr_repeat(table, &run->output.empty, sizeof(gr_scalar), table_cells(run));
    while (places.begin < places.end) {
        gr_rows rows = gr_read_rows(&reader, &places);
        if (!gr_load_keys(run, part, keys, rows.first, rows.count))
            return;
        if (rows.width == 1)
            add_rows(table, keys, &rows, 1, integers);
        else
            add_rows(table, keys, &rows, rows.width, integers);
    }
}

static uint64_t part_cells(const gr_cpu_run *run)
{
    return gr_max(GR_TILE, GR_PART_ELEMENTS / table_count(run));
}

static void add_tables(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_matrix *out = &run->output.values;
    gr_range cells = gr_chunk(gr_array_elements(&run->job->out), part_cells(run), part->number);
    size_t count = cells.end - cells.begin;
    void *total = table_at(run, 0, cells.begin);
    for (uint64_t table = 1, tables = table_count(run); table < tables; table++)
        run->monoid->pair(total, total, table_at(run, table, cells.begin), count);
    gr_convert(run, gr_cell(out, 0, cells.begin), out->dtype, total, run->source.work, count);
}

static void compile_private_sums(gr_cpu_run *run)
{
    uint64_t cells = gr_array_elements(&run->job->out);
    run->carries = gr_reserve_scratch(run, table_count(run), table_cells(run) * sizeof(gr_scalar));
    gr_add_phase(run, (gr_phase){.work = fill_table, .parts = table_count(run)});
    gr_add_phase(run, (gr_phase){.work = add_tables, .parts = gr_ceil_div(cells, part_cells(run))});
}

bool gr_try_private_sums(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    gr_row_source *source = &run->source;
    bool keyed = !job->offsets.dtype && !job->lengths.dtype && job->index.dtype != GPUREDUCE_PLAN;
    bool sums = job->op == GPUREDUCE_SUM || job->op == GPUREDUCE_COUNT;
    if (!keyed || !sums || source->gather.dtype || source->work == GPUREDUCE_F64 ||
        source->x.cols == 0 || source->x.cols > MAX_COLUMNS ||
        gr_array_elements(&job->out) > MAX_CELLS)
        return false;
    source->work = gr_wide_dtype(source->work);
    run->monoid = &run->simd->monoids[source->work][GPUREDUCE_SUM];
    run->groups.count = gr_job_keys(job);
    gr_compile_into_outputs(run, compile_private_sums);
    return true;
}
