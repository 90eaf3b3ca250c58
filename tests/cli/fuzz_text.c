/* Fuzzes the text reader, first with no options and then with options derived from the input. */
#include "client/cli/base/report.h"
#include "client/cli/formats/columns.h"
#include "client/cli/formats/text.h"
#include "tests/cli/fuzz.h"

#include <stdlib.h>

static void read_back(const gr_result *result)
{
    gr_file_source source = gr_fuzz_written(result, false);
    gr_text text;
    GR_REQUIRE(
        gr_text_open(&text, &source, NULL, &(gr_dialect){.no_header = true}, &(gr_missing){0}));
    GR_REQUIRE(gr_nd_shape_rows(&text.shape) * gr_nd_shape_cols(&text.shape) ==
               gr_nd_shape_rows(&result->shape) * gr_nd_shape_cols(&result->shape));
    void *again = gr_fuzz_memory(&text.shape, result->dtype, 0);
    GR_REQUIRE(gr_text_read(&text, again, result->dtype));
    gr_fuzz_compare(result, again);
    gr_text_close(&text);
    gr_file_source_close(&source);
}

static void read_twice(const gr_text *text, gpureduce_dtype dtype)
{
    /* The two arrays start with different bytes, so an element that is never stored shows as a
     * mismatch. */
    void *first = gr_fuzz_memory(&text->shape, dtype, 0x11);
    gr_result result = {first, dtype, text->shape};
    if (gr_text_read(text, first, dtype)) {
        void *second = gr_fuzz_memory(&text->shape, dtype, 0x22);
        GR_REQUIRE(gr_text_read(text, second, dtype));
        gr_fuzz_compare(&result, second);
        read_back(&result);
    }
    free(first);
}

static bool same_layout(const gr_layout *a, const gr_layout *b)
{
    return a->data.at == b->data.at && a->data.separator == b->data.separator;
}

/* The reader of one pass must find the values that the reader of two passes does. Since a key may
 * be any word, it refuses more texts, and finds another table in some. */
static void read_in_one_pass(const gr_text *text, const char *pick)
{
    gr_result result = {gr_fuzz_memory(&text->shape, GPUREDUCE_F64, 0), GPUREDUCE_F64, text->shape};
    gr_columns columns = {0};
    if (gr_text_read(text, (void *)result.data, result.dtype) &&
        gr_columns_open(&columns, text->source, pick, &text->dialect, &text->missing) &&
        same_layout(&text->layout, &columns.text.layout)) {
        size_t number = gr_pick_column(&text->pick, 0);
        gr_column *column = gr_columns_use(&columns, number, false);
        GR_REQUIRE(column && gr_columns_use(&columns, number, true));
        if (gr_columns_read(&columns)) {
            void *again = gr_fuzz_memory(&text->shape, result.dtype, 0);
            GR_REQUIRE(columns.text.rows == text->rows && gr_key_column_take(&column->keys, again));
            GR_REQUIRE(
                gr_columns_store(&columns, column, text->missing.value, again, result.dtype));
            gr_fuzz_compare(&result, again);
        }
    }
    gr_columns_close(&columns);
    free((void *)result.data);
}

static void try_reading(gr_file_source *source, const gr_fuzz_choice *choice,
                        const gr_dialect *dialect, const gr_missing *missing)
{
    gr_text text;
    gr_failure_set(GR_EXIT_REFUSED, "no cause");
    if (gr_text_open(&text, source, choice->pick, dialect, missing)) {
        GR_REQUIRE(gr_nd_shape_rows(&text.shape) * gr_nd_shape_cols(&text.shape) <=
                   source->bytes.length);
        read_twice(&text, choice->dtype ? choice->dtype : text.dtype);
        if (choice->pick && text.pick.count == 1)
            read_in_one_pass(&text, choice->pick);
    } else {
        GR_REQUIRE(strstr(gr_failure_message(), source->name));
    }
    gr_text_close(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gr_file_source source = {.name = "input", .bytes = {(const char *)data, size}};
    gr_fuzz_choice choice = gr_fuzz_choose(data, size);
    uint64_t bits = choice.bits;
    gr_dialect dialect = {.separator = "\0\0\0,;\t \n"[bits & 7],
                          .decimal = "\0\0.,"[bits >> 3 & 3],
                          .header = (bits >> 5 & 3) == 1,
                          .no_header = (bits >> 5 & 3) == 2,
                          .has_skip = bits >> 7 & 1,
                          .skip = bits >> 7 & bits >> 8 & 1,
                          .has_footer = bits >> 9 & 1,
                          .footer = bits >> 9 & bits >> 10 & 1,
                          .has_comment = bits >> 11 & 1,
                          .comment = "\0%"[bits >> 12 & 1],
                          .one_row = bits >> 14 & 1 ? GR_ONE_ROW_TABLE : GR_ONE_ROW_DEFAULT};
    if (gr_file_source_decode(&source)) {
        try_reading(&source, &(gr_fuzz_choice){0}, &(gr_dialect){0}, &(gr_missing){0});
        try_reading(&source, &choice, &dialect,
                    &(gr_missing){.allowed = bits >> 13 & 1, .value = gr_integer_value(-1)});
    }
    gr_file_source_close(&source);
    return 0;
}
