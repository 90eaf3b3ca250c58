#include "server/backend/cuda/chain_graphs.h"

#include <sys/param.h>

enum {
    MOST_SCRATCH_EACH = 16 << 20,
    MOST_SCRATCH_IN_ALL = 128 << 20,
    RECORD_AGAIN_US = 1000000,
};

cudaError_t gr_capture_set_init(gr_capture_set *set, gr_pool *pool)
{
    set->pool = pool;
    cudaError_t result =
        gr_device_zeroed((void **)&set->states, GR_MOST_CAPTURES * sizeof *set->states);
    if (result != cudaSuccess)
        return result;
    return gr_device_mapped((void **)&set->completions,
                            GR_MOST_CAPTURES * sizeof *set->completions);
}

void gr_capture_set_destroy(gr_capture_set *set)
{
    cudaFree(set->states);
    cudaFreeHost(set->completions);
}

/* Captures keep their memory between runs, so they get only a share of the limit. */
static uint64_t share_of(const gr_capture_set *set)
{
    return MIN(set->pool->device->backend.scratch_limit / 4, MOST_SCRATCH_IN_ALL);
}

static void erase(gr_capture_set *set, gr_capture *capture)
{
    if (capture->exec)
        cudaGraphExecDestroy(capture->exec);
    if (capture->scratch)
        set->scratch_bytes -= capture->scratch_bytes;
    gr_pool_free(set->pool, capture->scratch);
    capture->exec = NULL;
    capture->scratch = NULL;
    capture->erased_us = gr_device_now_us();
}

/* Gives the capture its memory and its graph, if there is room. False if there was room, and yet it
 * got no graph. */
static bool record(gr_capture_set *set, gr_capture *capture, const gr_step *steps, size_t count)
{
    uint64_t bytes = capture->scratch_bytes;
    gr_error ignored; /* without a graph of its own, the chain still runs */
    if (set->scratch_bytes + bytes > share_of(set) ||
        (bytes && gr_pool_new(set->pool, bytes, &capture->scratch, &ignored))) {
        erase(set, capture);
        return true;
    }
    set->scratch_bytes += bytes;

    gr_slice *slice = &set->slice;
    gr_slicer_start(&set->slicer, steps, count, bytes ? capture->scratch->data : NULL,
                    capture->state, capture->completion);
    gr_slicer_next(&set->slicer, slice);
    capture->commits = slice->commits;
    if (slice->last && gr_device_graph(set->pool->device, slice->launches, slice->count, NULL, NULL,
                                       &capture->exec) == cudaSuccess)
        return true;
    erase(set, capture);
    return false;
}

void gr_capture_set_evict(gr_capture_set *set)
{
    for (gr_capture *capture = set->all; capture < set->all + GR_MOST_CAPTURES; capture++)
        if (capture->scratch)
            erase(set, capture);
}

gr_capture *gr_capture_new(gr_capture_set *set, const gr_step *steps, size_t count,
                           uint64_t scratch_bytes)
{
    size_t number = 0;
    while (number < GR_MOST_CAPTURES && set->all[number].taken)
        number++;
    if (number == GR_MOST_CAPTURES || scratch_bytes > MIN(share_of(set), MOST_SCRATCH_EACH))
        return NULL;
    gr_capture *made = &set->all[number];
    *made = (gr_capture){.state = &set->states[number],
                         .completion = &set->completions[number],
                         .scratch_bytes = scratch_bytes};
    made->taken = record(set, made, steps, count);
    return made->taken ? made : NULL;
}

void gr_capture_free(gr_capture_set *set, gr_capture *capture)
{
    erase(set, capture);
    capture->taken = false;
}

void gr_capture_restore(gr_capture_set *set, gr_capture *capture, const gr_step *steps,
                        size_t count)
{
    if (gr_device_now_us() - capture->erased_us > RECORD_AGAIN_US)
        record(set, capture, steps, count);
}
