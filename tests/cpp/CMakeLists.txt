find_package(GTest CONFIG QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git
                       GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

file(GLOB test_sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(jiffy_tests ${test_sources})
target_link_libraries(jiffy_tests PRIVATE jiffy::jiffy GTest::gtest)
target_sources(jiffy_tests PRIVATE main.cpp ../device/sealed_device.cpp)
target_compile_options(jiffy_tests PRIVATE -O1)  # It halves their build time.
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  target_precompile_headers(jiffy_tests PRIVATE <gtest/gtest.h> <jiffy/jiffy.h>)
endif()

# The whole suite runs on each instruction set, and is skipped on one that the processor lacks.
foreach(isa IN LISTS instruction_sets)
  add_test(NAME cpp_${isa} COMMAND jiffy_tests --gtest_brief=1)
  set_tests_properties(cpp_${isa} PROPERTIES ENVIRONMENT "JIFFY_ISA=${isa};JIFFY_MATMUL=own"
                                             SKIP_RETURN_CODE 77)
  if(NOT isa STREQUAL "baseline" AND NOT JIFFY_SANITIZE)
    add_test(NAME kernel_symbols_${isa}
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
                     "-DOBJECTS=$<TARGET_OBJECTS:jiffy_${isa}>"
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/check_kernel_symbols.cmake)
  endif()
endforeach()
add_test(NAME cpp_openblas COMMAND jiffy_tests --gtest_brief=1 --gtest_filter=FloatMatmul*)
set_tests_properties(cpp_openblas PROPERTIES ENVIRONMENT JIFFY_MATMUL=openblas)

if(NOT JIFFY_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME installed_package
           COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -DEXAMPLES=${PROJECT_SOURCE_DIR}/examples
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/check_installed_package.cmake)
  include(public_headers.cmake)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND JIFFY_SANITIZE MATCHES "address")
  add_subdirectory(../fuzz ${PROJECT_BINARY_DIR}/tests/fuzz)
endif()
