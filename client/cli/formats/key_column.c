#include "client/cli/formats/key_column.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/fields.h"
#include "client/cli/formats/number.h"

#include <ctype.h>
#include <stdlib.h>

/* Returns whether the text is a whole number, in the only form in which it is ever printed. */
static bool is_printed_integer(gr_string_view text)
{
    bool negative = gr_string_view_take(&text, "-");
    if (!text.length || (*text.at == '0' && (negative || text.length > 1)))
        return false;
    for (size_t at = 0; at < text.length; at++)
        if (!isdigit((unsigned char)text.at[at]))
            return false;
    return true;
}

static bool read_integer(gr_string_view text, int64_t *integer)
{
    return is_printed_integer(text) && gr_key_read(text, integer) &&
           (*integer < 0) == (*text.at == '-');
}

static bool encode(gr_key_column *column, gr_string_view text, int64_t *cell)
{
    uint32_t code = 0;
    column->has_words = column->has_words || (text.length && !is_printed_integer(text));
    if (!gr_dictionary_add(&column->dictionary, text, &code))
        return false;
    *cell = code;
    return true;
}

static bool encode_integers(gr_key_column *column, int64_t *end)
{
    for (int64_t *cell = column->cells.items; cell < end; cell++) {
        char text[GR_VALUE_TEXT_MAX];
        size_t length = gr_value_format(text, gr_integer_value(*cell), GPUREDUCE_I64);
        if (!encode(column, (gr_string_view){text, length}, cell))
            return false;
    }
    return true;
}

static bool unquote(gr_key_column *column, gr_string_view *text)
{
    column->unquoted.count = 0;
    char *copy = gr_vector_grow(&column->unquoted, text->length, 1);
    if (copy)
        *text = (gr_string_view){copy, gr_field_copy(copy, *text, true)};
    return copy != NULL;
}

bool gr_key_column_add(gr_key_column *column, gr_string_view cell, bool quoted)
{
    int64_t *added = gr_vector_grow(&column->cells, 1, sizeof *added);
    if (!added)
        return false;
    if (!gr_key_column_is_ranked(column)) {
        if (read_integer(cell, added))
            return true;
        if (!encode_integers(column, added))
            return false;
    }
    return (!quoted || unquote(column, &cell)) && encode(column, cell, added);
}

/* Orders two keys, each of which is empty or a printed integer. */
static int compare_integers(gr_string_view a, gr_string_view b)
{
    if (!a.length || !b.length)
        return gr_compare_bytes(a, b);
    bool negative = *a.at == '-';
    if (negative != (*b.at == '-'))
        return negative ? -1 : 1;
    int by_size = a.length == b.length ? gr_compare_bytes(a, b) : a.length < b.length ? -1 : 1;
    return negative ? -by_size : by_size;
}

static int compare_codes(const void *left, const void *right, void *context)
{
    const gr_key_column *column = context;
    gr_string_view a = gr_dictionary_text(&column->dictionary, *(const uint32_t *)left);
    gr_string_view b = gr_dictionary_text(&column->dictionary, *(const uint32_t *)right);
    return column->has_words ? gr_compare_bytes(a, b) : compare_integers(a, b);
}

static bool store_ranks(gr_key_column *column, int32_t *data)
{
    uint32_t size = gr_dictionary_size(&column->dictionary);
    uint32_t *sorted = gr_vector_grow(&column->sorted, size, sizeof *sorted);
    int32_t *ranks = sorted ? calloc(size, sizeof *ranks) : NULL;
    if (!ranks)
        return gr_refuse("memory ran out");
    for (uint32_t code = 0; code < size; code++)
        sorted[code] = code;
    qsort_r(sorted, size, sizeof *sorted, compare_codes, column);
    for (uint32_t rank = 0; rank < size; rank++)
        ranks[sorted[rank]] = (int32_t)rank;
    const int64_t *codes = column->cells.items;
    for (size_t row = 0; row < column->cells.count; row++)
        data[row] = ranks[codes[row]];
    free(ranks);
    return true;
}

bool gr_key_column_take(gr_key_column *column, void *data)
{
    bool done = true;
    if (gr_key_column_is_ranked(column))
        done = store_ranks(column, data);
    else if (column->cells.count)
        memcpy(data, column->cells.items, column->cells.count * sizeof(int64_t));
    gr_vector_free(&column->cells);
    return done;
}

gr_string_view gr_key_column_text(const gr_key_column *column, uint32_t rank)
{
    return gr_dictionary_text(&column->dictionary, ((const uint32_t *)column->sorted.items)[rank]);
}

void gr_key_column_free(gr_key_column *column)
{
    gr_vector_free(&column->cells);
    gr_vector_free(&column->sorted);
    gr_vector_free(&column->unquoted);
    gr_dictionary_free(&column->dictionary);
}
