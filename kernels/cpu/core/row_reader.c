/* Loads a window of rows in three steps: fetch them, multiply by the weights, and convert. */
#include "kernels/cpu/core/row_reader.h"

#include "kernels/cpu/core/nans.h"
#include "kernels/cpu/core/rows.h"

void gr_row_reader_start(gr_row_reader *reader, const gr_cpu_run *run, gr_tile tile, uint64_t end)
{
    reader->run = run;
    reader->tile = tile;
    reader->end = end;
    reader->window = (gr_range){0, 0};
}

/* The reader alternates between two blocks. This returns the one that does not hold `values`. */
static void *other_block(gr_row_reader *reader, const void *values)
{
    return &reader->blocks[values == reader->blocks[0].bytes];
}

static void convert_rows(gr_row_reader *reader, gpureduce_dtype from, gpureduce_dtype to)
{
    gr_rows *rows = &reader->rows;
    if (from == to)
        return;
    void *out = other_block(reader, rows->values);
    gr_convert(reader->run, out, to, rows->values, from, rows->count * rows->width);
    rows->values = out;
}

static void list_entries(gr_row_reader *reader)
{
    const uint64_t *order = reader->run->source.order;
    uint64_t mask = reader->run->source.entry_mask;
    uint64_t first = reader->rows.first;
    size_t count = reader->rows.count;
    for (size_t i = 0; i < count; i++)
        reader->entries[i] = order ? order[first + i] & mask : first + i;
    reader->rows.entries = reader->entries;
}

/* Looks up each entry's row of x, and drops the entries whose index is out of range. An earlier
 * phase has refused such indices unless the job skips them, but they must be checked again because
 * a client may have changed them since. */
static void follow_gather(gr_row_reader *reader, gr_block *found)
{
    const gr_matrix *gather = &reader->run->source.gather;
    uint64_t bound = reader->run->job->x.rows;
    size_t count = reader->rows.count;
    size_t kept = 0;
    gr_copy_rows(reader->blocks[0].bytes, gather, reader->entries, count, (gr_tile){0, 1});
    gr_convert(reader->run, found, GPUREDUCE_I64, reader->blocks[0].bytes, gather->dtype, count);
    for (size_t i = 0; i < count; i++) {
        int64_t row = found->i64[i];
        reader->kept_before[i] = (uint16_t)kept;
        reader->entries[kept] = reader->entries[i];
        found->i64[kept] = row;
        kept += (uint64_t)row < bound;
    }
    reader->kept_before[count] = (uint16_t)kept;
    reader->rows.count = kept;
}

/* Makes the window's rows available in x's own type. Rows that are already consecutive and dense
 * are used where they lie, and others are copied into a block. */
static void fetch_rows(gr_row_reader *reader)
{
    const gr_row_source *source = &reader->run->source;
    gr_rows *rows = &reader->rows;
    if (!source->order && !source->gather.dtype && rows->width == source->x.cols) {
        rows->values = gr_cell(&source->x, rows->first, 0);
        /* A pairwise fold reads distant rows together, which the hardware prefetcher does not
         * predict. */
        if (rows->width > 1)
            gr_prefetch(rows->values, rows->count * rows->width * gr_dtype_size(source->x.dtype));
        return;
    }
    const uint64_t *wanted = reader->entries;
    list_entries(reader);
    if (source->gather.dtype) {
        follow_gather(reader, &reader->blocks[1]);
        wanted = (const uint64_t *)reader->blocks[1].i64;
    }
    if (rows->count)
        gr_copy_rows(reader->blocks[0].bytes, &source->x, wanted, rows->count, reader->tile);
}

/* Multiplies each head of the rows by its own weight. A tile may begin and end inside a head. */
static void weigh_heads(gr_row_reader *reader, char *out)
{
    const gr_row_source *source = &reader->run->source;
    const gr_rows *rows = &reader->rows;
    gr_range columns = {reader->tile.column, reader->tile.column + rows->width};
    uint64_t head_width = source->x.cols / source->weights.cols;
    uint64_t first_head = columns.begin / head_width;
    gr_tile heads = {first_head, gr_ceil_div(columns.end, head_width) - first_head};
    size_t size = gr_dtype_size(source->product);
    gr_block weights;
    if (!rows->entries)
        list_entries(reader);
    gr_copy_rows(out, &source->weights, rows->entries, rows->count, heads);
    gr_convert(reader->run, &weights, source->product, out, source->weights.dtype,
               rows->count * heads.width);
    for (size_t r = 0, at = 0; r < rows->count; r++)
        for (size_t h = 0; h < heads.width; h++) {
            uint64_t start = (first_head + h) * head_width;
            size_t width = gr_min(start + head_width, columns.end) - gr_max(start, columns.begin);
            reader->run->simd->weigh[source->product](out + at, rows->values + at,
                                                      weights.bytes + (r * heads.width + h) * size,
                                                      1, width);
            at += width * size;
        }
}

static void weigh_rows(gr_row_reader *reader, void *out)
{
    const gr_row_source *source = &reader->run->source;
    const gr_rows *rows = &reader->rows;
    const void *given = gr_cell(&source->weights, rows->first, 0);
    if (rows->entries) {
        gr_copy_rows(out, &source->weights, rows->entries, rows->count, (gr_tile){0, 1});
        given = out;
    }
    gr_block weights;
    gr_convert(reader->run, &weights, source->product, given, source->weights.dtype, rows->count);
    reader->run->simd->weigh[source->product](out, rows->values, &weights, rows->count,
                                              rows->width);
}

static void apply_weights(gr_row_reader *reader)
{
    const gr_row_source *source = &reader->run->source;
    convert_rows(reader, source->x.dtype, source->product);
    void *out = other_block(reader, reader->rows.values);
    if (source->weights.cols > 1)
        weigh_heads(reader, out);
    else
        weigh_rows(reader, out);
    reader->rows.values = out;
}

/* Replaces each value with 1, or with 0 if it is a NaN that the job skips. */
static void count_values(gr_row_reader *reader)
{
    gr_rows *rows = &reader->rows;
    size_t count = rows->count * rows->width;
    int64_t *out = other_block(reader, rows->values);
    uint8_t is_number[GR_BLOCK];
    if (gr_skips_nan(reader->run->job)) {
        gr_find_numbers(is_number, rows->values, reader->run->source.x.dtype, count);
        for (size_t i = 0; i < count; i++)
            out[i] = is_number[i];
    } else {
        gr_repeat(out, &(int64_t){1}, sizeof *out, count);
    }
    rows->values = (const char *)out;
}

static void replace_nans(gr_row_reader *reader)
{
    const gr_row_source *source = &reader->run->source;
    gr_rows *rows = &reader->rows;
    void *out = other_block(reader, rows->values);
    gr_replace_nans(out, rows->values, source->work, rows->count * rows->width, source->stand_in);
    rows->values = out;
}

static void load_window(gr_row_reader *reader, uint64_t first)
{
    const gr_row_source *source = &reader->run->source;
    size_t width = reader->tile.width;
    size_t count = gr_min(GR_BLOCK / width, reader->end - first);
    reader->window = (gr_range){first, first + count};
    reader->rows = (gr_rows){reader->blocks[0].bytes, count, width, NULL, first};
    if (source->compute) {
        source->compute(reader->run, &reader->blocks[0], reader->window);
        return;
    }
    if (source->x.dtype)
        fetch_rows(reader);
    if (source->counts || !source->x.dtype) {
        count_values(reader);
        return;
    }
    if (source->weights.dtype)
        apply_weights(reader);
    convert_rows(reader, source->weights.dtype ? source->product : source->x.dtype, source->work);
    if (source->replaces_nan)
        replace_nans(reader);
}

gr_rows gr_read_rows(gr_row_reader *reader, gr_range *places)
{
    if (places->begin < reader->window.begin || places->begin >= reader->window.end)
        load_window(reader, places->begin);
    size_t from = places->begin - reader->window.begin;
    places->begin = gr_min(places->end, reader->window.end);
    size_t to = places->begin - reader->window.begin;
    if (reader->run->source.gather.dtype) {
        from = reader->kept_before[from];
        to = reader->kept_before[to];
    }
    const gr_rows *all = &reader->rows;
    return (gr_rows){all->values + from * all->width * gr_dtype_size(reader->run->source.work),
                     to - from, all->width, all->entries ? all->entries + from : NULL,
                     all->first + from};
}
