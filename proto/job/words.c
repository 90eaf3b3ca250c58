#include "proto/job/words.h"

#include <string.h>

GR_DEFINE_WORDS(status, "ok", "invalid", "bad_data", "no_memory", "limit", "not_found", "exists",
                "denied", "stale", "cancelled", "timeout", "unreachable", "disconnected",
                "outcome_unknown", "restarted", "device_fault", "protocol", "unsupported", "system",
                "damaged");
GR_DEFINE_WORDS(operator, "sum", "mean", "prod", "min", "max", "argmin", "argmax", "var", "std",
                "logsumexp", "weighted_mean", "count", "first", "last");
GR_DEFINE_WORDS(per, "whole", "column", "row");

_Static_assert(sizeof status_names == GR_STATUS_COUNT * sizeof *status_names &&
                   sizeof operator_names == GR_OPERATOR_COUNT * sizeof *operator_names,
               "the counts in words.h must match these lists");

const char *gr_word(const gr_words *words, int number)
{
    return number >= 0 && number < words->count ? words->names[number] : NULL;
}

int gr_word_find(const gr_words *words, const char *name, size_t length)
{
    for (int i = 0; length && i < words->count; i++) {
        const char *word = words->names[i];
        if (word && word[0] == name[0] && strlen(word) == length && memcmp(word, name, length) == 0)
            return i;
    }
    return -1;
}
