# The vocabulary stands apart from the frames, so that kernels need no msgpack.
add_library(gr_vocabulary STATIC error.c job.c utf8.c vocabulary.c)

# msgpack-c's packer and parser are templates, so only its headers are needed.
add_library(gr_frames STATIC decode.c encode.c memfd.c memo.c ring.c schema.c socket.c spin.c tokens.c)
target_include_directories(gr_frames SYSTEM PRIVATE
  "$<TARGET_PROPERTY:gr::msgpack,INTERFACE_INCLUDE_DIRECTORIES>")
target_link_libraries(gr_frames PUBLIC gr_vocabulary)
