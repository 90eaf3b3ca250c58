foreach(name bins frames golden rings rules shapes socket spin utf8)
  add_executable(test-${name} test_${name}.c)
  target_link_libraries(test-${name} PRIVATE gr_wire gr::cmocka Threads::Threads m)
  gpureduce_test(unit-${name} COMMAND test-${name})
endforeach()

add_executable(test-scratch-queue test_scratch_queue.c)
target_link_libraries(test-scratch-queue PRIVATE gr_scratch_queue gr::cmocka)
gpureduce_test(unit-scratch-queue COMMAND test-scratch-queue)

if(GPUREDUCE_HAVE_CUDA)
  foreach(name chain_layout kernel_code mailbox slicer)
    add_executable(test-${name} test_${name}.c)
    target_link_libraries(test-${name} PRIVATE gr_cuda_backend gr::cmocka)
    gpureduce_test(unit-${name} COMMAND test-${name})
  endforeach()
  add_executable(test-mailbox_kernel test_mailbox_kernel.c)
  target_link_libraries(test-mailbox_kernel PRIVATE gr_cuda_backend gr_test_support gr_wire gr::cmocka)
  gpureduce_test(unit-mailbox_kernel COMMAND test-mailbox_kernel LABELS gpu)
endif()

# The CUDA back end on a fake GPU needs only the toolkit's headers.
find_path(GPUREDUCE_CUDA_HEADERS cuda_runtime_api.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CUDA_HOME ENV CUDA_PATH
  PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
if(GPUREDUCE_CUDA_HEADERS)
  # Older toolkits declare some of the faked calls otherwise.
  file(STRINGS "${GPUREDUCE_CUDA_HEADERS}/cuda_runtime_api.h" recent_headers
    REGEX "define +CUDART_VERSION +1[2-9][0-9][0-9][0-9]")
endif()
if(recent_headers)
  set(real backend.c chain_graphs.c device.c graph_templates.c kernel_code.c mailbox.c
    scratch_pool.c streams.c)
  list(TRANSFORM real PREPEND "${PROJECT_SOURCE_DIR}/server/backend/cuda/")
  add_library(gr_simulation OBJECT simulation.c fake_gpu.c ${real})
  target_include_directories(gr_simulation SYSTEM PRIVATE "${GPUREDUCE_CUDA_HEADERS}")
  target_compile_definitions(gr_simulation PRIVATE [[GR_CUDA_ARCHITECTURES="90"]])
  target_link_libraries(gr_simulation PUBLIC gr_server gr::cmocka)
  foreach(name fairness policy waves)
    add_executable(test-cuda-${name} test_cuda_${name}.c)
    target_link_libraries(test-cuda-${name} PRIVATE gr_simulation)
    gpureduce_test(unit-cuda-${name} COMMAND test-cuda-${name})
  endforeach()
endif()
