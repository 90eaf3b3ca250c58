/* A fuzz target runs one input, and can draw a plausible one. No corpus is needed: libFuzzer mixes
 * drawn inputs into its own (mutator.c), and any compiler can replay them (replay.c). */
#ifndef GR_TESTS_FUZZ_TARGET_H
#define GR_TESTS_FUZZ_TARGET_H

#include "tests/support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GR_EXPECT(condition)                                                                       \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: expected %s\n", __func__, __LINE__, #condition);               \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Returns the input's size. */
size_t gr_fuzz_draw(gr_random *random, uint8_t *data, size_t capacity);

/* What is left of an input. Past its end it gives zeros. */
typedef struct gr_input {
    const uint8_t *data;
    size_t size;
} gr_input;

static inline gr_input gr_input_take(gr_input *input, size_t size)
{
    gr_input taken = {input->data, size < input->size ? size : input->size};
    input->data += taken.size;
    input->size -= taken.size;
    return taken;
}

static inline uint32_t gr_input_number(gr_input *input, size_t bytes)
{
    gr_input taken = gr_input_take(input, bytes);
    uint32_t number = 0;
    for (size_t i = 0; i < taken.size; i++)
        number |= (uint32_t)taken.data[i] << 8 * i;
    return number;
}

#endif
