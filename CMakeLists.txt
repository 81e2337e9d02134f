cmake_minimum_required(VERSION 3.24)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(jiffy VERSION ${version} LANGUAGES CXX)

option(JIFFY_BUILD_PYTHON "Build the Python extension" OFF)
option(JIFFY_BUILD_TESTS "Build the C++ tests" OFF)
set(JIFFY_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined. Switches the pools off")
set(JIFFY_WIDE_SETS "avx2;avx512" CACHE STRING "The x86-64 instruction sets to build beside the baseline")

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(JIFFY_BUILD_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
find_package(Threads REQUIRED)
include(cmake/find_xsimd.cmake)

# None of these flags changes a value. Fusing a multiply with an add is left to the kernels that ask
# for it, so that a loop's vector body and its scalar tail agree.
add_compile_options(-Wall -Wextra -Wno-psabi -fno-math-errno -fno-trapping-math -ffp-contract=off -fopenmp-simd)
# A pragma on a template's loop allows vectorising. Clang would report each instance that cannot use
# it, such as one that calls libm or holds a sanitizer's checks.
add_compile_options($<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
include_directories(include src)
include_directories(SYSTEM ${JIFFY_XSIMD_INCLUDE_DIR})
if(JIFFY_SANITIZE)
  include(cmake/sanitize.cmake)
endif()

# The kernels are built once for each instruction set. On Arm the baseline is NEON.
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets ${JIFFY_WIDE_SETS})
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags -mavx512f -mavx512cd -mavx512dq -mavx512bw -mavx512vl -mfma -mf16c)
endif()
file(GLOB kernel_sources CONFIGURE_DEPENDS src/backend/cpu/kernels/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/table\\.cpp$")
foreach(isa IN LISTS instruction_sets)
  if(NOT isa MATCHES "^(baseline|avx2|avx512)$")
    message(FATAL_ERROR "JIFFY_WIDE_SETS may list avx2 and avx512, not ${isa}")
  endif()
  string(TOUPPER JIFFY_HAS_${isa} has_isa)
  set_property(SOURCE src/backend/cpu/kernels/table.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${has_isa})
  add_library(jiffy_${isa} OBJECT ${kernel_sources})
  target_compile_definitions(jiffy_${isa} PRIVATE JIFFY_ISA=${isa})
  target_compile_options(jiffy_${isa} PRIVATE ${${isa}_flags})
  list(APPEND kernel_objects $<TARGET_OBJECTS:jiffy_${isa}>)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/backend/cpu/(kernels|lapack)/")
# The kernels in subfolders are built once.
file(GLOB common_kernel_sources CONFIGURE_DEPENDS src/backend/cpu/kernels/*/*.cpp src/backend/cpu/lapack/*.cpp)
add_library(jiffy_common_kernels OBJECT ${common_kernel_sources} src/backend/cpu/kernels/table.cpp)

# Outside the kernels, a loop runs over a few dimensions. Vectorising it, or turning it into a call of
# memcpy, only adds to the cost of an op.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set(dispatch_flags -fvect-cost-model=very-cheap -fno-tree-slp-vectorize -fno-tree-loop-distribute-patterns -fno-plt)
endif()

# Parsing the standard headers is much of the time that a small file takes. A compiler cache saves
# more, and works badly with precompiled headers.
function(precompile target)
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

function(add_jiffy_library name)
  add_library(${name} STATIC ${sources} $<TARGET_OBJECTS:jiffy_common_kernels> ${kernel_objects})
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:include>)
  target_link_libraries(${name} PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${name} PRIVATE ${dispatch_flags})
  precompile(${name} <algorithm> <cmath> src/core/batch.h src/core/transform.h src/ops/all.h)
endfunction()

add_jiffy_library(jiffy)
add_library(jiffy::jiffy ALIAS jiffy)

if(JIFFY_BUILD_PYTHON)
  file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS python/binding/*.cpp)
  python_add_library(_core MODULE WITH_SOABI ${binding_sources})
  target_include_directories(_core PRIVATE python)
  target_compile_definitions(_core PRIVATE JIFFY_VERSION="${PROJECT_VERSION}")
  target_compile_options(_core PRIVATE ${dispatch_flags})
  precompile(_core python/binding/binder.h <jiffy/jiffy.h>)
  if(JIFFY_SANITIZE)
    target_link_libraries(_core PRIVATE jiffy)
  else()
    # Only C++'s `compile` needs src/core/handle_watch.h, which adds about 5% to the smallest calls.
    add_jiffy_library(jiffy_unwatched)
    target_compile_definitions(jiffy_unwatched PUBLIC JIFFY_UNWATCHED_HANDLES)
    target_link_libraries(_core PRIVATE jiffy_unwatched)
  endif()
  install(TARGETS _core DESTINATION jiffy COMPONENT python)
endif()

include(cmake/openblas.cmake)
include(cmake/install.cmake)

if(JIFFY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
