add_library(gr_conformance STATIC
  comparison.c draw.c draw_extended.c draw_long.c draw_tables.c drawing.c elements.c faults.c fill.c
  fill_lists.c fold.c grouping.c judge.c pool.c reference.c reference_keys.c rows.c score.c trial.c)
target_link_libraries(gr_conformance PUBLIC gr_jobs gr_test_support Threads::Threads m)

function(conformance_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(conformance-${name} ${arg_SOURCES})
  target_link_libraries(conformance-${name} PRIVATE gr_conformance ${arg_LIBRARIES})
endfunction()

conformance_program(daemon SOURCES main.c runner_daemon.c)
conformance_program(cases SOURCES cases.c fixture.c LIBRARIES gr::cmocka)
conformance_program(chains SOURCES chains.c fixture.c LIBRARIES gr::cmocka)
conformance_program(keyed SOURCES keyed.c model.c fixture.c LIBRARIES gr::cmocka)
conformance_program(blocks-cpu SOURCES test_blocks.c kernels_cpu.c
                    LIBRARIES gr_cpu_kernels gr::cmocka)
conformance_program(large SOURCES large.c fixture.c LIBRARIES gr::cmocka)
conformance_program(strategies SOURCES strategies.c fixture.c LIBRARIES gr::cmocka)
conformance_program(judge SOURCES test_judge.c kernels_cpu.c LIBRARIES gr_cpu_kernels gr::cmocka)
gpureduce_test(conformance-judge COMMAND conformance-judge)

# conformance_test(NAME BACKEND COMMAND ... [LABELS ...] [ENVIRONMENT ...])
function(conformance_test name backend)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "COMMAND;LABELS;ENVIRONMENT")
  if(backend STREQUAL cuda)
    list(APPEND arg_LABELS gpu)
  endif()
  gpureduce_test(conformance-${backend}-${name} COMMAND ${arg_COMMAND} LABELS ${arg_LABELS}
    ENVIRONMENT GPUREDUCE_TEST_BACKEND=${backend} ${arg_ENVIRONMENT})
endfunction()

foreach(backend cpu cuda)
  conformance_test(cases ${backend} COMMAND conformance-cases)
  conformance_test(chains ${backend} COMMAND conformance-chains)
  conformance_test(large ${backend} COMMAND conformance-large LABELS large)
  foreach(topic lookups manual pytorch)
    conformance_test(${topic} ${backend} COMMAND with-daemon -- python3
      "${PROJECT_SOURCE_DIR}/cmake/run_pytest.py" "${CMAKE_CURRENT_SOURCE_DIR}/test_${topic}.py")
  endforeach()
endforeach()
# This one fills the GPU's memory.
set_tests_properties(conformance-cuda-large PROPERTIES RUN_SERIAL ON)

# Each run has seeds of its own. In the deterministic ones, every thread keeps the others busy.
set(small --max-elements 5000)

conformance_test(rings cpu COMMAND conformance-daemon --seed 1 --count 500)
conformance_test(socket cpu COMMAND conformance-daemon --seed 100000 --count 4000 ${small}
  -- --no-rings --threads 1)
conformance_test(pipelined cpu COMMAND conformance-daemon --seed 200000 --count 6000 ${small}
  --depth 12 -- --threads 3)
conformance_test(deterministic cpu COMMAND conformance-daemon --seed 300000 --count 100
  --only deterministic --repeats 4 --max-elements 1000000 --threads 2 --depth 2 -- --threads 3)

conformance_test(tables cpu COMMAND conformance-daemon --tables --seed 1 --count 600
  --max-elements 600000)
conformance_test(tables-pipelined cpu COMMAND conformance-daemon --tables --seed 100000 --count 2000
  ${small} --depth 12 -- --no-rings --threads 3)
conformance_test(extended cpu COMMAND conformance-daemon --extended --seed 1 --count 2000 ${small}
  --depth 6 -- --threads 3)
conformance_test(keyed cpu COMMAND conformance-keyed 1 35 --threads 3)
conformance_test(blocks cpu COMMAND conformance-blocks-cpu)

set(batches --some gpureduce_batched_jobs_total)
set(no_batches --batching off --none gpureduce_batched_jobs_total)
set(resident --resident on --some gpureduce_resident_jobs_total)
set(no_resident --resident off --none gpureduce_resident_jobs_total)
conformance_test(rings cuda COMMAND conformance-daemon --seed 1 --count 3000 --depth 2)
conformance_test(socket cuda COMMAND conformance-daemon --seed 100000 --count 1500
  -- --no-rings ${no_batches} ${no_resident})
conformance_test(batched cuda COMMAND conformance-daemon --seed 200000 --count 10000 ${small}
  --threads 6 --depth 12 -- ${batches} ${no_resident})
conformance_test(batched-socket cuda COMMAND conformance-daemon --seed 300000 --count 5000 ${small}
  --threads 6 --depth 12 -- --no-rings ${batches} ${no_resident})
conformance_test(resident cuda COMMAND conformance-daemon --seed 400000 --count 5000 ${small}
  --only reduce,scan,offsets,sum --threads 2 -- ${resident})
conformance_test(resident-socket cuda COMMAND conformance-daemon --seed 450000 --count 5000 ${small}
  --threads 6 --depth 12 -- --no-rings ${resident})
conformance_test(deterministic cuda COMMAND conformance-daemon --seed 500000 --count 200
  --only deterministic --repeats 100 --max-elements 300000 --threads 12 --depth 2)
conformance_test(chains-batched cuda COMMAND conformance-chains --resident off)
conformance_test(strategies cuda COMMAND conformance-strategies)
conformance_test(long-sums cuda COMMAND conformance-daemon --seed 1 --count 42 --long-sums)
conformance_test(long-folds cuda COMMAND conformance-daemon --seed 1 --count 132 --long-folds)
conformance_test(portable cuda COMMAND conformance-daemon --seed 600000 --count 1000 --depth 4
  ENVIRONMENT GPUREDUCE_PORTABLE=1)

conformance_test(tables cuda COMMAND conformance-daemon --tables --seed 1 --count 1500 --depth 2)
conformance_test(tables-batched cuda COMMAND conformance-daemon --tables --seed 100000 --count 3000
  ${small} --threads 6 --depth 12 -- ${batches} ${no_resident})
conformance_test(tables-resident cuda COMMAND conformance-daemon --tables --seed 200000 --count 3000
  ${small} --threads 2 -- ${resident})
conformance_test(tables-deterministic cuda COMMAND conformance-daemon --tables --seed 300000
  --count 200 --only deterministic --repeats 10 --max-elements 300000 --threads 12 --depth 2)
conformance_test(tables-portable cuda COMMAND conformance-daemon --tables --seed 400000 --count 600
  --max-elements 600000 --depth 4 ENVIRONMENT GPUREDUCE_PORTABLE=1)

conformance_test(extended cuda COMMAND conformance-daemon --extended --seed 1 --count 1500
  --max-elements 1000000 --depth 2)
conformance_test(extended-batched cuda COMMAND conformance-daemon --extended --seed 100000
  --count 3000 ${small} --threads 6 --depth 12 -- ${batches} ${no_resident})
conformance_test(extended-resident cuda COMMAND conformance-daemon --extended --seed 200000
  --count 2000 ${small} --only reduce,scan,offsets --threads 2 -- --resident on)
conformance_test(extended-portable cuda COMMAND conformance-daemon --extended --seed 300000
  --count 800 --max-elements 600000 --depth 4 ENVIRONMENT GPUREDUCE_PORTABLE=1)
# The daemon cuts the launches of a long job into slices, most finely if it has arrays on the host.
conformance_test(extended-sliced cuda COMMAND conformance-daemon --long-extended --seed 1 --count 54)

conformance_test(keyed-resident cuda COMMAND conformance-keyed 1 35 --resident on)
conformance_test(keyed-batched cuda COMMAND conformance-keyed 101 35 --resident off)

if(GPUREDUCE_HAVE_CUDA)
  conformance_program(library SOURCES main.c runner_library.c
                      LIBRARIES gpureduce_cuda CUDA::cudart_static)
  conformance_program(sharing SOURCES sharing.c fixture.c
                      LIBRARIES gr_wire gr::cmocka CUDA::cudart_static)
  conformance_program(programs SOURCES test_programs.c LIBRARIES gr_cuda_kernels gr::cmocka)
  gpureduce_test(conformance-programs COMMAND conformance-programs)
  conformance_program(cards SOURCES test_cards.c LIBRARIES gr_cuda_kernels gr::cmocka)
  gpureduce_test(conformance-cards COMMAND conformance-cards)
  conformance_program(scatter-choice SOURCES test_scatter_choice.cu
                      LIBRARIES gr_cuda_kernels gr::cmocka)
  gpureduce_test(conformance-scatter-choice COMMAND conformance-scatter-choice)
  conformance_test(library cuda COMMAND conformance-library --count 5000)
  conformance_test(library-portable cuda COMMAND conformance-library --seed 100000 --count 2000
    ENVIRONMENT GPUREDUCE_PORTABLE=1)
  conformance_test(library-tables cuda COMMAND conformance-library --tables --seed 500000
    --count 1500)
  conformance_test(library-extended cuda COMMAND conformance-library --extended --seed 600000
    --count 2500 --max-elements 1000000)
  conformance_test(library-long-extended cuda COMMAND conformance-library --long-extended
    --seed 1000 --count 81)
  conformance_program(blocks-cuda SOURCES test_blocks.c kernels_cuda.c
                      LIBRARIES gr_cuda_kernels gr::cmocka CUDA::cudart_static)
  conformance_test(blocks cuda COMMAND conformance-blocks-cuda)
  conformance_test(sharing cuda COMMAND conformance-sharing)
  foreach(runner library daemon)
    set(sanitize sh "${CMAKE_CURRENT_SOURCE_DIR}/sanitize.sh" ${runner})
    conformance_test(${runner}-memcheck cuda LABELS sanitizer
      COMMAND ${sanitize} memcheck --count 1000 --max-elements 140000 --threads 2 --depth 4)
    conformance_test(${runner}-racecheck cuda LABELS sanitizer
      COMMAND ${sanitize} racecheck --count 500 --max-elements 20000 --threads 1 --depth 4)
    conformance_test(${runner}-tables-memcheck cuda LABELS sanitizer
      COMMAND ${sanitize} memcheck --tables --count 400 --max-elements 140000 --threads 2 --depth 4)
    conformance_test(${runner}-tables-racecheck cuda LABELS sanitizer
      COMMAND ${sanitize} racecheck --tables --count 200 --max-elements 20000 --threads 1 --depth 4)
  endforeach()
  set(sanitize sh "${CMAKE_CURRENT_SOURCE_DIR}/sanitize.sh" daemon)
  conformance_test(daemon-extended-memcheck cuda LABELS sanitizer
    COMMAND ${sanitize} memcheck --extended --count 200 --max-elements 140000 --threads 2 --depth 4)
  set(sanitize sh "${CMAKE_CURRENT_SOURCE_DIR}/sanitize.sh" keyed)
  conformance_test(keyed-memcheck cuda LABELS sanitizer COMMAND ${sanitize} memcheck 201 7)
  conformance_test(keyed-racecheck cuda LABELS sanitizer
    COMMAND ${sanitize} racecheck 201 1 --resident off)
  set(sanitize sh "${CMAKE_CURRENT_SOURCE_DIR}/sanitize.sh" strategies)
  conformance_test(strategies-memcheck cuda LABELS sanitizer COMMAND ${sanitize} memcheck)
  # These take four or five minutes while other tests share the GPU.
  set_tests_properties(conformance-cuda-daemon-racecheck conformance-cuda-strategies-memcheck
                       PROPERTIES TIMEOUT 600)
  foreach(shard RANGE 7)
    conformance_test(strategies-racecheck-${shard} cuda LABELS sanitizer
      COMMAND ${sanitize} racecheck --brief ${shard} 8)
  endforeach()
  # Long indices take kernels of their own.
  set(long --seed 700000 --min-entries 33000)
  set(sanitize sh "${CMAKE_CURRENT_SOURCE_DIR}/sanitize.sh" library)
  conformance_test(library-long cuda COMMAND conformance-library ${long} --count 600
    --only scatter,segment,softmax)
  conformance_test(library-long-memcheck cuda LABELS sanitizer
    COMMAND ${sanitize} memcheck ${long} --count 150 --threads 4)
  conformance_test(library-long-offsets cuda COMMAND conformance-library --seed 710000 --count 200
    --min-entries 8000 --max-elements 1000000 --only offsets)
  # These seeds reach 64-bit dealing, and a table that is composed and read in bands.
  conformance_test(library-vast-memcheck cuda LABELS sanitizer COMMAND ${sanitize} memcheck
    --seed 840000 --count 60 --min-entries 330000 --only scatter,segment,softmax --threads 6)
  conformance_test(library-vast-deterministic cuda COMMAND conformance-library
    --seed 920000 --count 24 --min-entries 330000 --only deterministic --repeats 3)
  conformance_test(library-long-sums cuda COMMAND conformance-library --seed 100 --count 140
    --long-sums)
  conformance_test(library-long-sums-memcheck cuda LABELS sanitizer
    COMMAND ${sanitize} memcheck --seed 300 --count 28 --long-sums)
  conformance_test(library-long-sums-racecheck cuda LABELS sanitizer
    COMMAND ${sanitize} racecheck --seed 21 --count 7 --long-sums --threads 1)
  conformance_test(library-long-folds cuda COMMAND conformance-library --seed 1000 --count 660
    --long-folds --repeats 2)
  conformance_test(library-long-folds-portable cuda COMMAND conformance-library --seed 2000
    --count 99 --long-folds ENVIRONMENT GPUREDUCE_PORTABLE=1)
  conformance_test(library-long-folds-memcheck cuda LABELS sanitizer
    COMMAND ${sanitize} memcheck --seed 3000 --count 99 --long-folds)
  conformance_test(library-long-folds-racecheck cuda LABELS sanitizer
    COMMAND ${sanitize} racecheck --seed 4000 --count 33 --long-folds --threads 1)
  conformance_test(library-extended-memcheck cuda LABELS sanitizer
    COMMAND ${sanitize} memcheck --extended --seed 1000 --count 600 --max-elements 140000
    --threads 4)
  conformance_test(library-extended-racecheck cuda LABELS sanitizer
    COMMAND ${sanitize} racecheck --extended --seed 2000 --count 250 --max-elements 20000
    --threads 1)
  conformance_test(library-long-extended-memcheck cuda LABELS sanitizer
    COMMAND ${sanitize} memcheck --long-extended --seed 2000 --count 27)
  conformance_test(library-long-racecheck cuda LABELS sanitizer
    COMMAND ${sanitize} racecheck ${long} --count 100 --max-elements 300000 --threads 1)
endif()
