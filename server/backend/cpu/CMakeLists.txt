add_library(gr_cpu_backend STATIC
  backend.c scratch_pool.c thread_pool.c ../host_memory.c)
target_link_libraries(gr_cpu_backend PUBLIC gr_scratch_queue gr_cpu_kernels gr_wire Threads::Threads)
