/* Fuzzes the text reader, first with no options and then with options derived from the input. */
#include "client/cli/base/report.h"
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

static void try_reading(gr_file_source *source, const gr_fuzz_choice *choice,
                        const gr_dialect *dialect, const gr_missing *missing)
{
    gr_text text;
    gr_failure_set(GR_EXIT_REFUSED, "no cause");
    if (gr_text_open(&text, source, choice->pick, dialect, missing)) {
        GR_REQUIRE(gr_nd_shape_rows(&text.shape) * gr_nd_shape_cols(&text.shape) <=
                   source->bytes.length);
        read_twice(&text, choice->dtype ? choice->dtype : text.dtype);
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
