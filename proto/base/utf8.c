#include "proto/base/utf8.h"

size_t gr_utf8_decode(const char *text, size_t length, uint32_t *code)
{
    static const uint32_t min_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t size = 2U + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || size > length)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < min_code[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return size;
}

bool gr_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

size_t gr_printable_length(const char *text, size_t length)
{
    uint32_t code = 0;
    size_t size = gr_utf8_decode(text, length, &code);
    return gr_is_control(code) ? 0 : size;
}

static void mend(char *text, size_t length, bool keep_controls)
{
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        size_t size = gr_utf8_decode(text + at, length - at, &code);
        if (size && (keep_controls || !gr_is_control(code)))
            at += size;
        else
            text[at++] = '?';
    }
}

void gr_make_utf8(char *text, size_t length)
{
    mend(text, length, true);
}

void gr_make_printable(char *text, size_t length)
{
    mend(text, length, false);
}
