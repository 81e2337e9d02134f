# A project that uses an installed Jiffy. docs/cpp.md says how to install it.
cmake_minimum_required(VERSION 3.24)
project(spirals LANGUAGES CXX)

find_package(jiffy REQUIRED)
add_executable(spirals spirals.cpp)
target_link_libraries(spirals PRIVATE jiffy::jiffy)

add_executable(basics basics.cpp)
target_link_libraries(basics PRIVATE jiffy::jiffy)
