/* Reads and checks keys. An entry's key is its index, or the histogram bin of its value. */
#ifndef GR_KERNELS_CPU_GROUP_KEYS_H
#define GR_KERNELS_CPU_GROUP_KEYS_H

#include "kernels/cpu/core/run.h"

/* The keys by which a job's entries are grouped. An elementwise scatter reads x and `out` as single
 * columns, so it has a key for each element of `out`. */
static inline uint64_t gr_job_keys(const gpureduce_job *job)
{
    return job->flags & GPUREDUCE_ELEMENTWISE ? gr_array_elements(&job->out) : gr_job_groups(job);
}

/* The number of valid keys. */
static inline uint64_t gr_key_count(const gr_cpu_run *run)
{
    if (gr_array_is_keyed(&run->job->out))
        return GR_MAX_KEYS; /* What is sorted is the table's rows, whose number is not known yet. */
    return run->groups.sparse ? gr_job_keys(run->job) : run->groups.count;
}

/* Loads a block of `vector`, and checks that each element is below `bound`. One that is not is a
 * fault, unless its entry is skipped, in which case it is replaced with `bound`. */
bool gr_load_checked(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, gr_range block,
                     const gpureduce_array *vector, uint64_t bound, gpureduce_fault_code code);

/* Loads the keys of `count` entries, starting at entry `first`. A skipped entry gets the key
 * gr_key_count(). Returns false, with a fault in `part`, if a key is out of range. */
bool gr_load_keys(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, uint64_t first,
                  size_t count);

/* Adds a phase that checks that every `gather` index is a row of x, unless the job skips the
 * entries whose index is not. */
void gr_compile_gather_check(gr_cpu_run *run);

#endif
