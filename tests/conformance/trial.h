/* A trial is one random job with its data, and what came of running it.
 *
 * A seed decides everything, in three independent steps: the shapes (draw.c), where the arrays lie
 * (trial.c) and what they hold (fill.c). So the same job can be run again on fresh data, or on the
 * same data at other addresses. All arrays lie in one image, each in a slot between two fences.
 */
#ifndef GR_TESTS_CONFORMANCE_TRIAL_H
#define GR_TESTS_CONFORMANCE_TRIAL_H

#include "tests/conformance/elements.h"
#include "tests/support/fields.h"
#include "tests/support/random.h"

#include <stdio.h>

#define GR_COUNT(array) (sizeof(array) / sizeof *(array))
#define GR_PICK(random, array) ((array)[gr_random_below((random), GR_COUNT(array))])

enum { GR_SLOT_ALIGNMENT = 256 };

static inline uint64_t gr_least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

typedef struct gr_slot {
    size_t begin, end;
} gr_slot;

typedef struct gr_trial {
    /* The job. Each array's `offset` is its place in the image. */
    uint64_t seed;
    gpureduce_job job;
    gpureduce_array tables[GPUREDUCE_MAX_TABLES]; /* what job.tables points to */
    bool planned; /* the index goes through a plan, made with `plan_flags` */
    uint32_t plan_flags;
    bool captured;    /* it runs as a graph or a prepared job, twice, on different data */
    bool chained;     /* in a daemon: the captured job stands between two copies */
    bool after_fault; /* in process: an earlier fault has not been cleared */

    /* Where it lies. */
    gr_slot slots[GR_FIELD_COUNT];
    gr_slot tables_slot; /* on the device, with fences between the tables too */
    uint32_t device_fields;
    bool inline_out;
    size_t bytes, capacity;
    unsigned char *before, *after; /* the image */

    /* What it holds, in words. */
    const char *values, *spread;
    bool has_specials;

    /* This run. */
    size_t lane;    /* no two trials of one gr_runner_run() share one */
    unsigned round; /* 0 at first; a captured job is replayed in later rounds */
    gpureduce_status status;
    gpureduce_fault fault;
    bool fault_hidden; /* behind an earlier one, so `status` and `fault` say nothing */
    uint64_t digest;   /* of the outputs of round 0 */
    char complaint[400];
} gr_trial;

/* Draws the job. No array has many more than `max_elements`. */
void gr_trial_draw(gr_trial *trial, uint64_t seed, uint64_t max_elements);

/* The same for a set, an add, a lookup or a copy of quantised rows. No table is keyed. */
void gr_trial_draw_table_job(gr_trial *trial, uint64_t seed, uint64_t max_elements);

/* The same for a groupby, topk, route, dot or histogramdd, or for a usual job with an option that
 * gr_trial_draw() leaves out: count, first, last, skip_nan, elementwise, heads, dense, log,
 * zero_masked or pad_to. */
void gr_trial_draw_extended(gr_trial *trial, uint64_t seed, uint64_t max_elements);

/* Draws a scatter sum in any order, so long that a GPU has strategies of its own for it. */
void gr_trial_draw_long_sum(gr_trial *trial, uint64_t seed);

/* The same for a long job with any operator. Consecutive seeds take the kinds of job in turn. */
void gr_trial_draw_long_fold(gr_trial *trial, uint64_t seed);

/* The same for the jobs of gr_trial_draw_extended(), with millions of elements. */
void gr_trial_draw_long_extended(gr_trial *trial, uint64_t seed);

/* Lays out the image, with fences and poison. Each `variant` gives another layout. */
void gr_trial_place(gr_trial *trial, unsigned variant);

/* Writes the inputs into `before`. Each `variant` gives other data. */
void gr_trial_fill(gr_trial *trial, unsigned variant);

void gr_trial_release(gr_trial *trial);

/* The job, with its fields in a copy of the image at `base`, and one of its tables likewise. */
gpureduce_job gr_trial_job(const gr_trial *trial, unsigned char *base);
gpureduce_array gr_trial_table(const gr_trial *trial, size_t number, unsigned char *base);

/* The type by which trials are chosen and counted: that of the (first) table, of a route's ids or
 * of a groupby's last input, or else of x. */
static inline gpureduce_dtype gr_trial_dtype(const gr_trial *trial)
{
    if (trial->job.operation == GPUREDUCE_ROUTE)
        return trial->job.index.dtype;
    if (trial->job.operation == GPUREDUCE_GROUPBY)
        return trial->job.inputs[gr_role_length(&trial->job, GR_INPUTS) - 1].array.dtype;
    if (trial->job.table_count)
        return trial->tables[0].dtype;
    return gr_job_is(&trial->job, GR_CHANGES_ROWS) ? trial->job.out.dtype : trial->job.x.dtype;
}

/* Whether `out` holds values before the job, which a fault must leave as they are. */
static inline bool gr_updates_out(const gpureduce_job *job)
{
    return (job->flags & GPUREDUCE_ACCUMULATE) || job->operation == GPUREDUCE_SET ||
           job->operation == GPUREDUCE_ADD;
}

/* Whether every run on the same data must give the same bits. */
static inline bool gr_is_deterministic(const gpureduce_job *job)
{
    return (job->flags & GPUREDUCE_DETERMINISTIC) || job->operation == GPUREDUCE_DOT;
}

/* One of a groupby's aggregates, as the scatter that has the same result. It has no index. */
gpureduce_job gr_aggregate_job(const gpureduce_job *job, unsigned number);

/* The plan's type and shape. */
gpureduce_array gr_trial_plan(const gr_trial *trial);

/* Makes `job` use the plan in place of its index, and returns the job that makes the plan. */
gpureduce_job gr_trial_use_plan(const gr_trial *trial, gpureduce_job *job, gpureduce_array plan);

/* Fails the trial. The first complaint stands. */
void gr_trial_complain(gr_trial *trial, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* One line, without its end. An array is TYPE:ROWSxCOLS+BYTES past an aligned address. */
void gr_trial_describe(const gr_trial *trial, FILE *stream);

#endif
