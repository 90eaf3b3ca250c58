add_library(gpureduce SHARED
  buffers.c calls.c client.c errors.c events.c fork.c jobs.c link.c names.c pages.c prepared.c
  session.c tickets.c)
target_link_libraries(gpureduce PRIVATE gr_frames Threads::Threads)

if(GPUREDUCE_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(examples)
endif()
