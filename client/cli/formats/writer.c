/* The writers of text, JSON, .npy and a histogram's bars. */
#include "client/cli/formats/writer.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/npy.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

enum { CHUNK = 1 << 16, NPY_ALIGNMENT = 64, NPY_HEADER_MAX = 2048, MIN_BAR_WIDTH = 10 };

static uint64_t elements_of(const gr_result *result)
{
    return gr_nd_shape_rows(&result->shape) * gr_nd_shape_cols(&result->shape);
}

bool gr_keep_writing(FILE *stream, uint64_t done, uint64_t total)
{
    if (done % CHUNK)
        return true;
    if (done && !isatty(fileno(stream)))
        gr_progress("writing", "the result", done, total);
    return !ferror(stream);
}

void gr_write_text(FILE *stream, const gr_result *result, char separator)
{
    uint64_t cols = gr_nd_shape_cols(&result->shape);
    uint64_t total = elements_of(result);
    for (uint64_t at = 0; at < total && gr_keep_writing(stream, at, total); at++) {
        char text[GR_VALUE_TEXT_MAX];
        size_t length =
            gr_value_format(text, gr_element_load(result->data, result->dtype, at), result->dtype);
        text[length] = (char)((at + 1) % cols ? separator : '\n');
        fwrite_unlocked(text, 1, length + 1, stream);
    }
}

void gr_write_json_value(FILE *stream, gr_value value, gpureduce_dtype dtype)
{
    char text[GR_VALUE_TEXT_MAX];
    gr_value_format(text, value, dtype);
    if (isfinite(value.real))
        fputs(text, stream);
    else
        fprintf(stream, "\"%s\"", text);
}

/* Returns how many nested lists end just before item `at`, which is also how many start there. */
static int lists_ending(const gr_nd_shape *shape, int axes, uint64_t at)
{
    int count = 0;
    for (; count < axes && at % shape->size[axes - 1 - count] == 0; count++)
        at /= shape->size[axes - 1 - count];
    return count;
}

static void repeat(FILE *stream, char c, int count)
{
    for (int i = 0; i < count; i++)
        fputc(c, stream);
}

void gr_write_json(FILE *stream, const gr_result *result)
{
    const gr_nd_shape *shape = &result->shape;
    fprintf(stream, "{\"dtype\": \"%s\", \"shape\": [", gr_dtype_word(result->dtype));
    for (int axis = 0; axis < shape->axes; axis++)
        fprintf(stream, "%s%" PRIu64, axis ? ", " : "", shape->size[axis]);
    fputs("], \"data\": ", stream);

    /* Nesting stops at the first empty axis, and each item is then an empty list. */
    int axes = 0;
    uint64_t items = 1;
    while (axes < shape->axes && shape->size[axes])
        items *= shape->size[axes++];
    for (uint64_t at = 0; at < items && gr_keep_writing(stream, at, items); at++) {
        fputs(at ? ", " : "", stream);
        repeat(stream, '[', lists_ending(shape, axes, at));
        if (axes < shape->axes)
            fputs("[]", stream);
        else
            gr_write_json_value(stream, gr_element_load(result->data, result->dtype, at),
                                result->dtype);
        repeat(stream, ']', lists_ending(shape, axes, at + 1));
    }
    fputs("}\n", stream);
}

/* Returns the NumPy type that write_npy_data() writes for each element type. */
static const char *npy_descr(gpureduce_dtype dtype)
{
    switch (dtype) {
    case GPUREDUCE_F16:
        return "<f2";
    case GPUREDUCE_BF16:
    case GPUREDUCE_F32:
        return "<f4";
    case GPUREDUCE_F64:
        return "<f8";
    case GPUREDUCE_I32:
        return "<i4";
    case GPUREDUCE_I64:
        return "<i8";
    case GPUREDUCE_NONE:
    case GPUREDUCE_PLAN:
    case GPUREDUCE_INT8:
    case GPUREDUCE_INT4:
        break;
    }
    return "|V8"; /* These types have no numbers, only opaque 8-byte words. */
}

static void write_npy_header(FILE *stream, const gr_result *result, int count)
{
    char header[NPY_HEADER_MAX];
    int length =
        snprintf(header, sizeof header, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                 npy_descr(result->dtype));
    for (int axis = count > 1 ? -1 : 0; axis < result->shape.axes; axis++)
        length += snprintf(header + length, sizeof header - (size_t)length, "%" PRIu64 ", ",
                           axis < 0 ? (uint64_t)count : result->shape.size[axis]);
    length += snprintf(header + length, sizeof header - (size_t)length, "), }");

    int preamble = (int)strlen(GR_NPY_MAGIC) + 4;
    int padded = (preamble + length + NPY_ALIGNMENT) / NPY_ALIGNMENT * NPY_ALIGNMENT - preamble;
    fprintf(stream, "%s%c%c%c%c%-*s\n", GR_NPY_MAGIC, 1, 0, padded & 0xFF, padded >> 8, padded - 1,
            header);
}

static void write_npy_data(FILE *stream, const gr_result *result)
{
    uint64_t total = elements_of(result);
    size_t size = gr_dtype_size(result->dtype);
    for (uint64_t at = 0; at < total && gr_keep_writing(stream, at, total);) {
        if (result->dtype == GPUREDUCE_BF16) {
            uint32_t widened = (uint32_t)((const uint16_t *)result->data)[at++] << 16;
            fwrite_unlocked(&widened, sizeof widened, 1, stream);
        } else {
            fwrite((const char *)result->data + at * size, size,
                   total - at < CHUNK ? total - at : CHUNK, stream);
            at += CHUNK;
        }
    }
}

void gr_write_npy(FILE *stream, const gr_result *results, int count)
{
    write_npy_header(stream, results, count);
    for (int i = 0; i < count; i++)
        write_npy_data(stream, &results[i]);
}

/* Formats a bin's edges, with enough digits to distinguish them from those of its neighbours. */
static int format_bin(char *text, size_t size, uint64_t bin, uint64_t bins,
                      const gr_bar_edges *over)
{
    bool last = bin + 1 == bins;
    char bracket = last ? ']' : ')';
    if (over->listed) {
        char edges[2][GR_VALUE_TEXT_MAX];
        for (int side = 0; side < 2; side++)
            gr_value_format(edges[side], gr_real_value(over->listed[bin + (uint64_t)side]),
                            GPUREDUCE_F64);
        return snprintf(text, size, "[%s, %s%c", edges[0], edges[1], bracket);
    }
    double lo = over->lo;
    double hi = over->hi;
    double step = (hi - lo) / (double)bins;
    int digits = (int)fmin(17, fmax(6, 3 + log10(fmax(fabs(lo), fabs(hi)) / step)));
    return snprintf(text, size, "[%.*g, %.*g%c", digits, lo + (double)bin * step, digits,
                    last ? hi : lo + (double)(bin + 1) * step, bracket);
}

void gr_write_bars(FILE *stream, const gr_result *counts, const gr_bar_edges *over, int line_width)
{
    uint64_t bins = elements_of(counts);
    char edges[3 * GR_VALUE_TEXT_MAX];
    char number[GR_VALUE_TEXT_MAX];
    double edges_width = 0;
    double number_width = 0;
    double largest = 0;
    for (uint64_t bin = 0; bin < bins; bin++) {
        gr_value count = gr_element_load(counts->data, counts->dtype, bin);
        edges_width = fmax(edges_width, format_bin(edges, sizeof edges, bin, bins, over));
        number_width = fmax(number_width, (double)gr_value_format(number, count, counts->dtype));
        largest = isfinite(count.real) ? fmax(largest, count.real) : largest;
    }
    double room = fmax(MIN_BAR_WIDTH, line_width - edges_width - number_width - 4);
    for (uint64_t bin = 0; bin < bins && !ferror(stream); bin++) {
        gr_value count = gr_element_load(counts->data, counts->dtype, bin);
        format_bin(edges, sizeof edges, bin, bins, over);
        gr_value_format(number, count, counts->dtype);
        fprintf(stream, "%-*s  %*s", (int)edges_width, edges, (int)number_width, number);
        if (count.real > 0) {
            fputc(' ', stream);
            repeat(stream, '#', (int)ceil(room * fmin(1, count.real / largest)));
        }
        fputc('\n', stream);
    }
}
