# RELIGHT_SANITIZE builds everything with sanitizers. "fuzz" is "address" with the fuzz targets, and needs Clang.
if(RELIGHT_SANITIZE MATCHES "^(address|fuzz)$")
  add_compile_options(-fsanitize=address,undefined)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(RELIGHT_SANITIZE STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  # That runtime only replaces new and delete, and would clash with the tests that count allocations.
  add_link_options(-fsanitize=thread $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize-link-c++-runtime>)
elseif(RELIGHT_SANITIZE)
  message(FATAL_ERROR "RELIGHT_SANITIZE must be address, fuzz or thread, not ${RELIGHT_SANITIZE}")
endif()
if(RELIGHT_SANITIZE STREQUAL "fuzz")
  add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth
                      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/unguided.txt)
endif()
