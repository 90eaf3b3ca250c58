/* The steps that take a job from the caller's struct to the wire: check it, find the buffers of its
 * arrays, replace those with handles, and send it. */
#ifndef GR_CLIENT_LIB_API_JOBS_H
#define GR_CLIENT_LIB_API_JOBS_H

#include "client/lib/link/state.h"

/* A job's arrays are numbered from its operands on to its tables. */
static inline size_t gr_job_array_count(const gr_job *job)
{
    return job->operands.count + job->fields.table_count;
}

static inline gr_operand gr_job_operand(const gr_job *job, size_t number)
{
    size_t count = job->operands.count;
    return number < count ? job->operands.at[number] : gr_table_operand(number - count);
}

static inline gpureduce_array *gr_job_array(const gr_job *job, size_t number)
{
    gr_operand operand = gr_job_operand(job, number);
    return gr_operand_array(job, &operand);
}

/* Gives a checked job a list of tables of its own, which the steps below may change. Even after a
 * failure, it must be freed with gr_tables_free(). */
gpureduce_status gr_tables_copy(gpureduce_job *job);
void gr_tables_free(const gpureduce_job *job);

/* Finds the buffer that each array of a checked job lies in. If `may_be_inline` is set, `out` may
 * lie in no buffer, and its address is then recorded in `delivery`. */
gpureduce_status gr_job_locate(const gpureduce_client *client, gr_job *job, bool may_be_inline,
                               gr_delivery *delivery);

/* Converts a located job to its wire form, or refuses it if the connected daemon lacks a feature
 * that it needs. `delivery` must describe this job's own result, or be NULL if all the job's arrays
 * lie in buffers. */
gpureduce_status gr_job_to_wire(gpureduce_client *client, gr_job *job, const gr_delivery *delivery);

/* Lists the persistent names that a located job writes, and returns how many there are. */
size_t gr_job_list_written(const gr_job *job, gr_name_history *written[GR_MAX_OPERANDS]);

/* Checks and sends a job, and gives its ticket or waits as gr_ticket_issue() does. With `staged`,
 * its arrays may lie in ordinary memory. */
gpureduce_status gr_job_run(gpureduce_client *client, gr_job *job, bool staged,
                            gpureduce_ticket *ticket);

#endif
