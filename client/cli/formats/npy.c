/* Parses the header of a .npy file. */
#include "client/cli/formats/npy.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/number.h"

#include <ctype.h>
#include <inttypes.h>

enum { MAX_PICKABLE_COLUMNS = 1 << 24 };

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
static bool take_dictionary(gr_string_view text, gr_tensor *npy, gr_string_view *type)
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

static const char *unsupported_kind(gr_string_view code)
{
    switch (code.length ? code.at[0] : '?') {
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

static bool read_type(gr_tensor *npy, gr_string_view type)
{
    gr_string_view code = type;
    npy->big_endian = gr_string_view_take(&code, ">");
    if (!npy->big_endian && !gr_string_view_take(&code, "<") && !gr_string_view_take(&code, "|"))
        gr_string_view_take(&code, "=");
    if (gr_tensor_set_type(npy, GR_NPY, code))
        return true;
    return gr_refuse("%s holds %s (descr %.*s)", npy->source->name, unsupported_kind(code),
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

static bool check_size(const gr_tensor *npy)
{
    const gr_file_source *source = npy->source;
    uint64_t needed = 0;
    if (!gr_tensor_measure(npy, &needed))
        return false;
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

bool gr_npy_open(gr_tensor *npy, gr_file_source *source, const char *pick)
{
    *npy = (gr_tensor){.source = source};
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
