/* The helpers that the fuzz targets of the two readers share. */
#include "tests/cli/fuzz.h"

#include "client/cli/base/report.h"

#include <math.h>
#include <stdlib.h>

void gr_fuzz_fail(const char *condition)
{
    fprintf(stderr, "not true: %s\nthe last refusal: %s\n", condition, gr_failure_message());
    abort();
}

gr_fuzz_choice gr_fuzz_choose(const uint8_t *data, size_t size)
{
    static const char *const picks[] = {NULL, NULL, "1", "2", "price", "2-", "3,1", "b,a"};
    uint64_t hash = UINT64_C(0xcbf29ce484222325); /* This is the FNV-1a hash. */
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ data[i]) * UINT64_C(0x100000001b3);
    gr_notes_mute();
    /* GPUREDUCE_NONE makes the reader keep the file's own type. */
    gpureduce_dtype dtype = (gpureduce_dtype)(hash % (uint64_t)gr_dtype_words.count);
    if (gr_dtype_arithmetic(dtype) == GPUREDUCE_NONE)
        dtype = GPUREDUCE_NONE;
    return (gr_fuzz_choice){hash >> 16, picks[hash >> 8 & 7], dtype};
}

void *gr_fuzz_memory(const gr_nd_shape *shape, gpureduce_dtype dtype, int byte)
{
    size_t size = gr_nd_shape_rows(shape) * gr_nd_shape_cols(shape) * gr_dtype_size(dtype);
    void *memory = malloc(size ? size : 1);
    GR_REQUIRE(memory);
    return memset(memory, byte, size);
}

gr_file_source gr_fuzz_written(const gr_result *result, bool as_npy)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&bytes, &size);
    GR_REQUIRE(stream);
    if (as_npy)
        gr_write_npy(stream, result, 1);
    else
        gr_write_text(stream, result, ' ');
    GR_REQUIRE(fclose(stream) == 0);
    return (gr_file_source){.name = "written", .bytes = {bytes, size}, .memory = bytes};
}

void gr_fuzz_compare(const gr_result *result, void *again)
{
    for (uint64_t at = 0; at < gr_nd_shape_rows(&result->shape) * gr_nd_shape_cols(&result->shape);
         at++) {
        gr_value a = gr_element_load(result->data, result->dtype, at);
        gr_value b = gr_element_load(again, result->dtype, at);
        GR_REQUIRE(a.integer == b.integer &&
                   (a.real == b.real || (isnan(a.real) && isnan(b.real))));
    }
    free(again);
}
