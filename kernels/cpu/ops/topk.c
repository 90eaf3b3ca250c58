/* The topk operation finds the k best values of each line, which is a row, a column or all of x.
 *
 * Each piece of a line passes through a heap of the k best candidates so far, whose root is the
 * worst. If a line has several pieces, their winners are a shorter line for the next round. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/ops.h"

#include <math.h>
#include <string.h>

/* A rising line enters the heap at every value, so a piece is shorter than other parts. */
enum { PIECE_LENGTH = GR_PART_ELEMENTS / 4 };

/* The higher rank is the better, and of equal ranks, the lower position. */
typedef struct gr_candidate {
    uint64_t rank, position;
} candidate;

/* It loses to any value, and pads the winners of a piece that is shorter than k. */
static const candidate no_candidate = {0, UINT64_MAX};

/* Element i of a line is at line * between + i * along. */
typedef struct layout {
    uint64_t between, along;
} layout;

typedef struct round_shape {
    uint64_t lines, length, pieces, lines_per_part;
} round_shape;

static layout layout_of(const gpureduce_job *job, const gpureduce_array *array)
{
    if (job->per == GPUREDUCE_PER_COLUMN)
        return (layout){1, array->cols};
    return (layout){array->cols, 1};
}

static round_shape shape_of(const gpureduce_job *job, unsigned round)
{
    uint64_t length = gr_job_entries(job);
    for (; round > 0; round--)
        length = gr_ceil_div(length, PIECE_LENGTH) * job->k;
    return (round_shape){gr_array_elements(&job->out) / job->k, length,
                         gr_ceil_div(length, PIECE_LENGTH), gr_max(1, PIECE_LENGTH / length)};
}

static bool is_worse(candidate a, candidate b)
{
    return (a.rank < b.rank) | ((a.rank == b.rank) & (a.position > b.position));
}

static void replace_root(candidate *heap, size_t size, candidate entering)
{
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entering))
            break;
        heap[at] = heap[child];
    }
    heap[at] = entering;
}

static void offer(candidate *heap, size_t size, candidate offered)
{
    if (offered.rank >= heap[0].rank && is_worse(heap[0], offered))
        replace_root(heap, size, offered);
}

/* Ranks order floats as their values do, with -0 equal to +0 and every NaN above infinity. */
static uint64_t rank_of_float(double value)
{
    uint64_t bits = 0;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits ^ (-(bits >> 63) | UINT64_C(1) << 63);
}

/* Loads a block of a line, as f64 or i64. */
static void load_values(const gr_cpu_run *run, gr_block *values, uint64_t line, uint64_t first,
                        size_t count)
{
    const gpureduce_array *x = &run->job->x;
    layout way = layout_of(run->job, x);
    gr_matrix flat = gr_matrix_of(x, 1);
    const void *given = gr_cell(&flat, line * way.between + first, 0);
    gr_block column;
    if (way.along > 1) {
        uint64_t *elements = (uint64_t *)values->i64;
        for (size_t i = 0; i < count; i++)
            elements[i] = line * way.between + (first + i) * way.along;
        gr_copy_rows(&column, &flat, elements, count, (gr_tile){0, 1});
        given = &column;
    }
    gr_convert(run, values, gr_wide_dtype(x->dtype), given, x->dtype, count);
}

static void offer_values(const gr_cpu_run *run, candidate *heap, uint64_t line, gr_range piece)
{
    size_t k = run->job->k;
    bool integers = gr_dtype_is_integer(run->job->x.dtype);
    uint64_t reversal = run->job->flags & GPUREDUCE_SMALLEST ? UINT64_MAX : 0;
    gr_block values;
    for (uint64_t at = piece.begin; at < piece.end; at += GR_BLOCK) {
        size_t count = gr_block_length(piece, at);
        load_values(run, &values, line, at, count);
        for (size_t i = 0; i < count; i++) {
            uint64_t rank =
                integers ? (uint64_t)(values.i64[i] ^ INT64_MIN) : rank_of_float(values.f64[i]);
            offer(heap, k, (candidate){rank ^ reversal, at + i});
        }
    }
}

/* Empties the heap into the line's results, from the last to the first. The values are copied from
 * x, since a rank has lost the sign of a zero and the payload of a NaN. */
static void store_winners(const gr_cpu_run *run, candidate *heap, uint64_t line)
{
    const gpureduce_job *job = run->job;
    layout from = layout_of(job, &job->x);
    layout to = layout_of(job, &job->out);
    gr_matrix x = gr_matrix_of(&job->x, 1);
    gr_matrix out = gr_matrix_of(&job->out, 1);
    for (size_t place = job->k; place-- > 0;) {
        uint64_t position = heap[0].position;
        uint64_t at = line * to.between + place * to.along;
        memcpy(gr_cell(&out, at, 0), gr_cell(&x, line * from.between + position * from.along, 0),
               gr_dtype_size(x.dtype));
        if (job->positions.dtype)
            gr_store_integer(&job->positions, at, (int64_t)position);
        replace_root(heap, place, heap[place]);
    }
}

static void select_piece(const gr_cpu_run *run, unsigned round, const round_shape *shape,
                         uint64_t line, uint64_t number)
{
    size_t k = run->job->k;
    gr_range piece = gr_chunk(shape->length, PIECE_LENGTH, number);
    candidate heap[GPUREDUCE_MAX_K];
    for (size_t i = 0; i < k; i++)
        heap[i] = no_candidate;
    if (round == 0)
        offer_values(run, heap, line, piece);
    else
        for (uint64_t i = piece.begin; i < piece.end; i++)
            offer(heap, k, run->candidates[(round - 1) % 2][line * shape->length + i]);
    if (shape->pieces == 1)
        store_winners(run, heap, line);
    else
        memcpy(run->candidates[round % 2] + (line * shape->pieces + number) * k, heap,
               k * sizeof *heap);
}

/* Consecutive parts take the same piece of neighbouring lines, which as columns share memory. */
static void select_pieces(const gr_cpu_run *run, gr_cpu_part *part)
{
    unsigned round = part->phase->argument;
    round_shape shape = shape_of(run->job, round);
    uint64_t parts_across = gr_ceil_div(shape.lines, shape.lines_per_part);
    gr_range lines = gr_chunk(shape.lines, shape.lines_per_part, part->number % parts_across);
    for (uint64_t line = lines.begin; line < lines.end; line++)
        select_piece(run, round, &shape, line, part->number / parts_across);
}

void gr_compile_topk(gr_cpu_run *run)
{
    if (gr_array_elements(&run->job->out) == 0)
        return;
    for (unsigned round = 0;; round++) {
        round_shape shape = shape_of(run->job, round);
        uint64_t parts = gr_ceil_div(shape.lines, shape.lines_per_part) * shape.pieces;
        gr_add_phase(run, (gr_phase){select_pieces, parts, 0, round});
        if (shape.pieces == 1)
            return;
        if (round < 2)
            run->candidates[round] = gr_reserve_scratch(
                run, shape.lines * shape.pieces * run->job->k, sizeof(candidate));
    }
}
