add_library(gr_scratch_queue STATIC scratch_queue.c)
target_link_libraries(gr_scratch_queue PUBLIC gr_jobs)

add_subdirectory(cpu)
if(GPUREDUCE_HAVE_CUDA)
  add_subdirectory(cuda)
endif()
