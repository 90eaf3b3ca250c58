/* What the families of kernels share. Each gr_compile_ function adds phases to a run. */
#ifndef GR_KERNELS_CPU_CORE_FAMILIES_H
#define GR_KERNELS_CPU_CORE_FAMILIES_H

#include "kernels/cpu/core/run.h"

/* The elements in a part: 20 us of the cheapest work and about 1 ms of the dearest, on Zen 4. */
enum { GR_PART_ELEMENTS = 1 << 17 };

typedef struct gr_range {
    uint64_t begin, end;
} gr_range;

static inline uint64_t gr_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t gr_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Saturates, so that an absurd shape asks for more scratch than there is. */
static inline uint64_t gr_saturating_mul(uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* How many pieces of `size` cover `total`, and which of it one of them covers. */
static inline uint64_t gr_ceil_div(uint64_t total, uint64_t size)
{
    return (total + size - 1) / size;
}

static inline gr_range gr_chunk(uint64_t total, uint64_t size, uint64_t number)
{
    return (gr_range){gr_min(number * size, total), gr_min((number + 1) * size, total)};
}

/* The length of the block that starts at `at`. */
static inline size_t gr_block_length(gr_range range, uint64_t at)
{
    return gr_min(GR_BLOCK, range.end - at);
}

static inline void gr_report_fault(gr_cpu_part *part, gpureduce_fault_code code, uint64_t position,
                                   int64_t value, uint64_t bound)
{
    part->fault = (gpureduce_fault){
        .code = code, .position = position, .value = value, .bound = (int64_t)bound};
}

void gr_add_phase(gr_cpu_run *run, gr_phase phase);

/* Scratch memory, which may hold anything. NULL once the capacity is passed. */
void *gr_reserve_scratch(gr_cpu_run *run, uint64_t count, uint64_t size);

void gr_compile_reduce(gr_cpu_run *run);
void gr_compile_grouped(gr_cpu_run *run);
void gr_compile_counting(gr_cpu_run *run);
void gr_compile_softmax(gr_cpu_run *run);
void gr_compile_scan(gr_cpu_run *run);
void gr_compile_offsets(gr_cpu_run *run);
void gr_compile_gather(gr_cpu_run *run);
void gr_compile_copy(gr_cpu_run *run);
void gr_compile_make_plan(gr_cpu_run *run);

#endif
