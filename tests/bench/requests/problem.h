/* The jobs that the workers send, with data that changes and an answer that is always known.
 *
 * Values are small random integers, so a sum is exact in any order and answers compare bit for bit.
 * The first answer comes from a plain loop. After that, each change to the data updates it.
 */
#ifndef GR_BENCH_REQUESTS_PROBLEM_H
#define GR_BENCH_REQUESTS_PROBLEM_H

#include "tests/support/random.h"

#include <gpureduce/types.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GR_PROBLEM_WIDTH = 64, GR_PROBLEM_BAG = 32, GR_PROBLEM_TABLE_ROWS = 1 << 20 };

typedef struct gr_problem {
    const struct gr_problem_kind *kind;
    gpureduce_job job; /* for "lookup", x is the table, and the caller provides it */
    gr_random random;
    void *wanted;
    uint64_t changed; /* the element of x that last changed */
    /* "lookup" goes round several sets of ids, so that their rows do not stay in a cache. */
    int32_t *id_sets;
    float *answer_sets;
    uint64_t turn;
} gr_problem;

/* Zeroed memory for one of the job's arrays. */
typedef void *gr_problem_allocator(void *context, size_t bytes);

/* `name` is sum, scan, scatter, histogram or lookup. The job reads `elements` values. */
void gr_problem_open(gr_problem *problem, const char *name, uint64_t elements, uint64_t seed,
                     gr_problem_allocator *allocate, void *context);
void gr_problem_vary(gr_problem *problem);
/* Does the job on this core. */
void gr_problem_loop(const gr_problem *problem);
bool gr_problem_is_solved(const gr_problem *problem);
bool gr_problem_same_floats(const float *got, const float *wanted, size_t count);

float gr_problem_table_value(int32_t row, int32_t col);
void gr_problem_fill_table(float *table);
size_t gr_problem_bytes(const gpureduce_array *array);

#ifdef __cplusplus
}
#endif

#endif
