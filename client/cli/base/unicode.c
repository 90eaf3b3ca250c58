/* Compares and escapes text one Unicode character at a time. */
#include "client/cli/base/unicode.h"

#include "proto/base/utf8.h"

#include <locale.h>
#include <stdint.h>
#include <wchar.h>
#include <wctype.h>

/* Consumes one character of a text that is not empty. A byte that is not valid UTF-8 is read as
 * Latin-1. */
static uint32_t take_character(gr_string_view *text)
{
    uint32_t code = 0;
    size_t length = gr_utf8_decode(text->at, text->length, &code);
    length = length ? length : 1;
    text->at += length;
    text->length -= length;
    return code;
}

static size_t encode(char *utf8, uint32_t code)
{
    static const unsigned char lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t length = 1U + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        utf8[i] = (char)(0x80 | (code & 0x3F));
    utf8[0] = (char)(lead[length] | code);
    return length;
}

gr_string_view gr_string_view_split(gr_string_view *list, char separator)
{
    const char *stop = memchr(list->at, separator, list->length);
    gr_string_view item = {list->at, stop ? (size_t)(stop - list->at) : list->length};
    *list = stop ? (gr_string_view){stop + 1, list->length - item.length - 1}
                 : (gr_string_view){NULL, 0};
    return item;
}

/* Returns a separate UTF-8 locale, or 0 if the host has none. The process itself stays in the C
 * locale, so that numbers are parsed and printed the same way everywhere. */
static locale_t unicode_locale(void)
{
    static locale_t unicode;
    if (!unicode)
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    return unicode;
}

static wint_t fold_case(uint32_t code)
{
    locale_t unicode = code >= 0x80 ? unicode_locale() : (locale_t)0;
    return unicode ? towupper_l(code, unicode) : towupper(code);
}

int gr_compare_names(gr_string_view a, gr_string_view b)
{
    while (a.length && b.length) {
        wint_t left = fold_case(take_character(&a));
        wint_t right = fold_case(take_character(&b));
        if (left != right)
            return left < right ? -1 : 1;
    }
    return (a.length > 0) - (b.length > 0);
}

bool gr_same_name(gr_string_view a, gr_string_view b)
{
    return gr_compare_names(a, b) == 0;
}

bool gr_among_names(gr_string_view text, const char *const *names)
{
    for (; *names; names++)
        if (gr_same_name(text, gr_string_view_of(*names)))
            return true;
    return false;
}

void gr_escape(FILE *stream, gr_string_view text, gr_medium medium)
{
    while (text.length) {
        uint32_t code = take_character(&text);
        char utf8[4];
        if (medium != GR_FOR_TERMINAL && (code == '"' || code == '\\'))
            fprintf(stream, "\\%c", (int)code);
        else if (code == '\n')
            fputs("\\n", stream);
        else if (!gr_is_control(code))
            fwrite(utf8, 1, encode(utf8, code), stream);
        /* Prometheus has no \u escape, so the backslash itself is escaped. */
        else if (medium == GR_FOR_PROMETHEUS)
            fprintf(stream, "\\\\u%04x", code);
        else
            fprintf(stream, "\\u%04x", code);
    }
}

size_t gr_terminal_width(gr_string_view text)
{
    locale_t previous = uselocale(unicode_locale());
    size_t width = 0;
    while (text.length) {
        uint32_t code = take_character(&text);
        int cells = wcwidth((wchar_t)code);
        if (gr_is_control(code))
            width += strlen(code == '\n' ? "\\n" : "\\u0000");
        else
            width += cells < 0 ? 1 : (size_t)cells;
    }
    uselocale(previous);
    return width;
}
