# Sets JIFFY_XSIMD_INCLUDE_DIR: an installed xsimd, else the copy inside Python's pythran package,
# which lets pip build Jiffy from the package index alone, else a download.

find_package(xsimd 14 CONFIG QUIET)
if(xsimd_FOUND)
  get_target_property(xsimd_include_dir xsimd INTERFACE_INCLUDE_DIRECTORIES)
  set(JIFFY_XSIMD_INCLUDE_DIR "${xsimd_include_dir}" CACHE INTERNAL "")
  return()
endif()

find_package(Python QUIET COMPONENTS Interpreter)
if(Python_Interpreter_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE pythran_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(xsimd_config "${pythran_dir}/xsimd/config/xsimd_config.hpp")
  if(EXISTS "${xsimd_config}")
    file(STRINGS "${xsimd_config}" is_version_14 REGEX "define XSIMD_VERSION_MAJOR 14$")
    if(is_version_14)
      set(JIFFY_XSIMD_INCLUDE_DIR "${pythran_dir}" CACHE INTERNAL "")
      return()
    endif()
  endif()
endif()

include(FetchContent)
FetchContent_Declare(xsimd GIT_REPOSITORY https://github.com/xtensor-stack/xsimd.git GIT_TAG 14.1.0
                     GIT_SHALLOW ON SOURCE_SUBDIR include)  # headers only: it has no CMakeLists.txt
FetchContent_MakeAvailable(xsimd)
set(JIFFY_XSIMD_INCLUDE_DIR "${xsimd_SOURCE_DIR}/include" CACHE INTERNAL "")
