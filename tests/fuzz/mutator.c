/* libFuzzer's own mutations, with now and then a freshly drawn input instead. */
#include "tests/fuzz/target.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    gr_random random = {seed};
    size_t drawn = gr_random_one_in(&random, 20) ? gr_fuzz_draw(&random, data, capacity) : 0;
    return drawn ? drawn : LLVMFuzzerMutate(data, size, capacity);
}
