add_library(gpureduce SHARED
  lib/api/blocks.c lib/api/buffers.c lib/api/client.c lib/api/jobs.c lib/api/names.c
  lib/api/pages.c lib/api/prepared.c lib/api/staging.c lib/api/stream.c lib/api/tickets.c
  lib/api/uncached_copy.c
  lib/link/calls.c lib/link/errors.c lib/link/events.c lib/link/fork.c lib/link/fork_lock.c
  lib/link/link.c lib/link/poller.c lib/link/session.c lib/link/writes.c)
target_link_libraries(gpureduce PRIVATE gr_wire Threads::Threads)

if(GPUREDUCE_PYTHON)
  add_subdirectory(python)
endif()
if(GPUREDUCE_PROGRAMS)
  add_subdirectory(cli)
  add_subdirectory(examples)
endif()
