/* Parses the header of a .npy file, and copies or converts its data. */
#include "client/cli/formats/npy.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/number.h"
#include "proto/job/job.h"

#include <ctype.h>
#include <inttypes.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are copied as little-endian");

enum { COPY_BYTES = 4 << 20, MAX_PICKABLE_COLUMNS = 1 << 24 };

/* The header is a Python literal, which the functions below parse:
 *
 * {'descr': '<f8', 'fortran_order': False, 'shape': (2, 3), }
 */

static void skip_spaces(gr_string_view *text)
{
    for (; text->length && isspace((unsigned char)*text->at); text->length--)
        text->at++;
}

static bool take_token(gr_string_view *text, const char *token)
{
    skip_spaces(text);
    return gr_string_view_take(text, token);
}

static bool take_string(gr_string_view *text, gr_string_view *string)
{
    take_token(text, "u");
    bool single = take_token(text, "'");
    if (!single && !take_token(text, "\""))
        return false;
    *string = gr_string_view_split(text, single ? '\'' : '"');
    return text->at != NULL;
}

static bool take_count(gr_string_view *text, uint64_t *count)
{
    skip_spaces(text);
    gr_string_view digits = {text->at, 0};
    for (; text->length && isdigit((unsigned char)*text->at); text->length--, text->at++)
        digits.length++;
    gr_string_view_take(text, "L"); /* Python 2 wrote this after a long integer. */
    return gr_count_read(digits, count);
}

static bool take_shape(gr_string_view *text, gr_nd_shape *shape)
{
    if (!take_token(text, "("))
        return false;
    for (shape->axes = 0; !take_token(text, ")");) {
        if (shape->axes == GR_MAX_AXES || !take_count(text, &shape->size[shape->axes++]))
            return false;
        if (!take_token(text, ","))
            return take_token(text, ")");
    }
    return true;
}

static bool take_flag(gr_string_view *text, bool *flag)
{
    *flag = take_token(text, "True");
    return *flag || take_token(text, "False");
}

/* Parses the header's dictionary. The `descr` of a structured array is a list, for which `type` is
 * set to "[". */
static bool take_dictionary(gr_string_view text, gr_npy *npy, gr_string_view *type)
{
    enum { TYPE = 1, ORDER = 2, SHAPE = 4 };
    unsigned found = 0;
    if (!take_token(&text, "{"))
        return false;
    for (gr_string_view key; !take_token(&text, "}"); take_token(&text, ",")) {
        if (!take_string(&text, &key) || !take_token(&text, ":"))
            return false;
        bool is_type = gr_same_name(key, gr_string_view_of("descr"));
        if (is_type && take_token(&text, "[")) {
            *type = gr_string_view_of("[");
            return true;
        }
        if (is_type && take_string(&text, type))
            found |= TYPE;
        else if (gr_same_name(key, gr_string_view_of("fortran_order")) &&
                 take_flag(&text, &npy->fortran_order))
            found |= ORDER;
        else if (gr_same_name(key, gr_string_view_of("shape")) && take_shape(&text, &npy->stored))
            found |= SHAPE;
        else
            return false;
    }
    return found == (TYPE | ORDER | SHAPE);
}

static const char *unsupported_kind(char kind)
{
    switch (kind) {
    case 'O':
        return "an object array, which is pickled";
    case '[':
        return "a structured array";
    case 'c':
        return "a complex array";
    case 'S':
    case 'U':
        return "a string array";
    case 'M':
    case 'm':
        return "an array of dates or times";
    default:
        return "an array of an unsupported type";
    }
}

static bool read_type(gr_npy *npy, gr_string_view type)
{
    static const struct {
        char code[3];
        gpureduce_dtype dtype;
    } types[] = {{"b1", GPUREDUCE_I32}, {"i1", GPUREDUCE_I32}, {"u1", GPUREDUCE_I32},
                 {"i2", GPUREDUCE_I32}, {"u2", GPUREDUCE_I32}, {"i4", GPUREDUCE_I32},
                 {"u4", GPUREDUCE_I64}, {"i8", GPUREDUCE_I64}, {"u8", GPUREDUCE_I64},
                 {"f2", GPUREDUCE_F16}, {"f4", GPUREDUCE_F32}, {"f8", GPUREDUCE_F64}};
    gr_string_view code = type;
    npy->big_endian = gr_string_view_take(&code, ">");
    if (!npy->big_endian && !gr_string_view_take(&code, "<") && !gr_string_view_take(&code, "|"))
        gr_string_view_take(&code, "=");
    npy->kind = (char)(code.length ? code.at[0] : '?');
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (code.length == 2 && memcmp(code.at, types[i].code, 2) == 0) {
            npy->item_size = (unsigned)(types[i].code[1] - '0');
            npy->dtype = types[i].dtype;
            return true;
        }
    }
    return gr_refuse("%s holds %s (descr %.*s)", npy->source->name, unsupported_kind(npy->kind),
                     GR_SHOWN(type)) ||
           gr_hint("Save booleans, integers or floats: np.save(path, a.astype(np.float64)).");
}

static bool find_header(const gr_file_source *source, gr_string_view *header)
{
    const unsigned char *bytes = (const unsigned char *)source->bytes.at;
    size_t size = source->bytes.length;
    size_t version = strlen(GR_NPY_MAGIC);
    if (size >= version + 2) {
        if (bytes[version] < 1 || bytes[version] > 3 || bytes[version + 1])
            return gr_refuse("%s is .npy version %u.%u, but only 1.0 to 3.0 are known",
                             source->name, bytes[version], bytes[version + 1]);
        size_t start = version + (bytes[version] == 1 ? 4 : 6);
        uint32_t length = 0;
        if (size >= start)
            memcpy(&length, bytes + version + 2, start - version - 2);
        if (size >= start + length) {
            *header = (gr_string_view){source->bytes.at + start, length};
            return true;
        }
    }
    return gr_refuse("%s is truncated: it ends within its header, at byte %zu", source->name, size);
}

static bool check_size(const gr_npy *npy)
{
    const gr_file_source *source = npy->source;
    /* Empty axes are skipped, so that the product of the other axes is checked for overflow too. */
    uint64_t bound = 1;
    for (int axis = 0; axis < npy->stored.axes; axis++)
        if (npy->stored.size[axis] &&
            (__builtin_mul_overflow(bound, npy->stored.size[axis], &bound) ||
             bound > GR_MAX_ELEMENTS))
            return gr_refuse("%s has a shape of more than 2^40 elements", source->name);
    uint64_t needed =
        gr_nd_shape_rows(&npy->stored) * gr_nd_shape_cols(&npy->stored) * npy->item_size;
    uint64_t held = source->bytes.length - (uint64_t)(npy->data - source->bytes.at);
    if (held < needed)
        return gr_refuse("%s is truncated: its shape needs %" PRIu64
                         " bytes of data, but it has %" PRIu64,
                         source->name, needed, held);
    if (held > needed)
        gr_note("%s: the %" PRIu64 " bytes after its first array are not read", source->name,
                held - needed);
    return true;
}

bool gr_is_npy(const gr_file_source *source)
{
    gr_string_view bytes = source->bytes;
    return gr_string_view_take(&bytes, GR_NPY_MAGIC);
}

bool gr_npy_open(gr_npy *npy, gr_file_source *source, const char *pick)
{
    *npy = (gr_npy){.source = source};
    gr_string_view header;
    gr_string_view type = gr_string_view_of("");
    if (!gr_is_npy(source))
        return gr_refuse("%s is truncated or not .npy: it lacks the format's first bytes",
                         source->name);
    if (!find_header(source, &header))
        return false;
    if (!take_dictionary(header, npy, &type))
        return gr_refuse("%s has a damaged .npy header: %.*s", source->name, GR_SHOWN(header));
    npy->data = header.at + header.length;
    if (!read_type(npy, type) || !check_size(npy))
        return false;

    uint64_t cols = gr_nd_shape_cols(&npy->stored);
    if (pick && cols > MAX_PICKABLE_COLUMNS)
        return gr_refuse("%s has %" PRIu64 " columns, but a pick is from at most 2^24",
                         source->name, cols);
    if (!gr_pick_read(&npy->pick, pick, source->name, cols, (gr_cursor){0}))
        return false;
    npy->shape =
        pick ? gr_nd_shape_of(gr_nd_shape_rows(&npy->stored), npy->pick.count) : npy->stored;
    return true;
}

static gr_value load(const gr_npy *npy, const char *item)
{
    unsigned spare_bits = 64 - 8 * npy->item_size;
    union {
        uint64_t bits;
        uint16_t half;
        float single;
        double real;
    } word = {0};
    memcpy(&word, item, npy->item_size);
    if (npy->big_endian)
        word.bits = __builtin_bswap64(word.bits) >> spare_bits;
    switch (npy->kind) {
    case 'b':
        return gr_integer_value(word.bits != 0);
    case 'i':
        return gr_integer_value((int64_t)(word.bits << spare_bits) >> spare_bits);
    case 'u':
        return word.bits <= INT64_MAX ? gr_integer_value((int64_t)word.bits)
                                      : gr_real_value((double)word.bits);
    default: /* A float is stored in the file exactly as its `dtype` is in memory. */
        return gr_element_load(&word, npy->dtype, 0);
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

static bool refuse_element(const gr_npy *npy, const position *at, gr_value value,
                           gpureduce_dtype dtype)
{
    char formatted[GR_VALUE_TEXT_MAX];
    gr_value_format(formatted, value, npy->dtype);
    return gr_refuse("%s: row %" PRIu64 ", column %" PRIu64 ": %s does not fit %s",
                     npy->source->name, at->row + 1, at->column + 1, formatted,
                     gr_dtype_word(dtype)) ||
           (npy->holds_values && gr_hint(GR_WIDEN_HINT));
}

static void note_rounding(const gr_npy *npy, const position *at, gr_value value,
                          gpureduce_dtype dtype)
{
    gr_note("%s: row %" PRIu64 ", column %" PRIu64 ": %" PRId64
            " is rounded, since the values are read as %s",
            npy->source->name, at->row + 1, at->column + 1, value.integer, gr_dtype_word(dtype));
}

static bool convert(const gr_npy *npy, void *data, gpureduce_dtype dtype, const char *end)
{
    uint64_t rows = gr_nd_shape_rows(&npy->stored);
    uint64_t cols = gr_nd_shape_cols(&npy->stored);
    position at = {0};
    bool watching = npy->notes_rounding;
    for (const char *item = npy->data; item < end; item += npy->item_size) {
        size_t place = gr_pick_place(&npy->pick, at.column);
        if (place != GR_UNPICKED) {
            uint64_t to = at.row * npy->pick.count + place;
            gr_value value = load(npy, item);
            if (!gr_element_store(data, dtype, to, value))
                return refuse_element(npy, &at, value, dtype);
            if (watching && gr_element_is_rounded(data, dtype, to, value)) {
                note_rounding(npy, &at, value, dtype);
                watching = false;
            }
        }
        if (npy->fortran_order) {
            step_fortran(&at, &npy->stored, rows, cols);
        } else if (++at.column == cols) {
            at.column = 0;
            at.row++;
        }
        gr_file_source_advance(npy->source, "reading", item);
    }
    return true;
}

bool gr_npy_is_stored_as(const gr_npy *npy, gpureduce_dtype dtype)
{
    return dtype == npy->dtype && npy->item_size == gr_dtype_size(dtype) && npy->kind != 'u' &&
           !npy->big_endian && !npy->fortran_order && !npy->pick.places;
}

bool gr_npy_read(const gr_npy *npy, void *data, gpureduce_dtype dtype)
{
    size_t size = gr_nd_shape_rows(&npy->stored) * gr_nd_shape_cols(&npy->stored) * npy->item_size;
    if (!gr_npy_is_stored_as(npy, dtype))
        return convert(npy, data, dtype, npy->data + size);
    for (size_t at = 0; at < size; at += COPY_BYTES) {
        gr_file_source_advance(npy->source, "reading", npy->data + at);
        memcpy((char *)data + at, npy->data + at, size - at < COPY_BYTES ? size - at : COPY_BYTES);
    }
    return true;
}

void gr_npy_close(gr_npy *npy)
{
    gr_pick_free(&npy->pick);
}
