#include "client/cli/formats/dictionary.h"

#include "client/cli/base/report.h"

#include <stdlib.h>
#include <xxhash.h>

enum { FIRST_SLOTS = 64 };

gr_string_view gr_dictionary_text(const gr_dictionary *dictionary, uint32_t code)
{
    const size_t *ends = dictionary->ends.items;
    size_t start = code ? ends[code - 1] : 0;
    return (gr_string_view){(const char *)dictionary->bytes.items + start, ends[code] - start};
}

/* Returns the text's slot, or the free one where it belongs. The table's address, which varies from
 * run to run, seeds the hash, so that no file can be made of texts that collide. */
static uint32_t *slot_of(const gr_dictionary *dictionary, gr_string_view text)
{
    uint64_t hash = XXH3_64bits_withSeed(text.at, text.length, (uintptr_t)dictionary->slots);
    for (;; hash++) {
        uint32_t *slot = &dictionary->slots[hash & (dictionary->slot_count - 1)];
        if (!*slot || gr_compare_bytes(gr_dictionary_text(dictionary, *slot - 1), text) == 0)
            return slot;
    }
}

static bool grow(gr_dictionary *dictionary)
{
    uint32_t size = gr_dictionary_size(dictionary);
    if (size > INT32_MAX / 2)
        return gr_refuse("a column has 2^30 different texts, but it must have fewer");
    size_t count = size ? 2 * dictionary->slot_count : FIRST_SLOTS;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return gr_refuse("memory ran out");
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = count;
    for (uint32_t code = 0; code < size; code++)
        *slot_of(dictionary, gr_dictionary_text(dictionary, code)) = code + 1;
    return true;
}

static bool append(gr_dictionary *dictionary, gr_string_view text)
{
    char *copy = gr_vector_grow(&dictionary->bytes, text.length, 1);
    size_t *end = copy ? gr_vector_grow(&dictionary->ends, 1, sizeof *end) : NULL;
    if (!end)
        return false;
    memcpy(copy, text.at, text.length);
    *end = dictionary->bytes.count;
    return true;
}

bool gr_dictionary_add(gr_dictionary *dictionary, gr_string_view text, uint32_t *code)
{
    if (gr_dictionary_size(dictionary) >= dictionary->slot_count / 2 && !grow(dictionary))
        return false;
    uint32_t *slot = slot_of(dictionary, text);
    if (!*slot) {
        if (!append(dictionary, text))
            return false;
        *slot = gr_dictionary_size(dictionary);
    }
    *code = *slot - 1;
    return true;
}

void gr_dictionary_free(gr_dictionary *dictionary)
{
    gr_vector_free(&dictionary->bytes);
    gr_vector_free(&dictionary->ends);
    free(dictionary->slots);
    *dictionary = (gr_dictionary){0};
}
