add_library(bench_cpu MODULE binding.c)
target_link_libraries(bench_cpu PRIVATE gr_cpu_driver)
