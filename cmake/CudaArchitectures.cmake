# Which GPU architectures to build for, where the user has named none.
#
# Machine code runs on its own architecture and on later minor versions of it. PTX runs on any later
# card, but the driver takes a while to compile it, and must be as new as the toolkit. In the result,
# "-real" is machine code, "-virtual" is PTX, and a plain number is both.

# gpureduce_default_architectures(RESULT NVCC FOR_PACKAGE)
function(gpureduce_default_architectures result nvcc for_package)
  execute_process(COMMAND "${nvcc}" --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(chosen "")

  if(for_package)
    # sm_89 runs the code of sm_86. The PTX of sm_90 has every feature that the kernels use.
    foreach(number 75 80 86 100 120)
      if(number IN_LIST known)
        list(APPEND chosen ${number}-real)
      endif()
    endforeach()
    list(APPEND chosen 90)
  else()
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE cards RESULT_VARIABLE failure ERROR_QUIET TIMEOUT 30)
    if(failure)
      set(cards "")
    endif()
    string(REGEX MATCHALL "[0-9]+\\.[0-9]" cards "${cards}")
    foreach(card IN LISTS cards)
      string(REPLACE "." "" number ${card})
      if(number GREATER_EQUAL 75 AND number IN_LIST known)
        list(APPEND chosen ${number})
      elseif(number GREATER 90)
        list(APPEND chosen 90-virtual) # The card is newer than nvcc.
      endif()
    endforeach()
  endif()

  if(NOT chosen)
    # This runs on every card, and is the least that compiles the kernels both with and without the
    # instructions of sm_90.
    set(chosen 75-virtual 90)
  endif()
  list(REMOVE_DUPLICATES chosen)
  list(SORT chosen COMPARE NATURAL)
  set(${result} "${chosen}" PARENT_SCOPE)
endfunction()
