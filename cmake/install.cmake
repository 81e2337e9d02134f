# Installs the C++ library, for `find_package(jiffy)` and the target `jiffy::jiffy`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME cpp)  # A wheel takes only the component `python`.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/jiffy)
file(WRITE ${PROJECT_BINARY_DIR}/jiffy-config.cmake [[
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/jiffy-targets.cmake)
]])
write_basic_package_version_file(${PROJECT_BINARY_DIR}/jiffy-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)

install(TARGETS jiffy EXPORT jiffy-targets)
install(DIRECTORY include/jiffy DESTINATION include)
install(EXPORT jiffy-targets NAMESPACE jiffy:: DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/jiffy-config.cmake
              ${PROJECT_BINARY_DIR}/jiffy-config-version.cmake DESTINATION ${package_dir})
