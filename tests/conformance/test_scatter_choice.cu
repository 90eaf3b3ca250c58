// Which strategy a scatter gets, as a table of jobs and cards. Choosing touches no GPU, so this
// runs anywhere. Most rows come in pairs, on the two sides of one threshold.
#include "kernels/cuda/scatter/choose.cuh"
#include "kernels/cuda/scatter/padded.cuh"
#include "tests/support/cards.h"

#include <iterator>

extern "C" {
#include "tests/support/unit.h"
}

namespace {

using Strategy = gr::ScatterStrategy;
constexpr Strategy kAtomics = Strategy::kAtomics, kPartitioned = Strategy::kPartitioned,
                   kFirstWriters = Strategy::kFirstWriters, kBlockOwned = Strategy::kBlockOwned,
                   kBuckets = Strategy::kBuckets, kFewEntries = Strategy::kFewEntries,
                   kSorted = Strategy::kSorted;

// The ways in which a row's job differs from a plain f32 sum of arrays in device memory.
enum Trait : uint16_t {
    kPlain = 0,
    kDeterministic = 1 << 0,
    kAccumulates = 1 << 1,
    kMaximum = 1 << 2,
    kIntegers = 1 << 3,
    kByPlan = 1 << 4,
    kWeighted = 1 << 5,
    kHostX = 1 << 6,
    kHostOut = 1 << 7,
    kMinimalScratch = 1 << 8,
    kDoubles = 1 << 9,
    kSkipsNan = 1 << 10,
    kHeads = 1 << 11,
    kMean = 1 << 12,
    kHalves = 1 << 13,
    kShortIntegers = 1 << 14,
    kCounts = 1 << 15
};

struct Row {
    uint64_t entries, groups, cols;
    unsigned traits;
    Strategy on_h100, on_t4, on_b200;
};

constexpr uint64_t kMi = 1 << 20;

constexpr Row kRows[] = {
    // A small sum uses atomics, unless it must be deterministic or is wholly in host memory.
    {10000, 768, 64, kPlain, kAtomics, kAtomics, kAtomics},
    {10000, 768, 64, kHostX, kAtomics, kAtomics, kAtomics},
    {10000, 768, 64, kHostX | kHostOut, kBlockOwned, kBlockOwned, kBlockOwned},
    {32768, 768, 64, kDeterministic, kBlockOwned, kBlockOwned, kBlockOwned},
    {32769, 768, 64, kDeterministic, kSorted, kSorted, kSorted},
    {10000, 63, 64, kDeterministic, kSorted, kSorted, kSorted},
    {10000, 768, 63, kDeterministic, kSorted, kSorted, kSorted},

    // Only a sum by an index can use atomics. Integers give the same bits in any order.
    {10000, 768, 64, kMaximum, kSorted, kSorted, kSorted},
    {10000, 768, 64, kByPlan, kSorted, kSorted, kSorted},
    {10000, 768, 64, kIntegers | kDeterministic, kAtomics, kAtomics, kAtomics},

    // Only buckets and sorting can skip NaN, and owning blocks take only one weight for each entry.
    {10000, 768, 64, kSkipsNan, kSorted, kSorted, kSorted},
    {10000, 768, 64, kSkipsNan | kAccumulates | kHostX | kHostOut, kSorted, kSorted, kSorted},
    {1024, kMi, 16, kSkipsNan | kAccumulates, kSorted, kSorted, kSorted},
    {8 * kMi, 100000, 1, kSkipsNan, kBuckets, kBuckets, kBuckets},
    {10000, 768, 64, kSkipsNan | kIntegers, kAtomics, kAtomics, kAtomics},
    {10000, 768, 64, kHeads, kAtomics, kAtomics, kAtomics},
    {10000, 768, 64, kHeads | kDeterministic, kSorted, kSorted, kSorted},

    // A few entries are accumulated in one launch, if there are as many groups.
    {1024, kMi, 256, kAccumulates | kMaximum, kFewEntries, kFewEntries, kFewEntries},
    {1025, kMi, 16, kAccumulates, kAtomics, kAtomics, kAtomics},
    {1024, kMi, 257, kAccumulates, kAtomics, kAtomics, kAtomics},
    {1024, 1023, 16, kAccumulates, kAtomics, kAtomics, kAtomics},

    // A large sum of wide rows is sorted.
    {kMi, 1000, 48, kPlain, kSorted, kSorted, kSorted},
    {kMi, 1000, 47, kPlain, kAtomics, kAtomics, kAtomics},
    {2 * kMi, 100000, 25, kPlain, kSorted, kSorted, kSorted},
    {2 * kMi, 174763, 24, kPlain, kSorted, kSorted, kSorted},
    {2 * kMi, 174762, 24, kPlain, kAtomics, kAtomics, kAtomics},
    {2 * kMi, 100000, 16, kDoubles, kSorted, kSorted, kSorted},
    {2 * kMi, 100000, 15, kDoubles, kAtomics, kAtomics, kAtomics},
    {2 * kMi, 100000, 23, kPlain, kAtomics, kAtomics, kAtomics},
    {8 * kMi, 2 * kMi + 1, 12, kPlain, kSorted, kSorted, kSorted},
    {8 * kMi, 2 * kMi, 12, kPlain, kAtomics, kAtomics, kAtomics},
    {kMi, 1000, 24, kIntegers, kSorted, kSorted, kSorted},
    {kMi / 2, 1000, 64, kPlain, kSorted, kSorted, kSorted},
    {kMi / 2 - 1, 1000, 64, kPlain, kAtomics, kAtomics, kAtomics},
    {kMi, 1000, 64, kHostX, kAtomics, kAtomics, kAtomics},
    {kMi, 1000, 64, kMinimalScratch, kAtomics, kAtomics, kAtomics},

    // A long sum of narrow rows is partitioned, on a card with enough shared memory.
    {8 * kMi, 49665, 1, kPlain, kPartitioned, kAtomics, kPartitioned},
    {8 * kMi, 49664, 1, kPlain, kAtomics, kAtomics, kAtomics},
    {8 * kMi - 1, kMi, 1, kPlain, kAtomics, kAtomics, kAtomics},
    {8 * kMi, kMi, 1, kWeighted, kAtomics, kAtomics, kAtomics},
    {8 * kMi, kMi, 1, kMinimalScratch, kAtomics, kAtomics, kAtomics},
    {8 * kMi, kMi, 1, kDeterministic, kSorted, kSorted, kSorted},

    // A sum of i64 must be longer, unless its output is small enough for teams.
    {8 * kMi, 24832, 1, kIntegers, kAtomics, kAtomics, kAtomics},
    {8 * kMi, 24833, 1, kIntegers, kPartitioned, kAtomics, kPartitioned},
    {16 * kMi, kMi, 1, kIntegers, kPartitioned, kAtomics, kPartitioned},
    {16 * kMi - 1, kMi, 1, kIntegers, kAtomics, kAtomics, kAtomics},

    // Counts have no values to move, so they are partitioned as soon as i32 values are.
    {8 * kMi, kMi, 1, kIntegers | kCounts, kPartitioned, kAtomics, kPartitioned},
    {8 * kMi - 1, kMi, 1, kIntegers | kCounts, kAtomics, kAtomics, kAtomics},

    // The i64 job of strategies.c, whose values are moved.
    {8 * kMi + 77, 3300001, 1, kIntegers, kPartitioned, kAtomics, kAtomics},

    // With f64, or with 2 or 3 columns, the output must be small enough for teams, or too large for
    // the card's L2 cache.
    {8 * kMi, 173824, 1, kDoubles, kPartitioned, kAtomics, kPartitioned},
    {8 * kMi, 173825, 1, kDoubles, kAtomics, kAtomics, kAtomics},
    {8 * kMi, 2 * kMi, 2, kPlain, kPartitioned, kAtomics, kPartitioned},
    {8 * kMi, 74496, 3, kPlain, kPartitioned, kAtomics, kPartitioned},
    {8 * kMi, 74497, 3, kPlain, kAtomics, kAtomics, kAtomics},
    {16 * kMi, 3 * kMi, 1, kDoubles, kAtomics, kAtomics, kAtomics},
    {16 * kMi, 3 * kMi + 1, 1, kDoubles, kPartitioned, kAtomics, kAtomics},
    {8 * kMi, 3 * kMi, 2, kPlain, kAtomics, kAtomics, kAtomics},
    {8 * kMi, 3 * kMi + 1, 2, kPlain, kPartitioned, kAtomics, kAtomics},
    {8 * kMi, 8 * kMi, 2, kPlain, kPartitioned, kAtomics, kPartitioned},

    // Any other sum of narrow rows takes buckets if its output is a few times the L2 cache, unless
    // vector atomics can add them.
    {8 * kMi, 4 * kMi, 6, kPlain, kAtomics, kAtomics, kAtomics},
    {8 * kMi, 4 * kMi + 1, 6, kPlain, kBuckets, kBuckets, kAtomics},
    {8 * kMi, 8 * kMi, 4, kPlain, kAtomics, kAtomics, kAtomics},
    {32 * kMi, 24 * kMi, 1, kIntegers, kBuckets, kBuckets, kBuckets},

    // So does a long scatter of narrow rows by another operator. One bucket repays a shorter job,
    // and takes little scratch memory.
    {kMi / 2, 100000, 8, kMaximum, kBuckets, kBuckets, kBuckets},
    {kMi / 2, 100000, 9, kMaximum, kSorted, kSorted, kSorted},
    {kMi / 2 - 1, 100000, 1, kMaximum, kSorted, kSorted, kSorted},
    {kMi, 100000, 1, kMaximum | kDeterministic, kSorted, kSorted, kSorted},
    {kMi, 100000, 1, kMaximum | kWeighted, kSorted, kSorted, kSorted},
    {kMi, 100000, 1, kMaximum | kMinimalScratch, kSorted, kSorted, kSorted},
    {kMi, 64 * kMi, 1, kMaximum, kSorted, kSorted, kSorted},
    {32768, 512, 1, kMaximum | kMinimalScratch, kBuckets, kBuckets, kBuckets},
    {32768, 513, 1, kMaximum, kSorted, kSorted, kSorted},
    {32767, 512, 1, kMaximum, kSorted, kSorted, kSorted},

    // First writers need about one entry for each group, and an output well beyond the L2 cache.
    {196608, 196608, 64, kPlain, kAtomics, kAtomics, kAtomics},
    {196609, 196609, 64, kPlain, kFirstWriters, kFirstWriters, kAtomics},
    {kMi / 2, kMi, 64, kPlain, kFirstWriters, kFirstWriters, kFirstWriters},
    {kMi / 2, kMi + 1, 64, kPlain, kAtomics, kAtomics, kAtomics},
    {kMi / 2, kMi, 64, kAccumulates, kAtomics, kAtomics, kAtomics},
    {kMi, kMi, 50, kPlain, kAtomics, kAtomics, kAtomics},
};

// The passes in which an H100 first attempts a job on padded rows, or 0 if it does not.
struct PaddedRow {
    uint64_t entries, groups, cols;
    unsigned traits;
    uint64_t passes;
};

constexpr PaddedRow kPaddedRows[] = {
    // A long mean of narrow rows, in any order, unless buckets are quick or its groups are vast.
    {4 * kMi, 300000, 3, kMean, 1},
    {4 * kMi - 1, 300000, 3, kMean, 0},
    {4 * kMi, 300000, 3, kMean | kDeterministic, 0},
    {4 * kMi, 300000, 3, kMean | kSkipsNan, 0},
    {4 * kMi, 300000, 3, kMean | kWeighted, 0},
    {4 * kMi, 300000, 3, kMean | kMinimalScratch, 0},
    {4 * kMi, 300000, 3, kMaximum, 0},
    {4 * kMi, 512, 3, kMean, 1},
    {4 * kMi, 511, 3, kMean, 0},
    {64 * kMi, kMi / 4, 1, kMean, 0},
    {64 * kMi, kMi / 4 + 1, 1, kMean, 1},
    {64 * kMi, 64 * kMi, 1, kMean, 32},
    {64 * kMi, 64 * kMi, 2, kMean, 0},
    {4 * kMi, kMi, 15, kMean, 3},
    {4 * kMi, 100000, 16, kMean, 0},
    {4 * kMi, 100000, 17, kMean, 1},
    {4 * kMi, kMi, 17, kMean, 0},
    {4 * kMi, 100000, 31, kMean, 1},
    {4 * kMi, 100000, 17, kMean | kDoubles, 0},

    // A sum, unless it accumulates, is partitioned, or suits plain atomics.
    {4 * kMi, 100000, 6, kPlain, 1},
    {4 * kMi, 100000, 6, kAccumulates, 0},
    {4 * kMi, 10000, 6, kPlain, 0},
    {4 * kMi, kMi, 6, kPlain, 1},
    {4 * kMi, kMi + 1, 6, kPlain, 2},
    {4 * kMi, 2 * kMi, 8, kPlain, 0},
    {4 * kMi, 2 * kMi, 8, kHalves, 3},
    {6 * kMi, 3 * kMi, 8, kPlain, 4},
    {6 * kMi - 1, 3 * kMi, 8, kPlain, 0},
    {7 * kMi, 3 * kMi + 1, 8, kPlain, 7},
    {10000000, 10000000, 16, kPlain, 0},
    {8 * kMi, 3 * kMi, 3, kPlain, 0},
    {4 * kMi, 2 * kMi, 15, kPlain, 8},
    {4 * kMi, 2 * kMi, 16, kPlain, 0},
    {4 * kMi, 100000, 27, kPlain, 1},
    {4 * kMi, 300000, 27, kPlain, 0},

    // The jobs of strategies.c.
    {4 * kMi + 77, 9001, 10, kMean | kHalves, 1},
    {4 * kMi + 77, 1100001, 2, kMean | kShortIntegers, 2},
    {4 * kMi + 77, 4000001, 5, kShortIntegers, 8},
    {4 * kMi + 77, 2000001, 3, kIntegers, 3},
    {4 * kMi + 77, 3000001, 5, kHalves, 4},
    {4 * kMi + 77, 20001, 17, kShortIntegers, 1},
    {4 * kMi + 77, 100000, 27, kPlain, 1},
    {4 * kMi + 77, 100000, 31, kMean, 1},
    {4 * kMi + 77, 40000, 3, kShortIntegers, 1},
    {4 * kMi + 77, 4000000, 5, kMean, 8},
};

template <class Shape>
gr::Job job_of(const Shape &row)
{
    auto is = [&](Trait trait) { return (row.traits & trait) != 0; };
    gpureduce_dtype dtype = is(kIntegers)        ? GPUREDUCE_I64
                            : is(kShortIntegers) ? GPUREDUCE_I32
                            : is(kHalves)        ? GPUREDUCE_F16
                            : is(kDoubles)       ? GPUREDUCE_F64
                                                 : GPUREDUCE_F32;
    gpureduce_job fields = gpureduce_job_of(GPUREDUCE_SCATTER, is(kMaximum) ? GPUREDUCE_MAX
                                                               : is(kMean)  ? GPUREDUCE_MEAN
                                                                            : GPUREDUCE_SUM);
    if (is(kDeterministic))
        fields.flags |= GPUREDUCE_DETERMINISTIC;
    if (is(kAccumulates))
        fields.flags |= GPUREDUCE_ACCUMULATE;
    if (is(kSkipsNan))
        fields.flags |= GPUREDUCE_SKIP_NAN;
    fields.x =
        gpureduce_array_at(nullptr, is(kCounts) ? GPUREDUCE_NONE : dtype, row.entries, row.cols);
    fields.out =
        gpureduce_array_at(nullptr, gr_result_dtype(fields.op, dtype), row.groups, row.cols);
    fields.index = is(kByPlan)
                       ? gpureduce_array_at(nullptr, GPUREDUCE_PLAN, row.entries, row.groups)
                       : gpureduce_array_at(nullptr, GPUREDUCE_I64, row.entries, 1);
    if (is(kWeighted) || is(kHeads))
        fields.weights = gpureduce_array_at(nullptr, dtype, row.entries, is(kHeads) ? 8 : 1);

    gr_job listed;
    gr_job_init(&listed, &fields);
    gr::Job job(listed, is(kMinimalScratch));
    job.locate(GR_X, is(kHostX) ? GR_ON_HOST : GR_ON_DEVICE);
    job.locate(GR_OUT, is(kHostOut) ? GR_ON_HOST : GR_ON_DEVICE);
    return job;
}

void check_column(const gr_cuda_card &card, Strategy Row::*expected)
{
    for (size_t i = 0; i < std::size(kRows); i++) {
        Strategy chosen = gr::choose_scatter_strategy(job_of(kRows[i]), card);
        if (chosen != kRows[i].*expected)
            fail_msg("row %zu gets strategy %d, and not %d", i, int(chosen),
                     int(kRows[i].*expected));
    }
}

void an_h100_gets_its_column(void ** /*state*/)
{
    check_column(gr_card_h100, &Row::on_h100);
}

void a_card_with_little_shared_memory_gets_its_column(void ** /*state*/)
{
    check_column(gr_card_t4, &Row::on_t4);
}

void a_card_with_a_large_cache_gets_its_column(void ** /*state*/)
{
    check_column(gr_card_b200, &Row::on_b200);
}

void a_part_of_an_h100_chooses_as_the_whole_does(void ** /*state*/)
{
    check_column(gr_card_h100_mig, &Row::on_h100);
}

void an_h100_attempts_padded_rows_but_a_smaller_card_does_not(void ** /*state*/)
{
    for (size_t i = 0; i < std::size(kPaddedRows); i++) {
        gr::Job job = job_of(kPaddedRows[i]);
        uint64_t passes = gr::suits_padding(job, gr_card_h100) ? gr::padding_of(job).passes : 0;
        if (passes != kPaddedRows[i].passes)
            fail_msg("row %zu takes %d passes", i, int(passes));
        assert_false(gr::suits_padding(job, gr_card_t4));
    }
}

} // namespace

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(an_h100_gets_its_column),
        cmocka_unit_test(a_card_with_little_shared_memory_gets_its_column),
        cmocka_unit_test(a_card_with_a_large_cache_gets_its_column),
        cmocka_unit_test(a_part_of_an_h100_chooses_as_the_whole_does),
        cmocka_unit_test(an_h100_attempts_padded_rows_but_a_smaller_card_does_not),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
