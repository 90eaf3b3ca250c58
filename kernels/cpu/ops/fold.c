/* Each part folds one span (see spans.h), and writes the results of the groups that lie wholly in
 * it. The groups that cross spans are finished by carries.c. */
#include "kernels/cpu/ops/fold.h"

#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/carries.h"

static void store_groups(const gr_cpu_run *run, uint64_t first, size_t count, gr_tile tile,
                         const void *values, const void *extras)
{
    const gr_fold_output *output = &run->output;
    if (output->values.dtype)
        gr_write_rows(run, &output->values, first, count, tile, values, run->source.work);
    if (output->extras.dtype)
        gr_write_rows(run, &output->extras, first, count, tile, extras, output->extras.dtype);
}

/* Folds `count` groups that lie wholly within the span, and whose results together fit in a
 * block. */
static void fold_batch(gr_row_reader *reader, const gr_span *span, uint64_t first, size_t count)
{
    const gr_cpu_run *run = reader->run;
    size_t width = span->tile.width;
    size_t row_bytes = width * gr_dtype_size(run->source.work);
    gr_block values;
    gr_block extras;
    uint64_t numbers[GR_TILE];
    for (size_t i = 0; i < count; i++) {
        gr_partial partial = {0, values.bytes + i * row_bytes, extras.i64 + i * width, numbers};
        gr_fold_places(reader, gr_span_places(run, span, first + i), &partial);
        gr_finish(run, run->fold, &partial, width);
    }
    store_groups(run, first, count, span->tile, &values, &extras);
}

static void fold_span(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_span span = gr_span_of(run, part->number);
    uint64_t group = span.groups.begin;
    gr_row_reader reader;
    gr_row_reader_start(&reader, run, span.tile, span.places.end);
    if (gr_has_head(run, &span))
        gr_fold_places(&reader, gr_span_places(run, &span, group++),
                       gr_start_carry(run, part->number, GR_HEAD));
    while (group < span.groups.end) {
        size_t count = gr_min(GR_BLOCK / span.tile.width, span.groups.end - group);
        fold_batch(&reader, &span, group, count);
        group += count;
    }
    if (group < run->groups.count)
        gr_fold_places(&reader, gr_span_places(run, &span, group),
                       gr_start_carry(run, part->number, GR_TAIL));
}

static void store_joined(const gr_cpu_run *run, uint64_t group, const gr_tile *tile,
                         const gr_partial *whole)
{
    gr_finish(run, run->fold, whole, tile->width);
    store_groups(run, group, 1, *tile, whole->values, whole->extras);
}

void gr_compile_fold(gr_cpu_run *run)
{
    gr_add_phase(run, (gr_phase){.work = fold_span, .parts = gr_span_parts(run)});
    run->store_joined = store_joined;
    gr_compile_carries(run);
}
