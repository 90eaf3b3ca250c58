/* A least-significant-digit radix sort. Each pass has three phases: every part counts its digits,
 * one part turns the counts into destinations, and every part moves its words there. */
#include "kernels/cpu/group/radix_sort.h"

#include "kernels/cpu/core/run.h"
#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/group/keys.h"
#include "kernels/cpu/group/search.h"

#include <string.h>

/* A pass writes to one destination for each value of a digit. This limit keeps all the destinations
 * in the cache. */
enum { MAX_DIGIT_BITS = 11 };

/* The words that one part handles in one pass, with its own counts and the digit's position. */
typedef struct sort_pass {
    gr_range range;
    uint64_t *from, *to, *counts;
    unsigned shift;
    uint64_t digit_mask;
} sort_pass;

static sort_pass pass_of(const gr_cpu_run *run, const gr_cpu_part *part)
{
    const gr_sort *sort = &run->sort;
    unsigned pass = part->phase->argument;
    unsigned left = sort->passes - pass;
    return (sort_pass){.range = gr_chunk(run->source.entries, GR_PART_ELEMENTS, part->number),
                       .from = sort->words[left % 2],
                       .to = sort->words[(left + 1) % 2],
                       .counts = sort->counts + (part->number << sort->digit_bits),
                       .shift = sort->entry_bits + pass * sort->digit_bits,
                       .digit_mask = (UINT64_C(1) << sort->digit_bits) - 1};
}

static bool make_words(const gr_cpu_run *run, gr_cpu_part *part, const sort_pass *pass)
{
    int64_t loaded[GR_BLOCK];
    unsigned entry_bits = run->sort.entry_bits;
    for (uint64_t at = pass->range.begin; at < pass->range.end; at += GR_BLOCK) {
        size_t count = gr_block_length(pass->range, at);
        const int64_t *keys = run->sort.keys ? run->sort.keys + at : loaded;
        if (!run->sort.keys && !gr_load_keys(run, part, loaded, at, count))
            return false;
        for (size_t i = 0; i < count; i++)
            pass->from[at + i] = (uint64_t)keys[i] << entry_bits | (at + i);
    }
    return true;
}

static void count_digits(const gr_cpu_run *run, gr_cpu_part *part)
{
    const sort_pass pass = pass_of(run, part);
    if (part->phase->argument == 0 && !make_words(run, part, &pass))
        return;
    memset(pass.counts, 0, (pass.digit_mask + 1) * sizeof *pass.counts);
    for (uint64_t i = pass.range.begin; i < pass.range.end; i++)
        pass.counts[pass.from[i] >> pass.shift & pass.digit_mask]++;
}

static uint64_t counts_in_all(const gr_cpu_run *run)
{
    return gr_ceil_div(run->source.entries, GR_PART_ELEMENTS) << run->sort.digit_bits;
}

/* The number of digits whose counts make up a part of place_digits(). */
static uint64_t part_digits(const gr_cpu_run *run)
{
    return gr_ceil_div(GR_PART_ELEMENTS, gr_ceil_div(run->source.entries, GR_PART_ELEMENTS));
}

/* An exclusive prefix sum, by digit and then by part, which turns each count into the destination
 * of the first word that it counted. The parts run in order, and pass the sum on in the element
 * after the last count. */
static void place_digits(const gr_cpu_run *run, gr_cpu_part *part)
{
    uint64_t *counts = run->sort.counts;
    uint64_t digits = UINT64_C(1) << run->sort.digit_bits;
    uint64_t total = counts_in_all(run);
    gr_range ours = gr_chunk(digits, part_digits(run), part->number);
    uint64_t place = part->number ? counts[total] : 0;
    for (uint64_t digit = ours.begin; digit < ours.end; digit++)
        for (uint64_t i = digit; i < total; i += digits) {
            uint64_t count = counts[i];
            counts[i] = place;
            place += count;
        }
    counts[total] = place;
}

static void move_words(const gr_cpu_run *run, gr_cpu_part *part)
{
    const sort_pass pass = pass_of(run, part);
    for (uint64_t i = pass.range.begin; i < pass.range.end; i++) {
        uint64_t word = pass.from[i];
        pass.to[pass.counts[word >> pass.shift & pass.digit_mask]++] = word;
    }
}

/* A group starts at the first place whose key is at least this. */
static uint64_t least_key(const gr_cpu_run *run, uint64_t group)
{
    if (!run->groups.sparse || group == 0)
        return group;
    return gr_min(gr_key_at(run, group - 1) + 1, gr_key_count(run));
}

static void find_bounds(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range range = gr_chunk(run->groups.count + 1, GR_PART_ELEMENTS, part->number);
    gr_range rest = {0, run->source.entries};
    for (uint64_t group = range.begin; group < range.end; group++) {
        uint64_t least_word = least_key(run, group) << run->sort.entry_bits;
        rest.begin = gr_lower_bound(run->source.order, rest, least_word);
        run->groups.bounds[group] = rest.begin;
    }
}

void gr_compile_bounds(gr_cpu_run *run, unsigned flags)
{
    uint64_t parts = gr_ceil_div(run->groups.count + 1, GR_PART_ELEMENTS);
    gr_add_phase(run, (gr_phase){find_bounds, parts, flags, 0});
}

void gr_use_sort_order(gr_cpu_run *run, const uint64_t *words)
{
    run->sort.entry_bits = gr_bit_length(run->source.entries);
    run->source.order = words;
    run->source.entry_mask = (UINT64_C(1) << run->sort.entry_bits) - 1;
}

void gr_compile_sort(gr_cpu_run *run, uint64_t *words, unsigned flags)
{
    gr_sort *sort = &run->sort;
    uint64_t parts = gr_ceil_div(run->source.entries, GR_PART_ELEMENTS);
    unsigned key_bits = gr_bit_length(gr_key_count(run) | 1);
    gr_use_sort_order(run, words);
    /* A group and an entry that do not fit in one word together would need billions of each. Such a
     * job is refused by asking for more scratch memory than exists. */
    if (sort->entry_bits + key_bits > 64)
        gr_reserve_scratch(run, UINT64_MAX, 1);
    sort->passes = (unsigned)gr_ceil_div(key_bits, MAX_DIGIT_BITS);
    sort->digit_bits = (unsigned)gr_ceil_div(key_bits, sort->passes);
    sort->words[0] = words;
    sort->words[1] = gr_reserve_scratch(run, run->source.entries, sizeof *words);
    sort->counts = gr_reserve_scratch(run, counts_in_all(run) + 1, sizeof *sort->counts);
    for (unsigned pass = 0; pass < sort->passes && parts; pass++) {
        uint64_t placing_parts = gr_ceil_div(UINT64_C(1) << sort->digit_bits, part_digits(run));
        gr_add_phase(run, (gr_phase){count_digits, parts, 0, pass});
        gr_add_phase(run, (gr_phase){place_digits, placing_parts, GR_PHASE_IN_ORDER, pass});
        gr_add_phase(run, (gr_phase){move_words, parts, 0, pass});
    }
    gr_compile_bounds(run, flags);
}
