# A user's project, which finds gpureduce installed or fetches it from -DURL=...
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C)

if(URL)
  include(FetchContent)
  FetchContent_Declare(gpureduce GIT_REPOSITORY "${URL}" GIT_TAG main)
  FetchContent_MakeAvailable(gpureduce)
else()
  find_package(gpureduce 0.1 REQUIRED)
endif()

add_executable(shared scatter_add.c)
target_link_libraries(shared PRIVATE gpureduce::client)
add_executable(static scatter_add.c)
target_link_libraries(static PRIVATE gpureduce::client_static)
