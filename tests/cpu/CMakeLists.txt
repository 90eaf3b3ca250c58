add_library(gr_cpu_driver STATIC driver.c)
target_link_libraries(gr_cpu_driver PUBLIC gr_cpu_backend)

add_executable(conformance-cpu ../conformance/main.c runner_cpu.c)
target_link_libraries(conformance-cpu PRIVATE gr_conformance gr_cpu_driver)
gpureduce_test(conformance-cpu COMMAND conformance-cpu --seed 700000 --count 1000
               --max-elements 600000)
gpureduce_test(conformance-cpu-of-tables COMMAND conformance-cpu --tables --seed 700000
               --count 1000 --max-elements 600000)
gpureduce_test(conformance-cpu-of-extended COMMAND conformance-cpu --extended --seed 700000
               --count 700 --max-elements 400000)

foreach(name backend host simd)
  add_executable(test-cpu-${name} test_${name}.c)
  target_link_libraries(test-cpu-${name} PRIVATE gr_cpu_driver gr::cmocka)
  gpureduce_test(cpu-${name} COMMAND test-cpu-${name})
endforeach()
