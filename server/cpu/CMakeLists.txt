add_library(gr_cpu_backend STATIC backend.c crew.c scratch.c ../host.c)
target_link_libraries(gr_cpu_backend PUBLIC gr_cpu_kernels gr_frames Threads::Threads)
