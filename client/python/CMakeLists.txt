# The extensions of the Python package. They keep to the limited API, so that one file serves every
# Python from 3.10 on. They lie beside libgpureduce, in a build and in the wheel alike.
if(GPUREDUCE_PYTHON STREQUAL "AUTO")
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module REQUIRED)
endif()
if(NOT Python_FOUND)
  message(STATUS "gpureduce: Python's headers were not found, so its package is not built")
  return()
endif()

add_library(gpureduce-python MODULE
  native/base.c native/builder.c native/connection.c native/dlpack.c native/fiber.c native/fork.c
  native/handle.c native/job.c native/lock.c native/methods.c native/module.c native/ndarray.c
  native/pending.c native/records.c native/request.c)
set_target_properties(gpureduce-python PROPERTIES OUTPUT_NAME _native)

# gpureduce.torch runs its jobs through this one.
add_library(gpureduce-launcher MODULE
  launcher/cpu.c launcher/cuda.c launcher/faults.c launcher/launch.c launcher/module.c
  launcher/tensor.c launcher/way.c native/base.c)
target_link_libraries(gpureduce-launcher PRIVATE gr_cpu_kernels ${CMAKE_DL_LIBS})
set_target_properties(gpureduce-launcher PROPERTIES OUTPUT_NAME _launcher)

foreach(extension gpureduce-python gpureduce-launcher)
  target_compile_definitions(${extension} PRIVATE Py_LIMITED_API=0x030A0000)
  target_link_libraries(${extension} PRIVATE gpureduce Python::Module Threads::Threads m)
  set_target_properties(${extension} PROPERTIES PREFIX "" SUFFIX .abi3.so INSTALL_RPATH "$ORIGIN")
endforeach()
