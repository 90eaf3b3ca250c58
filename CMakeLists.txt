cmake_minimum_required(VERSION 3.22)
project(gpureduce VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Scatter, reduce and scan on one GPU for many local processes")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Options)
include(Dependencies)
include(Testing)

add_subdirectory(proto)
add_subdirectory(kernels)
if(GPUREDUCE_PROGRAMS)
  add_subdirectory(server)
  add_subdirectory(systemd)
endif()
add_subdirectory(client)
if(GPUREDUCE_TESTS)
  add_subdirectory(tests)
endif()
