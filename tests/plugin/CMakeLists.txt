# tests/python/test_plugins.py loads it.
add_library(example_plugin MODULE example.cpp)
target_link_libraries(example_plugin PRIVATE relight::relight)
set_target_properties(example_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
relight_compile_options(example_plugin)

# scripts/test_installed builds this example. The target only gives clang-tidy its flags.
add_library(example_for_lint OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/detect_voice.cpp)
target_link_libraries(example_for_lint PRIVATE relight::relight)
