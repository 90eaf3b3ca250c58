/* The gather operation picks rows: out[e] = x[index[e]].
 *
 * Rows are copied as bytes, with no conversion. A skipped index gives a row of the job's `fill`. An
 * elementwise job reads all of its arrays as single columns. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/ops/ops.h"

/* A part takes whole rows, unless a single row is longer than a part. Rows with no columns still
 * need parts, because their indices must be checked. */
static uint64_t parts_per_row(uint64_t cols)
{
    return gr_max(1, gr_ceil_div(cols, GR_PART_ELEMENTS));
}

static uint64_t rows_per_part(uint64_t cols)
{
    return gr_max(1, GR_PART_ELEMENTS / gr_max(1, cols));
}

static void gather_block(const gr_cpu_run *run, const uint64_t *keys, uint64_t first, size_t count,
                         gr_tile tile)
{
    gr_matrix x = run->source.x;
    gr_matrix out = gr_matrix_of(&run->job->out, x.cols);
    uint64_t rows = run->groups.count;
    for (size_t begin = 0, end = 0; begin < count; begin = ++end) {
        while (end < count && keys[end] < rows)
            end++;
        if (begin < end)
            gr_copy_rows(gr_cell(&out, first + begin, tile.column), &x, keys + begin, end - begin,
                         tile);
        if (end < count)
            gr_fill_elements(run, gr_cell(&out, first + end, tile.column), tile.width);
    }
}

static void gather_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    uint64_t cols = run->source.x.cols;
    uint64_t pieces = parts_per_row(cols);
    gr_range rows = gr_chunk(run->source.entries, rows_per_part(cols), part->number / pieces);
    gr_range columns = gr_chunk(cols, GR_PART_ELEMENTS, part->number % pieces);
    gr_tile tile = {columns.begin, columns.end - columns.begin};
    int64_t keys[GR_BLOCK];
    for (uint64_t at = rows.begin; at < rows.end; at += GR_BLOCK) {
        size_t count = gr_block_length(rows, at);
        if (!gr_load_keys(run, part, keys, at, count))
            return;
        if (tile.width)
            gather_block(run, (const uint64_t *)keys, at, count, tile);
    }
}

void gr_compile_gather(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    bool elementwise = job->flags & GPUREDUCE_ELEMENTWISE;
    uint64_t cols = elementwise ? 1 : job->x.cols;
    uint64_t entries = gr_array_elements(&job->index);
    uint64_t parts = gr_ceil_div(entries, rows_per_part(cols)) * parts_per_row(cols);
    run->source = (gr_row_source){.x = gr_matrix_of(&job->x, cols), .entries = entries};
    run->groups.count = elementwise ? gr_array_elements(&job->x) : job->x.rows;
    gr_add_phase(run, (gr_phase){.work = gather_rows, .parts = parts});
}
