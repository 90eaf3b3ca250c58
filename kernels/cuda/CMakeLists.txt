# The files that take longest to compile stand first, so that a parallel build ends sooner.
add_library(gr_cuda_kernels STATIC
  segment/packed.cu segment/segment.cu segment/wide.cu scatter/atomics.cu
  compile.cu
  core/builder.cu core/card.cu core/device_copy.cu core/flat_scan.cu core/program.cu
  group/gather_reorder.cu group/offsets_check.cu group/partition.cu group/plan.cu
  group/radix_sort.cu
  segment/layout.cu segment/output.cu segment/small.cu
  scatter/block_owned.cu scatter/choose.cu scatter/first_writers.cu scatter/partitioned.cu
  scatter/partitioned_sum.cu scatter/scatter.cu
  ops/copy.cu ops/gather.cu ops/grouped.cu ops/histogram.cu ops/offsets.cu ops/reduce.cu
  ops/scan.cu ops/scan_columns.cu ops/softmax.cu)
target_compile_options(gr_cuda_kernels PRIVATE -Xfatbin=-compress-all)
target_link_libraries(gr_cuda_kernels PUBLIC gr_jobs CUDA::cudart_static)

add_library(gpureduce_cuda SHARED library.c)
target_link_libraries(gpureduce_cuda PRIVATE gr_cuda_kernels)
