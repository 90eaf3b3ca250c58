/* Decoding text, and making it safe to show. */
#include "proto/base/utf8.h"
#include "tests/support/unit.h"

TEST(each_length_decodes_up_to_its_edges)
{
    static const struct {
        const char *text;
        uint32_t code;
    } cases[] = {{"\x7f", 0x7f},
                 {"\xc2\x80", 0x80},
                 {"\xdf\xbf", 0x7ff},
                 {"\xe0\xa0\x80", 0x800},
                 {"\xed\x9f\xbf", 0xd7ff},
                 {"\xee\x80\x80", 0xe000},
                 {"\xf0\x90\x80\x80", 0x10000},
                 {"\xf4\x8f\xbf\xbf", 0x10ffff}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        size_t length = strlen(cases[i].text);
        uint32_t code = 0;
        assert_int_equal(gr_utf8_decode(cases[i].text, length, &code), length);
        assert_int_equal(code, cases[i].code);
        if (length > 1)
            assert_int_equal(gr_utf8_decode(cases[i].text, length - 1, &code), 0);
    }
}

TEST(a_malformed_character_gives_its_first_byte)
{
    static const char *const texts[] = {"\x80\x80",         "\xc1\xbf",         "\xc2z",
                                        "\xe0\x9f\xbf",     "\xed\xa0\x80",     "\xed\xbf\xbf",
                                        "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xf8\x90\x80\x80"};
    for (size_t i = 0; i < COUNT(texts); i++) {
        uint32_t code = 0;
        assert_int_equal(gr_utf8_decode(texts[i], strlen(texts[i]), &code), 0);
        assert_int_equal(code, (unsigned char)texts[i][0]);
    }
}

TEST(controls_are_characters_but_not_printable)
{
    char text[] = "\xc3\xa9 \x1b \xc2\x9b \xe2\x80\x8f \xe2\x82";
    gr_make_utf8(BYTES(text));
    assert_string_equal(text, "\xc3\xa9 \x1b \xc2\x9b \xe2\x80\x8f ??");
    gr_make_printable(BYTES(text));
    assert_string_equal(text, "\xc3\xa9 ? ?? ??? ??");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_length_decodes_up_to_its_edges),
        cmocka_unit_test(a_malformed_character_gives_its_first_byte),
        cmocka_unit_test(controls_are_characters_but_not_printable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
