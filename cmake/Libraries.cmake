# Makes the two libraries fit to publish: versions, exports, static twins and pkg-config files.

# Raised when the ABI breaks. client/python/gpureduce/_library.py loads this number.
set(GPUREDUCE_SO_VERSION 0)
set(GPUREDUCE_LIBRARIES "")

# An archive would expose every internal name, so its objects are first linked into one in which
# only gpureduce_* stays global.
function(gpureduce_static_twin target link_flags)
  set(object "${PROJECT_BINARY_DIR}/${target}_whole.o")
  set(archives "")
  foreach(part IN LISTS ARGN)
    list(APPEND archives "$<TARGET_FILE:${part}>")
  endforeach()
  add_custom_command(OUTPUT "${object}"
    COMMAND "${CMAKE_LINKER}" -r ${link_flags} -o "${object}"
            "$<TARGET_OBJECTS:${target}>" ${archives}
    COMMAND "${CMAKE_OBJCOPY}" --wildcard "--keep-global-symbol=gpureduce_*" "${object}"
    DEPENDS ${target} ${ARGN} COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target}_static STATIC "${object}")
  set_target_properties(${target}_static PROPERTIES LINKER_LANGUAGE C OUTPUT_NAME ${target}
    ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
endfunction()

# gpureduce_publish(TARGET NAME exported-name INCLUDE folder DESCRIPTION text
#                   PARTS internal-archives... NEEDS libraries... NEEDS_FLAGS pkg-config-flags
#                   [MERGE_FLAGS linker-flags...])
function(gpureduce_publish target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;INCLUDE;DESCRIPTION;NEEDS_FLAGS"
                        "PARTS;NEEDS;MERGE_FLAGS")
  set(map "${PROJECT_SOURCE_DIR}/cmake/${target}.map")
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${arg_NAME} LINK_DEPENDS "${map}"
    VERSION ${PROJECT_VERSION} SOVERSION ${GPUREDUCE_SO_VERSION})
  target_link_options(${target} PRIVATE "LINKER:--version-script=${map}")

  gpureduce_static_twin(${target} "${arg_MERGE_FLAGS}" ${arg_PARTS})
  set_target_properties(${target}_static PROPERTIES EXPORT_NAME ${arg_NAME}_static)
  target_link_libraries(${target}_static INTERFACE ${arg_NEEDS})

  foreach(suffix "" _static)
    add_library(gpureduce::${arg_NAME}${suffix} ALIAS ${target}${suffix})
    target_include_directories(${target}${suffix} INTERFACE
      "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/proto/include>"
      "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${arg_INCLUDE}>")
  endforeach()

  # Paths count from the file's own folder, so that an installed tree can be moved.
  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH to_headers "${folder}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file("${PROJECT_SOURCE_DIR}/cmake/library.pc.in" ${target}.pc @ONLY)
  set(GPUREDUCE_LIBRARIES ${GPUREDUCE_LIBRARIES} ${target} PARENT_SCOPE)
endfunction()

gpureduce_publish(gpureduce NAME client INCLUDE client/include
  DESCRIPTION "Scatter, reduce and scan through the gpureduce daemon"
  PARTS gr_wire gr_jobs NEEDS Threads::Threads m NEEDS_FLAGS "-pthread -lm")
if(GPUREDUCE_HAVE_CUDA)
  # Without its section groups, a template of ours is never discarded for the user's own copy.
  gpureduce_publish(gpureduce_cuda NAME cuda INCLUDE kernels/include
    MERGE_FLAGS --force-group-allocation
    DESCRIPTION "gpureduce's CUDA kernels, in process"
    PARTS gr_cuda_kernels gr_jobs NEEDS CUDA::cudart_static stdc++ m
    NEEDS_FLAGS "-L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -lstdc++ -pthread -ldl -lrt -lm")
endif()
