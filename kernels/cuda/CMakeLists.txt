add_library(gr_cuda_kernels STATIC
  segment.cu segment_packed.cu segment_small.cu segment_wide.cu scan.cu atomics.cu scatter.cu reduce.cu bins.cu bins_sum.cu builder.cu claims.cu compose.cu deal.cu groups.cu histogram.cu mail.cu move.cu offsets.cu owned.cu
  program.cu scan_columns.cu sink.cu softmax.cu sort.cu)
target_compile_options(gr_cuda_kernels PRIVATE -Xfatbin=-compress-all)
target_link_libraries(gr_cuda_kernels PUBLIC gr_vocabulary CUDA::cudart_static)

add_library(gpureduce_cuda SHARED library.c)
target_link_libraries(gpureduce_cuda PRIVATE gr_cuda_kernels)
