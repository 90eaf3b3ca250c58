/* Fuzzes the .npy reader, both reading the stored type and converting to another. */
#include "client/cli/base/report.h"
#include "client/cli/formats/npy.h"
#include "tests/cli/fuzz.h"

#include <stdlib.h>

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

static void try_reading(gr_file_source *source, const gr_fuzz_choice *choice)
{
    gr_tensor npy;
    gr_failure_set(GR_EXIT_REFUSED, "no cause");
    bool done = gr_npy_open(&npy, source, choice->pick);
    if (done) {
        gpureduce_dtype dtype = choice->dtype ? choice->dtype : npy.dtype;
        GR_REQUIRE(gr_nd_shape_rows(&npy.shape) * gr_nd_shape_cols(&npy.shape) <=
                   source->bytes.length);
        void *data = gr_fuzz_memory(&npy.shape, dtype, 0x11);
        done = gr_tensor_read(&npy, data, dtype);
        if (done)
            read_back(&(gr_result){data, dtype, npy.shape});
        free(data);
    }
    GR_REQUIRE(done || strstr(gr_failure_message(), source->name));
    gr_tensor_close(&npy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gr_file_source source = {.name = "input", .bytes = {(const char *)data, size}};
    gr_fuzz_choice choice = gr_fuzz_choose(data, size);
    try_reading(&source, &(gr_fuzz_choice){0});
    try_reading(&source, &choice);
    return 0;
}
