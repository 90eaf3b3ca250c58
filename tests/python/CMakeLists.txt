foreach(part operations keys inputs memory rows tables processes signals async dask docs)
  gpureduce_pytest(python-${part} test_${part}.py WITH_DAEMON)
endforeach()
foreach(part operations keys memory rows tables)
  gpureduce_pytest(python-${part}-cuda test_${part}.py WITH_DAEMON LABELS gpu
                   ENVIRONMENT GPUREDUCE_TEST_BACKEND=cuda)
endforeach()
foreach(part abi private)
  gpureduce_pytest(python-${part} test_${part}.py)
endforeach()

gpureduce_script_test(example-serve-tables
                      "${PROJECT_SOURCE_DIR}/client/python/examples/serve_tables.py" WITH_DAEMON)

# The same tests on a GPU, and with the daemon standing in for the kernel library.
gpureduce_pytest(python-torch test_torch.py LABELS gpu)
gpureduce_pytest(python-torch-double test_torch.py WITH_DAEMON ARGUMENTS --double)
