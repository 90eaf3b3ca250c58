/* What the decoder refuses and what it lets pass. Octal escapes are msgpack's heads: \200 a map,
 * \220 a list and \240 a str, each plus its count; \300 nil; \303 true. */
#include "proto/wire/schema.h"
#include "tests/unit/jobs.h"

#define CALL(method) "\224\000\007" method "\221"
#define REDUCE_CALL(count) CALL("\243job") count "\251operation\246reduce"

static gr_decoder *decoder;
static gr_request request;
static gr_reply reply;
static gr_error error;
static char frame[GR_FRAME_MAX + 1];

static gpureduce_status decode(const char *bytes, size_t size)
{
    return gr_request_decode(decoder, bytes, size, &request, &error);
}

TEST(what_is_no_request_is_a_protocol_error)
{
    static const struct {
        const char *bytes;
        size_t size;
    } frames[] = {
        {BYTES("\301")},                                     /* msgpack's unused byte */
        {BYTES("\335\377\377\377\377")},                     /* a list of 2^32 - 1 items */
        {BYTES("\337\377\377\377\377")},                     /* a map likewise */
        {BYTES("\333\377\377\377\377text")},                 /* a str likewise */
        {BYTES("\311\377\377\377\377\001")},                 /* an extension likewise */
        {BYTES("\007")},                                     /* no list */
        {BYTES("\223\000\007\244list")},                     /* three parts */
        {BYTES("\224\001\007\300\200")},                     /* a reply */
        {BYTES("\224\000\377\244list\220")},                 /* an id of -1 */
        {BYTES("\224\000\317\0\0\0\1\0\0\0\0\244list\220")}, /* an id of 2^32 */
        {BYTES("\224\000\007\244list\220\300")},             /* a second value */
    };
    for (size_t i = 0; i < COUNT(frames); i++)
        assert_int_equal(decode(frames[i].bytes, frames[i].size), GPUREDUCE_PROTOCOL);
}

TEST(depth_and_length_are_bounded)
{
    memset(frame, 0x91, 1000);
    frame[1000] = 0;
    assert_int_equal(decode(frame, 1001), GPUREDUCE_PROTOCOL);

    static const char head[] = "\224\000\007\244list\334\040\000"; /* 8,192 items follow */
    memset(frame, 0, sizeof frame);
    memcpy(frame, head, sizeof head - 1);
    assert_int_equal(decode(frame, sizeof head - 1 + 8192), GPUREDUCE_PROTOCOL);
    assert_int_equal(decode(frame, sizeof frame), GPUREDUCE_PROTOCOL);
}

TEST(a_bad_request_is_refused_by_name)
{
    static const struct {
        const char *bytes;
        size_t size;
        gpureduce_status status;
        const char *message;
    } cases[] = {
        {BYTES(CALL("\244warp") "\200"), GPUREDUCE_UNSUPPORTED, "has no method \"warp\""},
        {BYTES(CALL("\007") "\200"), GPUREDUCE_INVALID, "needs a method's name"},
        {BYTES(REDUCE_CALL("\202") "\245turbo\303"), GPUREDUCE_UNSUPPORTED,
         "job takes no field \"turbo\""},
        {BYTES(REDUCE_CALL("\202") "\245turbo\300"), GPUREDUCE_UNSUPPORTED, "\"turbo\""},
        {BYTES(REDUCE_CALL("\202") "\243\033[\377\303"), GPUREDUCE_UNSUPPORTED, "\"?[?\""},
        {BYTES(REDUCE_CALL("\202") "\240\303"), GPUREDUCE_UNSUPPORTED, "no field \"\""},
        {BYTES(CALL("\244list") "\201\244name\241a"), GPUREDUCE_UNSUPPORTED,
         "list takes no field \"name\""},
        {BYTES(REDUCE_CALL("\202") "\001\303"), GPUREDUCE_INVALID, "needs a field's name"},
        {BYTES(REDUCE_CALL("\202") "\251operation\244scan"), GPUREDUCE_INVALID,
         "job has operation twice"},
        {BYTES(REDUCE_CALL("\202") "\242op\246median"), GPUREDUCE_UNSUPPORTED,
         "op names \"median\""},
        {BYTES(REDUCE_CALL("\202") "\245reset\001"), GPUREDUCE_INVALID,
         "reset has a whole number where it needs true or false"},
        {BYTES(REDUCE_CALL("\202") "\244ddof\377"), GPUREDUCE_INVALID,
         "ddof has a negative number"},
        {BYTES(REDUCE_CALL("\202") "\244ddof\317\0\0\0\1\0\0\0\0"), GPUREDUCE_INVALID,
         "ddof is 4294967296"},
        {BYTES(REDUCE_CALL("\202") "\244fill\241a"), GPUREDUCE_INVALID, "fill has text"},
        {BYTES(REDUCE_CALL("\202") "\244fill\317\0\040\0\0\0\0\0\1"), GPUREDUCE_INVALID,
         "fill has 9007199254740993, which an f64 cannot hold"},
        {BYTES(REDUCE_CALL("\202") "\244fill\323\377\337\377\377\377\377\377\377"),
         GPUREDUCE_INVALID, "fill has -9007199254740993"},
        {BYTES(REDUCE_CALL(
             "\202") "\245range\222\323\200\0\0\0\0\0\0\0\317\377\377\377\377\377\377\377\377"),
         GPUREDUCE_INVALID, "range has 18446744073709551615"},
        {BYTES(REDUCE_CALL("\202") "\245range\221\001"), GPUREDUCE_INVALID, "[lo, hi]"},
        {BYTES(REDUCE_CALL("\202") "\241x\224\001\000\243f32\001"), GPUREDUCE_INVALID,
         "x has 4 items"},
        {BYTES(REDUCE_CALL("\202") "\241x\225\001\000\242u8\001\001"), GPUREDUCE_UNSUPPORTED,
         "x names \"u8\""},
        {BYTES(REDUCE_CALL("\202") "\247outputs\221\200"), GPUREDUCE_INVALID,
         "outputs needs array"},
        {BYTES(REDUCE_CALL("\202") "\247outputs\231\200\200\200\200\200\200\200\200\200"),
         GPUREDUCE_INVALID, "outputs has 9 items, but the most is 8"},
        {BYTES(REDUCE_CALL("\202") "\246inputs\221\200"), GPUREDUCE_INVALID, "inputs needs array"},
        {BYTES(REDUCE_CALL("\202") "\246inputs\231\200\200\200\200\200\200\200\200\200"),
         GPUREDUCE_INVALID, "inputs has 9 items, but the most is 8"},
        {BYTES(REDUCE_CALL("\203") "\251key_count\001\251key_count\001"), GPUREDUCE_INVALID,
         "job has key_count twice"},
        {BYTES(CALL("\243job") "\200"), GPUREDUCE_INVALID, "job needs operation"},
        {BYTES("\224\000\007\243job\220"), GPUREDUCE_INVALID, "job needs operation"},
        {BYTES("\224\000\007\244list\200"), GPUREDUCE_INVALID, "a list of one map"},
        {BYTES(CALL("\244open") "\201\244name\300"), GPUREDUCE_INVALID, "open needs name"},
        {BYTES(CALL("\244open") "\201\244name\243a\0b"), GPUREDUCE_INVALID, "name holds a NUL"},
        {BYTES(CALL("\247prepare") "\201\244jobs\220"), GPUREDUCE_INVALID, "jobs is empty"},
        {BYTES(CALL("\246import") "\201\243ipc\304\001a"), GPUREDUCE_INVALID, "ipc has 1 bytes"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        gpureduce_status status = decode(cases[i].bytes, cases[i].size);
        assert_contains(error.message, cases[i].message);
        assert_int_equal(status, cases[i].status);
        assert_int_equal(request.id, 7);
    }
}

TEST(other_packers_habits_are_accepted)
{
    assert_int_equal(decode(BYTES("\224\000\007\244list\220")), GPUREDUCE_OK);
    /* A signed type for a size, whole numbers for reals, nil and false for defaults. */
    assert_int_equal(
        decode(BYTES(REDUCE_CALL(
            "\205") "\245align\321\001\000\245range\222\376\003\242op\300\245reset\302")),
        GPUREDUCE_OK);
    assert_int_equal(request.jobs->align, 256);
    assert_true(request.jobs->lo == -2 && request.jobs->hi == 3);
    assert_int_equal(request.jobs->flags, 0);
    assert_int_equal(
        decode(BYTES(CALL("\245hello") "\202\247version\001\250features\222\244warp\245rings")),
        GPUREDUCE_OK);
    assert_int_equal(request.features, GR_FEATURE_RINGS);
}

TEST(text_has_a_limit)
{
    char name[GR_TEXT_MAX + 2] = "";
    gr_request open = {.method = GR_METHOD_OPEN, .name = name};
    memset(name, 'n', GR_TEXT_MAX);
    assert_int_equal(decode(frame, gr_request_encode(&open, frame, sizeof frame)), GPUREDUCE_OK);
    assert_string_equal(request.name, name);
    name[GR_TEXT_MAX] = 'n';
    assert_int_equal(decode(frame, gr_request_encode(&open, frame, sizeof frame)),
                     GPUREDUCE_INVALID);
}

TEST(the_longest_chain_fits_a_frame)
{
    static gpureduce_job jobs[GPUREDUCE_MAX_CHAIN + 1];
    gpureduce_array wide = {.offset = UINT64_MAX,
                            .rows = GR_MAX_ELEMENTS,
                            .cols = GR_MAX_ELEMENTS,
                            .dtype = GPUREDUCE_BF16};
    gr_array_set_handle(&wide, UINT64_MAX);
    for (size_t i = 0; i < COUNT(jobs); i++) {
        jobs[i] = gpureduce_job_of(GPUREDUCE_OFFSETS, GPUREDUCE_SUM);
        jobs[i].x = wide;
        jobs[i].align = INT64_MAX;
        jobs[i].flags = GPUREDUCE_DETERMINISTIC;
        for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS; k++)
            jobs[i].outputs[k] = (gpureduce_offsets_output){wide, INT64_MAX, 1, 0};
    }
    gr_request prepare = {.id = UINT32_MAX,
                          .method = GR_METHOD_PREPARE,
                          .jobs = jobs,
                          .job_count = GPUREDUCE_MAX_CHAIN};
    assert_int_equal(decode(frame, gr_request_encode(&prepare, frame, GR_FRAME_MAX)), GPUREDUCE_OK);
    assert_memory_equal(request.jobs, jobs, GPUREDUCE_MAX_CHAIN * sizeof *jobs);
    prepare.job_count++;
    assert_int_equal(decode(frame, gr_request_encode(&prepare, frame, GR_FRAME_MAX)),
                     GPUREDUCE_INVALID);
    assert_contains(error.message, "jobs has 17 items");
}

static void expect_job_field(const char *name)
{
    const gr_schema *schema = &gr_argument_schemas[GR_METHOD_JOB];
    for (uint64_t left = schema->allowed; left; left &= left - 1)
        if (strcmp(schema->fields[__builtin_ctzll(left)].name, name) == 0)
            return;
    fail_msg("a job's frame has no field %s", name);
}

TEST(the_most_tables_fit_a_frame)
{
    static gpureduce_array tables[GPUREDUCE_MAX_TABLES + 1];
    for (size_t i = 0; i < COUNT(tables); i++) {
        tables[i] = gpureduce_array_at(NULL, GPUREDUCE_INT8, GR_MAX_ELEMENTS, GR_MAX_TABLE_WIDTH);
        gr_array_set_handle(&tables[i], UINT64_MAX - i);
    }
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = tables;
    job.table_count = GPUREDUCE_MAX_TABLES;
    gr_request sent = {.method = GR_METHOD_JOB, .jobs = &job, .job_count = 1};
    assert_int_equal(decode(frame, gr_request_encode(&sent, frame, GR_FRAME_MAX)), GPUREDUCE_OK);
    assert_int_equal(request.jobs->table_count, GPUREDUCE_MAX_TABLES);
    assert_memory_equal(request.jobs->tables, tables, GPUREDUCE_MAX_TABLES * sizeof *tables);
    job.table_count++;
    assert_int_equal(decode(frame, gr_request_encode(&sent, frame, GR_FRAME_MAX)),
                     GPUREDUCE_INVALID);
    assert_contains(error.message, "tables has 257 items");
}

/* Errors name a job's parts by the vocabulary, so a frame must call them the same. */
TEST(a_job_has_a_field_for_every_word)
{
    for (gr_role role = 0; role < GR_OUTPUTS; role++)
        expect_job_field(role == GR_INPUTS ? "inputs" : gr_role_word(role));
    for (int i = 0; i < gr_parameter_words.count; i++)
        expect_job_field(gr_parameter_words.names[i]);
    for (int i = 0; i < gr_flag_words.count; i++)
        expect_job_field(gr_flag_words.names[i]);
}

static void pass_reply(gr_reply sent)
{
    size_t size = gr_reply_encode(GR_METHOD_JOB, &sent, frame, sizeof frame);
    assert_int_equal(gr_reply_decode(decoder, frame, size, &reply, &error), GPUREDUCE_OK);
}

TEST(every_fault_crosses_the_wire)
{
    for (uint32_t code = 1; code <= GPUREDUCE_FAULT_EDGE_ORDER; code++) {
        gpureduce_fault fault = {
            .code = code, .position = UINT64_MAX, .value = INT64_MIN, .bound = INT64_MAX};
        pass_reply((gr_reply){.status = GPUREDUCE_BAD_DATA, .fault = fault});
        assert_memory_equal(&reply.fault, &fault, sizeof fault);
    }
}

TEST(a_reply_is_always_utf8)
{
    /* Whole, stray, overlong, a surrogate, and cut short. */
    pass_reply(
        (gr_reply){.status = GPUREDUCE_INVALID,
                   .message = "\303\251\360\237\230\200 \377 \300\200 \355\240\200 \342\202"});
    assert_string_equal(reply.message, "\303\251\360\237\230\200 ? ?? ??? ??");
}

TEST(a_newer_daemons_reply_is_understood)
{
    assert_int_equal(
        gr_reply_decode(decoder,
                        BYTES("\224\001\007\300\202\243new\222\201\001\002\220\246buffer\005"),
                        &reply, &error),
        GPUREDUCE_OK);
    assert_int_equal(reply.buffer, 5);
    assert_int_equal(
        gr_reply_decode(decoder, BYTES("\224\001\007\201\246status\243new\300"), &reply, &error),
        GPUREDUCE_OK);
    assert_int_equal(reply.status, GPUREDUCE_SYSTEM);
    assert_non_null(reply.message);
}

TEST(a_memo_knows_its_frame_under_any_id_and_no_other)
{
    static const uint32_t ids[] = {0, 127, 128, 255, 256, 65535, 65536, UINT32_MAX};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_MAX);
    job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, 4096, 1);
    gr_request sent = {.id = 7, .method = GR_METHOD_JOB, .jobs = &job, .job_count = 1};
    gr_repeat_cache cache = {0};
    size_t size = gr_request_encode(&sent, frame, sizeof frame);
    assert_false(gr_repeat_cache_match(&cache, frame, size, &request));
    gr_repeat_cache_set_job(&cache, &job);
    gr_repeat_cache_set_frame(&cache, frame, size);

    for (size_t i = 0; i < COUNT(ids); i++) {
        sent.id = ids[i];
        size = gr_request_encode(&sent, frame, sizeof frame);
        assert_true(gr_repeat_cache_match(&cache, frame, size, &request));
        assert_int_equal(request.id, ids[i]);
        assert_int_equal(request.method, GR_METHOD_JOB);
        assert_memory_equal(request.jobs, &job, sizeof job);
    }
    enum { ID_BEGIN = 3, ID_END = 7 };
    for (size_t at = 0; at < size; at++) {
        assert_false(gr_repeat_cache_match(&cache, frame, at, &request));
        frame[at] ^= 1;
        assert_int_equal(gr_repeat_cache_match(&cache, frame, size, &request),
                         at >= ID_BEGIN && at < ID_END);
        frame[at] ^= 1;
    }
    gr_repeat_cache_set_job(&cache, &job);
    assert_false(gr_repeat_cache_match(&cache, frame, size, &request));
}

TEST(an_operation_is_a_feature_unless_the_first_release_had_it)
{
    for (int operation = 1; operation < GR_OPERATION_LIMIT; operation++) {
        const char *word = gr_operation(operation)->name;
        gpureduce_job job = gpureduce_job_of((gpureduce_operation)operation, GPUREDUCE_SUM);
        int feature = gr_word_find(&gr_feature_words, word, strlen(word));
        uint32_t others = GR_ALL_FEATURES & ~(feature < 0 ? 0 : GR_BIT(feature));
        assert_int_equal(feature >= 0, operation > GPUREDUCE_MAKE_PLAN);
        assert_int_equal(gr_features_check(&job, GR_ALL_JOB_FEATURES, "", &error), GPUREDUCE_OK);
        assert_int_equal(gr_features_check(&job, others, "", &error),
                         feature < 0 ? GPUREDUCE_OK : GPUREDUCE_UNSUPPORTED);
    }
}

TEST(an_option_that_the_first_release_lacked_is_a_feature)
{
    static const struct {
        gpureduce_job job;
        uint32_t feature;
    } cases[] = {
        {JOB(REDUCE, .op = GPUREDUCE_COUNT), GR_FEATURE_COUNT_FIRST_LAST},
        {JOB(SEGMENT, .op = GPUREDUCE_LAST), GR_FEATURE_COUNT_FIRST_LAST},
        {JOB(SCAN, .flags = GPUREDUCE_SKIP_NAN), GR_FEATURE_SKIP_NAN},
        {JOB(GATHER, .flags = GPUREDUCE_ELEMENTWISE), GR_FEATURE_ELEMENTWISE},
        {JOB(SCATTER, .weights = A(F32, 6, 2)), GR_FEATURE_HEAD_WEIGHTS},
        {JOB(SOFTMAX, .per = GPUREDUCE_PER_ROW), GR_FEATURE_SOFTMAX_FORMS},
        {JOB(SOFTMAX, .flags = GPUREDUCE_LOG), GR_FEATURE_SOFTMAX_FORMS},
        {JOB(SOFTMAX, .flags = GPUREDUCE_ZERO_MASKED), GR_FEATURE_SOFTMAX_FORMS},
        {JOB(OFFSETS, .pad_to = 1), GR_FEATURE_PAD_TO},
        {JOB(HISTOGRAM, .weights = A(F32, 6, 2)), 0},
        {JOB(REDUCE, .per = GPUREDUCE_PER_ROW), 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const gpureduce_job *job = &cases[i].job;
        assert_int_equal(gr_features_check(job, cases[i].feature, "", &error), GPUREDUCE_OK);
        assert_int_equal(gr_features_check(job, GR_ALL_FEATURES & ~cases[i].feature, "", &error),
                         cases[i].feature ? GPUREDUCE_UNSUPPORTED : GPUREDUCE_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_no_request_is_a_protocol_error),
        cmocka_unit_test(depth_and_length_are_bounded),
        cmocka_unit_test(a_bad_request_is_refused_by_name),
        cmocka_unit_test(other_packers_habits_are_accepted),
        cmocka_unit_test(text_has_a_limit),
        cmocka_unit_test(a_memo_knows_its_frame_under_any_id_and_no_other),
        cmocka_unit_test(the_longest_chain_fits_a_frame),
        cmocka_unit_test(the_most_tables_fit_a_frame),
        cmocka_unit_test(a_job_has_a_field_for_every_word),
        cmocka_unit_test(every_fault_crosses_the_wire),
        cmocka_unit_test(a_reply_is_always_utf8),
        cmocka_unit_test(a_newer_daemons_reply_is_understood),
        cmocka_unit_test(an_operation_is_a_feature_unless_the_first_release_had_it),
        cmocka_unit_test(an_option_that_the_first_release_lacked_is_a_feature),
    };
    decoder = gr_decoder_new();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_decoder_free(decoder);
    return failures;
}
