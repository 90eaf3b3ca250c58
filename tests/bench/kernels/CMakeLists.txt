# The device side of the kernel benchmarks; harness/device.py loads it.
add_library(gpureduce_bench MODULE data.cu peers.cu timing.cu)
