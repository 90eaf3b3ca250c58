# The sandbox forbids what the sanitizers need, such as ptrace().
if(GPUREDUCE_SANITIZE)
  return()
endif()

set(units "GPUREDUCE_UNITS=${PROJECT_BINARY_DIR}/systemd")
gpureduce_pytest(service test_service.py ENVIRONMENT "${units}" GPUREDUCE_TEST_BACKEND=cpu)
gpureduce_pytest(service-persistence test_persistence.py
                 ENVIRONMENT "${units}" GPUREDUCE_TEST_BACKEND=cpu)
if(GPUREDUCE_HAVE_CUDA)
  gpureduce_pytest(service-persistence-cuda test_persistence.py
                   LABELS gpu ENVIRONMENT "${units}" GPUREDUCE_TEST_BACKEND=cuda)
  gpureduce_pytest(service-cuda test_service.py
                   LABELS gpu ENVIRONMENT "${units}" GPUREDUCE_TEST_BACKEND=cuda)
  # These start many daemons, and a CUDA context is slow to start and end on a busy GPU.
  set_tests_properties(service-cuda service-persistence-cuda PROPERTIES RUN_SERIAL ON)
endif()
