#include "client/cli/commands/bins.h"

#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/extent.h"
#include "proto/job/histogram_edges.h"
#include "proto/job/shapes.h"

#include <inttypes.h>

int gr_bins_lists(const gr_arguments *arguments)
{
    return arguments->bins.count > 1 ? arguments->bins.count : arguments->edges.count;
}

bool gr_bins_check(const gr_arguments *arguments)
{
    int columns = arguments->bins.count ? arguments->bins.count : 1;
    int ranges = arguments->ranges.count;
    if (arguments->edges.count)
        return !(arguments->bins.count || ranges) ||
               gr_misuse("--edges takes the place of --bins and --range");
    if (ranges > 1 && ranges != columns)
        return gr_misuse("--range has %d entries, but --bins has %d", ranges, columns) ||
               gr_hint("Give one for each column, or one for all.");
    if (arguments->flags & GPUREDUCE_ACCUMULATE)
        return true;
    return arguments->bins.count || gr_misuse("histogram needs --bins or --edges") ||
           gr_hint_usage(arguments->command);
}

static bool flatten(gpureduce_job *job)
{
    gpureduce_array *x = &job->x;
    gpureduce_array *weights = &job->weights;
    if (weights->dtype && (weights->rows != x->rows || weights->cols != x->cols))
        return gr_refuse("weights is %" PRIu64 " x %" PRIu64 ", but x is %" PRIu64 " x %" PRIu64,
                         weights->rows, weights->cols, x->rows, x->cols);
    *x = gpureduce_array_at(NULL, x->dtype, gr_array_elements(x), 1);
    if (weights->dtype)
        *weights = gpureduce_array_at(NULL, weights->dtype, x->rows, 1);
    return true;
}

bool gr_bins_outline(const gr_arguments *arguments, gpureduce_job *job)
{
    int lists = gr_bins_lists(arguments);
    for (int column = 0; column < lists; column++) {
        uint64_t count = arguments->edges.count
                             ? gr_edges_read(arguments->edges.items[column], NULL)
                             : arguments->bins.values[column] + 1;
        job->inputs[column].array = gpureduce_array_at(NULL, GPUREDUCE_F64, count, 1);
    }
    if (lists == 1)
        return flatten(job);
    return job->x.cols == (uint64_t)lists ||
           gr_refuse("there are bins for %d columns, but %s has %" PRIu64, lists,
                     arguments->files[GR_X], job->x.cols);
}

static bool divide_range(const gr_arguments *arguments, const gr_remote *remote,
                         const gpureduce_job *job, int column)
{
    const gr_range_list *given = &arguments->ranges;
    gr_range range = given->ranges[given->count > 1 ? column : 0];
    if (!given->count &&
        !gr_extent_column_range(remote, &job->x, (uint64_t)column, &range.lo, &range.hi))
        return false;
    const gpureduce_array *edges = &job->inputs[column].array;
    gr_bins bins = gr_bins_over(range.lo, range.hi, edges->rows - 1, GPUREDUCE_F64);
    for (uint64_t at = 0; at < edges->rows; at++)
        ((double *)edges->data)[at] = gr_bins_edge(&bins, (int32_t)at);
    return true;
}

bool gr_bins_load(const gr_arguments *arguments, const gr_remote *remote, gpureduce_job *job)
{
    for (int column = 0; column < gr_bins_lists(arguments); column++) {
        gpureduce_array *edges = &job->inputs[column].array;
        if (!gr_remote_allocate(remote, GPUREDUCE_HOST, edges))
            return false;
        if (arguments->edges.count)
            gr_edges_read(arguments->edges.items[column], edges->data);
        else if (!divide_range(arguments, remote, job, column))
            return false;
    }
    return true;
}

gr_nd_shape gr_bins_shape(const gpureduce_job *job)
{
    gr_nd_shape shape = {.axes = (int)job->x.cols};
    for (int axis = 0; axis < shape.axes; axis++)
        shape.size[axis] = job->inputs[axis].array.rows - 1;
    return shape;
}
