/* Unit tests of the parts of the readers: numbers, elements, fields, escapes and the .npy
 * header. */
#include "client/cli/base/report.h"
#include "client/cli/formats/fields.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/number.h"
#include "tests/support/random.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static void check_reading(const char *text, char mark, double expected)
{
    gr_value value;
    bool read = gr_number_read(gr_string_view_of(text), mark, &value);
    if (isnan(expected) ? read : !read || value.real != expected)
        fail_msg("\"%s\" under '%c' should be %.17g", text, mark, expected);
}

static void numbers_depend_on_the_mark(void **state)
{
    /* An expected value of NAN means that the text is not a number. */
    static const struct {
        const char *text;
        double by_point, by_comma;
    } cases[] = {
        {"12", 12, 12},           {"+007", 7, 7},           {"\u22123", -3, -3},
        {"1.5", 1.5, NAN},        {"1,5", NAN, 1.5},        {"1.234", 1.234, 1234},
        {"1,234", 1234, 1.234},   {"0.234", 0.234, NAN},    {"1234.567", 1234.567, NAN},
        {"1,234.5", 1234.5, NAN}, {"1.234,5", NAN, 1234.5}, {"1'234", 1234, 1234},
        {"1,23,456", NAN, NAN},   {".5", 0.5, NAN},         {"5.", 5, NAN},
        {"5,", NAN, NAN},         {"1.234e3", 1234, NAN},   {"1E-2", 0.01, 0.01},
        {"1e", NAN, NAN},         {"0x10", NAN, NAN},       {"1 2", NAN, NAN},
        {"", NAN, NAN},           {"-", NAN, NAN},          {".", NAN, NAN},
        {"1e999", NAN, NAN},      {"infant", NAN, NAN},     {"-Inf", -INFINITY, -INFINITY},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        check_reading(cases[i].text, '.', cases[i].by_point);
        check_reading(cases[i].text, ',', cases[i].by_comma);
    }
}

static void numbers_round_as_strtod_does(void **state)
{
    gr_random random = {1};
    (void)state;
    for (int i = 0; i < 100000; i++) {
        char text[64];
        double real =
            gr_random_unit(&random) * pow(10, (double)gr_random_between(&random, -30, 30));
        snprintf(text, sizeof text, "%.*g", (int)gr_random_between(&random, 1, 25), real);
        check_reading(text, '.', strtod(text, NULL));
    }
}

static void whole_numbers_are_exact(void **state)
{
    gr_value value;
    int64_t stored = 0;
    (void)state;
    assert_true(gr_number_read(gr_string_view_of("-9223372036854775808"), '.', &value));
    assert_true(gr_element_store(&stored, GPUREDUCE_I64, 0, value) && stored == INT64_MIN);
    assert_true(gr_number_read(gr_string_view_of("9223372036854775808"), '.', &value));
    assert_false(gr_element_store(&stored, GPUREDUCE_I64, 0, value));
    assert_true(gr_number_read(gr_string_view_of("9007199254740993.0"), '.', &value));
    assert_false(gr_element_store(&stored, GPUREDUCE_I64, 0, value));
    assert_false(gr_element_store(&stored, GPUREDUCE_I32, 0, gr_integer_value(INT64_C(1) << 31)));
    assert_false(gr_element_store(&stored, GPUREDUCE_I32, 0, gr_real_value(NAN)));
}

static void every_numeric_type_stores_and_loads_its_own_elements(void **state)
{
    (void)state;
    for (gpureduce_dtype dtype = 0; (int)dtype < gr_dtype_words.count; dtype++) {
        void *data = calloc(3, gr_dtype_size(dtype));
        bool numeric = gr_dtype_arithmetic(dtype) != GPUREDUCE_NONE;
        assert_int_equal(gr_element_store(data, dtype, 1, gr_integer_value(96)), numeric);
        for (uint64_t at = 0; at < 3; at++) {
            gr_value value = gr_element_load(data, dtype, at);
            assert_true(numeric ? value.real == (at == 1 ? 96 : 0) : isnan(value.real));
            assert_int_equal(value.is_integer, gr_dtype_is_integer(dtype));
        }
        free(data);
    }
}

static int rounded(gpureduce_dtype dtype, double real)
{
    uint16_t bits = 0;
    return gr_element_store(&bits, dtype, 0, gr_real_value(real)) ? bits : -1;
}

static void every_16_bit_float_rounds_to_nearest_even(void **state)
{
    (void)state;
    for (gpureduce_dtype dtype = GPUREDUCE_F16; dtype <= GPUREDUCE_BF16; dtype++) {
        int infinity = dtype == GPUREDUCE_F16 ? 0x7C00 : 0x7F80;
        assert_int_equal(rounded(dtype, 1), dtype == GPUREDUCE_F16 ? 0x3C00 : 0x3F80);
        assert_int_equal(rounded(dtype, INFINITY), infinity);
        for (int bits = 0; bits + 1 < infinity; bits++) {
            uint16_t pair[] = {(uint16_t)bits, (uint16_t)(bits + 1)};
            double low = gr_element_load(pair, dtype, 0).real;
            double middle = (low + gr_element_load(pair, dtype, 1).real) / 2;
            assert_int_equal(rounded(dtype, -low), bits | 0x8000);
            assert_int_equal(rounded(dtype, nextafter(middle, 0)), bits);
            assert_int_equal(rounded(dtype, middle), bits + bits % 2);
            assert_int_equal(rounded(dtype, nextafter(middle, INFINITY)), bits + 1);
        }
    }
    assert_int_equal(rounded(GPUREDUCE_F16, 65519), 0x7BFF);
    assert_int_equal(rounded(GPUREDUCE_F16, 65520), -1);
}

static void fields_split(void **state)
{
    /* `rows` shows each row as its line number, followed by its fields in brackets. */
    static const struct {
        char separator;
        const char *text, *rows;
    } cases[] = {
        {',', "a, b ,\r\n\r,,\n c", "1[a][b][]4[c]"},
        {',', "\"a,\nb\" ,\"\"\n1", "1[a,\nb][]3[1]"},
        {',', "\"a\"b,5\"\n\"open,1", "1[\"a\"b][5\"]2[\"open][1]"},
        {',', "# \"\n#N/A,1 # note\nFlat 4 #2,a # b", "2[#N/A][1]3[Flat 4 #2][a # b]"},
        {' ', " 1 \t\"a b\"  2  # note\n", "1[1][a b][2]"},
        {'\t', "\t1\t\t2 3\n", "1[][1][][2 3]"},
        {GR_NO_SEPARATOR, "1,5\n\"\"\n", "1[1,5]2[]"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        char rows[128] = "";
        FILE *stream = fmemopen(rows, sizeof rows, "w");
        const char *text = cases[i].text;
        gr_cursor cursor = {.at = text,
                            .end = text + strlen(text),
                            .line = 1,
                            .separator = cases[i].separator,
                            .comment = '#'};
        for (gr_row_kind kind; (kind = gr_cursor_row(&cursor));) {
            if (kind == GR_COMMENT)
                gr_cursor_line(&cursor);
            else
                fprintf(stream, "%d", (int)cursor.line);
            for (gr_string_view field; gr_cursor_field(&cursor, &field);)
                fprintf(stream, "[%.*s]", GR_SHOWN(field));
        }
        fclose(stream);
        assert_string_equal(rows, cases[i].rows);
    }
}

static void text_stays_text(void **state)
{
    static const char *const expected[] = {
        [GR_FOR_TERMINAL] = "\u00E9\"\\\\n\\u001b\\u009b\\u2028\u00FF",
        [GR_FOR_JSON] = "\u00E9\\\"\\\\\\n\\u001b\\u009b\\u2028\u00FF",
        [GR_FOR_PROMETHEUS] = "\u00E9\\\"\\\\\\n\\\\u001b\\\\u009b\\\\u2028\u00FF"};
    (void)state;
    for (gr_medium medium = GR_FOR_TERMINAL; medium <= GR_FOR_PROMETHEUS; medium++) {
        char shown[64] = "";
        FILE *stream = fmemopen(shown, sizeof shown, "w");
        gr_escape(stream, gr_string_view_of("\u00E9\"\\\n\033\x9B\u2028\xFF"), medium);
        fclose(stream);
        assert_string_equal(shown, expected[medium]);
    }
}

static void keys_are_any_64_bits(void **state)
{
    static const struct {
        const char *text;
        uint64_t bits;
    } keys[] = {{"-0", 0},
                {"-1", UINT64_MAX},
                {"9007199254740993", (UINT64_C(1) << 53) + 1},
                {"-9223372036854775808", UINT64_C(1) << 63},
                {"9223372036854775808", UINT64_C(1) << 63},
                {"18446744073709551610", UINT64_MAX - 5},
                {"+18446744073709551615", UINT64_MAX}};
    static const char *const others[] = {"18446744073709551616",
                                         "184467440737095516150",
                                         "-9223372036854775809",
                                         "-18446744073709551615",
                                         "1.0",
                                         "1e3",
                                         "100,200",
                                         "100 200",
                                         "nan",
                                         ""};
    int64_t key = 0;
    (void)state;
    for (size_t i = 0; i < COUNT(keys); i++) {
        assert_true(gr_key_read(gr_string_view_of(keys[i].text), &key));
        assert_int_equal(key, keys[i].bits);
    }
    for (size_t i = 0; i < COUNT(others); i++)
        assert_false(gr_key_read(gr_string_view_of(others[i]), &key));
}

static void npy_headers(void **state)
{
    /* `refusal` is empty if the header is valid. Four bytes of data follow each header. */
    static const struct {
        const char *header, *refusal;
    } cases[] = {
        {"{'descr': '<i2', 'fortran_order': False, 'shape': (2L,), }", ""},
        {"{\"shape\":(1,1),\"fortran_order\":True,u'descr':\">f4\"}", ""},
        {"{'descr': '<i2', 'fortran_order': False, 'shape': (3,)}", "needs 6 bytes"},
        {"{'descr': '<i2', 'shape': (2,)}", "damaged"},
        {"{'descr': '<i2', 'fortran_order': False, 'shape': (-2,)}", "damaged"},
        {"{'descr': '<f16', 'fortran_order': False, 'shape': ()}", "<f16"},
        {"{'descr': '|u1', 'fortran_order': False, 'shape': (4294967296, 4294967296)}", "2^40"},
        {"{'descr': '|u1', 'fortran_order': False, 'shape': (0, 4294967296, 4294967296)}", "2^40"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        char file[128];
        int size = snprintf(file, sizeof file, "%s%c%c%c%c%sdata", GR_NPY_MAGIC, 1, 0,
                            (int)strlen(cases[i].header), 0, cases[i].header);
        gr_file_source source = {.name = "a.npy", .bytes = {file, (size_t)size}};
        gr_tensor npy;
        assert_int_equal(gr_npy_open(&npy, &source, NULL), !*cases[i].refusal);
        assert_non_null(strstr(gr_failure_message(), cases[i].refusal));
        gr_tensor_close(&npy);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_depend_on_the_mark),
        cmocka_unit_test(numbers_round_as_strtod_does),
        cmocka_unit_test(whole_numbers_are_exact),
        cmocka_unit_test(every_numeric_type_stores_and_loads_its_own_elements),
        cmocka_unit_test(every_16_bit_float_rounds_to_nearest_even),
        cmocka_unit_test(fields_split),
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(keys_are_any_64_bits),
        cmocka_unit_test(npy_headers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
