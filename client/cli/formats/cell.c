#include "client/cli/formats/cell.h"

#include "client/cli/base/report.h"

#include <inttypes.h>
#include <sys/param.h>

void gr_keep_first(gr_kept_cell *kept, const gr_cell *c)
{
    if (kept->found)
        return;
    kept->found = true;
    kept->cell = *c;
    kept->cell.text.length = MIN(c->text.length, sizeof kept->shown);
    kept->cell.text.at = memcpy(kept->shown, c->text.at, kept->cell.text.length);
}

const char *gr_format_cell(char place[GR_PLACE_MAX], const gr_text *text, const gr_cell *c)
{
    gr_string_view name = gr_row_field(text->layout.header, c->column);
    const char *quote = c->text.length ? "\"" : "";
    snprintf(place, GR_PLACE_MAX, "line %" PRIu64 ", column %zu%s%.*s%s: %s%.*s%s", c->line,
             c->column + 1, name.length ? " (" : "", GR_SHOWN(name), name.length ? ")" : "", quote,
             GR_SHOWN(c->text), *quote ? quote : "the cell");
    return place;
}

bool gr_refuse_cell(const gr_text *text, const gr_cell *c, const char *problem)
{
    char place[GR_PLACE_MAX];
    return gr_refuse("%s: %s %s", text->source->name, gr_format_cell(place, text, c), problem);
}

void gr_note_rounded_cell(const gr_text *text, const gr_cell *c, gpureduce_dtype dtype)
{
    char place[GR_PLACE_MAX];
    const gr_missing *missing = &text->missing;
    bool by_missing = missing->allowed && !missing->skips && !missing->value.is_integer;
    gr_note("%s: %s is rounded, since the values are read as %s%s", text->source->name,
            gr_format_cell(place, text, c), gr_dtype_word(dtype),
            by_missing ? "; skip or a whole number for --missing keeps whole numbers exact" : "");
}
