# Fails if the objects built for a wide instruction set define a symbol without that set's name.
# The linker could give such a function to code that must run on any processor.

execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [A-Za-z] [^\n]+" symbols "${listing}")
if(NOT symbols)
  message(FATAL_ERROR "found no symbols in ${OBJECTS}")
endif()
# The other two are the compilers' support for exceptions, and hold no vector code.
list(FILTER symbols EXCLUDE REGEX "(6|_|4)${ISA}|__gxx_personality_v0|__clang_call_terminate")
if(symbols)
  list(JOIN symbols "\n" symbols)
  message(FATAL_ERROR "the ${ISA} kernels define symbols that other builds may share:\n${symbols}")
endif()
