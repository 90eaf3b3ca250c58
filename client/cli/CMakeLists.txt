# Files in and out stand apart from the commands, so that they are tested without a daemon.
add_library(gr_cli_formats STATIC
  formats/asides.c formats/draft.c formats/element.c formats/fields.c formats/layout.c formats/npy.c
  formats/number.c formats/pick.c formats/report.c formats/sample.c formats/source.c
  formats/text.c formats/unicode.c formats/writer.c)
target_link_libraries(gr_cli_formats PUBLIC gr_vocabulary m)

add_executable(gpureduce-cli
  arguments.c bench.c commands.c compute.c extent.c help.c info.c input.c main.c named.c
  options.c output.c private_daemon.c remote.c stats.c suggest.c usage.c)
set_target_properties(gpureduce-cli PROPERTIES OUTPUT_NAME gpureduce)
target_link_libraries(gpureduce-cli PRIVATE gr_cli_formats gr_frames gpureduce)
# The rows of its tables leave out the fields that they do not use.
target_compile_options(gpureduce-cli PRIVATE -Wno-missing-field-initializers)

install(FILES gpureduce.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES gpureduce.bash RENAME gpureduce
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
