# What to build, and the settings that every target shares.

include(CheckLanguage)
include(CMakeDependentOption)
include(GNUInstallDirs)
include("${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake")

# Inside another project the default is the client library alone.
if(NOT PROJECT_IS_TOP_LEVEL)
  set(cuda_default OFF)
elseif("$ENV{GPUREDUCE_CUDA}" STREQUAL "")
  set(cuda_default AUTO)
else()
  set(cuda_default "$ENV{GPUREDUCE_CUDA}")
endif()
set(GPUREDUCE_CUDA ${cuda_default} CACHE STRING "Build the CUDA kernels: AUTO, ON or OFF")
set(GPUREDUCE_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")
option(GPUREDUCE_PROGRAMS "Build the daemon and the command line, besides the libraries"
       ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(GPUREDUCE_TESTS "Build the tests and benchmarks" ON GPUREDUCE_PROGRAMS OFF)
if(PROJECT_IS_TOP_LEVEL AND NOT GPUREDUCE_SANITIZE)
  set(python_default AUTO)
else()
  set(python_default OFF)
endif()
set(GPUREDUCE_PYTHON ${python_default} CACHE STRING "Build Python's extension: AUTO, ON or OFF")
option(GPUREDUCE_FUZZ "Build the libFuzzer programs; needs clang" OFF)
set(GPUREDUCE_FUZZ_SECONDS 20 CACHE STRING "How long each fuzzer runs under CTest")
option(GPUREDUCE_WERROR "Treat warnings as errors" OFF)
option(GPUREDUCE_PACKAGE "Build for every supported GPU, rather than for this host's" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(GPUREDUCE_HAVE_CUDA OFF)
if(GPUREDUCE_CUDA)
  # The toolkit's installers do not put nvcc on PATH.
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    find_program(GPUREDUCE_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH
                 PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
    if(GPUREDUCE_NVCC)
      file(REAL_PATH "${GPUREDUCE_NVCC}" nvcc)
      set(ENV{CUDACXX} "${nvcc}")
    endif()
  endif()
  check_language(CUDA)
  # An older nvcc may not know the architectures, so this comes before the language is enabled.
  set(least_release 12.5)
  set(lack "no working nvcc of release ${least_release} or later was found")
  set(banner "")
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE banner)
  endif()
  if(banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL least_release)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
      gpureduce_default_architectures(CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_COMPILER}"
                                      "${GPUREDUCE_PACKAGE}")
    endif()
    enable_language(CXX CUDA)
    message(STATUS "gpureduce: building for the GPU architectures ${CMAKE_CUDA_ARCHITECTURES}")
    find_package(CUDAToolkit REQUIRED)
    set(GPUREDUCE_HAVE_CUDA ON)
  elseif(NOT GPUREDUCE_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "GPUREDUCE_CUDA is ${GPUREDUCE_CUDA}, but ${lack}")
  else()
    message(STATUS "gpureduce: ${lack}, so this build is CPU-only")
  endif()
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include_directories("${PROJECT_SOURCE_DIR}" proto/include client/include kernels/include)
add_compile_definitions(_GNU_SOURCE GR_VERSION="${PROJECT_VERSION}")
# Contraction is off so that a result does not depend on which instructions the CPU has.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wformat=2;-Wvla;-ffp-contract=off>"
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# A switch that leaves out an operation or a type must never build.
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Werror=switch>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Werror=switch>")
if(GPUREDUCE_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>"
                      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()
if(GPUREDUCE_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${GPUREDUCE_SANITIZE}>"
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fno-sanitize-recover=all;-fno-omit-frame-pointer;-g>")
  add_link_options("-fsanitize=${GPUREDUCE_SANITIZE}")
endif()
if(GPUREDUCE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
