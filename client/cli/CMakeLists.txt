# The folders are layers. Each includes only those after it: commands, args, io, formats, base.

# The readers and writers are a library, so that they can be tested and fuzzed without a daemon.
add_library(gr_cli_formats STATIC
  base/report.c base/unicode.c base/vector.c
  formats/cell.c formats/columns.c formats/comments_and_totals.c formats/decimal_mark.c
  formats/dictionary.c formats/element.c formats/fields.c formats/file_source.c formats/key_column.c
  formats/key_rules.c formats/layout.c formats/margins.c formats/missing_cells.c formats/npy.c
  formats/number.c formats/pick.c formats/safetensors.c formats/sample.c formats/separator.c
  formats/table_writer.c formats/tensor.c formats/text.c formats/value_column.c formats/walk.c
  formats/writer.c)
target_link_libraries(gr_cli_formats PUBLIC gr_jobs m PRIVATE gr_safetensors gr::xxhash gr::zlib)

add_executable(gpureduce-cli
  args/aggregates.c args/arguments.c args/commands.c args/help.c args/options.c args/suggest.c
  commands/bench.c commands/bins.c commands/compute.c commands/extent.c commands/gaps.c
  commands/get.c commands/groupby.c commands/grouped_table.c commands/grouping.c commands/info.c
  commands/keys.c commands/lookup.c commands/ls.c commands/named.c commands/overflow.c
  commands/set.c commands/stats.c commands/types.c commands/usage.c
  io/atomic_file.c io/input.c io/interrupt.c io/local_array.c io/output.c io/private_daemon.c
  io/remote.c io/table_input.c io/upload.c main.c)
set_target_properties(gpureduce-cli PROPERTIES OUTPUT_NAME gpureduce)
target_link_libraries(gpureduce-cli PRIVATE gr_cli_formats gr_wire gpureduce)
# The rows of its tables leave out the fields that they do not use.
target_compile_options(gpureduce-cli PRIVATE -Wno-missing-field-initializers)

install(FILES gpureduce.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES gpureduce.bash RENAME gpureduce
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
