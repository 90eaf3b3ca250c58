# The vocabulary stands apart from the frames, so that kernels need no msgpack.
add_library(gr_vocabulary STATIC error.c job.c vocabulary.c)
