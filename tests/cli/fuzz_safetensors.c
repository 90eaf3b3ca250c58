/* Fuzzes the .safetensors reader, both reading the stored type and converting to another. */
#include "client/cli/formats/safetensors.h"
#include "tests/cli/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gr_file_source source = {.name = "input", .bytes = {(const char *)data, size}};
    gr_fuzz_choice choice = gr_fuzz_choose(data, size);
    gr_fuzz_tensor(gr_safetensors_open, &source, &(gr_fuzz_choice){0});
    gr_fuzz_tensor(gr_safetensors_open, &source, &choice);
    return 0;
}
