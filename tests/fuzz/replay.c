/* replay-TARGET COUNT [FIRST]: runs the inputs that the seeds from FIRST on draw, every second one
 * damaged. Each lies in memory of its exact size, for a sanitizer to guard. */
#include "tests/fuzz/target.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

enum { MAX_BYTES = 16384, PATIENCE_SECONDS = 60 };

static char culprit[64];

static void name_culprit(int number)
{
    if (write(STDERR_FILENO, culprit, strlen(culprit)) >= 0 && number == SIGALRM)
        _exit(1);
}

static size_t damage(gr_random *random, uint8_t *data, size_t size)
{
    for (int64_t left = gr_random_between(random, 1, 4); left > 0 && size > 0; left--) {
        size_t at = gr_random_below(random, size);
        if (gr_random_one_in(random, 10))
            size = at;
        else if (gr_random_one_in(random, 2))
            data[at] ^= (uint8_t)(1U << gr_random_below(random, 8));
        else
            data[at] = (uint8_t)gr_random_next(random);
    }
    return size;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3)
        errx(2, "usage: %s COUNT [FIRST]", argv[0]);
    uint64_t count = strtoull(argv[1], NULL, 10);
    uint64_t first = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = name_culprit}, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = name_culprit}, NULL);
    for (uint64_t seed = first; seed < first + count; seed++) {
        static uint8_t drawn[MAX_BYTES];
        gr_random random = {seed};
        snprintf(culprit, sizeof culprit, "seed %" PRIu64 " failed\n", seed);
        size_t size = gr_fuzz_draw(&random, drawn, sizeof drawn);
        if (seed % 2)
            size = damage(&random, drawn, size);
        uint8_t *exact = malloc(size ? size : 1);
        GR_EXPECT(exact);
        alarm(PATIENCE_SECONDS);
        LLVMFuzzerTestOneInput(memcpy(exact, drawn, size), size);
        free(exact);
    }
    printf("%" PRIu64 " inputs ran\n", count);
    return 0;
}
