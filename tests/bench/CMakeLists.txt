add_subdirectory(cpu)
add_subdirectory(requests)
if(GPUREDUCE_HAVE_CUDA)
  add_subdirectory(kernels)
endif()

gpureduce_pytest(bench-harness test_harness.py)
