#include "client/cli/formats/value_column.h"

typedef enum kind {
    MISSING,
    WHOLE,
    REAL,
    /* A number like 1.234 or 1,234 is held as 1234. Those are thousandths if the mark in it turns
     * out to be the decimal mark. */
    WITH_POINT = '.',
    WITH_COMMA = ','
} kind;

typedef struct __attribute__((packed)) held_cell {
    union {
        int64_t integer;
        double real;
    };
    char kind;
} held_cell;

static bool hold(held_cell *held, gr_string_view text, gr_cell_forms forms)
{
    bool ambiguous = forms.point && forms.comma && forms.point != forms.comma;
    bool by_point = ambiguous ? forms.point == GR_GROUPED : forms.point != GR_NOT_A_NUMBER;
    gr_value value;
    if (!gr_number_read(text, by_point ? '.' : ',', &value))
        return false;
    if (!value.is_integer)
        *held = (held_cell){.real = value.real, .kind = REAL};
    else if (ambiguous)
        *held = (held_cell){.integer = value.integer, .kind = by_point ? WITH_COMMA : WITH_POINT};
    else
        *held = (held_cell){.integer = value.integer, .kind = WHOLE};
    return !ambiguous || value.is_integer;
}

bool gr_value_column_add(gr_value_column *column, const gr_text *text, const gr_cell *c,
                         gr_cell_forms forms)
{
    held_cell *held = gr_vector_grow(&column->cells, 1, sizeof *held);
    if (!held)
        return false;
    gr_tally_add(&column->tally, forms);
    if (!forms.point && !forms.comma) {
        *held = (held_cell){.kind = MISSING};
        return true;
    }
    if (!hold(held, c->text, forms))
        return gr_refuse_cell(text, c, "is too large");
    if (held->kind == WHOLE) {
        gr_value whole = gr_integer_value(held->integer);
        if (gr_element_is_rounded(&whole.real, GPUREDUCE_F64, 0, whole))
            gr_keep_first(&column->inexact, c);
    }
    return true;
}

gr_value gr_value_column_at(const gr_value_column *column, const gr_text *text, uint64_t row,
                            gr_value missing)
{
    held_cell held = ((const held_cell *)column->cells.items)[row];
    if (held.kind == MISSING)
        return missing;
    if (held.kind == REAL)
        return gr_real_value(held.real);
    return held.kind == text->mark ? gr_real_value((double)held.integer / 1000)
                                   : gr_integer_value(held.integer);
}
