#include "server/backend/cuda/mailbox.h"

#include "server/backend/cuda/mailbox_kernel.h"

#include <stdlib.h>

enum {
    BOXES = 6,
    ALL_SLOTS = GR_BIT(GR_MAIL_SLOTS) - 1,
    /* A resident kernel outlasts the pause between a busy client's requests, and no more. Its life
     * bounds how long it can hold up a driver call that waits for running kernels. */
    LINGER_NS = 50000,
    LIFE_NS = 1000000,
    SPIN_US = 2000,
    /* A launch takes the loop as long as several requests do. With so many under way, letters wait
     * for one of them to end, and so make a larger batch (H100). Full boxes never wait, so letters
     * also go once so many batches have passed them. */
    MOST_BATCHES = 3,
};

typedef struct box {
    gr_mailbox *mailbox;
    cudaStream_t stream;
    cudaGraphExec_t exec;
    uint32_t waiting;  /* a bit for each slot whose letter has no answer yet */
    uint32_t launches; /* of a resident kernel; it runs until the mailbox has as many `ended` */
    unsigned gathered; /* tasks since the last flush */
    uint64_t passed;   /* the count of batches when the first of those came */
    uint32_t watched;  /* slots that have been waiting since `watched_us` */
    uint64_t watched_us;
    struct {
        gr_task *task;
        uint32_t slots; /* all those of the task */
    } letters[GR_MAIL_SLOTS];
} box;

struct gr_post {
    gr_device *device;
    gr_mailbox *mailboxes;
    gr_mailbox_state *states;
    /* A letter has found no room, so smaller ones may not take the slots that it waits for. The
     * scheduler offers them all again, the oldest first, when a task comes back. */
    bool full;
    box boxes[BOXES];
};

cudaError_t gr_post_new(gr_device *device, gr_post **post)
{
    gr_post *made = *post = calloc(1, sizeof *made);
    if (!made)
        return cudaErrorMemoryAllocation;
    made->device = device;
    cudaError_t result = gr_device_mapped((void **)&made->mailboxes, BOXES * sizeof(gr_mailbox));
    if (result == cudaSuccess)
        result = gr_device_zeroed((void **)&made->states, BOXES * sizeof(gr_mailbox_state));
    for (int i = 0; i < BOXES && result == cudaSuccess; i++) {
        box *own = &made->boxes[i];
        own->mailbox = &made->mailboxes[i];
        gr_cuda_launch launch = gr_mail_launch(own->mailbox, &made->states[i],
                                               device->config.resident ? LINGER_NS : 0, LIFE_NS);
        result =
            cudaStreamCreateWithPriority(&own->stream, cudaStreamNonBlocking, GR_PRIORITY_MAIL);
        if (result == cudaSuccess)
            result = gr_device_graph(device, &launch, 1, NULL, NULL, &own->exec);
        if (result == cudaSuccess)
            result = cudaGraphUpload(own->exec, own->stream);
    }
    return result;
}

void gr_post_free(gr_post *post)
{
    if (!post)
        return;
    for (box *own = post->boxes; own < post->boxes + BOXES && own->stream; own++) {
        cudaStreamSynchronize(own->stream);
        if (own->exec)
            cudaGraphExecDestroy(own->exec);
        cudaStreamDestroy(own->stream);
    }
    cudaFree(post->states);
    cudaFreeHost(post->mailboxes);
    free(post);
}

unsigned gr_post_parts(const gr_post *post, const gr_step *steps, size_t count)
{
    const gr_backend_config *config = &post->device->config;
    return count == 1 && (config->batching || config->resident)
               ? gr_mail_parts(&steps->job, steps->host_roles)
               : 0;
}

/* Resident kernels are kept few, by filling the first mailboxes. A batch goes to a mailbox of its
 * own if there is one, so as not to wait behind the batch before. */
static box *choose_box(gr_post *post, unsigned parts)
{
    box *fallback = NULL;
    for (box *own = post->boxes; own < post->boxes + BOXES; own++) {
        if ((unsigned)__builtin_popcount(~own->waiting & ALL_SLOTS) < parts)
            continue;
        if (post->device->config.resident || own->gathered)
            return own;
        if (!fallback || (fallback->waiting && !own->waiting))
            fallback = own;
    }
    return fallback;
}

bool gr_post_submit(gr_post *post, gr_task *task, unsigned parts)
{
    box *own = post->full ? NULL : choose_box(post, parts);
    if (!own) {
        post->full = true;
        return false;
    }
    uint32_t rest = ~own->waiting;
    for (unsigned part = 0; part < parts; part++)
        rest &= rest - 1;
    uint32_t slots = ~own->waiting & ~rest;
    unsigned part = 0;
    for (uint32_t left = slots; left; left &= left - 1) {
        int slot = __builtin_ctz(left);
        own->letters[slot].task = task;
        own->letters[slot].slots = slots;
        gr_mail_post(&own->mailbox->slots[slot], &task->steps->job, task->steps->host_roles, part++,
                     parts);
    }
    own->waiting |= slots;
    if (!own->gathered++)
        own->passed = post->device->backend.counters.batches;
    return true;
}

static void launch(gr_post *post, box *own)
{
    cudaError_t result = cudaGraphLaunch(own->exec, own->stream);
    if (result != cudaSuccess)
        gr_device_fail(post->device, result);
    post->device->backend.counters.graph_replays++;
}

/* A kernel that leaves may miss a letter, which its successor then finds. */
static void keep_resident(gr_post *post, box *own)
{
    if (__atomic_load_n(&own->mailbox->ended, __ATOMIC_RELAXED) != own->launches)
        return;
    own->launches++;
    post->device->backend.counters.resident_launches++;
    launch(post, own);
}

static bool may_launch_batch(const gr_post *post, const box *next)
{
    if (next->waiting == ALL_SLOTS ||
        post->device->backend.counters.batches - next->passed >= MOST_BATCHES)
        return true;
    int under_way = 0;
    for (const box *own = post->boxes; own < post->boxes + BOXES; own++)
        under_way += own->waiting && !own->gathered;
    return under_way < MOST_BATCHES;
}

void gr_post_flush(gr_post *post)
{
    gr_backend_counters *counters = &post->device->backend.counters;
    for (box *own = post->boxes; own < post->boxes + BOXES; own++) {
        if (!own->gathered)
            continue;
        if (post->device->config.resident) {
            counters->resident_jobs += own->gathered;
            keep_resident(post, own);
        } else if (!may_launch_batch(post, own)) {
            continue;
        } else {
            counters->batches++;
            counters->batched_jobs += own->gathered;
            launch(post, own);
        }
        own->gathered = 0;
    }
}

static void collect(gr_post *post, box *own, int slot)
{
    gr_task *task = own->letters[slot].task;
    if (!gr_mail_collect(&own->mailbox->slots[slot], &task->steps->job, task->steps->host_roles,
                         &task->fault))
        return;
    own->waiting &= ~GR_BIT(slot);
    own->watched &= ~GR_BIT(slot);
    /* The slot may now go to another task, so this one's other parts forget it. */
    uint32_t others = own->letters[slot].slots & ~GR_BIT(slot);
    for (uint32_t left = others; left; left &= left - 1)
        own->letters[__builtin_ctz(left)].slots = others;
    if (!others) {
        post->full = false;
        gr_device_end(post->device, task, true);
    }
}

void gr_post_poll(gr_post *post)
{
    gr_post_flush(post); /* what had to wait */
    for (box *own = post->boxes; own < post->boxes + BOXES; own++) {
        for (uint32_t left = own->waiting; left; left &= left - 1)
            __builtin_prefetch(own->mailbox->slots[__builtin_ctz(left)].answer);
        for (uint32_t left = own->waiting; left; left &= left - 1)
            collect(post, own, __builtin_ctz(left));
        if (own->waiting && post->device->config.resident)
            keep_resident(post, own);
    }
}

/* Posting reads no clock, so a letter's age counts from the first time that it is seen here. */
void gr_post_watch(gr_post *post)
{
    for (box *own = post->boxes; own < post->boxes + BOXES; own++) {
        if (own->watched) {
            gr_device_watch(post->device, own->stream, own->watched_us, 0);
        } else if (own->waiting) {
            own->watched = own->waiting;
            own->watched_us = gr_device_now_us();
        }
    }
}

/* An answer is microseconds away, unless another process has the GPU. */
int gr_post_rest(gr_post *post)
{
    int due_ms = -1;
    for (const box *own = post->boxes; own < post->boxes + BOXES && due_ms != 0; own++)
        if (own->waiting)
            due_ms = own->watched && gr_device_now_us() - own->watched_us > SPIN_US ? 1 : 0;
    return due_ms;
}
