#include "client/cli/commands/types.h"

#include "client/cli/commands/usage.h"

typedef struct choice {
    const gpureduce_job *job;
    const gr_inputs *inputs;
    gpureduce_dtype wanted;
} choice;

/* Text has no type of its own, so with --accumulate it takes the type of the accumulator. */
static gpureduce_dtype dtype_to_fold(const choice *c, const gr_input *input)
{
    const gr_input *accumulator = &c->inputs->of[GR_OUT];
    bool follows = input->kind == GR_TEXT && accumulator->kind &&
                   (accumulator->kind != GR_TEXT || accumulator->dtype == GPUREDUCE_F64) &&
                   accumulator->dtype != GPUREDUCE_PLAN;
    return follows ? accumulator->dtype : input->dtype;
}

static gpureduce_dtype dtype_of_x(const choice *c)
{
    const gr_input *x = &c->inputs->of[GR_X];
    const gr_input *weights = &c->inputs->of[GR_WEIGHTS];
    if (c->wanted)
        return c->wanted;
    if (!gr_job_holds_values(c->job, GR_X))
        return gr_input_integer_dtype(x);
    if (gr_is_counting(c->job) || x->kind == GR_NAMED)
        return x->dtype;
    if (weights->kind == GR_NAMED && x->kind == GR_TEXT)
        return weights->dtype;
    gpureduce_dtype dtype = dtype_to_fold(c, x);
    bool fractional = weights->kind && !gr_dtype_is_integer(weights->dtype);
    return fractional && gr_dtype_is_integer(dtype) ? GPUREDUCE_F64 : dtype;
}

/* Paired rows need one type of float. A named array cannot change its own, and text has none. */
static gpureduce_dtype dtype_of_pairs(const choice *c)
{
    const gr_input *x = &c->inputs->of[GR_X];
    const gr_input *y = &c->inputs->of[GR_Y];
    if (c->wanted)
        return c->wanted;
    if (x->kind == GR_NAMED || y->kind == GR_NAMED)
        return x->kind == GR_NAMED ? x->dtype : y->dtype;
    gpureduce_dtype left = x->kind == GR_TEXT ? y->dtype : x->dtype;
    gpureduce_dtype right = y->kind == GR_TEXT ? left : y->dtype;
    return left == right && gr_dtype_is_float(left) ? left : GPUREDUCE_F64;
}

static gpureduce_dtype dtype_of(const choice *c, gr_role role)
{
    const gr_input *input = &c->inputs->of[role];
    if (role == GR_X || role == GR_Y)
        return gr_job_is(c->job, GR_PAIRS_ROWS) ? dtype_of_pairs(c) : dtype_of_x(c);
    if (role == GR_WEIGHTS)
        return gr_is_counting(c->job) ? dtype_to_fold(c, input) : dtype_of_x(c);
    return c->wanted && gr_job_is(c->job, GR_ROUTES) ? c->wanted : gr_input_integer_dtype(input);
}

void gr_outline_inputs(gpureduce_job *job, const gr_inputs *inputs, gpureduce_dtype wanted)
{
    choice c = {job, inputs, wanted};
    for (gr_role role = 0; role < GR_OUT; role++)
        if (inputs->of[role].kind)
            *gr_role_array(job, role, 0) = gr_input_outline(&inputs->of[role], dtype_of(&c, role));
}
