/* The state of one job on the CPU, which is called a run. Compiling the job fills it in, and its
 * parts only read it. Whatever a part passes on to a later phase is kept in scratch memory.
 *
 * An entry is one input row, numbered as the client gave it. A place is a position in the list of
 * entries once they are ordered by group. The two are the same unless the job has an index. */
#ifndef GR_KERNELS_CPU_CORE_STATE_H
#define GR_KERNELS_CPU_CORE_STATE_H

#include "kernels/cpu/core/range.h"
#include "kernels/cpu/core/simd.h"
#include "proto/job/job.h"

typedef struct gr_cpu_run gr_cpu_run;
struct gr_cpu_part;
struct gr_partial;
struct gr_tile;

enum {
    GR_PHASE_IN_ORDER = 1 << 0, /* each part waits for the one before it to end */
    GR_PHASE_COMMITS = 1 << 1,  /* it changes lasting data, so it must not be stopped halfway */
    GR_PHASE_ON_FAULT = 1 << 2, /* it runs only after bad data, when other phases are skipped */
    GR_MAX_PHASES = 52          /* A groupby has the most. */
};

/* One step of a run. `work` is called once for each of `parts` parts, which may run in parallel. */
typedef struct gr_phase {
    void (*work)(const gr_cpu_run *run, struct gr_cpu_part *part);
    uint64_t parts;
    unsigned flags;
    unsigned argument; /* for `work` to use, such as the number of a sort pass */
} gr_phase;

/* A dense, row-major view of an array. Its width may differ from the one that the job gave it. */
typedef struct gr_matrix {
    char *data;
    uint64_t cols;
    gpureduce_dtype dtype;
} gr_matrix;

/* Where the input rows come from. Entry e has the value weights[e] * x[gather[e]]. Both `weights`
 * and `gather` are optional. */
typedef struct gr_row_source {
    gr_matrix x; /* if it has no type, every value is 1, which counts the entries */
    gr_matrix gather;
    gr_matrix weights; /* a column for each head of x */
    /* If set, this computes the values of some entries in the work type, and x is not read. */
    void (*compute)(const gr_cpu_run *run, gr_block *values, gr_range entries);
    uint64_t entries;
    bool counts;       /* every value reads as 1, except that a NaN that the job skips reads as 0 */
    bool replaces_nan; /* a NaN reads as `stand_in`, which leaves the fold as it is */
    gr_scalar stand_in;
    gpureduce_dtype product; /* the type in which values are multiplied by weights */
    gpureduce_dtype work;    /* the work type, in which values are folded */
    /* If `order` is set, place i holds the entry order[i] & entry_mask. Otherwise it holds entry
     * i. */
    const uint64_t *order;
    uint64_t entry_mask;
} gr_row_source;

/* Group g has the places from bounds[g] up to, but not including, bounds[g + 1].
 *
 * Usually there is a group for each key. Sparse groups serve a job with far fewer entries than
 * keys, and have one group for each place instead. The group at the first place of a key has all of
 * that key's entries, and the other groups are empty. */
typedef struct gr_groups {
    uint64_t count;
    /* No client can write to this array. It is NULL if every group has `length` places. */
    uint64_t *bounds;
    uint64_t length;
    bool sparse;
} gr_groups;

/* Where a fold writes its results, one row for each group. A matrix with no type is not written. */
typedef struct gr_fold_output {
    gr_matrix values;
    gr_matrix extras;
    gr_scalar empty; /* the value of an empty group, in the work type */
} gr_fold_output;

/* The buffers and parameters of the radix sort. */
typedef struct gr_sort {
    uint64_t *words[2]; /* passes alternate between these, and the last writes words[0] */
    uint64_t *counts;   /* a count for each part and each value of a digit */
    unsigned entry_bits, digit_bits, passes;
    const int64_t *keys; /* if set, an earlier phase has left the keys here, checked */
} gr_sort;

/* What a job that changes a table decides before it commits. All of it is in scratch memory. */
typedef struct gr_write_plan {
    int64_t *targets; /* each entry's row, or gr_key_count() if it is skipped */
    int64_t *ids;     /* each entry's key. The distinct new keys are later moved to the front */
    struct gr_write_tally *tally;
    gr_bucket *new_keys;      /* an index of the new keys */
    gr_quantiser *quantisers; /* for each entry of a `set` */
    uint64_t *holes;          /* the distinct rows that a `delete` frees, in rising order */
    uint64_t *fillers;        /* the row that moves into each hole */
} gr_write_plan;

/* What a lookup has found for each id, as a gr_bag takes it. Both are in scratch memory. */
typedef struct gr_found_rows {
    const char **rows;
    float *weights;
} gr_found_rows;

/* How a groupby numbers its keys. All of it is in scratch memory. A record is a word for each key
 * column, and then the number that the key got when it first appeared. */
typedef struct gr_distinct_keys {
    struct gr_key_tally *tally;
    gr_bucket *index;
    uint64_t *records[2]; /* the levels of the merge sort alternate between these */
    uint32_t *ranks;      /* for each number, its key's place in the sorted order */
    int64_t *groups;      /* each entry's number, and later its rank */
} gr_distinct_keys;

struct gr_cpu_run {
    const gpureduce_job *job;
    const gr_simd *simd;
    char *scratch;
    uint64_t capacity, needed; /* the bytes of scratch memory that were given and reserved */

    gr_row_source source;
    gr_groups groups;
    gr_sort sort;
    const struct gr_operator *fold;
    const struct gr_operator *fold_numbers; /* what gr_skipping_operator leaves the numbers to */
    const gr_monoid *monoid;
    gr_fold_output output;
    char *carries; /* scratch memory in which parts leave results for other parts */
    /* Finishes and stores one tile of a group whose carries have been joined. */
    void (*store_joined)(const gr_cpu_run *run, uint64_t group, const struct gr_tile *tile,
                         const struct gr_partial *whole);
    /* What only some operations have. */
    union {
        gr_write_plan write;
        gr_found_rows found;
        gr_distinct_keys distinct;
        double *edges[GR_MAX_GRID_COLUMNS]; /* a histogramdd's, copied and checked */
        int64_t *paired_rows[2];            /* a dot's `gather` and `index`, copied and checked */
        struct gr_candidate *candidates[2]; /* the rounds of a topk alternate between these */
    };

    /* The progress of the run. Parts never read these fields, which change while they run. */
    unsigned phase_count, phase;
    uint64_t parts_begun, parts_ended;
    bool committed; /* a GR_PHASE_COMMITS phase has begun */
    gpureduce_fault fault;

    gr_phase phases[GR_MAX_PHASES];
};

#endif
