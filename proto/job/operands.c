#include "proto/job/operands.h"

#define ONE_ARRAY(member)                                                                          \
    {                                                                                              \
        .offset = offsetof(gpureduce_job, member), .count = 1,                                     \
        .names = (const char *const[]){#member},                                                   \
    }

static const char *const input_names[GPUREDUCE_MAX_INPUTS] = {"inputs[0]", "inputs[1]", "inputs[2]",
                                                              "inputs[3]", "inputs[4]", "inputs[5]",
                                                              "inputs[6]", "inputs[7]"};

static const char *const output_names[GPUREDUCE_MAX_OUTPUTS] = {
    "outputs[0]", "outputs[1]", "outputs[2]", "outputs[3]",
    "outputs[4]", "outputs[5]", "outputs[6]", "outputs[7]"};

#define TEN_TABLES(tens)                                                                           \
    "tables[" #tens "0]", "tables[" #tens "1]", "tables[" #tens "2]", "tables[" #tens "3]",        \
        "tables[" #tens "4]", "tables[" #tens "5]", "tables[" #tens "6]", "tables[" #tens "7]",    \
        "tables[" #tens "8]", "tables[" #tens "9]"
static const char *const table_names[] = {
    TEN_TABLES(),   TEN_TABLES(1),  TEN_TABLES(2),  TEN_TABLES(3),  TEN_TABLES(4),  TEN_TABLES(5),
    TEN_TABLES(6),  TEN_TABLES(7),  TEN_TABLES(8),  TEN_TABLES(9),  TEN_TABLES(10), TEN_TABLES(11),
    TEN_TABLES(12), TEN_TABLES(13), TEN_TABLES(14), TEN_TABLES(15), TEN_TABLES(16), TEN_TABLES(17),
    TEN_TABLES(18), TEN_TABLES(19), TEN_TABLES(20), TEN_TABLES(21), TEN_TABLES(22), TEN_TABLES(23),
    TEN_TABLES(24), TEN_TABLES(25)};
_Static_assert(sizeof table_names / sizeof *table_names >= GPUREDUCE_MAX_TABLES,
               "every table needs a name");

const gr_role_info gr_roles[GR_ROLE_COUNT] = {
    [GR_X] = ONE_ARRAY(x),
    [GR_INDEX] = ONE_ARRAY(index),
    [GR_GATHER] = ONE_ARRAY(gather),
    [GR_WEIGHTS] = ONE_ARRAY(weights),
    [GR_OFFSETS] = ONE_ARRAY(offsets),
    [GR_LENGTHS] = ONE_ARRAY(lengths),
    [GR_Y] = ONE_ARRAY(y),
    [GR_INPUTS] = {.offset = offsetof(gpureduce_job, inputs[0].array),
                   .stride = sizeof(gpureduce_input),
                   .count = GPUREDUCE_MAX_INPUTS,
                   .names = input_names},
    [GR_OUT] = ONE_ARRAY(out),
    [GR_POSITIONS] = ONE_ARRAY(positions),
    [GR_RESULT_COUNT] = ONE_ARRAY(count),
    [GR_OUTPUTS] = {.offset = offsetof(gpureduce_job, outputs[0].array),
                    .stride = sizeof(gpureduce_offsets_output),
                    .count = GPUREDUCE_MAX_OUTPUTS,
                    .names = output_names},
    [GR_TABLES] = {.stride = sizeof(gpureduce_array),
                   .count = GPUREDUCE_MAX_TABLES,
                   .names = table_names},
};

static bool changes_rows(const gpureduce_job *fields)
{
    return gr_operation((int)fields->operation) && gr_job_is(fields, GR_CHANGES_ROWS);
}

static gr_access access_of(const gpureduce_job *fields, gr_role role)
{
    if (role == GR_X && (fields->flags & GPUREDUCE_RESET))
        return GR_READ_WRITE;
    if (role == GR_OUT && ((fields->flags & GPUREDUCE_ACCUMULATE) || changes_rows(fields)))
        return GR_READ_WRITE;
    return GR_BIT(role) & GR_INPUT_ROLES ? GR_READ : GR_WRITE;
}

void gr_operands_list(gr_operands *operands, const gpureduce_job *fields)
{
    size_t count = 0;
    *operands = (gr_operands){0};
    /* Every request comes through here. Unrolled, the table folds into one test for each array. */
#pragma GCC unroll 16
    for (gr_role role = 0; role <= GR_OUTPUTS; role++) {
#pragma GCC unroll 16
        for (unsigned number = 0; number < gr_roles[role].count; number++)
            if (gr_role_array(fields, role, number)->dtype != GPUREDUCE_NONE)
                operands->at[count++] =
                    (gr_operand){.role = role, .number = number, .access = access_of(fields, role)};
    }
    operands->count = count;
}
