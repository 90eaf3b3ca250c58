/* Lays a short chain out as the nodes of one graph, with its independent steps in parallel
 * branches.
 *
 * The steps after one that fails must write nothing. So of the steps that run together, only the
 * first writes its outputs in place, and those of the others are deferred (deferred_outputs.h). */
#ifndef GR_SERVER_BACKEND_CUDA_CHAIN_LAYOUT_H
#define GR_SERVER_BACKEND_CUDA_CHAIN_LAYOUT_H

#include "server/backend/backend.h"
#include "server/backend/cuda/completion.h"

enum { GR_MAX_LAYOUT_LAUNCHES = 128 };

/* A chain that gr_slicer_measure() has accepted, and the memory that its launches will use. */
typedef struct gr_chain_setting {
    const gr_job *steps;
    size_t step_count;
    uint32_t independent_steps; /* as in gr_task */
    uint64_t scratch_limit;
    char *scratch; /* may be NULL, to learn how much is needed */
    gr_chain_state *state;
    gr_completion *completion;
} gr_chain_setting;

typedef struct gr_chain_layout {
    size_t count;
    uint64_t scratch_bytes;
    bool commits;
    gr_cuda_launch launches[GR_MAX_LAYOUT_LAUNCHES];
    uint8_t branches[GR_MAX_LAYOUT_LAUNCHES]; /* as gr_device_build_graph() takes them */
} gr_chain_layout;

/* Returns false if the chain has too many launches, or a step does not compile. The last launch
 * signals its completion. */
bool gr_chain_lay_out(const gr_chain_setting *chain, gr_chain_layout *layout);

#endif
