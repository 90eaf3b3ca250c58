/* Quantisation as docs/results.md states it, which owes nothing to the kernels' own. */
#include "tests/conformance/rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct scaling {
    float scale, bias;
} scaling;

gpureduce_array gr_rows_of(const gpureduce_array *array, uint64_t first, uint64_t count)
{
    gpureduce_array view = *array;
    view.data = (char *)array->data + first * gr_row_bytes(array->dtype, array->cols);
    view.rows = count;
    return view;
}

static unsigned char *codes_of(const gpureduce_array *array, uint64_t row)
{
    return gr_rows_of(array, row, 1).data;
}

/* A row's scale and bias may lie at any address, so they pass through an aligned pair. */
static gpureduce_array pair_at(float aligned[2], gpureduce_dtype dtype)
{
    return gpureduce_array_at(aligned, dtype == GPUREDUCE_INT8 ? GPUREDUCE_F32 : GPUREDUCE_F16, 2,
                              1);
}

static scaling load_scaling(const gpureduce_array *array, uint64_t row)
{
    gpureduce_array pair = pair_at((float[2]){0}, array->dtype);
    memcpy(pair.data, codes_of(array, row + 1) - gr_array_bytes(&pair), gr_array_bytes(&pair));
    return (scaling){(float)gr_load_element(&pair, 0), (float)gr_load_element(&pair, 1)};
}

void gr_store_scale_and_bias(const gpureduce_array *array, uint64_t row, double scale, double bias)
{
    gpureduce_array pair = pair_at((float[2]){0}, array->dtype);
    gr_store_element(&pair, 0, scale);
    gr_store_element(&pair, 1, bias);
    memcpy(codes_of(array, row + 1) - gr_array_bytes(&pair), pair.data, gr_array_bytes(&pair));
}

float gr_load_pooled(const gpureduce_array *table, uint64_t row, uint64_t column)
{
    if (!gr_dtype_is_quantised(table->dtype))
        return (float)gr_load_element(table, row * table->cols + column);
    const unsigned char *codes = codes_of(table, row);
    int code =
        table->dtype == GPUREDUCE_INT8 ? codes[column] : codes[column / 2] >> (column % 2 * 4) & 15;
    scaling stored = load_scaling(table, row);
    return fmaf((float)code, stored.scale, stored.bias);
}

/* Stores the scale and bias of a row of floats, and returns what its codes are multiplied by. */
static float choose_scaling(const gpureduce_array *out, uint64_t row, float least, float greatest)
{
    if (out->dtype == GPUREDUCE_INT8) {
        gr_store_scale_and_bias(out, row, (greatest - least) / 255, least);
        return 255 / (greatest - least + 1e-8F);
    }
    float bias = (float)gr_round_to(GPUREDUCE_F16, least);
    float scale = (float)gr_round_to(GPUREDUCE_F16, (greatest - bias) / 15);
    scale = scale == 0 ? 1 : scale;
    gr_store_scale_and_bias(out, row, scale, bias);
    return 1 / scale;
}

static bool quantise(const gpureduce_array *out, uint64_t row, const gpureduce_array *x,
                     uint64_t entry)
{
    float least = INFINITY;
    float greatest = -INFINITY;
    for (uint64_t column = 0; column < x->cols; column++) {
        float value = gr_load_pooled(x, entry, column);
        if (!isfinite(value))
            return false;
        least = value < least || (value == least && signbit(value)) ? value : least;
        greatest = value > greatest || (value == greatest && !signbit(value)) ? value : greatest;
    }
    float factor = choose_scaling(out, row, least, greatest);
    float bias = load_scaling(out, row).bias;
    unsigned char *codes = codes_of(out, row);
    for (uint64_t column = 0; column < x->cols; column++) {
        float code = fmaxf(rintf((gr_load_pooled(x, entry, column) - bias) * factor), 0);
        if (out->dtype == GPUREDUCE_INT8)
            codes[column] = (unsigned char)fminf(code, 255);
        else if (column % 2 == 0)
            codes[column / 2] = (unsigned char)fminf(code, 15);
        else
            codes[column / 2] |= (unsigned char)(16 * fminf(code, 15));
    }
    return true;
}

bool gr_set_row(const gpureduce_array *out, uint64_t row, const gpureduce_array *x, uint64_t entry)
{
    if (x->dtype == out->dtype)
        memcpy(codes_of(out, row), codes_of(x, entry), gr_row_bytes(x->dtype, x->cols));
    else if (!gr_dtype_is_quantised(out->dtype))
        for (uint64_t column = 0; column < x->cols; column++)
            gr_store_element(out, row * x->cols + column,
                             gr_load_element(x, entry * x->cols + column));
    else if (!quantise(out, row, x, entry))
        return false;
    if (!gr_dtype_is_quantised(out->dtype))
        return true;
    scaling stored = load_scaling(out, row);
    return isfinite(stored.scale) && isfinite(stored.bias);
}

bool gr_can_set_row(gpureduce_dtype dtype, const gpureduce_array *x, uint64_t entry)
{
    if (!gr_dtype_is_quantised(dtype))
        return true;
    gpureduce_array row =
        gpureduce_array_at(gr_must_allocate(gr_row_bytes(dtype, x->cols), 1), dtype, 1, x->cols);
    bool taken = gr_set_row(&row, 0, x, entry);
    free(row.data);
    return taken;
}
