add_library(gr_faults STATIC usage.c checkers.c inject.c live_table.c workload.c)
target_link_libraries(gr_faults PUBLIC gr_test_support)

# Links the objects of TARGETS into `program` with their calls routed to the WRAPs in WRAPPERS.
# They are joined apart from the rest, so that no static outside library is caught as well.
function(link_wrapped program)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "TARGETS;WRAPPERS")
  foreach(wrapper IN LISTS arg_WRAPPERS)
    file(READ ${wrapper} text)
    string(REGEX MATCHALL "\nWRAP[A-Z_]*\\([^,]+, [a-z0-9_]+" found "${text}")
    list(TRANSFORM found REPLACE ".*, " "--wrap=")
    list(APPEND flags ${found})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${wrapper})
  endforeach()
  list(TRANSFORM arg_TARGETS REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_custom_command(OUTPUT ${program}.o DEPENDS ${arg_TARGETS} ${objects} COMMAND_EXPAND_LISTS
    COMMAND ${CMAKE_LINKER} -r ${flags} -o ${program}.o ${objects} VERBATIM)
  target_sources(${program} PRIVATE ${program}.o ${arg_WRAPPERS})
endfunction()

# The daemon as it ships, but for calls that can be made to fail.
add_executable(gpureduced-faulty inject.c)
link_wrapped(gpureduced-faulty TARGETS gpureduced gr_server gr_cpu_backend gr_wire
             WRAPPERS wrap_system.c wrap_daemon.c)
target_link_libraries(gpureduced-faulty PRIVATE gr_daemon)
if(GPUREDUCE_HAVE_CUDA)
  target_sources(gpureduced-faulty PRIVATE device_faults.cu)
endif()

add_executable(test-nth-call test_nth_call.c)
link_wrapped(test-nth-call TARGETS gpureduce gr_wire WRAPPERS wrap_system.c)
add_executable(test-soak test_soak.c misbehaviour.c)
add_executable(test-recovery test_recovery.c)
add_executable(test-out-of-memory test_out_of_memory.c)
add_executable(test-scratch-limit test_scratch_limit.c)
add_executable(test-unprivileged test_unprivileged.c)
foreach(name nth-call soak recovery out-of-memory scratch-limit unprivileged)
  target_link_libraries(test-${name} PRIVATE gr_faults gr_wire Threads::Threads)
  add_dependencies(test-${name} gpureduced-faulty)
endforeach()

foreach(where start replace inherit daemon client)
  gpureduce_test(faults-nth-call-${where} COMMAND test-nth-call ${where} TIMEOUT 900)
endforeach()

function(fault_test backend name)
  set(labels "")
  if(backend STREQUAL cuda)
    set(labels gpu)
  endif()
  gpureduce_test(faults-${backend}-${name} COMMAND ${ARGN} LABELS ${labels}
                 ENVIRONMENT GPUREDUCE_TEST_BACKEND=${backend})
  # On a GPU these fill it, hold it up or measure its memory.
  if(labels)
    set_tests_properties(faults-${backend}-${name} PROPERTIES RUN_SERIAL ON)
  endif()
endfunction()

foreach(backend cpu cuda)
  fault_test(${backend} kill test-recovery kill)
  fault_test(${backend} device-fault test-recovery fault)
  fault_test(${backend} out-of-memory test-out-of-memory)
  fault_test(${backend} scratch-limit test-scratch-limit)
  fault_test(${backend} unprivileged test-unprivileged)
endforeach()
fault_test(cuda hang test-recovery hang)
fault_test(cpu soak test-soak)
fault_test(cuda soak test-soak 64 1000 64 10)
