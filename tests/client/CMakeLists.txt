add_library(gr_client_fixture STATIC fixture.c)
target_link_libraries(gr_client_fixture PUBLIC gr_test_support gr_wire gr::cmocka Threads::Threads)

foreach(name calls memory recovery peer staging tables)
  add_executable(test-client-${name} test_${name}.c)
  target_link_libraries(test-client-${name} PRIVATE gr_client_fixture)
  gpureduce_test(client-${name} COMMAND test-client-${name})
endforeach()
target_sources(test-client-staging PRIVATE "${PROJECT_SOURCE_DIR}/client/lib/api/uncached_copy.c")
gpureduce_test(client-staging-cuda COMMAND test-client-staging LABELS gpu
               ENVIRONMENT GPUREDUCE_TEST_BACKEND=cuda)

gpureduce_test(client-protocol COMMAND with-daemon -- python3
  "${CMAKE_CURRENT_SOURCE_DIR}/follow_protocol.py" "${PROJECT_SOURCE_DIR}/docs/protocol.md")

# This compiles its example with mpicc, which cannot link a sanitised library.
if(NOT GPUREDUCE_SANITIZE)
  gpureduce_pytest(example-mpi test_mpi.py)
endif()

# Builds the program of docs/c-api.md that opens with /* NAME.c */, and tests that it prints the
# block after it. Further arguments go before it on the test's command line.
set(manual_file "${PROJECT_SOURCE_DIR}/docs/c-api.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manual_file}")
file(READ "${manual_file}" manual)
function(manual_program name)
  if(NOT manual MATCHES "```c\n(/\\* ${name}\\.c \\*/[^`]*)```\n\n```text\n([^`]*)```")
    message(FATAL_ERROR "docs/c-api.md has no program ${name}.c with its output")
  endif()
  set(output "${CMAKE_MATCH_2}")
  file(CONFIGURE OUTPUT ${name}.c CONTENT "${CMAKE_MATCH_1}" @ONLY)
  add_executable(manual-${name} "${CMAKE_CURRENT_BINARY_DIR}/${name}.c")
  string(STRIP "${output}" output)
  gpureduce_test(manual-${name} COMMAND sh -c [[got=$("$@") && echo "$got" && test "$got" = "$0"]]
    "${output}" ${ARGN} $<TARGET_FILE:manual-${name}>)
endfunction()

foreach(name first events tables groupby)
  manual_program(${name} $<TARGET_FILE:with-daemon> --)
  target_link_libraries(manual-${name} PRIVATE gpureduce)
endforeach()

if(GPUREDUCE_HAVE_CUDA)
  manual_program(in_process)
  target_sources(manual-in_process PRIVATE require_gpu.c)
  target_link_libraries(manual-in_process PRIVATE gpureduce_cuda CUDA::cudart_static gr_test_support)
  set_tests_properties(manual-in_process PROPERTIES LABELS gpu)
endif()
