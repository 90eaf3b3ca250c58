/* The words that stand for the public enumerations on the wire, on the command line and in
 * messages. */
#ifndef GR_PROTO_JOB_WORDS_H
#define GR_PROTO_JOB_WORDS_H

#include <gpureduce/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GR_BIT(n) (1U << (n))

/* An enumeration's words, by number. A number that means nothing has a NULL name. */
typedef struct gr_words {
    const char *const *names;
    int count;
} gr_words;

/* Defines gr_<enumeration>_words from an initialiser list of strings. */
#define GR_DEFINE_WORDS(enumeration, ...)                                                          \
    static const char *const enumeration##_names[] = {__VA_ARGS__};                                \
    const gr_words gr_##enumeration##_words = {                                                    \
        enumeration##_names, (int)(sizeof enumeration##_names / sizeof *enumeration##_names)}

enum {
    GR_STATUS_COUNT = GPUREDUCE_DAMAGED + 1,
    GR_OPERATOR_COUNT = GPUREDUCE_LAST + 1,
};

extern const gr_words gr_status_words, gr_operator_words, gr_per_words;

/* The word for `number`, or NULL if there is none. */
const char *gr_word(const gr_words *words, int number);

/* The number of the word `name`, which need not end in NUL, or -1 if there is none. */
int gr_word_find(const gr_words *words, const char *name, size_t length);

#ifdef __cplusplus
}
#endif

#endif
