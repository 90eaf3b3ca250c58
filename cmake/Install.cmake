# What `cmake --install`, the wheel and the Debian package hold. The units and the man pages have
# their rules in their own folders.

if(SKBUILD)
  # A wheel cannot hold links, so each library goes in under the name that is loaded.
  foreach(library IN LISTS GPUREDUCE_LIBRARIES)
    install(PROGRAMS "$<TARGET_FILE:${library}>" DESTINATION gpureduce/lib
            RENAME lib${library}.so.${GPUREDUCE_SO_VERSION})
  endforeach()
  install(TARGETS gpureduce-python gpureduce-launcher LIBRARY DESTINATION gpureduce/lib)
  set_target_properties(gpureduced gpureduce-cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS gpureduced gpureduce-cli RUNTIME DESTINATION gpureduce/bin)
  install(FILES client/python/_gpureduce_programs.py DESTINATION .)
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/gpureduce")

install(DIRECTORY proto/include/ client/include/ TYPE INCLUDE)
if(GPUREDUCE_HAVE_CUDA)
  install(DIRECTORY kernels/include/ TYPE INCLUDE)
endif()
foreach(library IN LISTS GPUREDUCE_LIBRARIES)
  install(TARGETS ${library} ${library}_static EXPORT ${library}-targets
          INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT ${library}-targets NAMESPACE gpureduce:: DESTINATION "${package_folder}")
  install(FILES "${PROJECT_BINARY_DIR}/${library}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endforeach()

# With this, the Python package's sources can use the installed library.
if(TARGET gpureduce-python)
  set_target_properties(gpureduce-python gpureduce-launcher PROPERTIES INSTALL_RPATH "$ORIGIN/..")
  install(TARGETS gpureduce-python gpureduce-launcher
          LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/gpureduce")
endif()

configure_package_config_file(cmake/gpureduceConfig.cmake.in gpureduceConfig.cmake
                              INSTALL_DESTINATION "${package_folder}" NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(gpureduceConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/gpureduceConfig.cmake"
              "${PROJECT_BINARY_DIR}/gpureduceConfigVersion.cmake" DESTINATION "${package_folder}")

if(NOT GPUREDUCE_PROGRAMS)
  return()
endif()

install(TARGETS gpureduced gpureduce-cli)
install(DIRECTORY docs/ TYPE DOC)
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_target_properties(gpureduced gpureduce-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}")
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The gpureduce project")
  set(CPACK_PACKAGE_DESCRIPTION
      "The gpureduced daemon and its systemd units, the gpureduce command, and the C libraries.")
  # The units name the daemon's path, so the package keeps the prefix that they were made for.
  set(CPACK_PACKAGING_INSTALL_PREFIX "${CMAKE_INSTALL_PREFIX}")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA postinst prerm postrm triggers)
  list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND "${PROJECT_SOURCE_DIR}/cmake/debian/")
  include(CPack)
endif()
