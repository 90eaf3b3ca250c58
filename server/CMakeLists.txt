add_subdirectory(backend)

# All of the daemon but main() and the CUDA back end, so that tests and fuzzers can drive it in
# process.
add_library(gr_server STATIC
  server.c
  process/config.c process/limits.c process/listener.c process/select_backend.c
  rpc/connection.c rpc/create.c rpc/dispatch.c rpc/methods.c rpc/peer.c rpc/pending.c
  rpc/service.c rpc/snapshots.c rpc/stats.c
  persist/folder.c persist/load.c persist/persistence.c persist/recovery.c persist/registry.c
  persist/request.c persist/save.c persist/snapshot.c persist/worker.c
  schedule/bind.c schedule/engine.c schedule/graph_cache.c schedule/growth.c
  schedule/internal_task.c schedule/journal.c schedule/prepared.c schedule/scheduler.c
  store/arenas.c store/buffer.c store/catalogue.c store/closer.c store/fd_store.c store/handles.c
  store/names.c store/quota.c store/region.c store/reply_slots.c store/store.c store/tables.c
  store/work_queue.c
  base/distribution.c base/log.c base/loop.c)
target_link_libraries(gr_server PUBLIC gr_wire gr_safetensors gr_cpu_backend gr::uv gr::systemd gr::xxhash
                                      
                                       Threads::Threads ${CMAKE_DL_LIBS})

# What main() needs. The CUDA kernels take megabytes, so only this brings them in.
add_library(gr_daemon INTERFACE)
target_link_libraries(gr_daemon INTERFACE gr_server)
if(TARGET gr_cuda_backend)
  target_compile_definitions(gr_daemon INTERFACE GR_HAVE_CUDA)
  target_link_libraries(gr_daemon INTERFACE gr_cuda_backend)
endif()

add_executable(gpureduced main.c)
target_link_libraries(gpureduced PRIVATE gr_daemon)
