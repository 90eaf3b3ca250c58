/* Helpers for the fuzz targets of the readers. Besides not crashing, a reader must explain each
 * refusal, and whatever it accepts must read back the same after it has been written out. */
#ifndef GR_TESTS_CLI_FUZZ_H
#define GR_TESTS_CLI_FUZZ_H

#include "client/cli/formats/tensor.h"
#include "client/cli/formats/writer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define GR_REQUIRE(condition) ((condition) ? (void)0 : gr_fuzz_fail(#condition))
_Noreturn void gr_fuzz_fail(const char *condition);

/* Options for a reader. They are derived from a hash of the input, so that a crash can be
 * reproduced. */
typedef struct gr_fuzz_choice {
    uint64_t bits;
    const char *pick;
    gpureduce_dtype dtype;
} gr_fuzz_choice;

gr_fuzz_choice gr_fuzz_choose(const uint8_t *data, size_t size);

/* Allocates exactly the memory that the shape needs, and fills it with `byte`. */
void *gr_fuzz_memory(const gr_nd_shape *shape, gpureduce_dtype dtype, int byte);

/* Returns a source that holds the result, written as .npy or as text. */
gr_file_source gr_fuzz_written(const gr_result *result, bool as_npy);

/* Aborts unless `again` holds the same values as the result, and then frees `again`. */
void gr_fuzz_compare(const gr_result *result, void *again);

/* Opens a tensor, reads it whole and in part, and checks that it reads back the same. */
typedef bool gr_tensor_open_fn(gr_tensor *tensor, gr_file_source *source, const char *pick);
void gr_fuzz_tensor(gr_tensor_open_fn *open, gr_file_source *source, const gr_fuzz_choice *choice);

#endif
