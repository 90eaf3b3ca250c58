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

# These files share a process, since importing PyTorch takes longer than most of their tests.
set(torch_tests test_torch_gradients.py test_torch_compile.py test_torch_scatter.py
                test_torch_geometric.py)
list(TRANSFORM torch_tests PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
gpureduce_pytest(python-torch test_torch.py WITH_DAEMON ARGUMENTS ${torch_tests})
gpureduce_pytest(python-torch-cuda test_torch.py ARGUMENTS ${torch_tests} --device=cuda LABELS gpu)
