/* The dot operation multiplies pairs of rows, and sums the products of each head.
 *
 * It is a fold of one long column that holds all the products, with a group for each head of each
 * entry. The products are computed a block at a time, as the fold reads them. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"

#include <string.h>

enum { LEFT, RIGHT };

/* How many entries ahead a row is prefetched, and at most how many of its bytes. */
enum { ROWS_AHEAD = 4, BYTES_AHEAD = 512 };

static const gpureduce_array *matrix_on(const gpureduce_job *job, unsigned side)
{
    return side == LEFT ? &job->x : &job->y;
}

static const gpureduce_array *index_on(const gpureduce_job *job, unsigned side)
{
    return side == LEFT ? &job->gather : &job->index;
}

/* The row that an entry has on one side, or NULL if its index is skipped. */
static const char *row_on(const gr_cpu_run *run, unsigned side, uint64_t entry)
{
    const gpureduce_array *array = matrix_on(run->job, side);
    gr_matrix matrix = gr_matrix_of(array, array->cols);
    uint64_t row = run->paired_rows[side] ? (uint64_t)run->paired_rows[side][entry] : entry;
    return row < array->rows ? gr_cell(&matrix, row, 0) : NULL;
}

static void check_side(const gr_cpu_run *run, gr_cpu_part *part)
{
    unsigned side = part->phase->argument;
    const gpureduce_array *index = index_on(run->job, side);
    gr_range range = gr_chunk(index->rows, GR_PART_ELEMENTS, part->number);
    gr_load_checked(run, part, run->paired_rows[side] + range.begin, range, index,
                    matrix_on(run->job, side)->rows,
                    side == LEFT ? GPUREDUCE_FAULT_GATHER : GPUREDUCE_FAULT_PAIR);
}

static void prefetch_row(const gr_cpu_run *run, unsigned side, uint64_t entry)
{
    const gpureduce_array *x = &run->job->x;
    const char *row = entry < run->job->out.rows ? row_on(run, side, entry) : NULL;
    if (row)
        gr_prefetch(row, gr_min(BYTES_AHEAD, gr_row_bytes(x->dtype, x->cols)));
}

/* Loads one side's factors of some products. Those of a skipped entry are zeros. */
static void load_factors(const gr_cpu_run *run, gr_block *factors, unsigned side, gr_range products)
{
    const gpureduce_array *x = &run->job->x;
    gpureduce_dtype work = run->source.work;
    uint64_t entry = products.begin / x->cols;
    for (uint64_t at = products.begin; at < products.end; entry++) {
        uint64_t column = at - entry * x->cols;
        size_t count = gr_min(x->cols - column, products.end - at);
        char *out = factors->bytes + (at - products.begin) * gr_dtype_size(work);
        const char *row = row_on(run, side, entry);
        prefetch_row(run, side, entry + ROWS_AHEAD);
        if (row)
            gr_convert(run, out, work, row + column * gr_dtype_size(x->dtype), x->dtype, count);
        else
            memset(out, 0, count * gr_dtype_size(work));
        at += count;
    }
}

static void multiply(const gr_cpu_run *run, gr_block *values, gr_range products)
{
    gr_block right;
    load_factors(run, values, LEFT, products);
    load_factors(run, &right, RIGHT, products);
    run->simd->monoids[run->source.work][GPUREDUCE_PROD].pair(values, values, &right,
                                                              products.end - products.begin);
}

static bool is_skipped(const gr_cpu_run *run, unsigned side, uint64_t entry)
{
    return run->paired_rows[side] &&
           (uint64_t)run->paired_rows[side][entry] == matrix_on(run->job, side)->rows;
}

static void fill_skipped(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_patch patch = gr_patch_of(run->job->out.rows, run->job->out.cols, part->number);
    for (uint64_t entry = patch.rows.begin; entry < patch.rows.end; entry++)
        if (is_skipped(run, LEFT, entry) || is_skipped(run, RIGHT, entry))
            gr_fill_row(run, entry, patch.tile);
}

static void compile_side(gr_cpu_run *run, unsigned side)
{
    const gpureduce_array *index = index_on(run->job, side);
    if (!index->dtype)
        return;
    run->paired_rows[side] = gr_reserve_scratch(run, index->rows, sizeof(int64_t));
    gr_add_phase(run, (gr_phase){check_side, gr_ceil_div(index->rows, GR_PART_ELEMENTS), 0, side});
}

void gr_compile_dot(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    const gpureduce_array *out = &job->out;
    gpureduce_dtype work = gr_dtype_arithmetic(job->x.dtype);
    run->source = (gr_row_source){
        .x.cols = 1, .compute = multiply, .entries = out->rows * job->x.cols, .work = work};
    run->groups = (gr_groups){.count = gr_array_elements(out), .length = job->x.cols / out->cols};
    run->fold = &gr_plain_operator;
    run->monoid = &run->simd->monoids[work][GPUREDUCE_SUM];
    run->output.values = gr_matrix_of(out, 1);
    compile_side(run, RIGHT);
    compile_side(run, LEFT);
    gr_compile_fold(run);
    if (job->flags & GPUREDUCE_SKIP_INVALID)
        gr_add_phase(
            run, (gr_phase){.work = fill_skipped, .parts = gr_patch_count(out->rows, out->cols)});
}
