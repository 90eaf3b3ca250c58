# The processes that harness/workers.py starts: clients of the daemon, and their CUDA peers.
add_library(gr_bench_worker STATIC problem.c worker.c)
# Clang warns that it cannot vectorise the scan, so published figures come from GCC.
target_compile_options(gr_bench_worker PRIVATE -fopenmp-simd $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT GPUREDUCE_SANITIZE)
  target_compile_definitions(gr_bench_worker PRIVATE GR_BENCH_CLONES)
endif()

add_executable(bench-client client.c)
target_link_libraries(bench-client PRIVATE gr_bench_worker gpureduce)
add_executable(bench-tables tables_client.c connection.c)
target_link_libraries(bench-tables PRIVATE gr_bench_worker gpureduce)
add_executable(bench-keyed keyed_client.c connection.c)
target_link_libraries(bench-keyed PRIVATE gr_bench_worker gpureduce)

if(GPUREDUCE_HAVE_CUDA)
  add_executable(bench-cuda-peer cuda_peer.cu)
  target_link_libraries(bench-cuda-peer PRIVATE gr_bench_worker)
endif()
