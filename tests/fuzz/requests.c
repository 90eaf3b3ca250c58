#include "tests/fuzz/requests.h"

#include "tests/support/fields.h"

enum { MAX_ELEMENTS = 48, FEW_HANDLES = 6 };

static uint64_t any_handle(gr_random *random)
{
    return 1 + gr_random_below(random, FEW_HANDLES);
}

/* Plans are all of one shape, so that a job can guess it. */
static void use_plan(gr_random *random, gpureduce_job *job)
{
    *job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job->x = (gpureduce_array){.dtype = GPUREDUCE_F32, .rows = 8, .cols = 1};
    job->index = (gpureduce_array){.dtype = GPUREDUCE_PLAN, .rows = 8, .cols = 4};
    job->out = (gpureduce_array){.dtype = GPUREDUCE_F32, .rows = 4, .cols = 1};
    gr_array_set_handle(&job->x, 1);
    gr_array_set_handle(&job->index, any_handle(random));
}

/* Named arrays are i32 vectors. */
static void use_name(gr_random *random, gpureduce_job *job)
{
    *job = gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_MAX);
    job->x = (gpureduce_array){.dtype = GPUREDUCE_I32,
                               .rows = GR_FUZZ_BUFFER / 4 >> gr_random_below(random, 8),
                               .cols = 1};
    job->out = job->x;
    gr_array_set_handle(&job->x, 1 + gr_random_below(random, 4));
    gr_array_set_handle(&job->out, 1 + gr_random_below(random, 4));
}

static void draw_job(gr_random *random, gr_trial *trial, gpureduce_job *job)
{
    gr_trial_draw(trial, gr_random_next(random), MAX_ELEMENTS);
    gr_trial_place(trial, 0);
    gr_trial_fill(trial, 0);
    *job = trial->job;
    GR_EACH_FIELD (field, gr_fields_present(job)) {
        gpureduce_array *array = gr_field_array(job, field);
        bool elsewhere = gr_random_one_in(random, 8);
        gr_array_set_handle(array, elsewhere ? any_handle(random) : 1);
        if (field == GR_OUT && gr_random_one_in(random, 4)) {
            gr_array_set_handle(array, 0);
            array->offset = 0;
        }
    }
    if (gr_random_one_in(random, 8))
        use_plan(random, job);
    else if (gr_random_one_in(random, 4))
        use_name(random, job);
}

/* Sets every field, since the encoder takes only those of the method. */
void gr_draw_request(gr_random *random, gr_method method, gr_drawn *drawn)
{
    static const char *const names[] = {"a", "a", "b", "1000/a", "1001/a", "\xff/"};
    bool plan = gr_random_one_in(random, 4);
    gr_request *request = &drawn->request;
    *drawn = (gr_drawn){0};
    *request = (gr_request){
        .id = (uint32_t)gr_random_below(random, 8),
        .method = method,
        .jobs = drawn->jobs,
        .prepared = any_handle(random),
        .buffer = any_handle(random),
        .bytes = GR_FUZZ_BUFFER,
        .groups = 4,
        .dtype = plan ? GPUREDUCE_PLAN : GPUREDUCE_I32,
        .rows = plan ? 8 : GR_FUZZ_BUFFER / 4 >> gr_random_below(random, 2),
        .cols = plan ? 4 : 1,
        .cursor = gr_random_below(random, 3) * GR_PAGE_MAX,
        .flags = (uint32_t)gr_random_below(random, 8) &
                 (method == GR_METHOD_PLAN ? GPUREDUCE_SKIP_INVALID : ~0U),
        .target = (uint32_t)gr_random_below(random, 8),
        .version = GR_PROTOCOL_VERSION,
        .features = GR_FEATURE_RINGS,
        .label = GR_PICK(random, names),
        .name = GR_PICK(random, names),
        .index = {.dtype = GPUREDUCE_I32, .rows = 8, .cols = 1},
    };
    gr_array_set_handle(&request->index, 1 + gr_random_below(random, 2));
    if (method == GR_METHOD_JOB || method == GR_METHOD_PREPARE)
        request->job_count =
            method == GR_METHOD_JOB ? 1 : 1 + gr_random_below(random, GR_FUZZ_CHAIN);
    for (size_t i = 0; i < request->job_count; i++)
        draw_job(random, &drawn->trial, &drawn->jobs[i]);
}
