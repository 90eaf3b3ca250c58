add_library(gr_cuda_backend_kernels STATIC
  completion.cu deferred_outputs.cu mailbox_kernel.cu mailbox_request.cu)
target_compile_options(gr_cuda_backend_kernels PRIVATE -Xfatbin=-compress-all)
target_link_libraries(gr_cuda_backend_kernels PUBLIC gr_cuda_kernels)

add_library(gr_cuda_backend STATIC
  backend.c chain_graphs.c chain_layout.c device.c graph_templates.c kernel_code.c mailbox.c
  memory.c scratch_pool.c slicer.c streams.c)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
set_source_files_properties(kernel_code.c PROPERTIES
  COMPILE_DEFINITIONS "GR_CUDA_ARCHITECTURES=\"${architectures}\"")
target_link_libraries(gr_cuda_backend PUBLIC gr_scratch_queue gr_cuda_backend_kernels Threads::Threads)
