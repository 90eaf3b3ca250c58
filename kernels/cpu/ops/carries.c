/* Every part has room for two carries in scratch memory, whether or not it leaves them. */
#include "kernels/cpu/ops/carries.h"

#include "kernels/cpu/core/run.h"

/* Checking a span for carries to combine is cheap, so each part of that phase takes many spans. */
enum { JOINS_PER_PART = 64 };

typedef struct carry {
    gr_partial partial;
    gr_scalar cells[]; /* storage for the partial result's three arrays */
} carry;

static size_t carry_size(const gr_cpu_run *run)
{
    return sizeof(carry) + 3 * gr_tile_width(run->source.x.cols) * sizeof(gr_scalar);
}

static carry *carry_of(const gr_cpu_run *run, uint64_t part, gr_carry_side side)
{
    return (carry *)(run->carries + (part * GR_SIDES + side) * carry_size(run));
}

gr_partial *gr_start_carry(const gr_cpu_run *run, uint64_t part, gr_carry_side side)
{
    carry *own = carry_of(run, part, side);
    size_t width = gr_tile_width(run->source.x.cols);
    own->partial =
        (gr_partial){0, own->cells, own->cells + width, (uint64_t *)(own->cells + 2 * width)};
    return &own->partial;
}

/* Finishes the group that ends in the span of part `last`. It combines the GR_TAIL carries of the
 * group's earlier spans pairwise, and then the GR_HEAD carry of this one. */
static void join_group(const gr_cpu_run *run, const gr_span *span, uint64_t last)
{
    uint64_t group = span->groups.begin;
    uint64_t tiles = gr_max(1, gr_tile_count(run->source.x.cols));
    uint64_t start = gr_group_start(&run->groups, group) + group;
    uint64_t first = start / gr_part_rows(run->source.x.cols) * tiles + last % tiles;
    for (uint64_t gap = tiles; first + gap < last; gap *= 2)
        for (uint64_t at = first; at + gap < last; at += 2 * gap)
            gr_combine(run, run->fold, &carry_of(run, at, GR_TAIL)->partial,
                       &carry_of(run, at + gap, GR_TAIL)->partial, span->tile.width);
    gr_partial *whole = &carry_of(run, first, GR_TAIL)->partial;
    gr_combine(run, run->fold, whole, &carry_of(run, last, GR_HEAD)->partial, span->tile.width);
    run->store_joined(run, group, &span->tile, whole);
}

static void join_spans(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range parts = gr_chunk(gr_span_parts(run), JOINS_PER_PART, part->number);
    for (uint64_t number = parts.begin; number < parts.end; number++) {
        gr_span span = gr_span_of(run, number);
        if (gr_has_head(run, &span))
            join_group(run, &span, number);
    }
}

void gr_compile_carries(gr_cpu_run *run)
{
    uint64_t parts = gr_span_parts(run);
    if (gr_span_count(run) < 2)
        return;
    run->carries = gr_reserve_scratch(run, parts, GR_SIDES * carry_size(run));
    gr_add_phase(run, (gr_phase){.work = join_spans, .parts = gr_ceil_div(parts, JOINS_PER_PART)});
}
