# The plain units and the per-GPU templates are made from the same files, so they cannot drift.
set(AT "@")
foreach(unit socket service)
  configure_file(gpureduce.${unit}.in system/gpureduce.${unit} @ONLY)
endforeach()

set(instance "@%i")
set(suffix "-%i")
set(for_gpu " (GPU %i)")
set(device_flag " --device %i")
set(instance_settings "\nEnvironmentFile=-/etc/gpureduce/gpureduced-%i.env")
foreach(unit socket service)
  configure_file(gpureduce.${unit}.in system/gpureduce@.${unit} @ONLY)
endforeach()

configure_file(user/gpureduce.service.in user/gpureduce.service @ONLY)
configure_file(user/gpureduce.socket user/gpureduce.socket COPYONLY)

# systemd looks in lib/, whatever the host calls its folder of libraries.
install(DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/system" "${CMAKE_CURRENT_BINARY_DIR}/user"
        DESTINATION lib/systemd)
install(FILES gpureduce.sysusers DESTINATION lib/sysusers.d RENAME gpureduce.conf)
install(FILES gpureduced.8 DESTINATION "${CMAKE_INSTALL_MANDIR}/man8")
