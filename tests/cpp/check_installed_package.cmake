# Installs the library in BUILD, and then builds and runs the examples as a project of their own.
# spirals fails unless its network learns, and basics must print what the manual shows.

set(folder ${BUILD}/installed_package)
file(REMOVE_RECURSE ${folder})

function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --component cpp --prefix ${folder}/before_moving)
file(RENAME ${folder}/before_moving ${folder}/prefix)
run(${CMAKE_COMMAND} -S ${EXAMPLES} -B ${folder}/build -DCMAKE_PREFIX_PATH=${folder}/prefix
    -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"
    -DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON)  # so that a warning in our headers counts
run(${CMAKE_COMMAND} --build ${folder}/build)
run(${folder}/build/spirals 1000)

execute_process(COMMAND ${folder}/build/basics OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
file(READ ${EXAMPLES}/../docs/cpp.md page)
string(FIND "${page}" "```text\n${output}```" position)
if(position EQUAL -1)
  message(FATAL_ERROR "docs/cpp.md does not show what basics printed:\n${output}")
endif()
