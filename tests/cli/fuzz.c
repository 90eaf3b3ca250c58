/* The helpers that the fuzz targets of the readers share. */
#include "tests/cli/fuzz.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/npy.h"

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

static void read_back(const gr_result *result)
{
    gr_file_source source = gr_fuzz_written(result, true);
    gr_tensor npy;
    GR_REQUIRE(gr_npy_open(&npy, &source, NULL) && npy.shape.axes == result->shape.axes);
    for (int axis = 0; axis < npy.shape.axes; axis++)
        GR_REQUIRE(npy.shape.size[axis] == result->shape.size[axis]);
    void *again = gr_fuzz_memory(&npy.shape, result->dtype, 0);
    GR_REQUIRE(gr_tensor_read(&npy, again, result->dtype));
    gr_fuzz_compare(result, again);
    gr_tensor_close(&npy);
    gr_file_source_close(&source);
}

/* The second half of a tensor, read by itself, must be that of the whole. */
static void read_half(const gr_tensor *tensor, const gr_result *whole, uint64_t elements)
{
    uint64_t first = elements / 2;
    gr_result half = {(const char *)whole->data + first * gr_dtype_size(whole->dtype), whole->dtype,
                      gr_nd_shape_of(elements - first, 1)};
    void *again = gr_fuzz_memory(&half.shape, half.dtype, 0);
    GR_REQUIRE(gr_tensor_read_part(tensor, first, elements - first, again, half.dtype));
    gr_fuzz_compare(&half, again);
}

static bool read_tensor(const gr_tensor *tensor, gpureduce_dtype dtype)
{
    uint64_t elements = gr_nd_shape_rows(&tensor->shape) * gr_nd_shape_cols(&tensor->shape);
    GR_REQUIRE(elements <= tensor->source->bytes.length);
    void *data = gr_fuzz_memory(&tensor->shape, dtype, 0x11);
    gr_result result = {data, dtype, tensor->shape};
    bool done = gr_tensor_read(tensor, data, dtype);
    if (done)
        read_back(&result);
    if (done && gr_tensor_is_in_order(tensor))
        read_half(tensor, &result, elements);
    free(data);
    return done;
}

void gr_fuzz_tensor(gr_tensor_open_fn *open, gr_file_source *source, const gr_fuzz_choice *choice)
{
    gr_tensor tensor;
    gr_failure_set(GR_EXIT_REFUSED, "no cause");
    bool done = open(&tensor, source, choice->pick) &&
                read_tensor(&tensor, choice->dtype ? choice->dtype : tensor.dtype);
    GR_REQUIRE(done || strstr(gr_failure_message(), source->name));
    gr_tensor_close(&tensor);
}
