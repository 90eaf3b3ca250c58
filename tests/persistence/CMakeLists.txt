foreach(subject snapshots format memory)
  gpureduce_pytest(persistence-${subject} test_${subject}.py)
  if(GPUREDUCE_HAVE_CUDA)
    gpureduce_pytest(persistence-${subject}-cuda test_${subject}.py
                     LABELS gpu ENVIRONMENT GPUREDUCE_TEST_BACKEND=cuda)
    # These start many daemons, and a daemon starts slowly while others use the GPU.
    set_tests_properties(persistence-${subject}-cuda PROPERTIES RUN_SERIAL ON)
  endif()
endforeach()
# A GPU takes too long to start so many times.
gpureduce_pytest(persistence-nth-call test_nth_call.py)
