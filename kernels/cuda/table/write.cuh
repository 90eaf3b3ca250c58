// What `set` and `add` share: deciding where each row goes, and then storing the rows there. The
// builder must already watch for faults.
#pragma once

#include "kernels/cuda/group/leaders.cuh"
#include "kernels/cuda/table/move_rows.cuh"

namespace gr {

// What a write has decided, in scratch memory.
struct WritePlan {
    int32_t *labels;  // Each entry's leader, or -1 if it is skipped.
    int64_t *targets; // The row of `out` for each leader, and kNoRow for any other entry.
    // These are only for a keyed table. An entry's first mark says that it brings a new key, and
    // its second that its search was too long.
    Tally *marks;
    uint32_t *key_count; // How many keys the table will have.
};

// Changes only scratch memory. It reports a lack of room only if the job has no other fault, so it
// must come after the job's other checks.
WritePlan plan_write(Builder &builder, const Job &job, const Ids &ids, Leader leader);

// Stores each leader's row of `rows`, which have the type of `out`, and inserts the new keys. It
// does nothing if the job has failed.
void commit_write(Builder &builder, const Job &job, const Ids &ids, const WritePlan &plan,
                  const Values &rows);

} // namespace gr
