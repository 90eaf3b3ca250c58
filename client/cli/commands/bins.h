/* The bins of a histogram whose edges are given, or which has several columns. The histogram
 * command then runs a histogramdd job. */
#ifndef GR_CLIENT_CLI_COMMANDS_BINS_H
#define GR_CLIENT_CLI_COMMANDS_BINS_H

#include "client/cli/args/options.h"
#include "client/cli/io/remote.h"

/* Returns how many lists of edges the options ask for, which is 0 for equal bins of all values. */
int gr_bins_lists(const gr_arguments *arguments);

/* Checks the options that describe a histogram's bins against each other. */
bool gr_bins_check(const gr_arguments *arguments);

/* Outlines the job's edges. With a single list, x and its weights are read flat. */
bool gr_bins_outline(const gr_arguments *arguments, gpureduce_job *job);

/* Gives the edges memory and values. The job's x must be loaded, as it may decide their range. */
bool gr_bins_load(const gr_arguments *arguments, const gr_remote *remote, gpureduce_job *job);

/* Returns the shape of the counts, which has an axis for each list. */
gr_nd_shape gr_bins_shape(const gpureduce_job *job);

#endif
