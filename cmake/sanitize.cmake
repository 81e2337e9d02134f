# Builds everything with the sanitizers in JIFFY_SANITIZE. The first report ends the process.

add_compile_options(-fsanitize=${JIFFY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
add_link_options(-fsanitize=${JIFFY_SANITIZE})

# A pool would hide a use after free. The standard containers check their bounds.
add_compile_definitions(JIFFY_NO_POOLS _GLIBCXX_ASSERTIONS)

# Each call is held to its primitive's shape rule.
add_compile_definitions(JIFFY_CHECKS_SHAPE_RULES)

# Line numbers for the reports, and no more optimisation than keeps the tests quick.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
