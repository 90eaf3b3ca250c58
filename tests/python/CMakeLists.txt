foreach(part operations memory processes docs)
  gpureduce_pytest(python-${part} test_${part}.py WITH_DAEMON)
endforeach()
gpureduce_pytest(python-abi test_abi.py)

# The same tests on a GPU, and with the daemon standing in for the kernel library.
gpureduce_pytest(python-torch test_torch.py LABELS gpu)
gpureduce_pytest(python-torch-double test_torch.py WITH_DAEMON ARGUMENTS --double)
