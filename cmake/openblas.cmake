# LAPACK is loaded at run time, by src/backend/cpu/lapack/library.cpp. A C++ program uses the
# system's. The Python package gets its own copy of the OpenBLAS in scipy-openblas32.

if(NOT JIFFY_BUILD_PYTHON)
  return()
endif()

set(openblas_dir ${PROJECT_BINARY_DIR}/_openblas)
set(openblas_library ${openblas_dir}/libjiffy_openblas${CMAKE_SHARED_LIBRARY_SUFFIX})
execute_process(
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/copy_openblas.py ${openblas_library}
  RESULT_VARIABLE openblas_failed ERROR_VARIABLE openblas_error)
if(openblas_failed AND SKBUILD)
  message(FATAL_ERROR "${openblas_error}")
elseif(openblas_failed)
  message(WARNING "${openblas_error}jiffy.linalg will look for the system's LAPACK.")
  return()
endif()

install(DIRECTORY ${openblas_dir} DESTINATION jiffy USE_SOURCE_PERMISSIONS COMPONENT python)

# For the C++ tests, and for an extension that is used without being installed. A wheel must not
# look in a folder of the machine that built it.
if(NOT SKBUILD OR SKBUILD_STATE STREQUAL "editable")
  set_property(SOURCE src/backend/cpu/lapack/library.cpp APPEND PROPERTY
               COMPILE_DEFINITIONS JIFFY_BUILT_OPENBLAS="${openblas_library}")
endif()
