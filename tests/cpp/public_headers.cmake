# Each public header compiles on its own, and without a warning under a strict user's flags.
set(public_folder ${CMAKE_CURRENT_LIST_DIR}/../../include)
file(GLOB_RECURSE public_headers CONFIGURE_DEPENDS RELATIVE ${public_folder} ${public_folder}/*.h)
add_library(public_headers OBJECT ${CMAKE_CURRENT_LIST_DIR}/public_templates.cpp)
foreach(header IN LISTS public_headers)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/alone/${header}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <${header}>\n")
  target_sources(public_headers PRIVATE ${source})
endforeach()
set_target_properties(public_headers PROPERTIES INCLUDE_DIRECTORIES ${public_folder})
target_compile_options(public_headers PRIVATE -O0 -Werror -Wall -Wextra -Wpedantic -Wshadow
                       -Wconversion -Wsign-conversion -Wdouble-promotion -Wold-style-cast
                       -Wnon-virtual-dtor -Woverloaded-virtual -Wcast-qual -Wundef)
