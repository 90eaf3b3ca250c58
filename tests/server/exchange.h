/* The two halves of a request to the mock server, for tests that end its slices in between. */
#ifndef GR_TESTS_SERVER_EXCHANGE_H
#define GR_TESTS_SERVER_EXCHANGE_H

#include "tests/server/mock.h"
#include "tests/support/unit.h"

/* Lets the server read the request, and returns its id. */
static inline uint32_t send_request(peer *client, gr_request request)
{
    uint32_t id = peer_send(client, request, -1);
    mock_run_until_idle();
    return id;
}

static inline uint32_t send_job(peer *client, gpureduce_job job)
{
    return send_request(client,
                        (gr_request){.method = GR_METHOD_JOB, .jobs = &job, .job_count = 1});
}

static inline gr_reply expect_reply(peer *client, uint32_t id, gpureduce_status status)
{
    gr_reply reply = {0};
    assert_true(peer_receive(client, &reply));
    assert_int_equal(reply.id, id);
    assert_int_equal(reply.status, status);
    return reply;
}

#endif
