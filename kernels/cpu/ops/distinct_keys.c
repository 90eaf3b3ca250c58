/* Keys are numbered as they first appear, with the keyed tables' hash index. Only the distinct ones
 * are then sorted, and each entry's number is replaced with the rank of its key.
 *
 * The index has room for every entry, because a job with too many groups reports how many it has.
 * Its seed is secret, so no client can choose keys that collide. */
#include "kernels/cpu/ops/distinct_keys.h"

#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/group/merge_sort.h"
#include "kernels/cpu/table/key_index.h"

/* The entries that are looked up together. Their buckets stay in the cache for the insertions. */
enum { BATCH = 256 };

/* Each key column of some entries, as words that sort as unsigned numbers. */
typedef struct batch {
    int64_t words[GPUREDUCE_MAX_KEYS][BATCH];
} batch;

/* Flipping the sign bit makes signed keys sort as unsigned words. An i32 is widened with its sign,
 * which keeps its order as an unsigned number too. */
static int64_t sign_flip(const gpureduce_job *job, unsigned column)
{
    return job->inputs[column].flags & GPUREDUCE_UNSIGNED ? 0 : INT64_MIN;
}

static gr_records records_of(const gr_cpu_run *run)
{
    return (gr_records){run->distinct.records, run->distinct.tally->count, run->job->key_count};
}

static gr_key_index index_of(const gr_cpu_run *run)
{
    return (gr_key_index){run->distinct.index, run->distinct.tally->seed,
                          gr_bucket_count(run->source.entries)};
}

static uint64_t *unsorted_record(const gr_cpu_run *run, uint64_t number)
{
    return run->distinct.records[0] + number * (run->job->key_count + 1);
}

static void clear_index(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_index_clear(run->distinct.index, gr_bucket_count(run->source.entries), part->number);
    if (part->number == 0)
        *run->distinct.tally = (gr_key_tally){.seed = gr_secret_seed()};
}

/* What the index holds for a key: a single column itself, or a secret hash of several. */
static int64_t code_of(const gr_cpu_run *run, const batch *keys, size_t entry)
{
    if (run->job->key_count == 1)
        return keys->words[0][entry];
    uint64_t code = 0;
    for (unsigned column = 0; column < run->job->key_count; column++)
        code = gr_mix_key(code + (uint64_t)keys->words[column][entry], run->distinct.tally->seed);
    return (int64_t)code;
}

/* Whether the number that a code led to is this key's. Keys of one column never share a code. */
static bool has_number(const gr_cpu_run *run, const batch *keys, size_t entry, int64_t number)
{
    unsigned columns = run->job->key_count;
    const uint64_t *record = unsorted_record(run, (uint64_t)number);
    bool equal = true;
    for (unsigned column = 0; columns > 1 && column < columns; column++)
        equal &= record[column] == (uint64_t)keys->words[column][entry];
    return equal;
}

static int64_t add_key(const gr_cpu_run *run, const batch *keys, size_t entry)
{
    uint64_t number = run->distinct.tally->count++;
    uint64_t *record = unsorted_record(run, number);
    for (unsigned column = 0; column < run->job->key_count; column++)
        record[column] = (uint64_t)keys->words[column][entry];
    record[run->job->key_count] = number;
    return (int64_t)number;
}

/* A key whose code belongs to another key takes the next code that is free. */
static int64_t find_or_add(const gr_cpu_run *run, const gr_key_index *index, const batch *keys,
                           size_t entry, int64_t code)
{
    for (int64_t number = 0;; code = (int64_t)((uint64_t)code + 1)) {
        gr_index_find(index, &number, &code, 1);
        if (number == GR_ABSENT) {
            number = add_key(run, keys, entry);
            gr_index_insert(index, code, (uint64_t)number);
            return number;
        }
        if (has_number(run, keys, entry, number))
            return number;
    }
}

static void number_batch(const gr_cpu_run *run, uint64_t first, size_t count)
{
    const gpureduce_job *job = run->job;
    gr_key_index index = index_of(run);
    int64_t *numbers = run->distinct.groups + first;
    batch keys;
    int64_t codes[BATCH];
    for (unsigned column = 0; column < job->key_count; column++) {
        gr_load_integers(run, keys.words[column], &job->inputs[column].array, first, count);
        for (size_t i = 0; i < count; i++)
            keys.words[column][i] ^= sign_flip(job, column);
    }
    for (size_t i = 0; i < count; i++)
        codes[i] = code_of(run, &keys, i);
    gr_index_find(&index, numbers, codes, count);
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == GR_ABSENT || !has_number(run, &keys, i, numbers[i]))
            numbers[i] = find_or_add(run, &index, &keys, i, codes[i]);
}

static void number_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->source.entries, GR_PART_KEYS, part->number);
    for (uint64_t at = range.begin; at < range.end; at += BATCH)
        number_batch(run, at, gr_min(BATCH, range.end - at));
}

static void report_count(const gr_cpu_run *run, gr_cpu_part *part)
{
    uint64_t count = run->distinct.tally->count;
    gr_store_integer(&run->job->count, 0, (int64_t)count);
    if (count > run->groups.count)
        gr_report_fault(part, GPUREDUCE_FAULT_CAPACITY, 0, (int64_t)count, run->groups.count);
}

static void sort_chunk(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_records records = records_of(run);
    for (unsigned level = 0; level < GR_CHUNK_LEVELS; level++)
        gr_merge_chunk(&records, level, part->number);
}

static void merge_chunk(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_records records = records_of(run);
    gr_merge_chunk(&records, part->phase->argument, part->number);
}

static void store_keys(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_records records = records_of(run);
    gr_range range = gr_chunk(records.count, GR_CHUNK_RECORDS, part->number);
    for (uint64_t rank = range.begin; rank < range.end; rank++) {
        const uint64_t *record = gr_sorted_record(&records, rank);
        for (unsigned column = 0; column < job->key_count; column++)
            gr_store_integer(&job->outputs[column].array, rank,
                             (int64_t)record[column] ^ sign_flip(job, column));
        run->distinct.ranks[record[job->key_count]] = (uint32_t)rank;
    }
}

static void rank_entries(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->source.entries, GR_PART_ELEMENTS, part->number);
    int64_t *groups = run->distinct.groups;
    for (uint64_t entry = range.begin; entry < range.end; entry++)
        groups[entry] = run->distinct.ranks[groups[entry]];
    if (run->job->positions.dtype)
        gr_convert(run, (int64_t *)run->job->positions.data + range.begin, GPUREDUCE_I64,
                   groups + range.begin, GPUREDUCE_I64, range.end - range.begin);
}

static void compile_numbering(gr_cpu_run *run, size_t record_size)
{
    gr_distinct_keys *distinct = &run->distinct;
    uint64_t entries = run->source.entries;
    uint64_t buckets = gr_buckets_to_reserve(entries);
    distinct->tally = gr_reserve_scratch(run, 1, sizeof *distinct->tally);
    distinct->index = gr_reserve_scratch(run, buckets, sizeof *distinct->index);
    distinct->records[0] = gr_reserve_scratch(run, entries, record_size);
    distinct->groups = gr_reserve_scratch(run, entries, sizeof *distinct->groups);
    gr_add_phase(run,
                 (gr_phase){.work = clear_index, .parts = gr_ceil_div(buckets, GR_PART_BUCKETS)});
    gr_add_phase(run,
                 (gr_phase){number_keys, gr_ceil_div(entries, GR_PART_KEYS), GR_PHASE_IN_ORDER, 0});
    gr_add_phase(run, (gr_phase){.work = report_count, .parts = 1});
}

void gr_compile_distinct_keys(gr_cpu_run *run)
{
    size_t record_size = (run->job->key_count + 1) * sizeof(uint64_t);
    uint64_t most = run->groups.count;
    uint64_t chunks = gr_ceil_div(most, GR_CHUNK_RECORDS);
    compile_numbering(run, record_size);
    run->distinct.records[1] = gr_reserve_scratch(run, most, record_size);
    run->distinct.ranks = gr_reserve_scratch(run, most, sizeof *run->distinct.ranks);
    gr_add_phase(run, (gr_phase){.work = sort_chunk, .parts = chunks});
    for (unsigned level = GR_CHUNK_LEVELS; level < gr_merge_levels(most); level++)
        gr_add_phase(run, (gr_phase){merge_chunk, chunks, 0, level});
    gr_add_phase(run, (gr_phase){.work = store_keys, .parts = chunks});
    gr_add_phase(run, (gr_phase){.work = rank_entries,
                                 .parts = gr_ceil_div(run->source.entries, GR_PART_ELEMENTS)});
}
