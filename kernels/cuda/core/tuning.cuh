// The thresholds at which compiling a job switches from one kernel or launch shape to another.
//
// Each names the card that it was measured on, where that is on record. The sizes of a kernel's own
// tiles and blocks stand beside that kernel, because its code is written around them.
#pragma once

#include "kernels/cuda/core/card.h"

namespace gr {

// Whether a block on this card can have GR_CUDA_MAX_SHARED bytes of dynamic shared memory.
constexpr bool has_large_shared(const gr_cuda_card &card)
{
    return card.shared_bytes >= GR_CUDA_MAX_SHARED + GR_CUDA_STATIC_SHARED;
}

namespace tuning {

// ---- The card ----

// The size up to which an array stays in the L2 cache under random access. That is 24 MiB of the
// 50 MiB on an H100, and other cards are assumed to keep the same share.
constexpr uint64_t cached_bytes(const gr_cuda_card &card)
{
    return uint64_t{card.l2_bytes} * 24 / 50;
}

// ---- Staging ----

// A sorted scatter reads rows of x out of order. Over the bus that is slow for rows of fewer bytes
// than this, so such an x is copied to the device first.
constexpr uint64_t kMinUnstagedRowBytes = 128;

// ---- Choosing a scatter's strategy ----

// Sorting costs about as much as moving 50 bytes for each entry. Rows are then read at the speed of
// memory, of which atomics reach a third, so a large sum of wide rows is sorted (H100).
constexpr uint64_t kSortMinRowBytes = 192; // in the type that is computed in
constexpr uint64_t kSortMinBytes = 1 << 27;
constexpr uint64_t kSortMinEntriesPerGroup = 2;

// Rows of half that size are sorted too if the output is larger than this, so that a cache in
// shared memory catches few of the atomics (H200).
constexpr uint64_t kSortMinOutputBytes = uint64_t{8} * GR_CUDA_MAX_SHARED;

// Atomics are faster again for rows of less than a cache line, if those hold 8-byte values or whole
// packs of floats, and the output has at most kDirectMaxBytes (H100).
constexpr uint64_t kWideAtomicsMaxRowBytes = 127;

// The shapes for which blocks that own their groups are preferred to sorting.
constexpr uint64_t kBlockOwnedMinCols = 8;
constexpr uint64_t kBlockOwnedMinGroups = 64, kBlockOwnedMaxGroups = 4096;

// A shorter sum does not repay the extra launches of partitioning (H100).
constexpr uint64_t kPartitionedMinEntries = 1 << 23;

// The same limit for i64 values whose sums would stay in the L2 cache (H200).
constexpr uint64_t kPartitionedMinEntriesI64 = 1 << 24;

// First writers beat atomics for rows of at least this width, if the output is larger than this
// multiple of cached_bytes(), and if neither the entries nor the groups outnumber the others by
// more than this factor (H100).
constexpr uint64_t kFirstWritersMinCols = 48;
constexpr uint64_t kFirstWritersMinCaches = 2;
constexpr uint64_t kFirstWritersMaxImbalance = 2;

// The writer slots of this many groups stay in the L2 cache, so they are filled in one pass over
// the index. The strategy is used for at most 16 such passes (H100).
constexpr uint32_t kFirstWritersPassGroups = 1 << 20;
constexpr uint64_t kFirstWritersMaxGroups = uint64_t{16} * kFirstWritersPassGroups;

// Wider rows than this fill their memory sectors, and are read as fast by a sorted index.
constexpr uint64_t kBucketsMaxRowBytes = 32;

// A shorter scatter does not repay the launches of buckets. The second limit is for one that needs
// no pass.
constexpr uint64_t kBucketsMinEntries = 1 << 19, kOneBucketMinEntries = 1 << 15;

// Buckets beat scalar atomics for a sum whose output is larger than this multiple of
// cached_bytes(), unless most entries lie within kSortedMaxStep elements of the one before (H200).
constexpr uint64_t buckets_min_caches(uint64_t row_bytes)
{
    return row_bytes <= 8 ? 2 : 4;
}
constexpr uint64_t kSortedMaxStep = 4096;

// Rows of this size are sorted too if the output is larger than this multiple of cached_bytes(),
// where atomics need many passes (H100).
constexpr uint64_t kSortMinUncachedRowBytes = 48, kSortMinCaches = 4;

// ---- Accumulating few entries into many groups ----

// Renumbering the groups costs about as much as accumulators for this many elements, and for
// kCompactElementsPerEntry more with each entry (H200).
constexpr uint64_t kCompactMinElements = 1 << 20, kCompactElementsPerEntry = 16;

// The most elements that the one-launch accumulate of a few entries takes.
constexpr uint64_t kFewEntriesMaxElements = 1 << 18;

// ---- The scatter sum by atomics (H100) ----

// Atomics on so few groups always collide, whatever the index holds.
constexpr uint32_t kFewGroups = 256;

// How many of a block's samples must repeat a group for the index to count as skewed. With fewer
// groups, more samples repeat by chance.
constexpr int min_repeats_for_skew(uint32_t groups)
{
    return groups <= kFewGroups ? 0 : int(3 + 10000 / groups);
}

// Up to this many entries, a cache in shared memory is unlikely to repay setting it up. The second
// limit is for at most kFewGroups groups.
constexpr uint64_t kAtomicsShortEntries = 32768, kAtomicsShortEntriesFewGroups = 20000;

// The number of threads that one SM runs at a time.
constexpr uint64_t kAtomicsThreadsPerSm = 1024;

// A job's depth is the number of packs that each of those threads adds. From these depths on,
// blocks loop over several batches, then have more threads, and then get a large cache.
constexpr uint64_t kAtomicsLongDepth = 4;
constexpr uint64_t kAtomicsManyThreadsDepth = 6;
constexpr uint64_t kAtomicsLargeCacheDepth = 16;

// The cache takes a whole SM's shared memory if this many windows of that size cover the output
// (H200).
constexpr uint64_t kAtomicsMaxWindows = 2;

// An output of up to this size gains nothing from a large cache.
constexpr uint64_t kAtomicsTinyOutputBytes = 512;

// The most batches that a block takes. Blocks are short if the sum is sparse and its rows take more
// than kAtomicsNarrowLanes threads.
constexpr uint64_t kAtomicsShortBlockRounds = 4, kAtomicsLongBlockRounds = 256;
constexpr unsigned kAtomicsNarrowLanes = 8;

// Reading the index up to this many times costs less than atomics that miss the L2 cache.
constexpr uint64_t kAtomicsMaxPasses = 8;

// A warp merges neighbouring entries of the same group only if that leaves at most this many sums.
constexpr int kAtomicsMaxRunHeads = 24;

// A warp leaves up to this many lanes idle to keep a row from straddling two warps.
constexpr unsigned kAtomicsMaxIdleLanes = 2;

// A block's cache has this size unless the block has at least kCacheManyEntries entries or a
// window.
constexpr uint64_t kCacheDefaultBytes = 16 << 10, kCacheManyEntries = 16384;

// If the window holds every group, each has up to this many slots (H200).
constexpr unsigned kCacheMaxCopies = 128;

// A window is not worth keeping if it covers less than one part in this many of the output.
constexpr uint64_t kCacheMaxWindows = 32;

// ---- The other scatter sums ----

// With fewer partitions than this, the lanes of a warp contend for the same counters (H200).
constexpr uint64_t kMinPartitions = 16;

// With up to this many groups, all of a skewed index is added by atomics (H200).
constexpr uint32_t kPartitionedSmallGroups = 1 << 19;

// Up to this size of output, atomics stay well within the L2 cache while entries stream by (H100).
constexpr uint64_t kDirectMaxBytes = 16 << 20;

// The members of a team that sums into `bytes`, or 0 if teams do not pay. Each member brings shared
// memory, but reads all the entries again. Teams go further for f64 and for pairs of floats, which
// are costly to move. Rows of three are slow to add by atomics, so their teams need shared memory
// for most of the output (H200).
constexpr unsigned team_members(uint64_t cols, uint64_t bytes, bool is_f64)
{
    constexpr uint64_t kWindow = GR_CUDA_MAX_SHARED;
    if (bytes > kWindow * (is_f64 ? 14 : 9) / 2)
        return cols == 2 && bytes <= kDirectMaxBytes ? 1 : 0;
    if (cols == 1)
        return bytes <= 3 * kWindow ? 2 : 3;
    if (cols == 2)
        return bytes <= 3 * kWindow / 2 ? 1 : 2;
    return bytes <= 2 * kWindow ? 2 : bytes <= 3 * kWindow ? 3 : 4;
}

// The most pieces that one block partitions.
constexpr uint64_t kPartitionedMaxPieces = 16;

// The most values that one block sums from the partitions, which takes it 0.5 ms (H100).
constexpr uint64_t kPartitionedMaxBlockValues = 1 << 20;

// From this size of x in host memory, some rows are read while the index is still being copied.
constexpr uint64_t kBlockOwnedReadAheadBytes = 1 << 20;

// ---- Atomics on padded rows (H200) ----

// A shorter scatter does not repay the samples, and the launches of the strategy that it skips.
constexpr uint64_t kPaddedMinEntries = 1 << 22;

// With one entry for each group, a sum of 16 f32 columns takes a third longer on padded rows
// (H100).
constexpr uint64_t kPaddedMinEntriesPerGroup = 2;

// Up to this many passes each read the whole index. More get a list of their entries.
constexpr uint64_t kPaddedMaxUnlistedPasses = 4;

// Listed rows are far apart, and what is fetched with them crowds the L2 cache. Such a pass
// therefore adds to only this many bytes.
constexpr uint64_t kPaddedListedPassBytes = 16 << 20;

// In one pass, rows of up to this many sectors are added faster than they are sorted (H100).
constexpr unsigned kPaddedMaxSectors = 4;

// Up to this many passes, vector atomics straight into the output are faster.
constexpr uint64_t kVectorAtomicsMaxPasses = 3;

// ---- Buckets (H200) ----

// A single pass takes a digit of this many bits, if that leaves buckets that are small enough.
constexpr unsigned kBucketsUsualBits = 7;

// The number of blocks that fold the buckets.
constexpr uint64_t kBucketsFoldBlocks = 1056;

// A thread folds up to this many of a tile's entries by itself.
constexpr unsigned kBucketsMaxShortRange = 144;

// ---- Grouping an index ----

// An index of up to this length is sorted in one launch, in which every block reads all of it.
constexpr uint64_t kShortSortMaxEntries = 32768;

// Few blocks count digits for partitioning, because all of them add to the same cache lines (H100).
constexpr uint64_t kCountingBlocksPerSm = 2;

// The first pass of partitioning makes at least 2^7 buckets, which is about one for each SM (H100).
constexpr unsigned kMinBucketBits = 7;

// ---- Folding contiguous groups ----

// This many threads are enough to hide the latency of memory (H200).
constexpr uint64_t kSegmentBusyThreads = 1 << 16;

// Long groups are cut into pieces of the usual length times the tiles across a row, unless that
// would make too few blocks or too many. Each piece costs time even if no group is long. A piece is
// also limited in length, so that no block keeps other jobs off its SM for long (H200).
constexpr uint64_t kSegmentUsualPiece = 2048, kSegmentLongestPiece = 1 << 18;
constexpr uint64_t kSegmentMinPieceThreads = 1 << 14, kSegmentMaxPieceBlocks = 8192;

// The job ends no sooner than its slowest block. A piece is therefore at most a block's share of
// the work among this many threads, unless a block of the full size would fold it in
// kSegmentQuickBatches (H100).
constexpr uint64_t kSegmentBalancedThreads = 1 << 18, kSegmentQuickBatches = 16;

// More groups than this are read faster if neighbours stay together, even if their lengths are
// skewed. So are rows of more columns, where the segment kernel folds the short groups too (H100).
constexpr uint64_t kSegmentMaxSpreadGroups = 1 << 18, kSegmentMaxSpreadCols = 3;

// The rows of a group that each thread of a team folds, where a row is 8 lanes wide or more (H200).
constexpr uint64_t kSegmentWideShare = 32;

// From this average length on, groups of one column are read in packs, and not through tiles. Up to
// the second length, tiles read a 16-bit type as fast, and much faster if x is unaligned (H200).
constexpr uint64_t kFlatMinAverage = 1024, kFlatMinAverageOfHalves = 1 << 14;

// Rows of a 16-bit type are read in packs of 16 bytes from this width on (H200).
constexpr uint64_t kLongPackMinCols = 64;

// The size of a block of a large job whose teams are no larger than a warp (H200).
constexpr unsigned kSegmentFewThreads = 64;

// A job of fewer loads than this would wait for such a block to fold its longer groups (H100).
constexpr uint64_t kSegmentFewThreadsMinLoads = 1 << 24;

// A grid of up to this many blocks is about one wave, and gains from starting before the launch
// that precedes it has ended.
constexpr uint64_t kSegmentMaxEarlyBlocks = 2048;

// A team folds a group of up to this many times its usual share, and leaves a longer one to the
// whole block (H200).
constexpr unsigned kSegmentMaxShares = 8;

// A gathered table counts as reused if each row is looked up this many times on average (H100).
constexpr uint64_t kMinReuse = 4;

// Too little of one band of columns would stay in the cache if a table had more rows (H100).
constexpr uint64_t kBandedMaxRows = 1 << 19;

// Each band visits every group again. In a sparse matrix with skewed rows, that costs more than the
// cache saves unless the bands are two cache lines wide and the average row is this long (H200).
constexpr uint64_t kBandedMinAverage = 32;

// A fold of at most this many entries and elements, into at least this many groups, is not cut into
// pieces. With at most kSmallFoldMaxGroups, a float sum may get a block for each group.
constexpr uint64_t kSmallFoldMaxEntries = 1 << 15, kSmallFoldMaxElements = 1 << 21;
constexpr uint64_t kSmallFoldMinGroups = 128, kSmallFoldMaxGroups = 2048;

// Groups of at most this average length are folded several to a team, if there are enough to fill
// the card. One of them that is longer than kShortGroupMaxLength is left to a whole block (H200).
constexpr uint64_t kShortGroupMaxAverage = 32, kShortGroupMaxLength = 128;

// The limit on that average for rows that are looked up in whole packs of floats, and for each pack
// of a row so narrow that it leaves half of a team idle (H200).
constexpr uint64_t kShortGroupMaxAverageLookedUp = 12, kShortGroupNarrowAveragePerPack = 3;

// The limit for a fold that is skipped unless padded rows decline its job. Skipping costs 1.3 ns
// for each block, and short groups need far fewer blocks. They are up to a sixth slower if the fold
// does run on a skewed index (H200).
constexpr uint64_t kShortGroupMaxAverageOfFallback = 64;

// A team takes enough short groups to have about this many rows (H200).
constexpr uint64_t kShortGroupTeamRows = 48;

// The card is full if the groups, times the tiles across a row, come to this.
constexpr uint64_t kShortGroupMinTiles = 1 << 14;

// A thread for each element of the output beats tiles from this size of row, this number of threads
// and this average length on. Groups of more than kColumnwiseMaxLength entries, which is twice the
// greatest average, are left to the segment kernel (H100).
constexpr uint64_t kColumnwiseMinRowBytes = 176, kColumnwiseMinThreads = 1 << 18;
constexpr uint64_t columnwise_min_average(unsigned element_bytes)
{
    return element_bytes == 8 ? 3 : 10;
}
constexpr uint64_t kColumnwiseMaxLength = 256;

// A smaller fold does not repay the launches that cut a merge path and join its pieces.
constexpr uint64_t kTiledMinElements = 1 << 20;

// Rows of whole chunks are read by teams, and not through tiles, beyond this size. Teams are up to
// a fifth faster on aligned rows of 16-bit elements, but take twice as long if x is unaligned
// (H200).
constexpr uint64_t tiled_max_row_bytes(unsigned element_bytes)
{
    return element_bytes == 2 ? 256 : element_bytes == 4 ? 192 : 496;
}

// Rows that are looked up are read by teams, unless they have at most this many columns (H200).
constexpr uint64_t kTiledMaxLookupCols = 3;

// The shared memory for a tile and its tree (H200).
constexpr unsigned kTiledBytes = 34 << 10;

// The widest band of a row that a tile takes. Wide bands waste fewer memory sectors, but may leave
// threads idle, which matters more to a costly operator (H100).
constexpr unsigned tiled_band_bytes(bool is_vectorised)
{
    return is_vectorised ? 1024 : 256;
}

// A thread folds several columns of a group at once if groups have at most this average length,
// and rows at least this many columns. That gains nothing in 64-bit arithmetic (H200).
constexpr uint64_t kAbreastMaxAverage = 8;
constexpr uint64_t abreast_min_cols(unsigned element_bytes)
{
    return element_bytes == 2 ? 8 : 16;
}

// A tile of single values that are looked up is smaller, which leaves more of the L1 cache to them
// (H200).
constexpr unsigned kTiledLookupBytes = 18 << 10;

// A thread folds up to this many of a tile's rows by itself (H200).
constexpr unsigned kTiledMaxShortRange = 128;

// A minimum or maximum with positions is read in packs from this width on.
constexpr uint64_t kPackedPositionsMinCols = 64;

// ---- Embedding bags ----

// The segment kernel gives each of fewer bags several warps, which is faster if their lengths
// differ (H100).
constexpr uint64_t kMinBags = 768;

// So many bags, of less than this average length, are read faster as a stream (H100).
constexpr uint64_t kMinStreamedBags = 1 << 16, kBagMinUnstreamedAverage = 4;

// One warp takes too long over a bag of more than this average length. The second limit is for a
// job that fills the card (H100).
constexpr uint64_t kBagMaxAverageOfFew = 64, kBagMaxAverage = 128;

// A team sums a bag of up to this many times the average length (H100).
constexpr uint64_t kBagMaxAverages = 8;

// A large table is read one band of columns at a time. The caches then hold more of its frequent
// rows, which saves 8% if ids are skewed and costs 0.7% if they are uniform (H100).
constexpr uint64_t kBagBandBytes = 256;

// The search for the pieces of long bags adds 2 us for each further wave of blocks. A piece is
// therefore long enough to make one wave, but at most this many times the average length (H100).
constexpr uint64_t kBagPieceWave = 512, kBagMaxPieceAverages = 128;

// ---- Softmax (H200) ----

// Long groups are cut into pieces for about this many blocks, of at least this length.
constexpr uint64_t kSoftmaxPieces = 1024, kSoftmaxMinPiece = 1 << 14;

// So many groups fill the card without being cut.
constexpr uint64_t kSoftmaxEnoughGroups = 128;

// Groups of more than this average length get the largest blocks. Fewer of them are then open at
// once, and more of each stays in the L2 cache to be read again.
constexpr uint64_t kSoftmaxLargeBlockLength = 1 << 15;

// The totals of wider rows are found faster by sorting, if the index can be partitioned (H100).
constexpr uint64_t kSoftmaxBucketsMaxRowBytes = 16;

// Narrower rows than this are slow to take in the order of a plan (H100).
constexpr uint64_t kSoftmaxPlannedMinRowBytes = 64;

// From this average length on, 16-bit values are read in packs of 16 bytes (H100).
constexpr uint64_t kSoftmaxLongPackMinLength = 64;

// If most groups are done already, a block takes this many turns, since it takes time to start.
constexpr unsigned kSoftmaxLeftoverTurns = 16;

// Blocks for short groups are small, and are slow over a long one, so pieces are then more (H100).
constexpr uint64_t kSoftmaxLeftoverPieces = 4096;

// Groups of up to this average length go through tiles, and fill this many quarters of one (H100).
constexpr uint64_t kSoftmaxGroupsMaxAverage = 128, kSoftmaxGroupsQuarters = 3;

// ---- Rows and columns (H200) ----

// A tile has at most this size. A small matrix gets smaller tiles, to make at least kFoldMinTiles.
constexpr uint64_t kFoldMaxTileBytes = 32 << 10, kFoldMinTileBytes = 8 << 10, kFoldMinTiles = 256;

// Rows of at least this size are folded by blocks of half the usual threads, which meet sooner.
constexpr uint64_t kFoldLongRowBytes = 2048;

// The width of a band of columns.
constexpr uint64_t kFoldBandBytes = 512;

// Lines are cut into pieces to make about this many blocks, but into at most kFoldMaxPieces. With
// many bands of columns, shorter blocks leave less of the card idle at the end.
constexpr uint64_t kFoldRowBlocks = 16384, kFoldMaxPieces = 3168;
constexpr uint64_t fold_column_blocks(uint64_t row_bytes)
{
    return row_bytes >= 16 << 10 ? 6336 : 1584;
}

// From this width and size on, each column gets a thread, in about this many blocks (H100).
constexpr uint64_t kWideFoldMinCols = 4096, kWideFoldMinElements = 1 << 24, kWideFoldBlocks = 2112;

// A scan takes whole rows of up to twice this size, and otherwise bands of this size. They are half
// as wide if rows are aligned to memory sectors, and twice as wide if rows are long and are not.
constexpr uint64_t kScanBandBytes = 256;

// Threads write a scan's results straight to rows from this size on. For rows beyond the second
// size, a tile's 16-byte stores are faster, unless the results would need a tile of their own
// (H100).
constexpr uint64_t kScanDirectMinRowBytes = 128, kScanDirectMaxRowBytes = 64 << 10;

// ---- Histograms (H200) ----

// Up to this many bins, each of the blocks on an SM can have its own counts.
constexpr uint64_t kFewBins = 8192;

// More bins are counted in at most this many windows, if there are enough samples to repay adding
// every block's window to the output.
constexpr uint64_t kMaxBinWindows = 7, kWindowMinSamplesPerBin = 32;

// ---- Whole arrays ----

// Up to this many tiles, one block reduces an array faster than several do (H100, H200).
constexpr uint64_t kReduceMaxTilesAlone = 3;

// This many blocks of the reduce kernel run at once (H100). The grid is a multiple of kReduceWave,
// because a partly filled last wave is slower (H100, H200). Both set the order of additions, so
// they do not follow the card.
constexpr uint32_t kReduceResidentBlocks = 790;
constexpr uint64_t kReduceWave = uint64_t{2} * kReduceResidentBlocks;

// A longer scan gets large tiles, which hide the wait for a tile's prefix. A shorter one gets small
// tiles, which start sooner (H200).
constexpr uint64_t kScanLargeTileElements = 1 << 22;

// How far ahead a scan prefetches its input. Anything from 2 to 8 MiB does as well (H200).
constexpr uint32_t kScanPrefetchBytes = 4 << 20;

// The one block of `offsets` handles a split in the time that the whole card moves this many bytes.
constexpr uint64_t kSplitCost = 4096;

// Up to this many splits, that block ends sooner than the launches of a job in tiles (H100).
constexpr uint64_t kOneBlockMaxSplits = 8192;

// Up to this size, each thread clears only 16 bytes, which spreads the work over more SMs.
constexpr uint64_t kSmallClearBytes = 1 << 20;

// ---- Lookups ----

// One block pools this many ids in under a millisecond, so no more of them need pieces.
constexpr uint64_t kLookupMaxEntriesWithoutPieces = 1 << 16;
constexpr unsigned kLookupMinLogPiece = 12;

// Blocks add up the lengths for themselves if that costs no more than the launches of a scan do.
// Lengths that change meanwhile could give each block all the ids, so the blocks are limited too.
constexpr uint64_t kLookupMaxAddingCost = 16 << 20, kLookupMaxAddingBlocks = 1024;

// Bags are spread over at least this many blocks, as long as each warp gets one. A lookup that
// waits for the bus gains nothing from more than a few.
constexpr uint64_t kLookupMinBlocks = 512, kLookupMinHostBlocks = 8;

// ---- Grouping by key ----

// The trial index has room for this many keys, in 17 MiB. It is used for this many entries or more.
constexpr uint32_t kTrialKeys = 1 << 20, kTrialMinEntries = 4 * kTrialKeys;

// The trial ends when a key finds this many buckets full.
constexpr uint32_t kTrialProbes = 6;

// A tier repays its launches if the job has this many entries, and the capacity is this many times
// as large as the tier.
constexpr uint32_t kTieredMinEntries = 1 << 20, kMinTierRatio = 4;

// ---- Top k, routes and dot products ----

// A team is faster than a block if its lanes times its rounds come to at most this (H100).
constexpr unsigned kSelectTeamMaxSteps = 256;

// Levels of maxima are added until the top one fits a block. That block has its line's share of
// kSelectBusyThreads, which fill the card, or as many threads as k needs if that is more. A row is
// cheaper to read than a column, so its block may have kSelectRowThreadsPerChoice times those
// (H100).
constexpr uint64_t kSelectBusyThreads = 1 << 17, kSelectRowThreadsPerChoice = 2;

// A route of up to this many ids and places is one launch, of at most this many blocks (H100).
constexpr uint64_t kShortRouteMaxEntries = 1 << 16, kShortRouteMaxLength = 1 << 20;
constexpr uint64_t kShortRouteBlocks = 128;

// A long route reads its sorted ids up to this many times, so that the part of the inverse that it
// writes each time stays in the L2 cache (H100).
constexpr uint64_t kRouteMaxPasses = 8;

// The index is sorted if rows have at least this size, and each is named this often on average.
// That saves a sixth of the time for rows of 512 bytes that are named 14 times (H100).
constexpr uint64_t kDotSortMinRowBytes = 256, kDotSortMinReuse = 4;

// A thread waits for this many rounds of loads, unless that would leave the card short of blocks
// (H100).
constexpr uint64_t kDotUsualRounds = 16, kDotMinBlocks = 1024;

} // namespace tuning
} // namespace gr
