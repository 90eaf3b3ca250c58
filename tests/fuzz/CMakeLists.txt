# Each target is a libFuzzer program in a fuzzing build, and in every build a test that replays
# seeded inputs. Leaving out unused shared libraries lets a fuzzer run on a bare host.
function(protocol_fuzzer name replays)
  set(sources fuzz_${name}.c requests.c ${ARGN})
  set(libraries -Wl,--as-needed gr_server gr_conformance)
  if(GPUREDUCE_FUZZ)
    gpureduce_fuzzer(fuzz-${name} SOURCES ${sources} mutator.c LIBRARIES ${libraries}
                     ARGUMENTS -max_len=16384 -timeout=60)
  endif()
  add_executable(replay-${name} ${sources} replay.c)
  target_link_libraries(replay-${name} PRIVATE ${libraries})
  gpureduce_test(replay-${name} COMMAND replay-${name} ${replays})
endfunction()

protocol_fuzzer(frames 50000)
protocol_fuzzer(rings 3000)
protocol_fuzzer(connection 1000 stepper.c)
protocol_fuzzer(snapshot 1500)

# So that every build compiles and lints it.
add_library(gr_fuzz_mutator OBJECT mutator.c)
