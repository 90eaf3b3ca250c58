add_executable(test-cli-formats test_formats.c)
target_link_libraries(test-cli-formats PRIVATE gr_cli_formats gr::cmocka)
gpureduce_test(cli-formats COMMAND test-cli-formats)

foreach(reader npy safetensors text)
  gpureduce_fuzzer(fuzz-cli-${reader} SOURCES fuzz_${reader}.c fuzz.c LIBRARIES gr_cli_formats
                   SEEDS seeds/${reader})
  add_executable(replay-cli-${reader} replay.c fuzz_${reader}.c fuzz.c)
  target_link_libraries(replay-cli-${reader} PRIVATE gr_cli_formats)
  gpureduce_test(cli-replay-${reader}
                 COMMAND replay-cli-${reader} "${CMAKE_CURRENT_SOURCE_DIR}/seeds/${reader}")
endforeach()

foreach(topic compute daemon docs encodings groupby missing named npy options output reset
              safetensors selection tables text usage)
  gpureduce_pytest(cli-${topic} test_${topic}.py)
endforeach()
