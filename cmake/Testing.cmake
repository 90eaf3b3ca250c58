# How tests are declared.
#
# A test finds the programs in $GPUREDUCE_BIN, and exits with 77 when it cannot run. One that needs
# a GPU has the label "gpu". `./dev bundle` rewrites source and build paths in a test's command and
# environment, so those are the places to name a file.

enable_testing()
set(GPUREDUCE_TEST_TIMEOUT 300)

# Python cannot load a sanitised library, so it gets a plain one. The daemon stays sanitised.
set(GPUREDUCE_PYTHON_LIBRARY_DIR "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
if(GPUREDUCE_SANITIZE AND GPUREDUCE_TESTS)
  include(ExternalProject)
  ExternalProject_Add(plain-library SOURCE_DIR "${PROJECT_SOURCE_DIR}"
    BINARY_DIR "${PROJECT_BINARY_DIR}/plain" BUILD_ALWAYS ON INSTALL_COMMAND ""
    CMAKE_ARGS -DGPUREDUCE_CUDA=OFF -DGPUREDUCE_PROGRAMS=OFF)
  set(GPUREDUCE_PYTHON_LIBRARY_DIR "${PROJECT_BINARY_DIR}/plain/lib")
endif()

# gpureduce_test(NAME COMMAND program-or-script [arguments] [LABELS ...] [ENVIRONMENT ...]
#                [TIMEOUT seconds])
function(gpureduce_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT ${GPUREDUCE_TEST_TIMEOUT})
  endif()
  if(GPUREDUCE_SANITIZE)
    math(EXPR arg_TIMEOUT "3 * ${arg_TIMEOUT}")
  endif()
  set(environment
    "GPUREDUCE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
    "GPUREDUCE_LIBRARY_DIR=${GPUREDUCE_PYTHON_LIBRARY_DIR}"
    "GPUREDUCE_SANITIZE=${GPUREDUCE_SANITIZE}"
    ${arg_ENVIRONMENT})
  set(python_path client/python tests/support)
  list(TRANSFORM python_path PREPEND "PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/")
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT}
    LABELS "${arg_LABELS}" ENVIRONMENT "${environment}" ENVIRONMENT_MODIFICATION "${python_path}")
endfunction()

# gpureduce_script_test(NAME script.py [WITH_DAEMON] [ARGUMENTS ...] [as gpureduce_test])
#
# Runs a script of the current folder with the python3 on PATH. WITH_DAEMON gives it a private
# daemon at $GPUREDUCE_SOCKET.
function(gpureduce_script_test name script)
  cmake_parse_arguments(PARSE_ARGV 2 arg "WITH_DAEMON" "TIMEOUT" "ARGUMENTS;LABELS;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT ${GPUREDUCE_TEST_TIMEOUT})
  endif()
  get_filename_component(script "${script}" ABSOLUTE)
  if(arg_WITH_DAEMON)
    set(wrapper with-daemon --)
  else()
    set(wrapper "")
  endif()
  gpureduce_test(${name} COMMAND ${wrapper} python3 "${script}" ${arg_ARGUMENTS}
    LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT} TIMEOUT ${arg_TIMEOUT})
endfunction()

# gpureduce_pytest(NAME test_file.py [as gpureduce_script_test])
#
# Runs a file of the current folder under pytest. It counts as skipped if all its tests were.
function(gpureduce_pytest name file)
  get_filename_component(file "${file}" ABSOLUTE)
  gpureduce_script_test(${name} "${PROJECT_SOURCE_DIR}/cmake/run_pytest.py"
    ARGUMENTS "${file}" ${ARGN})
endfunction()

# gpureduce_fuzzer(NAME SOURCES ... LIBRARIES ... [SEEDS folder] [ARGUMENTS ...])
#
# With GPUREDUCE_FUZZ, a libFuzzer program and a short run of it, labelled "fuzz". Without, only
# its objects, so that it keeps compiling and is linted.
add_custom_target(gr_fuzzers)
function(gpureduce_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SEEDS" "SOURCES;LIBRARIES;ARGUMENTS")
  if(NOT GPUREDUCE_FUZZ)
    add_library(${name} OBJECT ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
    return()
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} -fsanitize=fuzzer)
  add_dependencies(gr_fuzzers ${name})
  set(corpus "${CMAKE_CURRENT_BINARY_DIR}/${name}-corpus")
  file(MAKE_DIRECTORY "${corpus}")
  if(arg_SEEDS)
    get_filename_component(arg_SEEDS "${arg_SEEDS}" ABSOLUTE)
  endif()
  math(EXPR timeout "${GPUREDUCE_FUZZ_SECONDS} + 120")
  gpureduce_test(${name} LABELS fuzz TIMEOUT ${timeout} COMMAND ${name} -seed=1
    -max_total_time=${GPUREDUCE_FUZZ_SECONDS} ${arg_ARGUMENTS} "${corpus}" ${arg_SEEDS})
endfunction()
