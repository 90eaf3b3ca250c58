# The folders are layers. Each includes only those after it: commands, args, io, formats, base.

# The readers and writers are a library, so that they can be tested and fuzzed without a daemon.
add_library(gr_cli_formats STATIC
  base/report.c base/unicode.c
  formats/comments_and_totals.c formats/element.c formats/fields.c formats/file_source.c
  formats/layout.c formats/margins.c formats/npy.c formats/number.c formats/pick.c
  formats/safetensors.c formats/sample.c formats/separator.c formats/tensor.c formats/text.c
  formats/writer.c)
target_link_libraries(gr_cli_formats PUBLIC gr_jobs m PRIVATE gr_safetensors)

add_executable(gpureduce-cli
  args/arguments.c args/commands.c args/help.c args/options.c args/suggest.c
  commands/bench.c commands/compute.c commands/extent.c commands/get.c commands/info.c
  commands/keys.c commands/lookup.c commands/ls.c commands/named.c commands/overflow.c
  commands/set.c commands/stats.c commands/usage.c
  io/atomic_file.c io/input.c io/interrupt.c io/local_array.c io/output.c io/private_daemon.c
  io/remote.c io/upload.c main.c)
set_target_properties(gpureduce-cli PROPERTIES OUTPUT_NAME gpureduce)
target_link_libraries(gpureduce-cli PRIVATE gr_cli_formats gr_wire gpureduce)
# The rows of its tables leave out the fields that they do not use.
target_compile_options(gpureduce-cli PRIVATE -Wno-missing-field-initializers)

install(FILES gpureduce.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES gpureduce.bash RENAME gpureduce
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
