add_library(gr_conformance STATIC
  draw.c elements.c faults.c fill.c fold.c judge.c reference.c score.c trial.c)
target_link_libraries(gr_conformance PUBLIC gr_vocabulary gr_test_support Threads::Threads m)

if(TARGET gpureduce_cuda)
  add_executable(conformance-library main.c runner_library.c)
  target_link_libraries(conformance-library PRIVATE gr_conformance gpureduce_cuda CUDA::cudart_static)
  gpureduce_test(conformance-library COMMAND conformance-library --count 6000 LABELS gpu)
  gpureduce_test(conformance-library-portable COMMAND conformance-library --seed 100000 --count 3000
                 LABELS gpu ENVIRONMENT GPUREDUCE_PORTABLE=1)
endif()
