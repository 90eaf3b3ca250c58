/* What the readers' fuzz targets share. Beyond not crashing, a reader must explain each refusal,
 * and what it accepts must survive being written and read again. */
#ifndef GR_TESTS_CLI_FUZZ_H
#define GR_TESTS_CLI_FUZZ_H

#include "client/cli/formats/file_source.h"
#include "client/cli/formats/writer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define GR_REQUIRE(condition) ((condition) ? (void)0 : gr_fuzz_fail(#condition))
_Noreturn void gr_fuzz_fail(const char *condition);

/* Options for a reader, drawn from the input so that a crash can be repeated. */
typedef struct gr_fuzz_choice {
    uint64_t bits;
    const char *pick;
    gpureduce_dtype dtype;
} gr_fuzz_choice;

gr_fuzz_choice gr_fuzz_choose(const uint8_t *data, size_t size);

/* Exactly the memory that the shape needs, filled with `byte`. */
void *gr_fuzz_memory(const gr_shape *shape, gpureduce_dtype dtype, int byte);

/* A source that holds the result as .npy or as text. */
gr_file_source gr_fuzz_written(const gr_result *result, bool as_npy);

/* Requires equal values, and frees `again`. */
void gr_fuzz_compare(const gr_result *result, void *again);

#endif
