# Installs the library in BUILD, and then builds and runs the example as a project of its own.
# The example fails unless its network learns.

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
