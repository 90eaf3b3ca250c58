file(GLOB operations CONFIGURE_DEPENDS ops/*.cu)
# The files that take longest to compile stand first, so that a parallel build ends sooner.
add_library(gr_cuda_kernels STATIC
  segment/packed.cu segment/tiled.cu scatter/bucket_fold.cu segment/short_groups.cu
  segment/segment.cu segment/wide.cu scatter/atomics.cu
  compile.cu
  core/builder.cu core/card.cu core/device_copy.cu core/flat_scan.cu core/program.cu
  core/staging.cu
  group/compact.cu group/gather.cu group/gather_reorder.cu group/merge_path.cu group/offsets_check.cu
  group/partition.cu group/plan.cu group/radix_sort.cu
  segment/bags.cu segment/carries.cu segment/columnwise.cu segment/layout.cu segment/output.cu
  segment/small.cu segment/tally.cu
  scatter/block_owned.cu scatter/bucket_pass.cu scatter/buckets.cu scatter/choose.cu
  scatter/elementwise.cu scatter/evenness.cu scatter/padded.cu scatter/pass_lists.cu
  scatter/few_entries.cu scatter/first_writers.cu scatter/partitioned.cu scatter/partitioned_move.cu
  scatter/partitioned_sum.cu scatter/partitioned_teams.cu scatter/scatter.cu
  keys/aggregates.cu keys/distinct.cu keys/key_sort.cu
  table/encode.cu table/kept_rows.cu table/lookup.cu table/move_rows.cu table/write.cu
  ${operations})
target_compile_options(gr_cuda_kernels PRIVATE -Xfatbin=-compress-all)
target_link_libraries(gr_cuda_kernels PUBLIC gr_jobs CUDA::cudart_static)

add_library(gpureduce_cuda SHARED library.c)
target_link_libraries(gpureduce_cuda PRIVATE gr_cuda_kernels)
