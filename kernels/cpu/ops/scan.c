/* The scan operation gives running sums, products, minima or maxima.
 *
 * Every scan is computed in f64 or i64, down the rows of a matrix that is divided into segments. A
 * scan along rows reads x as a single column, in which the same segments repeat for each row of x.
 *
 * The method is reduce-then-scan, in three phases. Each patch folds the rows of its last segment.
 * One pass turns those totals into the carry that enters each patch. Then all the patches are
 * scanned in parallel. */
#include "kernels/cpu/core/nans.h"
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/group/groups.h"
#include "kernels/cpu/group/search.h"
#include "kernels/cpu/ops/ops.h"

#include <math.h>
#include <string.h>

/* The maximum number of rows that are added serially before their total moves into the carry. This
 * bounds the rounding error of a float sum. */
enum { MAX_SERIAL_ROWS = 256 };

/* Finds the segment that holds a row. It remembers the last one, so a nearby row is found quickly
 * whether the scan goes forwards or in reverse. */
typedef struct segment_finder {
    const gr_groups *groups;
    uint64_t period;      /* the length of the scanned axis */
    gr_range segment;     /* the segment that was found last */
    uint64_t base, group; /* the first row of that segment's period, and its group */
} segment_finder;

static bool is_reverse(const gr_cpu_run *run)
{
    return run->job->flags & GPUREDUCE_REVERSE;
}

static segment_finder finder_of(const gr_cpu_run *run)
{
    return (segment_finder){.groups = &run->groups, .period = gr_job_entries(run->job)};
}

static gr_range segment_at(segment_finder *finder, uint64_t row)
{
    if (row >= finder->segment.begin && row < finder->segment.end)
        return finder->segment;
    if (row < finder->base || row - finder->base >= finder->period) {
        finder->base = row - row % finder->period;
        finder->group = 0;
    }
    const uint64_t *bounds = finder->groups->bounds;
    uint64_t within = row - finder->base;
    gr_range found = {0, finder->period};
    if (bounds) {
        uint64_t from = finder->group;
        for (uint64_t step = 1; bounds[from] > within; step *= 2)
            from -= gr_min(step, from);
        finder->group =
            gr_lower_bound(bounds, (gr_range){from, finder->groups->count}, within + 1) - 1;
        found = (gr_range){bounds[finder->group], bounds[finder->group + 1]};
    }
    finder->segment = (gr_range){finder->base + found.begin, finder->base + found.end};
    return finder->segment;
}

static gr_range overlap(gr_range a, gr_range b)
{
    return (gr_range){gr_max(a.begin, b.begin), gr_min(a.end, b.end)};
}

/* The first row of a range, in the direction of the scan. */
static uint64_t first_row(gr_range rows, bool reverse)
{
    return reverse ? rows.end - 1 : rows.begin;
}

static uint64_t last_row(gr_range rows, bool reverse)
{
    return first_row(rows, !reverse);
}

/* Removes up to `count` rows from the end of `rows` at which the scan starts, and returns them. */
static gr_range take(gr_range *rows, uint64_t count, bool reverse)
{
    count = gr_min(count, rows->end - rows->begin);
    if (reverse) {
        rows->end -= count;
        return (gr_range){rows->end, rows->end + count};
    }
    rows->begin += count;
    return (gr_range){rows->begin - count, rows->begin};
}

static gr_patch patch_of(const gr_cpu_run *run, uint64_t number)
{
    return gr_patch_of(run->source.entries, run->source.x.cols, number);
}

static gr_scalar *carry_of(const gr_cpu_run *run, uint64_t patch)
{
    return (gr_scalar *)run->carries + patch * gr_tile_width(run->source.x.cols);
}

/* The fold of a segment's rows so far. Any number of totals may be added to it, so a float sum uses
 * Kahan summation, with `excess` holding the rounding error of the last addition. */
typedef struct carry {
    gr_scalar value[GR_TILE];
    double excess[GR_TILE];
} carry;

static void reset(const gr_cpu_run *run, carry *own, size_t width)
{
    for (size_t c = 0; c < width; c++) {
        own->value[c] = run->monoid->identity;
        own->excess[c] = 0;
    }
}

static void advance(const gr_cpu_run *run, carry *own, const gr_scalar *total, size_t width)
{
    if (run->job->op != GPUREDUCE_SUM || run->source.work != GPUREDUCE_F64) {
        run->monoid->pair(own->value, own->value, total, width);
        return;
    }
    for (size_t c = 0; c < width; c++) {
        double term = total[c].f64 - own->excess[c];
        double sum = own->value[c].f64 + term;
        double excess = (sum - own->value[c].f64) - term;
        own->excess[c] = isfinite(excess) ? excess : 0;
        own->value[c].f64 = sum;
    }
}

/* Phase 1: folds the rows of the patch's last segment, which may continue into the next patch. */
static void total_patch(const gr_cpu_run *run, gr_cpu_part *part)
{
    bool reverse = is_reverse(run);
    gr_patch patch = patch_of(run, part->number);
    segment_finder finder = finder_of(run);
    gr_range last = overlap(patch.rows, segment_at(&finder, last_row(patch.rows, reverse)));
    gr_partial total = {.values = carry_of(run, part->number)};
    gr_row_reader reader;
    gr_row_reader_start(&reader, run, patch.tile, last.end);
    gr_fold_places(&reader, last, &total);
}

/* Phase 2: replaces each patch's total with the carry that enters the patch. Each part goes through
 * all the patches of one tile. */
static void pass_carries(const gr_cpu_run *run, gr_cpu_part *part)
{
    bool reverse = is_reverse(run);
    uint64_t tiles = gr_tile_count(run->source.x.cols);
    size_t width = gr_tile_of(run->source.x.cols, part->number).width;
    segment_finder finder = finder_of(run);
    carry passed;
    gr_scalar total[GR_TILE];
    reset(run, &passed, width);
    gr_range left = {0, gr_ceil_div(run->source.entries, gr_part_rows(run->source.x.cols))};
    while (left.begin < left.end) {
        uint64_t number = take(&left, 1, reverse).begin * tiles + part->number;
        gr_range rows = patch_of(run, number).rows;
        memcpy(total, carry_of(run, number), width * sizeof *total);
        memcpy(carry_of(run, number), passed.value, width * sizeof *total);
        uint64_t start = first_row(segment_at(&finder, last_row(rows, reverse)), reverse);
        if (start >= rows.begin && start < rows.end)
            reset(run, &passed, width);
        advance(run, &passed, total, width);
    }
}

static void scan_block(const gr_cpu_run *run, segment_finder *finder, const gr_rows *rows,
                       carry *passed, gr_block *out)
{
    gr_scalar total[GR_TILE];
    bool reverse = is_reverse(run);
    ptrdiff_t step = reverse ? -(ptrdiff_t)rows->width : (ptrdiff_t)rows->width;
    for (gr_range left = {rows->first, rows->first + rows->count}; left.begin < left.end;) {
        uint64_t row = first_row(left, reverse);
        gr_range whole = segment_at(finder, row);
        gr_range here = overlap(left, whole);
        here = take(&left, gr_min(here.end - here.begin, MAX_SERIAL_ROWS), reverse);
        if (row == first_row(whole, reverse))
            reset(run, passed, rows->width);
        size_t at = (row - rows->first) * rows->width * sizeof(gr_scalar);
        run->monoid->scan(out->bytes + at, rows->values + at, here.end - here.begin, rows->width,
                          step, passed->value, total, run->job->flags & GPUREDUCE_EXCLUSIVE);
        advance(run, passed, total, rows->width);
    }
}

/* Phase 3: scans one patch, starting from its carry. */
static void scan_patch(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_patch patch = patch_of(run, part->number);
    segment_finder finder = finder_of(run);
    carry passed;
    gr_block out;
    gr_row_reader reader;
    reset(run, &passed, patch.tile.width);
    if (run->carries)
        memcpy(passed.value, carry_of(run, part->number), patch.tile.width * sizeof *passed.value);
    while (patch.rows.begin < patch.rows.end) {
        gr_range block =
            take(&patch.rows, GR_BLOCK / gr_tile_width(patch.tile.width), is_reverse(run));
        gr_row_reader_start(&reader, run, patch.tile, block.end);
        gr_rows rows = gr_read_rows(&reader, &block);
        scan_block(run, &finder, &rows, &passed, &out);
        gr_write_rows(run, &run->output.values, rows.first, rows.count, patch.tile, &out,
                      run->source.work);
    }
}

void gr_compile_scan(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    bool columns = job->per == GPUREDUCE_PER_COLUMN;
    uint64_t cols = columns ? job->x.cols : 1;
    uint64_t rows = columns ? job->x.rows : gr_array_elements(&job->x);
    uint64_t patches = gr_patch_count(rows, cols);
    run->source = (gr_row_source){
        .x = gr_matrix_of(&job->x, cols), .entries = rows, .work = gr_wide_dtype(job->x.dtype)};
    run->output.values = gr_matrix_of(&job->out, cols);
    run->fold = &gr_plain_operator;
    run->monoid = &run->simd->monoids[run->source.work][job->op];
    run->source.replaces_nan = gr_skips_nan(job);
    run->source.stand_in = run->monoid->identity;
    if (job->offsets.dtype || job->lengths.dtype)
        gr_compile_groups(run);
    if (rows > gr_part_rows(cols)) {
        run->carries = gr_reserve_scratch(run, patches, gr_tile_width(cols) * sizeof(gr_scalar));
        gr_add_phase(run, (gr_phase){.work = total_patch, .parts = patches});
        gr_add_phase(run, (gr_phase){.work = pass_carries, .parts = gr_tile_count(cols)});
    }
    gr_add_phase(run, (gr_phase){.work = scan_patch, .parts = patches});
}
