/* Checks the type and shape that a file's header gives, and copies or converts the data. */
#include "client/cli/formats/tensor.h"

#include "client/cli/base/report.h"
#include "proto/job/job.h"

#include <inttypes.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are copied as little-endian");

enum { COPY_BYTES = 4 << 20 };

bool gr_tensor_set_type(gr_tensor *tensor, gr_tensor_format format, gr_string_view name)
{
    static const struct {
        const char *names[2]; /* by format */
        char kind;
        unsigned size;
        gpureduce_dtype dtype;
    } types[] = {{{"b1", "BOOL"}, 'b', 1, GPUREDUCE_I32}, {{"i1", "I8"}, 'i', 1, GPUREDUCE_I32},
                 {{"u1", "U8"}, 'u', 1, GPUREDUCE_I32},   {{"i2", "I16"}, 'i', 2, GPUREDUCE_I32},
                 {{"u2", "U16"}, 'u', 2, GPUREDUCE_I32},  {{"i4", "I32"}, 'i', 4, GPUREDUCE_I32},
                 {{"u4", "U32"}, 'u', 4, GPUREDUCE_I64},  {{"i8", "I64"}, 'i', 8, GPUREDUCE_I64},
                 {{"u8", "U64"}, 'u', 8, GPUREDUCE_I64},  {{"f2", "F16"}, 'f', 2, GPUREDUCE_F16},
                 {{"f4", "F32"}, 'f', 4, GPUREDUCE_F32},  {{"f8", "F64"}, 'f', 8, GPUREDUCE_F64},
                 {{NULL, "BF16"}, 'f', 2, GPUREDUCE_BF16}};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        const char *known = types[i].names[format];
        if (known && strlen(known) == name.length && memcmp(known, name.at, name.length) == 0) {
            tensor->kind = types[i].kind;
            tensor->item_size = types[i].size;
            tensor->dtype = types[i].dtype;
            return true;
        }
    }
    return false;
}

bool gr_tensor_measure(const gr_tensor *tensor, uint64_t *bytes)
{
    /* Empty axes are skipped, so that the product of the other axes is checked for overflow too. */
    const gr_nd_shape *shape = &tensor->stored;
    uint64_t bound = 1;
    for (int axis = 0; axis < shape->axes; axis++)
        if (shape->size[axis] &&
            (__builtin_mul_overflow(bound, shape->size[axis], &bound) || bound > GR_MAX_ELEMENTS))
            return gr_refuse("%s has a shape of more than 2^40 elements", tensor->source->name);
    *bytes = gr_nd_shape_rows(shape) * gr_nd_shape_cols(shape) * tensor->item_size;
    return true;
}

static gr_value load(const gr_tensor *tensor, const char *item)
{
    unsigned spare_bits = 64 - 8 * tensor->item_size;
    union {
        uint64_t bits;
        uint16_t half;
        float single;
        double real;
    } word = {0};
    memcpy(&word, item, tensor->item_size);
    if (tensor->big_endian)
        word.bits = __builtin_bswap64(word.bits) >> spare_bits;
    switch (tensor->kind) {
    case 'b':
        return gr_integer_value(word.bits != 0);
    case 'i':
        return gr_integer_value((int64_t)(word.bits << spare_bits) >> spare_bits);
    case 'u':
        return word.bits <= INT64_MAX || tensor->holds_keys ? gr_integer_value((int64_t)word.bits)
                                                            : gr_real_value((double)word.bits);
    default: /* A float is stored in the file exactly as its `dtype` is in memory. */
        return gr_element_load(&word, tensor->dtype, 0);
    }
}

/* The row and column of the current element, while the elements are visited in the file's order.
 * For Fortran order, `digits` holds the index along each axis after the first. */
typedef struct position {
    uint64_t row, column;
    uint64_t digits[GR_MAX_AXES];
} position;

static void step_fortran(position *at, const gr_nd_shape *shape, uint64_t rows, uint64_t cols)
{
    if (++at->row < rows)
        return;
    at->row = 0;
    uint64_t stride = cols;
    for (int axis = 1; axis < shape->axes; axis++) {
        stride /= shape->size[axis];
        at->column += stride;
        if (++at->digits[axis] < shape->size[axis])
            return;
        at->digits[axis] = 0;
        at->column -= stride * shape->size[axis];
    }
}

static bool refuse_element(const gr_tensor *tensor, const position *at, gr_value value,
                           gpureduce_dtype dtype)
{
    char formatted[GR_VALUE_TEXT_MAX];
    gr_value_format(formatted, value, tensor->dtype);
    return gr_refuse("%s: row %" PRIu64 ", column %" PRIu64 ": %s does not fit %s",
                     tensor->source->name, at->row + 1, at->column + 1, formatted,
                     gr_dtype_word(dtype)) ||
           (tensor->holds_values && gr_hint(GR_WIDEN_HINT));
}

static void note_rounding(const gr_tensor *tensor, const position *at, gr_value value,
                          gpureduce_dtype dtype)
{
    gr_note("%s: row %" PRIu64 ", column %" PRIu64 ": %" PRId64
            " is rounded, since the values are read as %s",
            tensor->source->name, at->row + 1, at->column + 1, value.integer, gr_dtype_word(dtype));
}

static bool convert(const gr_tensor *tensor, uint64_t first, uint64_t count, void *data,
                    gpureduce_dtype dtype)
{
    uint64_t rows = gr_nd_shape_rows(&tensor->stored);
    uint64_t cols = gr_nd_shape_cols(&tensor->stored);
    position at = {.row = first / cols, .column = first % cols};
    const char *item = tensor->data + first * tensor->item_size;
    bool watching = tensor->notes_rounding;
    for (; count; count--, item += tensor->item_size) {
        size_t place = gr_pick_place(&tensor->pick, at.column);
        if (place != GR_UNPICKED) {
            uint64_t to = at.row * tensor->pick.count + place - first;
            gr_value value = load(tensor, item);
            if (!gr_element_store(data, dtype, to, value))
                return refuse_element(tensor, &at, value, dtype);
            if (watching && gr_element_is_rounded(data, dtype, to, value)) {
                note_rounding(tensor, &at, value, dtype);
                watching = false;
            }
        }
        if (tensor->fortran_order) {
            step_fortran(&at, &tensor->stored, rows, cols);
        } else if (++at.column == cols) {
            at.column = 0;
            at.row++;
        }
        gr_file_source_advance(tensor->source, "reading", item);
    }
    return true;
}

bool gr_tensor_is_in_order(const gr_tensor *tensor)
{
    return !tensor->fortran_order && !tensor->pick.places;
}

bool gr_tensor_is_stored_as(const gr_tensor *tensor, gpureduce_dtype dtype)
{
    bool may_overflow = tensor->kind == 'u' && dtype == GPUREDUCE_I64 && !tensor->holds_keys;
    return dtype == tensor->dtype && tensor->item_size == gr_dtype_size(dtype) && !may_overflow &&
           !tensor->big_endian && gr_tensor_is_in_order(tensor);
}

bool gr_tensor_read_part(const gr_tensor *tensor, uint64_t first, uint64_t count, void *data,
                         gpureduce_dtype dtype)
{
    if (count && !gr_tensor_is_stored_as(tensor, dtype))
        return convert(tensor, first, count, data, dtype);
    const char *from = tensor->data + first * tensor->item_size;
    size_t size = count * tensor->item_size;
    for (size_t at = 0; at < size; at += COPY_BYTES) {
        gr_file_source_advance(tensor->source, "reading", from + at);
        memcpy((char *)data + at, from + at, size - at < COPY_BYTES ? size - at : COPY_BYTES);
    }
    return true;
}

bool gr_tensor_read(const gr_tensor *tensor, void *data, gpureduce_dtype dtype)
{
    uint64_t count = gr_nd_shape_rows(&tensor->stored) * gr_nd_shape_cols(&tensor->stored);
    return gr_tensor_read_part(tensor, 0, count, data, dtype);
}

void gr_tensor_close(gr_tensor *tensor)
{
    gr_pick_free(&tensor->pick);
}
