/* The frame decoders. A request that they accept must survive encoding and decoding again, and
 * whatever they refuse must come with a reason. */
#include "tests/fuzz/requests.h"
#include "tests/fuzz/target.h"
#include "tests/support/fields.h"

static gr_decoder *decoder;
static uint8_t first[GR_FRAME_MAX], second[GR_FRAME_MAX];

static void check_jobs(const gr_request *request)
{
    gr_error error;
    GR_EXPECT(request->job_count <= GPUREDUCE_MAX_CHAIN);
    for (size_t i = 0; i < request->job_count; i++) {
        GR_EACH_FIELD (field, gr_fields_present(&request->jobs[i]))
            GR_EXPECT(!gr_field_array(&request->jobs[i], field)->data);
        GR_EXPECT(request->jobs[i].table_count <= GPUREDUCE_MAX_TABLES);
        for (size_t table = 0; table < request->jobs[i].table_count; table++)
            GR_EXPECT(!request->jobs[i].tables[table].data &&
                      !request->jobs[i].tables[table].reserved);
        if (gr_job_check(&request->jobs[i], &error) != GPUREDUCE_OK)
            GR_EXPECT(error.message[0]);
    }
}

static void try_request(const uint8_t *data, size_t size)
{
    gr_request request;
    gr_error error = {0};
    if (gr_request_decode(decoder, data, size, &request, &error) != GPUREDUCE_OK) {
        GR_EXPECT(error.status && error.message[0]);
        return;
    }
    GR_EXPECT(request.method < GR_METHOD_COUNT);
    GR_EXPECT(!request.name || strlen(request.name) <= GR_TEXT_MAX);
    check_jobs(&request);
    size = gr_request_encode(&request, first, sizeof first);
    GR_EXPECT(size > 0);
    GR_EXPECT(gr_request_decode(decoder, first, size, &request, &error) == GPUREDUCE_OK);
    GR_EXPECT(gr_request_encode(&request, second, sizeof second) == size);
    GR_EXPECT(memcmp(first, second, size) == 0);
}

static void try_reply(const uint8_t *data, size_t size, gr_method method)
{
    gr_reply reply;
    gr_error error = {0};
    if (gr_reply_decode(decoder, data, size, &reply, &error) != GPUREDUCE_OK) {
        GR_EXPECT(error.status == GPUREDUCE_PROTOCOL && error.message[0]);
        return;
    }
    GR_EXPECT(reply.status == GPUREDUCE_OK || reply.message);
    GR_EXPECT(reply.entry_count <= GR_PAGE_MAX && reply.stat_count <= GR_PAGE_MAX);
    for (size_t i = 0; i < reply.entry_count; i++)
        GR_EXPECT(reply.entries[i].name);
    for (size_t i = 0; i < reply.stat_count; i++)
        GR_EXPECT(reply.stats[i].name);
    if (reply.hello)
        method = GR_METHOD_HELLO;
    else if (method == GR_METHOD_HELLO)
        method = GR_METHOD_JOB;
    /* Encoding follows the reply's pointers, for a sanitizer to judge. */
    gr_reply_encode(method, &reply, first, sizeof first);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!decoder)
        decoder = gr_decoder_new();
    GR_EXPECT(decoder);
    if (size <= GR_FRAME_MAX) {
        try_request(data, size);
        try_reply(data, size, (gr_method)(size % GR_METHOD_COUNT));
    }
    return 0;
}

static size_t draw_reply(gr_random *random, gr_method method, uint8_t *data, size_t capacity)
{
    static const gr_limit limits[] = {{"plans", 4}, {"requests", UINT64_MAX}};
    static const gr_hello hello = {1, GR_FEATURE_RINGS, 2, "0.1", "cpu", "why", "CPU",
                                   3, limits,           2};
    static const gpureduce_entry entry = {.name = "table",
                                          .dtype = GPUREDUCE_INT4,
                                          .rows = 300,
                                          .flags = GPUREDUCE_TABLE | GPUREDUCE_KEYED,
                                          .max_rows = 500};
    static const gr_stat stats[] = {{"jobs", {"operation", "scan"}, 0.5}, {"names", {NULL}, 7}};
    gr_reply reply = {.id = (uint32_t)gr_random_next(random),
                      .status = gr_random_one_in(random, 4) ? GPUREDUCE_BAD_DATA : GPUREDUCE_OK,
                      .message = "index[1] is -1",
                      .fault = {.code = GPUREDUCE_FAULT_INDEX, .position = 1, .value = -1},
                      .data = {"12345678", 8},
                      .prepared = 1,
                      .buffer = gr_random_next(random),
                      .dtype = GPUREDUCE_I64,
                      .flags = GPUREDUCE_TABLE,
                      .max_rows = gr_random_below(random, 2),
                      .hello = &hello,
                      .entries = &entry,
                      .entry_count = 1,
                      .stats = stats,
                      .stat_count = 2};
    return gr_reply_encode(method, &reply, data, capacity);
}

size_t gr_fuzz_draw(gr_random *random, uint8_t *data, size_t capacity)
{
    gr_method method = (gr_method)gr_random_below(random, GR_METHOD_COUNT);
    if (gr_random_one_in(random, 3))
        return draw_reply(random, method, data, capacity);
    gr_drawn drawn;
    gr_draw_request(random, gr_random_one_in(random, 3) ? GR_METHOD_JOB : method, &drawn);
    gr_trial_release(&drawn.trial);
    return gr_request_encode(&drawn.request, data, capacity);
}
