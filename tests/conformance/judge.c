/* Everything that must hold after a job has run, beside the values of its results. */
#include "tests/conformance/reference.h"
#include "tests/support/fields.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static void expect_unchanged(gr_trial *trial, unsigned field, size_t begin, size_t end,
                             const char *what)
{
    if (memcmp(trial->before + begin, trial->after + begin, end - begin) == 0)
        return;
    while (trial->before[begin] == trial->after[begin])
        begin++;
    gr_trial_complain(trial, "%s %s changed, at byte %" PRId64 " of the array", what,
                      gr_field_name(field),
                      (int64_t)(begin - gr_field_array(&trial->job, field)->offset));
}

static void check_bystanders(gr_trial *trial, bool faulted)
{
    bool spared = faulted && gr_updates_out(&trial->job);
    GR_EACH_FIELD (field, gr_fields_present(&trial->job)) {
        const gpureduce_array *array = gr_field_array(&trial->job, field);
        size_t end = array->offset + gr_array_bytes(array);
        expect_unchanged(trial, field, trial->slots[field].begin, array->offset,
                         "the fence before");
        expect_unchanged(trial, field, end, trial->slots[field].end, "the fence after");
        if (!(gr_fields_written(&trial->job) & GR_BIT(field)))
            expect_unchanged(trial, field, array->offset, end, "the input");
        else if (spared)
            expect_unchanged(trial, field, array->offset, end, "despite the fault,");
    }
    gr_slot tables = trial->tables_slot;
    if (memcmp(trial->before + tables.begin, trial->after + tables.begin,
               tables.end - tables.begin) != 0)
        gr_trial_complain(trial, "a table or the fence around it changed");
}

/* After a fault, the outputs of `offsets` and `route` must keep the work that uses them in bounds.
 */
static void check_harmless_outputs(gr_trial *trial)
{
    gpureduce_job job = gr_trial_job(trial, trial->after);
    bool routes = job.operation == GPUREDUCE_ROUTE;
    if (!routes && job.operation != GPUREDUCE_OFFSETS)
        return;
    for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS; k++) {
        int wanted = routes && k == GPUREDUCE_ROUTE_ORDER ? -1 : 0;
        for (uint64_t i = 0; i < job.outputs[k].array.rows; i++)
            if (gr_load_integer(&job.outputs[k].array, i) != wanted)
                gr_trial_complain(trial, "outputs[%d][%" PRIu64 "] is not %d after a fault", k, i,
                                  wanted);
    }
}

static void check_fault(gr_trial *trial, const gpureduce_fault *wanted)
{
    const gpureduce_fault *got = &trial->fault;
    if (trial->status != (wanted->code ? GPUREDUCE_BAD_DATA : GPUREDUCE_OK) ||
        got->code != wanted->code || got->position != wanted->position ||
        got->value != wanted->value || got->bound != wanted->bound)
        gr_trial_complain(
            trial,
            "%s with fault (code, position, value, bound) %" PRIu32 " %" PRIu64 " %" PRId64
            " %" PRId64 ", wanted %" PRIu32 " %" PRIu64 " %" PRId64 " %" PRId64,
            gr_word(&gr_status_words, trial->status), got->code, got->position, got->value,
            got->bound, wanted->code, wanted->position, wanted->value, wanted->bound);
}

/* Of every output's bits, except that all NaNs count as one. */
static uint64_t digest_outputs(const gr_trial *trial)
{
    gpureduce_job job = gr_trial_job(trial, trial->after);
    gr_random mixer = {0};
    GR_EACH_FIELD (field, gr_fields_written(&job)) {
        const gpureduce_array *array = gr_field_array(&job, field);
        size_t size = gr_dtype_size(array->dtype);
        for (uint64_t at = 0; at < gr_array_bytes(array) / size; at++) {
            uint64_t bits = UINT64_MAX;
            if (!gr_dtype_is_float(array->dtype) || !isnan(gr_load_element(array, at)))
                memcpy(&bits, (char *)array->data + at * size, size);
            mixer.state = gr_random_next(&mixer) ^ bits;
        }
    }
    return mixer.state;
}

void gr_judge(gr_trial *trial, bool repeat)
{
    if (trial->complaint[0])
        return;
    gpureduce_fault wanted = gr_reference_fault(trial);
    if (!trial->fault_hidden)
        check_fault(trial, &wanted);
    check_bystanders(trial, wanted.code != 0);
    if (wanted.code) {
        check_harmless_outputs(trial);
    } else if (!repeat) {
        gr_reference_compare(trial);
        if (gr_is_deterministic(&trial->job))
            trial->digest = digest_outputs(trial);
    } else if (digest_outputs(trial) != trial->digest) {
        gr_reference_compare(trial);
        gr_trial_complain(trial, "the bits differ from round 0, which lay elsewhere in memory");
    }
}
