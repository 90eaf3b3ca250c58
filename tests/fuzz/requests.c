#include "tests/fuzz/requests.h"

#include "tests/support/fields.h"

enum { MAX_ELEMENTS = 48, FEW_HANDLES = 6, TABLE_HANDLE = 4, WIDTH = 2, RESULT_OFFSET = 1024 };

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

static gpureduce_array in_host_buffer(uint64_t offset, gpureduce_dtype dtype, uint64_t rows,
                                      uint64_t cols)
{
    gpureduce_array array = {.offset = offset, .dtype = dtype, .rows = rows, .cols = cols};
    gr_array_set_handle(&array, 1);
    return array;
}

/* Tables have one width, and mostly one type, so that a job can guess them. */
static gpureduce_dtype table_dtype(gr_random *random)
{
    static const gpureduce_dtype others[] = {GPUREDUCE_F16, GPUREDUCE_INT8, GPUREDUCE_INT4};
    return gr_random_one_in(random, 8) ? GR_PICK(random, others) : GPUREDUCE_F32;
}

static gpureduce_array any_table(gr_random *random)
{
    bool keyed = !gr_random_one_in(random, 4);
    gpureduce_array table = {
        .dtype = table_dtype(random), .rows = keyed ? 0 : GR_FUZZ_IDS, .cols = WIDTH};
    gr_array_set_handle(&table, gr_random_one_in(random, 8) ? any_handle(random)
                                : keyed                     ? TABLE_HANDLE
                                                            : 2);
    return table;
}

/* The first bag has every id, so the lengths add up for any number of tables. */
gr_fuzz_bags gr_draw_bags(gr_random *random)
{
    gr_fuzz_bags bags = {.lengths = {GR_FUZZ_IDS}};
    uint64_t spread = gr_random_one_in(random, 2) ? GR_FUZZ_IDS : UINT32_MAX;
    for (int i = 0; i < GR_FUZZ_IDS; i++)
        bags.ids[i] = (int32_t)gr_random_below(random, spread);
    return bags;
}

static void use_lookup(gr_random *random, gpureduce_job *job, gpureduce_array *tables)
{
    static const uint32_t flags[] = {0, GPUREDUCE_SKIP_INVALID, GPUREDUCE_ZERO_INVALID,
                                     GPUREDUCE_SKIP_INVALID | GPUREDUCE_SKIP_PADDING};
    job->op = gr_random_one_in(random, 2) ? GPUREDUCE_MEAN : GPUREDUCE_MAX;
    job->flags = GR_PICK(random, flags);
    job->padding = job->flags & GPUREDUCE_SKIP_PADDING ? -1 : 0;
    job->tables = tables;
    job->table_count = 1 + gr_random_below(random, GR_FUZZ_TABLES);
    for (size_t i = 0; i < job->table_count; i++)
        tables[i] = any_table(random);
    job->lengths = in_host_buffer(GR_FUZZ_BAGS_OFFSET + offsetof(gr_fuzz_bags, lengths),
                                  GPUREDUCE_I32, job->table_count, 1);
    job->out = in_host_buffer(RESULT_OFFSET, GPUREDUCE_F32, 1, WIDTH * job->table_count);
}

static void use_table(gr_random *random, gpureduce_job *job, gpureduce_array *tables)
{
    *job = gpureduce_job_of(
        (gpureduce_operation)gr_random_between(random, GPUREDUCE_SET, GPUREDUCE_GROW),
        GPUREDUCE_SUM);
    if (job->operation != GPUREDUCE_KEYS)
        job->index = in_host_buffer(GR_FUZZ_BAGS_OFFSET, GPUREDUCE_I32, GR_FUZZ_IDS, 1);
    if (job->operation == GPUREDUCE_LOOKUP) {
        use_lookup(random, job, tables);
    } else if (gr_job_is(job, GR_CHANGES_ROWS)) {
        job->flags = gr_random_one_in(random, 2) ? GPUREDUCE_SKIP_INVALID : 0;
        job->out = any_table(random);
        if (job->operation != GPUREDUCE_DELETE)
            job->x = in_host_buffer(0, table_dtype(random), GR_FUZZ_IDS, WIDTH);
    } else if (job->operation == GPUREDUCE_CONTAINS) {
        job->x = any_table(random);
        job->out = in_host_buffer(RESULT_OFFSET, GPUREDUCE_I32, GR_FUZZ_IDS, 1);
    } else {
        job->x = any_table(random);
        job->count = in_host_buffer(0, GPUREDUCE_I64, 1, 1);
        job->out = in_host_buffer(RESULT_OFFSET, GPUREDUCE_I64, gr_random_below(random, 32), 1);
    }
}

static void draw_table_options(gr_random *random, gr_request *request)
{
    bool keyed = !gr_random_one_in(random, 8);
    request->dtype = table_dtype(random);
    request->rows = keyed ? gr_random_below(random, 3) : GR_FUZZ_IDS;
    request->cols = WIDTH;
    request->max_rows = keyed ? gr_random_below(random, 3) * 12 : 0;
    request->flags = (keyed ? GPUREDUCE_KEYED : 0) |
                     (request->max_rows ? GPUREDUCE_OTHERS_WRITE : GPUREDUCE_OTHERS_READ) |
                     (gr_random_one_in(random, 8) ? GPUREDUCE_IF_ABSENT : 0);
}

static void draw_job(gr_random *random, gr_trial *trial, gpureduce_job *job)
{
    if (gr_random_one_in(random, 2))
        gr_trial_draw(trial, gr_random_next(random), MAX_ELEMENTS);
    else
        gr_trial_draw_extended(trial, gr_random_next(random), MAX_ELEMENTS);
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
    static const char *const names[] = {"a", "a", "b", "1000/b", "1000/a", "1001/a", "\xff/"};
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
        .features = gr_random_one_in(random, 8) ? GR_FEATURE_RINGS : GR_ALL_FEATURES,
        .label = GR_PICK(random, names),
        .name = GR_PICK(random, names),
        .index = {.dtype = GPUREDUCE_I32, .rows = 8, .cols = 1},
    };
    gr_array_set_handle(&request->index, 1 + gr_random_below(random, 2));
    if (method == GR_METHOD_CREATE_TABLE)
        draw_table_options(random, request);
    if (method == GR_METHOD_JOB || method == GR_METHOD_PREPARE)
        request->job_count =
            method == GR_METHOD_JOB ? 1 : 1 + gr_random_below(random, GR_FUZZ_CHAIN);
    for (size_t i = 0; i < request->job_count; i++)
        if (gr_random_one_in(random, 3))
            use_table(random, &drawn->jobs[i], drawn->tables[i]);
        else
            draw_job(random, &drawn->trial, &drawn->jobs[i]);
}
