/* Runs a fuzz target without libFuzzer. Its inputs are each file in a folder, every prefix of each
 * file, and seeded random mutations of each file. */
#include "tests/cli/fuzz.h"
#include "tests/support/random.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>

enum { VARIANTS = 1000, MAX_EDITS = 4 };

/* Passes a copy of the exact size to the target, so that a sanitizer catches a read past the
 * end. */
static void feed(const char *bytes, size_t size)
{
    uint8_t *copy = malloc(size ? size : 1);
    GR_REQUIRE(copy);
    LLVMFuzzerTestOneInput(memcpy(copy, bytes, size), size);
    free(copy);
}

static void feed_variants(gr_string_view seed, gr_random *random)
{
    char *edited = malloc(seed.length + 1);
    GR_REQUIRE(edited);
    for (size_t size = 0; size <= seed.length; size++)
        feed(seed.at, size);
    for (int variant = 0; variant < VARIANTS; variant++) {
        memcpy(edited, seed.at, seed.length);
        for (int64_t edits = gr_random_between(random, 1, MAX_EDITS); edits; edits--) {
            char known = seed.at[gr_random_below(random, seed.length)];
            edited[gr_random_below(random, seed.length)] =
                (char)(gr_random_one_in(random, 4) ? (char)gr_random_next(random) : known);
        }
        feed(edited, seed.length);
    }
    free(edited);
}

int main(int argc, char **argv)
{
    char pattern[PATH_MAX];
    gr_random random = {1};
    glob_t files;
    GR_REQUIRE(argc == 2);
    snprintf(pattern, sizeof pattern, "%s/*", argv[1]);
    GR_REQUIRE(glob(pattern, 0, NULL, &files) == 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        gr_file_source seed;
        GR_REQUIRE(gr_file_source_open(&seed, files.gl_pathv[i]) && seed.bytes.length);
        feed_variants(seed.bytes, &random);
        gr_file_source_close(&seed);
    }
    globfree(&files);
    return 0;
}
