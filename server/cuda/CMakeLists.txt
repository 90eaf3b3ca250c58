add_library(gr_cuda_backend STATIC backend.c captures.c device.c lanes.c memory.c pool.c post.c
  slicer.c stencils.c)
target_link_libraries(gr_cuda_backend PUBLIC gr_cuda_kernels Threads::Threads)
