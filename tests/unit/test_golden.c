/* Golden frames: the wire format is a promise, so a change that fails here breaks other people's
 * clients. The bytes come from Python's msgpack module, not from our encoder. */
#include "proto/wire/message.h"
#include "tests/support/unit.h"

#include <stdio.h>

#define ARRAY(handle, at, type, height, width)                                                     \
    {                                                                                              \
        NULL, (gpureduce_buffer *)(handle), (at), (height), (width), GPUREDUCE_##type, 0           \
    }
#define IPC "ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_"

static gpureduce_job small_job = {.size = sizeof(gpureduce_job),
                                  .operation = GPUREDUCE_REDUCE,
                                  .x = ARRAY(1, 0, F32, 4096, 1),
                                  .out = ARRAY(0, 0, F32, 1, 1)};

/* No operation takes all of this, but a frame can say it. */
static gpureduce_job full_job = {
    .size = sizeof(gpureduce_job),
    .operation = GPUREDUCE_SCATTER,
    .op = GPUREDUCE_LOGSUMEXP,
    .per = GPUREDUCE_PER_ROW,
    .flags = 63,
    .ddof = 1,
    .x = ARRAY(1, 8, F16, 3, 2),
    .index = ARRAY(3, 0, PLAN, 5, 4),
    .gather = ARRAY(4, 0, I32, 5, 1),
    .weights = ARRAY(5, 0, F64, 5, 1),
    .offsets = ARRAY(6, 0, I64, 5, 1),
    .lengths = ARRAY(7, 0, I32, 4, 1),
    .out = ARRAY(2, UINT64_C(1) << 32, BF16, 4, 2),
    .positions = ARRAY(8, 0, I64, 4, 2),
    .groups = 4,
    .fill = -0.0,
    .lo = -1.5,
    .hi = 2,
    .align = 128,
    .outputs = {{.array = ARRAY(9, 0, I32, 3, 1)},
                {.array = ARRAY(9, 16, I64, 4, 1), .stride = 7168, .leading_zero = 1}}};

static const gpureduce_array tables[] = {ARRAY(3, 0, INT8, 0, 64), ARRAY(4, 0, INT4, 5, 8)};

/* The same for what tables have added. */
static gpureduce_job table_job = {.size = sizeof(gpureduce_job),
                                  .operation = GPUREDUCE_LOOKUP,
                                  .op = GPUREDUCE_WEIGHTED_MEAN,
                                  .flags = GPUREDUCE_ZERO_INVALID | GPUREDUCE_SKIP_PADDING,
                                  .index = ARRAY(1, 0, I64, 9, 1),
                                  .out = ARRAY(2, 0, F16, 3, 72),
                                  .count = ARRAY(1, 72, I64, 1, 1),
                                  .tables = tables,
                                  .table_count = COUNT(tables),
                                  .padding = -1};

/* The same for keys, selection and routing. */
static gpureduce_job keys_job = {
    .size = sizeof(gpureduce_job),
    .operation = GPUREDUCE_GROUPBY,
    .op = GPUREDUCE_LAST,
    .flags = GPUREDUCE_SKIP_NAN | GPUREDUCE_ELEMENTWISE | GPUREDUCE_LOG | GPUREDUCE_ZERO_MASKED |
             GPUREDUCE_SMALLEST,
    .count = ARRAY(1, 72, I64, 1, 1),
    .pad_to = 128,
    .heads = 2,
    .k = 1024,
    .key_count = 1,
    .y = ARRAY(2, 8, BF16, 3, 4),
    .inputs = {{.array = ARRAY(3, 0, I64, 9, 1), .flags = GPUREDUCE_UNSIGNED},
               {ARRAY(4, 0, F32, 9, 2), GPUREDUCE_STD, GPUREDUCE_SKIP_NAN, 1, 0}}};

static const gr_limit limit = {"plans", 8};
static const gr_hello hello = {
    1, GR_FEATURE_RINGS, UINT64_C(1) << 63, "one", "cpu", "asked", "host", 0, &limit, 1};
static const gpureduce_entry entry = {
    sizeof entry, GPUREDUCE_OTHERS_READ, "table", 1000, GPUREDUCE_F32, 5, 2, 40, 0, 0};
static const gpureduce_entry keyed_entry = {sizeof entry,
                                            GPUREDUCE_TABLE | GPUREDUCE_KEYED,
                                            "users",
                                            1000,
                                            GPUREDUCE_INT8,
                                            0,
                                            64,
                                            4096,
                                            50,
                                            0};
static const gr_stat counter = {"jobs", {"operation", "scan"}, 2};

static const struct {
    gr_request request;
    const char *frame;
    size_t size;
} requests[] = {
    {{.id = 7, .method = GR_METHOD_JOB, .jobs = &small_job, .job_count = 1},
     BYTES("\224\000\007\243job\221\203\251operation\246reduce\241x\225\001\000\243f32\315\020"
           "\000\001\243out\225\300\000\243f32\001\001")},
    {{.id = 7, .method = GR_METHOD_JOB, .jobs = &full_job, .job_count = 1},
     BYTES("\224\000\007\243job\221\336\000\027\251operation\247scatter\241x\225\001\010\243f16"
           "\003\002\243out\225\002\317\000\000\000\001\000\000\000\000\244bf16\004\002\242op"
           "\251logsumexp\243per\243row\245index\225\003\000\244plan\005\004\246gather\225\004"
           "\000\243i32\005\001\247weights\225\005\000\243f64\005\001\247offsets\225\006\000\243"
           "i64\005\001\247lengths\225\007\000\243i32\004\001\251positions\225\010\000\243i64"
           "\004\002\247outputs\222\201\245array\225\011\000\243i32\003\001\203\245array\225\011"
           "\020\243i64\004\001\246stride\315\034\000\254leading_zero\303\244ddof\001\246groups"
           "\004\244fill\313\200\000\000\000\000\000\000\000\245range\222\313\277\370\000\000"
           "\000\000\000\000\313\100\000\000\000\000\000\000\000\245align\314\200\255determinist"
           "ic\303\252accumulate\303\254skip_invalid\303\251exclusive\303\247reverse\303\245rese"
           "t\303")},
    {{.id = 7, .method = GR_METHOD_JOB, .jobs = &table_job, .job_count = 1},
     BYTES("\224\000\007\243job\221\211\251operation\246lookup\243out\225\002\000\243f16\003H\242op"
           "\255weighted_"
           "mean\245index\225\001\000\243i64\011\001\245count\225\001H\243i64\001\001\246tables\222"
           "\225\003\000\244int8\000\100\225\004\000\244int4\005\010\247padding\377\254zero_"
           "invalid\303\254skip_padding\303")},
    {{.id = 7, .method = GR_METHOD_JOB, .jobs = &keys_job, .job_count = 1},
     BYTES("\224\000\007\243job\221\216\251operation\247groupby\242op\244last\245count\225\001H"
           "\243i64\001\001\250skip_nan\303\253elementwise\303\243log\303\253zero_masked\303\250"
           "smallest\303\241y\225\002\010\244bf16\003\004\246inputs\222\202\245array\225\003\000"
           "\243i64\011\001\250unsigned\303\204\245array\225\004\000\243f32\011\002\242op\243std"
           "\244ddof\001\250skip_nan\303\246pad_to\314\200\245heads\002\241k\315\004\000\251key_"
           "count\001")},
    {{.id = 7, .method = GR_METHOD_RUN, .prepared = 3},
     BYTES("\224\000\007\243run\221\201\250prepared\003")},
    {{.id = 7,
      .method = GR_METHOD_HELLO,
      .version = 1,
      .features = GR_FEATURE_RINGS | GR_FEATURE_IMPORT_FD | GR_FEATURE_IMPORT_IPC,
      .label = "worker"},
     BYTES("\224\000\007\245hello\221\203\247version\001\250features\223\245rings\251import_fd"
           "\252import_ipc\245label\246worker")},
    {{.id = 7, .method = GR_METHOD_SAVE}, BYTES("\224\000\007\244save\221\200")},
    {{.id = 7, .method = GR_METHOD_RESTORE, .name = "t"},
     BYTES("\224\000\007\247restore\221\201\244name\241t")},
    {{.id = 7, .method = GR_METHOD_ALLOCATE, .flags = GPUREDUCE_PERSIST},
     BYTES("\224\000\007\250allocate\221\201\247persist\303")},
    {{.id = 7, .method = GR_METHOD_RINGS}, BYTES("\224\000\007\245rings\221\200")},
    {{.id = 7, .method = GR_METHOD_REGISTER}, BYTES("\224\000\007\250register\221\200")},
    {{.id = 7, .method = GR_METHOD_ALLOCATE, .bytes = 70000},
     BYTES("\224\000\007\250allocate\221\201\245bytes\316\000\001\021p")},
    {{.id = 7, .method = GR_METHOD_IMPORT, .bytes = 9},
     BYTES("\224\000\007\246import\221\201\245bytes\011")},
    {{.id = 7, .method = GR_METHOD_IMPORT, .ipc = {IPC, 64}},
     BYTES("\224\000\007\246import\221\201\243ipc\304\100ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc_ipc"
           "_ipc_ipc_ipc_ipc_ipc_ipc_")},
    {{.id = 7, .method = GR_METHOD_RELEASE, .buffer = 3},
     BYTES("\224\000\007\247release\221\201\246buffer\003")},
    {{.id = 7,
      .method = GR_METHOD_PLAN,
      .index = ARRAY(1, 0, I32, 5, 1),
      .groups = 4,
      .flags = GPUREDUCE_SKIP_INVALID},
     BYTES("\224\000\007\244plan\221\203\245index\225\001\000\243i32\005\001\246groups\004\254sk"
           "ip_invalid\303")},
    {{.id = 7, .method = GR_METHOD_PREPARE, .jobs = &small_job, .job_count = 1},
     BYTES("\224\000\007\247prepare\221\201\244jobs\221\203\251operation\246reduce\241x\225\001"
           "\000\243f32\315\020\000\001\243out\225\300\000\243f32\001\001")},
    {{.id = 7, .method = GR_METHOD_UNPREPARE, .prepared = 3},
     BYTES("\224\000\007\251unprepare\221\201\250prepared\003")},
    {{.id = 7, .method = GR_METHOD_PROBE, .bytes = 3},
     BYTES("\224\000\007\245probe\221\201\245bytes\003")},
    {{.id = 7, .method = GR_METHOD_CANCEL, .target = 0},
     BYTES("\224\000\007\246cancel\221\201\246target\000")},
    {{.id = 7,
      .method = GR_METHOD_PUBLISH,
      .buffer = 3,
      .name = "table",
      .dtype = GPUREDUCE_F32,
      .rows = 5,
      .cols = 2,
      .flags = GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE | GPUREDUCE_IF_ABSENT},
     BYTES("\224\000\007\247publish\221\210\246buffer\003\244name\245table\245dtype\243f32\244ro"
           "ws\005\244cols\002\253others_read\303\254others_write\303\251if_absent\303")},
    {{.id = 7, .method = GR_METHOD_OPEN, .name = "table"},
     BYTES("\224\000\007\244open\221\201\244name\245table")},
    {{.id = 7, .method = GR_METHOD_REMOVE, .name = "table"},
     BYTES("\224\000\007\246remove\221\201\244name\245table")},
    {{.id = 7, .method = GR_METHOD_LIST, .cursor = 9},
     BYTES("\224\000\007\244list\221\201\246cursor\011")},
    {{.id = 7, .method = GR_METHOD_REMOVE, .name = "5/t", .flags = GPUREDUCE_ALL_USERS},
     BYTES("\224\000\007\246remove\221\202\244name\2435/t\251all_users\303")},
    {{.id = 7, .method = GR_METHOD_LIST, .flags = GPUREDUCE_ALL_USERS},
     BYTES("\224\000\007\244list\221\201\251all_users\303")},
    {{.id = 7, .method = GR_METHOD_STATS}, BYTES("\224\000\007\245stats\221\200")},
    {{.id = 7,
      .method = GR_METHOD_CREATE_TABLE,
      .name = "users",
      .dtype = GPUREDUCE_INT8,
      .rows = 5,
      .cols = 64,
      .max_rows = 50,
      .flags = GPUREDUCE_KEYED | GPUREDUCE_IF_ABSENT},
     BYTES("\224\000\007\254create_"
           "table\221\207\244name\245users\245dtype\244int8\244rows\005\244cols\100\251if_"
           "absent\303\250max_rows2\245keyed\303")},
};

static const struct {
    gr_method method;
    gr_reply reply;
    const char *frame;
    size_t size;
} replies[] = {
    {GR_METHOD_PUBLISH,
     {.id = 7, .written_at = 9},
     BYTES("\224\001\007\300\201\252written_at\011")},
    {GR_METHOD_OPEN,
     {.id = 7, .buffer = 1, .dtype = GPUREDUCE_F32, .flags = GPUREDUCE_PERSIST, .lost = {2, 3}},
     BYTES("\224\001\007\300\210\246buffer\001\245bytes\000\245dtype\243f\063\062\244rows\000\244co"
           "ls\000\247persist\303\252lost_after\002\253lost_before\003")},
    {GR_METHOD_JOB, {.id = 7}, BYTES("\224\001\007\300\200")},
    {GR_METHOD_RUN,
     {.id = 7, .data = {"four", 4}},
     BYTES("\224\001\007\300\201\244data\304\004four")},
    {GR_METHOD_HELLO,
     {.id = 7, .hello = &hello},
     BYTES("\224\001\007\300\211\247version\001\250features\221\245rings\245epoch\317\200\000"
           "\000\000\000\000\000\000\250software\243one\247backend\243cpu\246reason\245asked\246"
           "device\244host\254device_bytes\000\246limits\201\245plans\010")},
    {GR_METHOD_REGISTER,
     {.id = 7, .buffer = 3, .bytes = 0},
     BYTES("\224\001\007\300\202\246buffer\003\245bytes\000")},
    {GR_METHOD_PREPARE, {.id = 7, .prepared = 3}, BYTES("\224\001\007\300\201\250prepared\003")},
    {GR_METHOD_OPEN,
     {.id = 7, .buffer = 3, .bytes = 40, .dtype = GPUREDUCE_F32, .rows = 5, .cols = 2},
     BYTES("\224\001\007\300\205\246buffer\003\245bytes\050\245dtype\243f32\244rows\005\244cols"
           "\002")},
    {GR_METHOD_LIST,
     {.id = 7, .entries = &entry, .entry_count = 1, .cursor = 9},
     BYTES("\224\001\007\300\202\247entries\221\210\244name\245table\243uid\315\003\350\245dtype"
           "\243f32\244rows\005\244cols\002\245bytes\050\253others_read\303\254others_write\302"
           "\246cursor\011")},
    {GR_METHOD_CREATE_TABLE,
     {.id = 7,
      .buffer = 3,
      .bytes = 8,
      .dtype = GPUREDUCE_INT8,
      .cols = 64,
      .max_rows = 50,
      .flags = GPUREDUCE_TABLE | GPUREDUCE_KEYED},
     BYTES("\224\001\007\300\210\246buffer\003\245bytes\010\245dtype\244int8\244rows\000\244cols"
           "\100\245table\303\245keyed\303\250max_rows2")},
    {GR_METHOD_LIST,
     {.id = 7, .entries = &keyed_entry, .entry_count = 1},
     BYTES("\224\001\007\300\202\247entries\221\213\244name\245users\243uid\315\003\350\245dtype"
           "\244int8\244rows\000\244cols\100\245bytes\315\020\000\253others_read\302\254others_"
           "write\302\245table\303\245keyed\303\250max_rows2\246cursor\000")},
    {GR_METHOD_STATS,
     {.id = 7, .stats = &counter, .stat_count = 1},
     BYTES("\224\001\007\300\202\245stats\221\203\244name\244jobs\246labels\201\251operation\244"
           "scan\245value\313\100\000\000\000\000\000\000\000\246cursor\000")},
    {GR_METHOD_OPEN,
     {.id = 7, .status = GPUREDUCE_NOT_FOUND, .message = "no such name"},
     BYTES("\224\001\007\202\246status\251not_found\247message\254no such name\300")},
    {GR_METHOD_JOB,
     {.id = 7,
      .status = GPUREDUCE_BAD_DATA,
      .message = "bad",
      .fault = {.code = GPUREDUCE_FAULT_PAIR, .position = 3, .value = 5, .bound = 2}},
     BYTES("\224\001\007\203\246status\250bad_data\247message\243bad\245fault\204\244code\244pai"
           "r\250position\003\245value\005\245bound\002\300")},
    {GR_METHOD_JOB,
     {.id = 7,
      .status = GPUREDUCE_BAD_DATA,
      .message = "bad",
      .fault = {.code = GPUREDUCE_FAULT_EDGE_ORDER, .position = 3, .value = 0, .bound = 2}},
     BYTES("\224\001\007\203\246status\250bad_data\247message\243bad\245fault\204\244code\252edg"
           "e_order\250position\003\245value\000\245bound\002\300")},
    {GR_METHOD_RUN,
     {.id = 7,
      .status = GPUREDUCE_BAD_DATA,
      .message = "bad",
      .step = 2,
      .fault = {.code = GPUREDUCE_FAULT_SPLIT_ALIGN, .position = 290, .value = -200, .bound = 128}},
     BYTES("\224\001\007\204\246status\250bad_data\247message\243bad\244step\002\245fault\204"
           "\244code\253split_align\250position\315\001\042\245value\321\377\070\245bound\314"
           "\200\300")},
};

static char frame[GR_FRAME_MAX];

static void expect_frame(size_t size, const char *golden, size_t golden_size)
{
    assert_int_equal(size, golden_size);
    assert_memory_equal(frame, golden, size);
}

static void expect_job(gpureduce_job job, const gpureduce_job *golden)
{
    if (golden->tables) {
        assert_memory_equal(job.tables, golden->tables, golden->table_count * sizeof *job.tables);
        job.tables = golden->tables;
    }
    assert_memory_equal(&job, golden, sizeof job);
}

/* The encoder is held to the bytes, and the decoder to the encoder. */
TEST(requests_match)
{
    gr_decoder *decoder = gr_decoder_new();
    uint32_t methods = 0;
    for (size_t i = 0; i < COUNT(requests); i++) {
        const gr_request *original = &requests[i].request;
        gr_request decoded;
        gr_error error;
        expect_frame(gr_request_encode(original, frame, sizeof frame), requests[i].frame,
                     requests[i].size);
        assert_int_equal(
            gr_request_decode(decoder, requests[i].frame, requests[i].size, &decoded, &error),
            GPUREDUCE_OK);
        expect_frame(gr_request_encode(&decoded, frame, sizeof frame), requests[i].frame,
                     requests[i].size);
        assert_int_equal(decoded.job_count, original->job_count);
        if (original->jobs)
            expect_job(*decoded.jobs, original->jobs);
        methods |= GR_BIT(decoded.method);
    }
    assert_int_equal(methods, GR_BIT(GR_METHOD_COUNT) - 1);
    gr_decoder_free(decoder);
}

TEST(replies_match)
{
    gr_decoder *decoder = gr_decoder_new();
    for (size_t i = 0; i < COUNT(replies); i++) {
        gr_reply decoded;
        gr_error error;
        expect_frame(gr_reply_encode(replies[i].method, &replies[i].reply, frame, sizeof frame),
                     replies[i].frame, replies[i].size);
        assert_int_equal(
            gr_reply_decode(decoder, replies[i].frame, replies[i].size, &decoded, &error),
            GPUREDUCE_OK);
        expect_frame(gr_reply_encode(replies[i].method, &decoded, frame, sizeof frame),
                     replies[i].frame, replies[i].size);
    }
    gr_decoder_free(decoder);
}

TEST(a_short_buffer_is_never_overrun)
{
    for (size_t i = 0; i < COUNT(requests); i++)
        for (size_t capacity = 0; capacity < requests[i].size; capacity++) {
            memset(frame, '#', requests[i].size);
            assert_int_equal(gr_request_encode(&requests[i].request, frame, capacity), 0);
            assert_int_equal(frame[capacity], '#');
        }
}

TEST(a_cut_frame_is_refused)
{
    gr_decoder *decoder = gr_decoder_new();
    gr_request decoded;
    gr_error error;
    for (size_t i = 0; i < COUNT(requests); i++)
        for (size_t size = 0; size < requests[i].size; size++)
            assert_int_equal(gr_request_decode(decoder, requests[i].frame, size, &decoded, &error),
                             GPUREDUCE_PROTOCOL);
    gr_decoder_free(decoder);
}

static void expect_words(const gr_words *words, const char *golden)
{
    size_t size = 0;
    for (int i = 0; i < words->count; i++)
        size += (size_t)snprintf(frame + size, sizeof frame - size, "%s ",
                                 words->names[i] ? words->names[i] : "-");
    assert_string_equal(frame, golden);
}

TEST(words_keep_their_numbers)
{
    expect_words(&gr_status_words,
                 "ok invalid bad_data no_memory limit not_found exists denied stale cancelled "
                 "timeout unreachable disconnected outcome_unknown restarted device_fault protocol "
                 "unsupported system damaged ");
    expect_words(&gr_dtype_words, "- f32 f64 f16 bf16 i32 i64 plan int8 int4 ");
    expect_words(
        &gr_operator_words,
        "sum mean prod min max argmin argmax var std logsumexp weighted_mean count first last ");
    expect_words(&gr_operation_words,
                 "- reduce scatter segment gather softmax scan offsets histogram bincount copy "
                 "make_plan set add lookup delete contains keys grow keep_rows undo_rows unsort "
                 "groupby topk route dot histogramdd ");
    expect_words(
        &gr_flag_words,
        "deterministic accumulate skip_invalid exclusive reverse reset zero_invalid skip_padding "
        "skip_nan elementwise log zero_masked smallest ");
    expect_words(&gr_per_words, "whole column row ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_match),
        cmocka_unit_test(replies_match),
        cmocka_unit_test(a_short_buffer_is_never_overrun),
        cmocka_unit_test(a_cut_frame_is_refused),
        cmocka_unit_test(words_keep_their_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
