/* Lays out a trial's image, and puts a trial into words. */
#include "tests/conformance/trial.h"

#include "tests/support/fields.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    FENCE_BYTES = 256,
    /* NaN or hugely negative in every type, so that a stray read changes a result. */
    INPUT_FENCE = 0xfe,
    /* Tiny as a float, so that a stray addition is not absorbed. */
    OUTPUT_FENCE = 0xa5,
    /* Huge in every type, so that an element left unwritten is within no error bound. */
    POISON = 0x7b,
};

static void choose_memory(gr_trial *trial, gr_random *random)
{
    const gpureduce_job *job = &trial->job;
    const uint32_t choices[] = {0, UINT32_MAX, (uint32_t)gr_random_next(random)};
    uint64_t out_bytes = gr_array_bytes(&job->out);
    trial->device_fields = GR_PICK(random, choices) & gr_fields_present(job);
    trial->inline_out = out_bytes > 0 && out_bytes <= GPUREDUCE_MAX_INLINE &&
                        !gr_updates_out(job) && gr_random_one_in(random, 2);
    if (trial->inline_out)
        trial->device_fields &= ~GR_BIT(GR_OUT);
}

/* Puts the array between two fences at the end of the image. */
static void append(gr_trial *trial, gr_random *random, gpureduce_array *array, bool aligned)
{
    uint64_t skew = aligned || gr_random_one_in(random, 3) ? 0 : gr_random_below(random, 9);
    array->offset = trial->bytes + FENCE_BYTES + skew * gr_dtype_size(array->dtype);
    trial->bytes = array->offset + gr_array_bytes(array) + FENCE_BYTES;
    trial->bytes += -trial->bytes % GR_SLOT_ALIGNMENT;
}

static void choose_offsets(gr_trial *trial, gr_random *random)
{
    bool aligned = gr_random_one_in(random, 2);
    trial->bytes = 0;
    GR_EACH_FIELD (field, gr_fields_present(&trial->job)) {
        trial->slots[field].begin = trial->bytes;
        append(trial, random, gr_field_array(&trial->job, field), aligned);
        trial->slots[field].end = trial->bytes;
    }
    trial->tables_slot.begin = trial->bytes;
    for (size_t i = 0; i < trial->job.table_count; i++)
        append(trial, random, &trial->tables[i], aligned);
    trial->tables_slot.end = trial->bytes;
}

void gr_trial_place(gr_trial *trial, unsigned variant)
{
    gr_random random = {~trial->seed + ((uint64_t)variant << 48)};
    choose_memory(trial, &random);
    choose_offsets(trial, &random);
    if (trial->bytes > trial->capacity) {
        gr_trial_release(trial);
        trial->capacity = trial->bytes + trial->bytes / 2;
        trial->before = gr_must_allocate(trial->capacity, 1);
        trial->after = gr_must_allocate(trial->capacity, 1);
    }
    GR_EACH_FIELD (field, gr_fields_present(&trial->job)) {
        const gpureduce_array *array = gr_field_array(&trial->job, field);
        gr_slot slot = trial->slots[field];
        bool is_output = field >= GR_OUT && field < GR_MORE_INPUTS;
        memset(trial->before + slot.begin, is_output ? OUTPUT_FENCE : INPUT_FENCE,
               slot.end - slot.begin);
        if (is_output)
            memset(trial->before + array->offset, POISON, gr_array_bytes(array));
    }
    memset(trial->before + trial->tables_slot.begin, INPUT_FENCE,
           trial->tables_slot.end - trial->tables_slot.begin);
}

void gr_trial_release(gr_trial *trial)
{
    free(trial->before);
    free(trial->after);
    trial->before = trial->after = NULL;
    trial->capacity = 0;
}

gpureduce_job gr_trial_job(const gr_trial *trial, unsigned char *base)
{
    gpureduce_job job = trial->job;
    GR_EACH_FIELD (field, gr_fields_present(&job)) {
        gpureduce_array *array = gr_field_array(&job, field);
        array->data = base + array->offset;
        array->offset = 0;
    }
    return job;
}

gpureduce_array gr_trial_table(const gr_trial *trial, size_t number, unsigned char *base)
{
    const gpureduce_array *table = &trial->tables[number];
    return gpureduce_array_at(base + table->offset, table->dtype, table->rows, table->cols);
}

gpureduce_job gr_aggregate_job(const gpureduce_job *job, unsigned number)
{
    const gpureduce_input *input = &job->inputs[number];
    gpureduce_job scatter = gpureduce_job_of(GPUREDUCE_SCATTER, input->op);
    scatter.flags = job->flags | input->flags;
    scatter.ddof = input->ddof;
    scatter.fill = job->fill;
    scatter.x = input->array;
    scatter.out = job->outputs[number].array;
    return scatter;
}

gpureduce_array gr_trial_plan(const gr_trial *trial)
{
    return gpureduce_array_at(NULL, GPUREDUCE_PLAN, trial->job.index.rows,
                              gr_job_groups(&trial->job));
}

gpureduce_job gr_trial_use_plan(const gr_trial *trial, gpureduce_job *job, gpureduce_array plan)
{
    gpureduce_job maker = gpureduce_job_of(GPUREDUCE_MAKE_PLAN, GPUREDUCE_SUM);
    maker.flags = trial->plan_flags;
    maker.index = job->index;
    maker.out = plan;
    job->index = plan;
    job->groups = 0;
    return maker;
}

void gr_trial_complain(gr_trial *trial, const char *format, ...)
{
    if (trial->complaint[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(trial->complaint, sizeof trial->complaint, format, arguments);
    va_end(arguments);
}

static void describe_array(const char *name, const gpureduce_array *array, FILE *stream)
{
    fprintf(stream, " %s=%s:%" PRIu64 "x%" PRIu64 "+%" PRIu64, name,
            gr_word(&gr_dtype_words, array->dtype), array->rows, array->cols,
            array->offset % GR_SLOT_ALIGNMENT);
}

static void describe_arrays(const gr_trial *trial, FILE *stream)
{
    enum { TABLES_SHOWN = 4 };
    for (size_t i = 0; i < trial->job.table_count && i < TABLES_SHOWN; i++)
        describe_array(gr_roles[GR_TABLES].names[i], &trial->tables[i], stream);
    GR_EACH_FIELD (field, gr_fields_present(&trial->job)) {
        const gpureduce_array *array = gr_field_array(&trial->job, field);
        const char *memory = trial->device_fields & GR_BIT(field) ? "" : "@host";
        describe_array(gr_field_name(field), array, stream);
        fputs(field == GR_OUT && trial->inline_out ? "@inline" : memory, stream);
        if (field >= GR_OUTPUTS && trial->job.operation == GPUREDUCE_OFFSETS)
            fprintf(stream, "*%" PRIu64, trial->job.outputs[field - GR_OUTPUTS].stride);
    }
}

static void describe_parameters(const gpureduce_job *job, FILE *stream)
{
    for (int bit = 0; bit < gr_flag_words.count; bit++)
        if (job->flags & GR_BIT(bit))
            fprintf(stream, " %s", gr_word(&gr_flag_words, bit));
    if (job->per)
        fprintf(stream, " per=%s", gr_word(&gr_per_words, job->per));
    if (job->ddof)
        fprintf(stream, " ddof=%" PRIu32, job->ddof);
    if (job->groups)
        fprintf(stream, " groups=%" PRIu64, job->groups);
    if (job->fill != 0)
        fprintf(stream, " fill=%g", job->fill);
    if (job->lo < job->hi)
        fprintf(stream, " range=%.17g:%.17g", job->lo, job->hi);
    if (job->padding)
        fprintf(stream, " padding=%" PRId64, job->padding);
    if (job->align)
        fprintf(stream, " align=%" PRIu64, job->align);
    if (job->pad_to)
        fprintf(stream, " pad_to=%" PRIu64, job->pad_to);
    if (job->heads)
        fprintf(stream, " heads=%" PRIu64, job->heads);
    if (job->operation == GPUREDUCE_TOPK)
        fprintf(stream, " k=%" PRIu32, job->k);
}

/* What a groupby does with each of its inputs. */
static void describe_inputs(const gpureduce_job *job, FILE *stream)
{
    for (unsigned number = 0; number < gr_role_length(job, GR_INPUTS); number++) {
        const gpureduce_input *input = &job->inputs[number];
        fprintf(stream, "%c%s%s%s", number ? ',' : ' ',
                number < job->key_count ? "key" : gr_word(&gr_operator_words, input->op),
                input->flags & GPUREDUCE_UNSIGNED ? ":unsigned" : "",
                input->flags & GPUREDUCE_SKIP_NAN ? ":skip_nan" : "");
        if (input->ddof)
            fprintf(stream, ":ddof=%" PRIu32, input->ddof);
    }
}

void gr_trial_describe(const gr_trial *trial, FILE *stream)
{
    const gr_operation_info *info = gr_operation(trial->job.operation);
    fprintf(stream, "seed %" PRIu64 " %s", trial->seed, info->name);
    if (info->operators)
        fprintf(stream, " %s", gr_word(&gr_operator_words, trial->job.op));
    if (trial->job.key_count)
        describe_inputs(&trial->job, stream);
    describe_arrays(trial, stream);
    describe_parameters(&trial->job, stream);
    fprintf(stream, "%s%s%s%s values=%s%s spread=%s round=%u", trial->planned ? " plan" : "",
            trial->plan_flags ? "(skip_invalid)" : "", trial->captured ? " captured" : "",
            trial->fault_hidden ? " after-fault" : "", trial->values,
            trial->has_specials ? "+special" : "", trial->spread, trial->round);
}
