/* Ranks candidate words by their edit distance from what the user typed. */
#include "client/cli/args/suggest.h"

#include <ctype.h>

enum { MAX_WORD_LENGTH = 31, MIN_PREFIX_LENGTH = 3 };

static size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Returns the smallest number of insertions, deletions, substitutions and swaps of adjacent letters
 * that turn one word into the other. */
static size_t edit_distance(gr_string_view a, gr_string_view b)
{
    size_t cost[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1] = {{0}};
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            cost[i][j] = i + j;
            if (!i || !j)
                continue;
            bool differ = tolower((unsigned char)a.at[i - 1]) != b.at[j - 1];
            cost[i][j] =
                min_size(cost[i - 1][j - 1] + differ, 1 + min_size(cost[i - 1][j], cost[i][j - 1]));
            if (i > 1 && j > 1 && a.at[i - 1] == b.at[j - 2] && a.at[i - 2] == b.at[j - 1])
                cost[i][j] = min_size(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a.length][b.length];
}

static gr_string_view without_dashes(gr_string_view word)
{
    while (gr_string_view_take(&word, "-"))
        ;
    word.length = min_size(word.length, MAX_WORD_LENGTH);
    return word;
}

void gr_suggest(gr_suggestion *suggestion, const char *candidate)
{
    if (!candidate)
        return;
    gr_string_view typed = without_dashes(suggestion->typed);
    gr_string_view word = without_dashes(gr_string_view_of(candidate));
    size_t distance = edit_distance(typed, word);
    if (typed.length >= MIN_PREFIX_LENGTH && strncmp(word.at, typed.at, typed.length) == 0)
        distance = min_size(distance, 1);
    if (distance <= (typed.length + 2) / 3 && distance < word.length &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}
