# gpureduce_test(NAME COMMAND program-or-script [arguments] [LABELS ...] [ENVIRONMENT ...]
#                [TIMEOUT seconds])
#
# A test finds the programs in $GPUREDUCE_BIN, and exits with 77 when it cannot run. One that needs
# a GPU has the label "gpu".

enable_testing()

function(gpureduce_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 300)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT ${arg_TIMEOUT}
    LABELS "${arg_LABELS}"
    ENVIRONMENT "GPUREDUCE_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};${arg_ENVIRONMENT}")
endfunction()
