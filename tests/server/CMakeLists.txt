foreach(subject requests names tables limits process)
  gpureduce_pytest(server-${subject} test_${subject}.py)
  # Limits are the same on every back end, and their tests start many daemons.
  if(GPUREDUCE_HAVE_CUDA AND NOT subject STREQUAL "limits")
    gpureduce_pytest(server-${subject}-cuda test_${subject}.py
                     LABELS gpu ENVIRONMENT GPUREDUCE_TEST_BACKEND=cuda)
  endif()
endforeach()
# This starts many daemons, and a daemon starts slowly while others use the GPU.
if(GPUREDUCE_HAVE_CUDA)
  set_tests_properties(server-process-cuda PROPERTIES RUN_SERIAL ON)
endif()
gpureduce_pytest(server-metrics test_metrics.py)
gpureduce_pytest(server-units test_units.py
                 ENVIRONMENT "GPUREDUCE_UNITS=${PROJECT_BINARY_DIR}/systemd")

add_library(gr_mock_server STATIC mock.c)
target_link_libraries(gr_mock_server PUBLIC gr_server)

foreach(subject scheduling growth repeats)
  add_executable(test-${subject} test_${subject}.c)
  target_link_libraries(test-${subject} PRIVATE gr_mock_server gr::cmocka)
  gpureduce_test(server-${subject} COMMAND test-${subject})
endforeach()

add_executable(test-closer test_closer.c)
target_link_libraries(test-closer PRIVATE gr_server gr::cmocka -Wl,--wrap=close)
gpureduce_test(server-closer COMMAND test-closer)

add_executable(server-loop-cost loop_cost.c)
target_link_libraries(server-loop-cost PRIVATE gr_mock_server)
