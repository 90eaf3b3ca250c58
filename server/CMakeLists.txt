add_subdirectory(cpu)
if(GPUREDUCE_HAVE_CUDA)
  add_subdirectory(cuda)
endif()
