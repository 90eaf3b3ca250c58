add_subdirectory(cpu)
if(GPUREDUCE_HAVE_CUDA)
  add_subdirectory(cuda)
endif()

# All of the daemon but main(), so that tests and fuzzers can drive it in process.
add_library(gr_server STATIC buffer.c calls.c chain.c chores.c config.c connection.c handles.c
  listener.c log.c methods.c names.c prepared.c quota.c scheduler.c server.c slots.c stats.c)
target_link_libraries(gr_server PUBLIC gr_frames gr_cpu_backend gr::uv gr::systemd
                                       Threads::Threads ${CMAKE_DL_LIBS})
if(TARGET gr_cuda_backend)
  target_compile_definitions(gr_server PUBLIC GR_HAVE_CUDA)
  target_link_libraries(gr_server PUBLIC gr_cuda_backend)
endif()

add_executable(gpureduced main.c)
target_link_libraries(gpureduced PRIVATE gr_server)
