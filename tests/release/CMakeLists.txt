# The tests here need git history, so `./dev release` runs them and CTest does not.
add_executable(release-sweep sweep.c)
target_link_libraries(release-sweep PRIVATE gpureduce)
