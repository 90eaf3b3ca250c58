add_library(gr_test_support STATIC client.c daemon.c)
target_compile_definitions(gr_test_support PRIVATE GR_TEST_HAVE_CUDA=$<BOOL:${GPUREDUCE_HAVE_CUDA}>)
target_link_libraries(gr_test_support PUBLIC $<TARGET_NAME_IF_EXISTS:gpureduce>)

add_executable(with-daemon with_daemon.c)
target_link_libraries(with-daemon PRIVATE gr_test_support)
