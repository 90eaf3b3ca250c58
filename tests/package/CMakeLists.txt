# A sanitised library needs its runtime, and exports more.
if(GPUREDUCE_SANITIZE)
  return()
endif()

gpureduce_pytest(package-abi test_abi.py LABELS package ENVIRONMENT
  "GPUREDUCE_TEST_CUDA_LIBRARY_DIR=${CUDAToolkit_LIBRARY_DIR}")
gpureduce_pytest(package-architectures test_architectures.py LABELS package)
gpureduce_pytest(package-install test_install.py WITH_DAEMON LABELS package TIMEOUT 1200)
gpureduce_pytest(package-manual test_manual.py WITH_DAEMON LABELS package TIMEOUT 1200)
