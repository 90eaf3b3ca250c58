file(GLOB operations CONFIGURE_DEPENDS ops/*.c)
add_library(gr_cpu_kernels STATIC
  compile.c
  core/nans.c core/operators.c core/row_reader.c core/rows.c core/run.c core/simd.c
  core/simd_loops.c core/skip_nan.c
  group/bins.c group/groups.c group/keys.c group/merge_sort.c group/radix_sort.c group/search.c
  table/key_index.c table/new_keys.c table/quantised_rows.c table/table.c table/targets.c
  ${operations})
target_link_libraries(gr_cpu_kernels PUBLIC gr_jobs m)

# These let the compiler vectorise conditional expressions and `omp simd` loops. No result changes.
set(vector_options -fopenmp-simd -fno-trapping-math -fno-math-errno)
# Without this, Clang warns about every `omp simd` loop that a sanitizer stops it from vectorising.
list(APPEND vector_options $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
# A short loop's speed depends on its address. Without this, the time of a one-column scatter changed
# by 15% on an AMD EPYC when unrelated code moved.
list(APPEND vector_options -falign-loops=32)
target_compile_options(gr_cpu_kernels PRIVATE ${vector_options})

# The inner loops are built a second time for AVX2 with FMA, and chosen at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(gr_cpu_simd_avx2 OBJECT core/simd_loops.c)
  target_compile_options(gr_cpu_simd_avx2 PRIVATE ${vector_options} -mavx2 -mfma)
  target_compile_definitions(gr_cpu_simd_avx2 PRIVATE GR_SIMD_TABLE=gr_simd_avx2)
  target_sources(gr_cpu_kernels PRIVATE $<TARGET_OBJECTS:gr_cpu_simd_avx2>)
  target_compile_definitions(gr_cpu_kernels PRIVATE GR_HAVE_AVX2)
endif()
