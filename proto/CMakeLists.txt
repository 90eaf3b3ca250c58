# Jobs are a library apart from the wire format, so that the kernels need no msgpack.
add_library(gr_jobs STATIC
  base/error.c base/utf8.c
  job/check.c job/list_rules.c job/selection_rules.c job/table_rules.c job/dtypes.c job/histogram_edges.c job/job.c job/operands.c job/operations.c
  job/parameters.c job/shapes.c job/words.c)

# msgpack-c's packer and parser are templates, so only its headers are needed.
add_library(gr_wire STATIC
  transport/memfd.c transport/ring.c transport/socket.c transport/spin.c
  wire/decode.c wire/encode.c wire/features.c wire/repeat_cache.c wire/schema.c wire/tokens.c)
target_include_directories(gr_wire SYSTEM PRIVATE
  "$<TARGET_PROPERTY:gr::msgpack,INTERFACE_INCLUDE_DIRECTORIES>")
target_link_libraries(gr_wire PUBLIC gr_jobs)

if(GPUREDUCE_PROGRAMS)
  add_library(gr_safetensors STATIC file/safetensors.c)
  target_link_libraries(gr_safetensors PUBLIC gr_jobs gr::jansson)
endif()
