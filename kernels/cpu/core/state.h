/* What the parts of one job share. Planning fills it in, and parts only read it: whatever they pass
 * on to later phases lies in scratch memory. */
#ifndef GR_KERNELS_CPU_CORE_STATE_H
#define GR_KERNELS_CPU_CORE_STATE_H

#include "kernels/cpu/core/simd.h"
#include "proto/job/job.h"

typedef struct gr_cpu_run gr_cpu_run;
struct gr_cpu_part;

enum {
    GR_PHASE_IN_ORDER = 1 << 0, /* a part starts when the one before it has ended */
    GR_PHASE_COMMITS = 1 << 1,  /* stopping halfway would spoil what outlives the job */
    GR_PHASE_ON_FAULT = 1 << 2, /* runs only after a fault, which skips all other phases */
    GR_MAX_PHASES = 20
};

typedef struct gr_phase {
    void (*work)(const gr_cpu_run *run, struct gr_cpu_part *part);
    uint64_t parts;
    unsigned flags;
    unsigned argument;
} gr_phase;

/* A dense array that kernels read or write, whatever shape the job gave it. */
typedef struct gr_matrix {
    char *data;
    uint64_t cols;
    gpureduce_dtype dtype;
} gr_matrix;

/* The values of the entries: weights[e] * x[gather[e]]. */
typedef struct gr_row_source {
    gr_matrix x; /* without a type, every value is 1 */
    gr_matrix gather;
    gr_matrix weights;
    uint64_t entries;
    gpureduce_dtype product; /* the type that weights are applied in */
    gpureduce_dtype work;    /* the type that is folded */
    /* If set, place i holds entry order[i] & entry_mask. Otherwise it holds entry i. */
    const uint64_t *order;
    uint64_t entry_mask;
} gr_row_source;

/* Group g has the places from bounds[g] up to bounds[g + 1]. */
typedef struct gr_groups {
    uint64_t count;
    uint64_t *bounds; /* out of every client's reach; NULL if all have `length` */
    uint64_t length;
} gr_groups;

/* Where a fold's results go, a row for each group. Either matrix may be absent. */
typedef struct gr_fold_output {
    gr_matrix values;
    gr_matrix extras;
    gr_scalar empty; /* the value of an empty group, in the work type */
} gr_fold_output;

typedef struct gr_sort {
    uint64_t *words[2]; /* passes go back and forth, and end in words[0] */
    uint64_t *counts;   /* for each part and digit */
    unsigned entry_bits, digit_bits, passes;
} gr_sort;

struct gr_cpu_run {
    const gpureduce_job *job;
    const gr_simd *simd;
    char *scratch;
    uint64_t capacity, needed;

    gr_row_source source;
    gr_groups groups;
    gr_sort sort;
    const struct gr_operator *fold;
    const gr_monoid *monoid;
    gr_fold_output output;
    char *carries; /* what the family's parts leave for each other */

    /* Progress, which parts do not look at. */
    unsigned phase_count, phase;
    uint64_t parts_begun, parts_ended;
    bool committed;
    gpureduce_fault fault;

    gr_phase phases[GR_MAX_PHASES];
};

#endif
