# libFuzzer's targets. Only the parsers are built again with its coverage counters: the linker
# takes these objects first, and the rest from the library.
set(parsers header_scanner.cpp json.cpp npy.cpp safetensors.cpp stream.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/io/)
add_library(fuzzed_parsers OBJECT ${parsers})
target_compile_options(fuzzed_parsers PRIVATE -fsanitize=fuzzer-no-link)

add_library(fuzz_harness OBJECT harness.cpp)

foreach(format npy safetensors)
  add_executable(fuzz_${format} fuzz_${format}.cpp)
  target_link_libraries(fuzz_${format} PRIVATE fuzzed_parsers fuzz_harness jiffy::jiffy)
  target_link_options(fuzz_${format} PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz_${format}
           COMMAND fuzz_${format} -seed=1 -runs=10000 -max_len=4096 -malloc_limit_mb=64 -verbosity=0
                   -dict=${CMAKE_CURRENT_SOURCE_DIR}/${format}.dict)
endforeach()
